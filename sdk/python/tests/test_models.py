"""Models go in and come out with their names, shapes and types."""

import importlib.util
import tracemalloc

import numpy as np
import pytest

import heli
from heli._arrays import parts_of

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="make torch-test")


def mean_of(cluster, new_task, models, length):
    task = new_task(vector={"length": length, "norm": 100})
    for node, model in enumerate(models):
        cluster.client(node).submit(task, model, "r")
    cluster.analyst.close_round(task, "r")
    return cluster.analyst.result(task)["vector"]["mean"]


def test_arrays_of_any_type_and_order_come_back_alike(cluster, new_task):
    def model(shift):
        return {
            "columns": np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3) + shift),
            "strided": (np.arange(6, dtype=">f2") + shift).astype(">f2")[::-2],
            "counter": np.array(3 + shift),
            "mask": np.array([True, False]),
            "empty": np.zeros((0, 2), np.int8),
        }

    back = heli.unflatten_like(mean_of(cluster, new_task, [model(0), model(2)], 12), model(0))
    assert list(back) == list(model(1))
    for name, expected in model(1).items():
        assert (back[name].shape, back[name].dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(back[name].astype(float), expected.astype(float), atol=1e-3)


def test_a_list_or_one_array_keeps_its_form_and_whole_numbers_stay_in_range():
    pair = heli.unflatten_like([0.9, 300, -1e30, 1e30], (np.zeros(2, np.uint8), np.zeros(2, int)))
    assert isinstance(pair, tuple)
    assert pair[0].tolist() == [1, 255]
    assert pair[1][0] < -(2**62) < 2**62 < pair[1][1]
    vector = np.arange(4.0)
    assert np.shares_memory(heli.unflatten_like(vector, np.zeros((2, 2))), vector)
    with pytest.raises(heli.InvalidValues, match="hold 3 values"):
        heli.unflatten_like(vector, [np.zeros(3)])


def test_python_copies_no_array_of_a_model_with_a_counter(cluster, new_task):
    model = [np.ones(500_000, np.float32), np.ones((500, 1000), np.float32).T, np.array(9)]
    task = new_task(vector={"length": 1_000_001, "clip": 10, "bits": 8})
    client = cluster.client(0)
    tracemalloc.start()
    client.submit(task, model, "r")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 200_000
    assert parts_of([np.array(2**24 + 1)])[0][0] == 2**24 + 1


@needs_torch
def test_a_state_dict_comes_back_ready_to_load(cluster, new_task):
    import torch

    def network(value):
        layers = [torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 1)]
        layers[2].to(torch.bfloat16)
        network = torch.nn.Sequential(*layers)
        for tensor in network.state_dict().values():
            tensor.fill_(value)
        return network

    # `keep_vars` gives tensors that need gradients, which NumPy refuses.
    models = [network(2).state_dict(), network(4).state_dict(keep_vars=True)]
    assert np.shares_memory(parts_of(models[0])[0], models[0]["0.weight"].numpy())
    loaded = network(0)
    back = heli.unflatten_like(mean_of(cluster, new_task, models, 20), loaded.state_dict())
    loaded.load_state_dict(back)
    torch.testing.assert_close(back, dict(network(3).state_dict()), atol=1e-4, rtol=0)

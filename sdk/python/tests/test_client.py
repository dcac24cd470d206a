import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import heli

METRICS = [
    {"name": "ok", "type": "count"},
    {"name": "os", "type": "histogram", "categories": ["=linux", "NA"]},
    {"name": "ms", "type": "number", "min": 0, "max": 100, "optional": True},
    {"name": "pair", "type": "number", "min": 0, "max": 9, "length": 2},
]
ROW = {"ok": True, "os": "NA", "ms": 10, "pair": [1, 2]}


def finish(cluster, task, round="r"):
    cluster.analyst.close_round(task, round)
    return cluster.analyst.result(task, round)


def test_values_may_be_pythons_numpys_or_pandas(cluster, new_task):
    task = new_task(metrics=METRICS)
    rows = [
        ROW,
        {"ok": np.True_, "os": np.str_("=linux"), "ms": np.float32(30), "pair": np.array([3, 4])},
        pd.Series({"ok": 0, "os": "NA", "ms": np.nan, "pair": (0, 0)}),
        {"ok": 1, "os": "NA", "ms": pd.NA, "pair": [0.0, 1]},
    ]
    for user, row in enumerate(rows):
        assert cluster.client(user).submit(task, row, 7) == heli.Submission(is_repeat=False)
    assert cluster.client(0).submit(task, rows[1], 7).is_repeat
    assert cluster.analyst.round(task, 7)["participants"] == 4

    metrics = finish(cluster, task, 7)["metrics"]
    assert (metrics["ok"]["count"], metrics["os"]["counts"]) == (3, {"=linux": 1, "NA": 3})
    assert (metrics["ms"]["mean"], metrics["pair"]["sum"]) == (20, [4, 7])
    frame = cluster.analyst.dataframe(task).query("metric == 'os' and field == 'counts'")
    assert dict(zip(frame.label, frame.value, strict=True)) == metrics["os"]["counts"]


def test_ordinary_forms_are_read_and_outliers_are_adjusted(cluster, new_task):
    stars = {"name": "stars", "type": "histogram", "categories": ["3", "4"]}
    system = {"name": "os", "type": "histogram", "categories": ["ios", "mac"]}
    task = new_task(metrics=[stars, system, METRICS[2]])
    frame = pd.DataFrame({"stars": [4], "os": ["beos"], "ms": [10**6]})
    rows = [
        {"stars": 3, "os": "iOS", "ms": Decimal("12")},
        {"stars": np.float64(3), "os": "mac", "ms": pd.NaT},
        *frame.itertuples(),
    ]
    for user, row in enumerate(rows):
        cluster.client(user).submit(task, row, "r")

    metrics = finish(cluster, task)["metrics"]
    assert metrics["stars"]["counts"] == {"3": 2, "4": 1}
    assert metrics["os"] == {"counts": {"ios": 1, "mac": 1, "other": 1}, "adjusted": 1}
    assert metrics["ms"] == {"present": 2, "sum": 112, "mean": 56, "adjusted": 1}


def test_a_vector_may_be_an_array_a_list_or_a_dict_of_arrays(cluster, new_task):
    task = new_task(vector={"length": np.int64(7), "clip": 10, "bits": 24, "max_weight": 9})
    matrix, bias = np.arange(6.0).reshape(2, 3), np.float32([20])
    forms = [
        [matrix.view(np.matrix), bias],
        {"w": np.asfortranarray(matrix), "b": bias},
        (matrix.astype(">f4"), 20),
        np.array([0, 1, 2, 3, 4, 5, 20], np.uint8),
        [0, 1, 2, 3, 4, 5, 20.0],
    ]
    for user, form in enumerate(forms):
        assert cluster.client(user).submit(task, form, "r", weight=np.int64(2)).clipped == 1
    cluster.client(5).submit(task, np.zeros(7), "r", weight=5.0)

    result = finish(cluster, task)
    assert (result["participants"], result["weight"]) == (6, 15)
    weights, biases = heli.unflatten(result["vector"]["mean"], [(2, 3), (1,)])
    np.testing.assert_allclose(weights, matrix * 2 / 3, atol=1e-6)
    np.testing.assert_allclose(biases, [20 / 3], atol=1e-6)


def test_whole_numbers_sum_exactly_from_many_threads(cluster, new_task):
    task = new_task(vector={"length": 50_000, "bits": 32})
    rows = np.random.default_rng(0).integers(0, 2**32, (8, 50_000))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda user: cluster.client(user).submit(task, rows[user], "r"), range(8)))
    assert np.array_equal(finish(cluster, task)["vector"]["sum"], rows.sum(axis=0))
    cluster.analyst.close_round(task, "r", timeout=0)
    frame = cluster.analyst.dataframe(task)
    assert np.array_equal(frame.query("field == 'sum'").value, rows.sum(axis=0))


@pytest.mark.parametrize(
    ("values", "weight", "message"),
    [
        ([0, np.nan, 0], 1, "value 1 of the vector must be a finite number"),
        ([0, 0, -np.inf], 1, "value 2"),
        (np.zeros(4), 1, "has 4 values, and the task's length is 3"),
        ([], 1, "has 0 values"),
        *[(np.zeros(3), weight, "from 1 to") for weight in [6, 0, -1, 1.5, 2**40, np.nan, None]],
        *[(values, 1, "real numbers") for values in ["abc", ["1", "2", "3"], [1j, 0, 0], None]],
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), 1, "masked"),
    ],
)
def test_a_bad_vector_is_named_and_uses_up_nothing(cluster, new_task, values, weight, message):
    task = new_task(vector={"length": 3, "clip": 1, "bits": 8, "max_weight": 5})
    client = cluster.client(0)
    with pytest.raises(heli.InvalidValues, match=message):
        client.submit(task, values, "r", weight=weight)
    assert cluster.analyst.rounds(task) == []


def test_every_failure_has_its_type(cluster, new_task, tmp_path):
    task, analyst = new_task(metrics=METRICS), cluster.analyst
    client, stranger = cluster.client(0), heli.Client(analyst.client_config(), None)
    (tmp_path / "file").touch()
    homeless = heli.Client(analyst.client_config(), tmp_path / "file")
    for error, message, call in [
        (heli.ConfigError, "cannot read", lambda: heli.Client(tmp_path / "none.json", None)),
        (heli.ConfigError, "not valid", lambda: heli.Client("{}", None)),
        (heli.ConfigError, "no task", lambda: client.submit("other", np.zeros(1), "r")),
        (heli.ConfigError, "name a round", lambda: client.submit(task, ROW)),
        (heli.ConfigError, "unknown field `bit`", lambda: new_task(vector={"bit": 1})),
        (heli.ConfigError, "not valid", lambda: new_task(vector={"clip": np.inf})),
        (heli.ConfigError, "a name is", lambda: analyst.rounds("no such")),
        (heli.InvalidValues, "from 0 to 100", lambda: client.submit(task, ROW | {"ms": "1"}, "r")),
        (heli.InvalidValues, "must be a bool", lambda: client.submit(task, ROW | {"ms": {}}, "r")),
        (heli.InvalidValues, "takes a dict", lambda: client.submit(task, np.zeros(3), "r")),
        (heli.NotRegistered, "not registered", lambda: stranger.submit(task, ROW, "r")),
        (heli.CredentialError, "not a JWT", lambda: stranger.register(lambda _: "junk")),
        (heli.StateError, "file", homeless.flush),
        (heli.Refused, "UNKNOWN_ROUND", lambda: analyst.close_round(task, "r")),
    ]:
        with pytest.raises(error, match=message):
            call()

    with pytest.raises(heli.CredentialError) as failure:
        stranger.register(lambda _: 1 / 0)
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    analyst.end_task(task)
    with pytest.raises(heli.Refused) as refusal:
        client.submit(task, ROW, "r")
    assert pickle.loads(pickle.dumps(refusal.value)).reason == "TASK_ENDED"
    assert [known["ended"] for known in analyst.tasks() if known["name"] == task] == [True]


def test_records_receipts_and_schedules(cluster, new_task):
    task = new_task(metrics=METRICS, audit=True, records=["a", "b"])
    daily = new_task(vector={"length": 1, "bits": 1}, schedule="1d")
    clients = [cluster.client(user) for user in range(2)]
    for client in clients:
        client.commit(task, {"a": ROW, "b": ROW | {"ms": 20}})
        client.submit(task, ROW, "a")
    (receipt,) = clients[0].receipts(task)
    with pytest.raises(heli.Deferred):
        clients[0].check_counted(receipt)
    assert finish(cluster, task, receipt.round)["metrics"]["ms"]["sum"] == 20

    clients[0].submit(daily, [1])
    assert sum(round["participants"] for round in cluster.analyst.rounds(daily)) == 1


def test_other_threads_run_while_a_vector_is_encrypted_and_sent(cluster, new_task):
    task = new_task(vector={"length": 100_000, "clip": 1, "bits": 16})
    submit, values, events = cluster.client(0)._native.submit_vector, [np.zeros(100_000)], []
    worker = threading.Thread(target=lambda: events.append(submit(task, "r", values, 1)))
    interval = sys.getswitchinterval()
    # A thread now keeps the GIL until it gives it up by itself.
    sys.setswitchinterval(1000)
    try:
        worker.start()
        events.append("this thread ran")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["this thread ran", (False, 0)]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_makes_its_own_client(cluster, new_task):
    task = new_task(vector={"length": 1, "bits": 8})
    inherited, config = cluster.client(0), cluster.analyst.client_config()

    def child():
        with pytest.raises(heli.StateError, match="forked"):
            inherited.flush()
        client = heli.Client(config, None)
        client.register(lambda audience: cluster.analyst.trial_credential("child", audience))
        client.submit(task, [3], "r")

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    inherited.submit(task, [4], "r")
    assert (process.exitcode, finish(cluster, task)["vector"]["sum"].tolist()) == (0, [7])

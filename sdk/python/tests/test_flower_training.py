"""Training through Heli, beside the same strategy in the clear."""

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.server import LegacyContext, ServerConfig
from flwr.server import strategy as legacy
from flwr.serverapp import strategy as flower
from local_grid import context
from test_flower import VECTOR, Watched, mod

import heli
from heli.flower import Evaluation, HeliStrategy, HeliWorkflow

# Far past the task's `clip`, as a BatchNorm's variance can be. Only the changes are within it.
START = np.array([1e4, -2.0, 0.5], np.float64)
LOSS = {"loss": 10}


def app(mods, examples=(1, 2, 3), pull=0.5):
    """Node n moves the model towards START + n, and has a loss and an accuracy of n / 4."""
    app = ClientApp(mods=mods)

    def metrics(node):
        figures = {"num-examples": examples[node], "loss": node / 4, "accuracy": node / 4}
        return MetricRecord(figures)

    @app.train()
    def train(message, context):
        node = context.node_config["partition-id"]
        (model,) = message.content["arrays"].to_numpy_ndarrays()
        arrays = ArrayRecord([model + pull * (START + node - model)])
        return Message(RecordDict({"arrays": arrays, "metrics": metrics(node)}), reply_to=message)

    @app.evaluate()
    def evaluate(message, context):
        node = context.node_config["partition-id"]
        return Message(RecordDict({"metrics": metrics(node)}), reply_to=message)

    return app


def start(strategy, grid, rounds=1):
    return strategy.start(grid, ArrayRecord([START]), rounds, train_config=ConfigRecord())


@pytest.mark.parametrize(
    "make",
    [
        flower.FedAvg,
        lambda: flower.FedAvgM(server_momentum=0.9),
        flower.FedAdam,
        lambda: flower.FedProx(proximal_mu=0.1),
    ],
)
def test_it_matches_the_clear_run_and_skips_a_node_with_no_examples(cluster, new_task, make):
    task = new_task(vector={**VECTOR, "length": 5})
    examples = (1, 0, 3, 2)
    clear = start(make(), Watched(app([], examples), 4), 3)
    grid = Watched(app([mod(cluster, task, metrics=LOSS)], examples), 4)
    private = start(HeliStrategy(make(), cluster.analyst, task, metrics=LOSS), grid, 3)
    np.testing.assert_allclose(
        *(r.arrays["0"].numpy() for r in [private, clear]), atol=1e-3, rtol=0
    )
    expected = {"loss": clear.train_metrics_clientapp[3]["loss"], "clipped-values": 0}
    assert dict(private.train_metrics_clientapp[3]) == pytest.approx(expected, abs=1e-5)
    assert not any(reply.has_error() for reply in grid.replies)
    assert cluster.analyst.result(task)["participants"] == 3
    assert not private.evaluate_metrics_clientapp


def test_evaluation_is_summed_in_a_task_of_its_own(cluster, new_task):
    task = new_task(vector={**VECTOR, "length": 3})
    evaluation = Evaluation(new_task(vector={**VECTOR, "length": 2}), {"accuracy": 1})
    grid = Watched(app([mod(cluster, task, evaluation=evaluation)]), 3)
    result = start(
        HeliStrategy(flower.FedAvg(), cluster.analyst, task, evaluation=evaluation), grid
    )
    expected = {"accuracy": (2 * 1 + 3 * 2) / 4 / 6, "clipped-values": 0}
    assert dict(result.evaluate_metrics_clientapp[1]) == pytest.approx(expected, abs=1e-5)
    assert [list(reply.content) for reply in grid.replies] == [["heli"]] * 6


def test_the_server_learns_how_much_was_clipped(cluster, new_task):
    task = new_task(vector={**VECTOR, "length": 4})
    grid = Watched(app([mod(cluster, task)], pull=60), 3)
    result = start(HeliStrategy(flower.FedAvg(), cluster.analyst, task), grid)
    # The last node has half of the weight, and all three of its changes are 120.
    assert result.train_metrics_clientapp[1]["clipped-values"] == pytest.approx(1.5, abs=1e-4)


def test_each_array_keeps_its_name_shape_and_type(cluster, new_task):
    model = {
        "z": np.float16([[60000, 1]]),
        "count": np.array(200, np.uint8),
        "mask": np.array([True, False]),
    }
    trained = {
        "mask": ~model["mask"],
        "count": np.array(190, np.uint8),
        "z": np.float64([[6e4, 3]]),
    }
    task = new_task(vector=VECTOR)
    nodes = ClientApp(mods=[mod(cluster, task)])
    reply = {"arrays": as_record(trained), "metrics": MetricRecord({"num-examples": 1})}
    nodes.train()(lambda message, _: Message(RecordDict(reply), reply_to=message))

    strategy = HeliStrategy(flower.FedAvg(), cluster.analyst, task)
    arrays = strategy.start(Watched(nodes, 2), as_record(model), 1).arrays
    assert list(arrays) == list(model)
    for key, array in model.items():
        expected = trained[key].astype(array.dtype)
        np.testing.assert_array_equal(arrays[key].numpy(), expected, strict=True)


def as_record(arrays):
    return ArrayRecord({key: Array(array) for key, array in arrays.items()})


def test_a_strategy_that_needs_single_updates_is_refused(cluster):
    class OwnMedian(flower.FedAvg):
        def aggregate_train(self, server_round, replies):
            return None, None

    wrapped = flower.DifferentialPrivacyClientSideFixedClipping(flower.FedMedian(), 1, 1, 2)
    clips = flower.DifferentialPrivacyServerSideFixedClipping(flower.FedAvg(), 1, 1, 2)
    for strategy in [flower.FedMedian(), flower.Krum(), flower.FedTrimmedAvg(), wrapped, clips]:
        with pytest.raises(heli.ConfigError, match="each node's own update"):
            HeliStrategy(strategy, cluster.analyst, "any", needs_only_the_mean=True)
    with pytest.raises(heli.ConfigError, match="needs_only_the_mean"):
        HeliStrategy(OwnMedian(), cluster.analyst, "any")
    server = LegacyContext(context(1), ServerConfig(), legacy.Krum())
    with pytest.raises(heli.ConfigError, match="Krum needs"):
        HeliWorkflow(cluster.analyst, "any")(None, server)


def test_a_task_of_the_wrong_length_is_named_before_any_node_trains(cluster, new_task):
    task = new_task(vector={**VECTOR, "length": 3})
    strategy = HeliStrategy(flower.FedAvg(), cluster.analyst, task, metrics=LOSS)
    with pytest.raises(heli.ConfigError, match="needs length = 5"):
        start(strategy, Watched(app([]), 2))


def test_with_a_norm_a_long_update_is_scaled_down_and_its_metrics_are_not(cluster, new_task):
    task = new_task(vector={"length": 5, "norm": 1.0, "max_weight": 10})
    strategy = HeliStrategy(flower.FedAvg(), cluster.analyst, task, metrics=LOSS)
    result = start(strategy, Watched(app([mod(cluster, task, metrics=LOSS)]), 3))
    # The updates measure 0, 0.87 and 1.73, and a model has 0.95 of the norm.
    expected = (2 * 0.5 + 3 * np.sqrt(0.9 / 3)) / 6
    np.testing.assert_allclose(result.arrays["0"].numpy() - START, expected, atol=1e-5)
    metrics = result.train_metrics_clientapp[1]
    assert dict(metrics) == pytest.approx({"loss": 2 / 6, "clipped-nodes": 0.5}, abs=1e-4)

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server import strategy as legacy
from flwr.server.workflow import DefaultWorkflow
from flwr.serverapp.strategy import FedAvg
from local_grid import LocalGrid, context

import heli
from heli.flower import HeliMod, HeliStrategy, HeliWorkflow
from heli.flower._model import view

MODEL = [np.zeros((2, 2), np.float32), np.array(0)]
VECTOR = {"length": 5, "clip": 100, "bits": 24, "max_weight": 10}


class Watched(LocalGrid):
    """Keeps what Flower's server gets to see."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.replies = []

    def reply(self, message):
        self.replies.append(super().reply(message))
        return self.replies[-1]


def mod(cluster, task, **options):
    return HeliMod(task, lambda node: cluster.client(node.node_config["partition-id"]), **options)


def app(mods, dropouts=()):
    """Node n adds 3 * n to the model, and weighs n + 1."""
    app = ClientApp(mods=mods)

    @app.train()
    def train(message, context):
        node = context.node_config["partition-id"]
        if (node, message.content["config"]["server-round"]) in dropouts:
            raise ConnectionError
        arrays = [np.asarray(a + 3 * node) for a in message.content["arrays"].to_numpy_ndarrays()]
        metrics = MetricRecord({"num-examples": node + 1, "loss": node})
        reply = RecordDict({"arrays": ArrayRecord(arrays), "metrics": metrics})
        return Message(reply, reply_to=message)

    return app


def run(strategy, grid, rounds=1):
    result = strategy.start(grid, ArrayRecord(MODEL), rounds, train_config=ConfigRecord())
    return result.arrays.to_numpy_ndarrays()


def test_flower_sees_no_update_or_weight_and_a_small_round_changes_nothing(cluster, new_task):
    task = new_task(vector=VECTOR)
    grid = Watched(app([mod(cluster, task)], [(0, 2), (1, 2), (0, 3), (1, 3), (2, 3)]), 3)
    matrix, count = run(HeliStrategy(FedAvg(fraction_evaluate=0), cluster.analyst, task), grid, 4)
    np.testing.assert_allclose(matrix, np.full((2, 2), 8), atol=1e-4)
    assert (matrix.shape, round(float(count))) == ((2, 2), 8)

    for reply in filter(Message.has_content, grid.replies):
        assert {name: list(record) for name, record in reply.content.items()} == {"heli": ["round"]}
    states = [round["state"] for round in cluster.analyst.rounds(task)]
    assert states == ["published", "abandoned", "published"]


def test_the_mod_reads_an_array_as_flower_does():
    matrix = np.arange(6, dtype=">f4").reshape(2, 3)
    for array in [matrix, np.asfortranarray(matrix), np.array(7), np.zeros((0, 2))]:
        np.testing.assert_array_equal(view(Array(array)), array, strict=True)


def test_neither_side_falls_back_to_the_clear(cluster, new_task):
    task = new_task(vector=VECTOR)
    grid = Watched(app([mod(cluster, task)]), 2)
    assert run(FedAvg(fraction_evaluate=0), grid) == []
    assert ["in the clear" in reply.error.reason for reply in grid.replies] == [True, True]

    with pytest.raises(heli.ProtocolError, match="needs HeliMod"):
        run(HeliStrategy(FedAvg(fraction_evaluate=0), cluster.analyst, task), Watched(app([]), 2))


def test_the_workflow_stands_in_for_secaggplus(cluster, new_task):
    class Node(NumPyClient):
        def __init__(self, node):
            self.node = node

        def get_parameters(self, config):
            return [np.ones(5)]

        def fit(self, parameters, config):
            if self.node == 3:
                raise ConnectionError
            return [parameters[0] + 3 * self.node], self.node + 1, {"loss": self.node}

    task = new_task(vector={**VECTOR, "length": 6})
    client_app = ClientApp(
        lambda context: Node(context.node_config["partition-id"]).to_client(),
        mods=[mod(cluster, task, metrics={"loss": 5})],
    )
    start = ndarrays_to_parameters([np.zeros(5, np.int64)])
    strategy = legacy.FedAvg(
        initial_parameters=start, fit_metrics_aggregation_fn=lambda all: all[0][1]
    )
    server = LegacyContext(context(1), ServerConfig(num_rounds=2), strategy)
    workflow = HeliWorkflow(cluster.analyst, task, metrics={"loss": 5})
    DefaultWorkflow(workflow)(LocalGrid(client_app, 4), server)
    assert server.history.metrics_distributed_fit["loss"][0][1] == pytest.approx(8 / 6, abs=1e-4)
    assert server.history.losses_distributed == []
    (model,) = server.state.array_records["parameters"].values()
    np.testing.assert_allclose(model.numpy(), 8, atol=1e-4)

    grid = Watched(client_app, 4)
    curious = LegacyContext(context(1), ServerConfig(num_rounds=0), legacy.FedAvg())
    DefaultWorkflow()(grid, curious)
    assert ["only through Heli" in reply.error.reason for reply in grid.replies] == [True]

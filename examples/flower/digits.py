"""Trains a classifier on scikit-learn's digits through Flower, in the clear and then with Heli."""

import logging
import random
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg, Strategy
from local_grid import LocalGrid
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import heli
from heli.flower import HeliMod, HeliStrategy

NODES, DROPOUTS, ROUNDS = 20, 4, 20
TASK = {
    "name": "digits",
    "schedule": "manual",
    "max_clients": NODES,
    "trust_clients": True,
    "privacy": {"min_participants": 10, "max_dropout": 0.3, "exact": True},
    "vector": {"length": 651, "clip": 2.0, "bits": 16, "max_weight": 1000, "scheme": "lattice"},
}

images, labels = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(images / 16, labels, random_state=0)
# Shards of unequal sizes, so that the weights matter.
cuts = np.cumsum(np.arange(10, 10 + NODES))
shards = np.split(np.arange(len(x_train)), cuts[:-1] * len(x_train) // cuts[-1])


def probabilities(x: NDArray[Any], weights: NDArray[Any], biases: NDArray[Any]) -> NDArray[Any]:
    odds = np.exp(x @ weights + biases)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def train(message: Message, context: Context) -> Message:
    node = int(context.node_config["partition-id"])
    server_round = message.content.config_records["config"]["server-round"]
    if node in random.Random(str(server_round)).sample(range(NODES), DROPOUTS):
        raise ConnectionError("this node drops out")

    x, y = x_train[shards[node]], np.eye(10)[y_train[shards[node]]]
    weights, biases = message.content.array_records["arrays"].to_numpy_ndarrays()
    for _ in range(20):
        error = (probabilities(x, weights, biases) - y) / len(x)
        weights, biases = weights - x.T @ error, biases - error.sum(axis=0)
    metrics = MetricRecord({"num-examples": len(x)})
    reply = RecordDict({"arrays": ArrayRecord([weights, biases]), "metrics": metrics})
    return Message(reply, reply_to=message)


def accuracy(app: ClientApp, strategy: Strategy) -> float:
    app.train()(train)
    model = ArrayRecord([np.zeros((64, 10)), np.zeros(10)])
    result = strategy.start(LocalGrid(app, NODES), model, ROUNDS, train_config=ConfigRecord())
    predicted = probabilities(x_test, *result.arrays.to_numpy_ndarrays()).argmax(axis=1)
    return float(np.mean(predicted == y_test))


def main() -> None:
    logging.getLogger("flwr").setLevel(logging.ERROR)
    print(f"Plain FedAvg: {accuracy(ClientApp(), FedAvg(fraction_evaluate=0)):.2%}")

    with heli.local_cluster() as cluster:
        cluster.analyst.create_task(TASK)
        devices = [cluster.client(node) for node in range(NODES)]
        mod = HeliMod("digits", lambda context: devices[int(context.node_config["partition-id"])])
        strategy = HeliStrategy(FedAvg(fraction_evaluate=0), cluster.analyst, "digits")
        print(f"With Heli:    {accuracy(ClientApp(mods=[mod]), strategy):.2%}")
        rounds = cluster.analyst.results("digits")
        print(f"Rounds: {len(rounds)}, with {rounds[-1]['participants']} of {NODES} nodes in each")


if __name__ == "__main__":
    main()

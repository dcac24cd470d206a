"""The nodes of the example: each has about seven of scikit-learn's digits, and some misbehave."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

NODES = 200
DROPOUTS = 20
LEARNING_RATE = 20.0
POISON_SCALE = 50.0
# A linear classifier, from 48 pixels to 10 digits.
START = np.zeros((48, 10), np.float32)


def _features(images: NDArray[Any]) -> NDArray[np.float32]:
    """Drops the two outer columns, which are blank, and centres each image on its own mean."""
    pixels = images.reshape(-1, 8, 8)[:, :, 1:7].reshape(-1, 48) / 16
    return np.asarray(pixels - pixels.mean(axis=1, keepdims=True), np.float32)


_images, _labels = load_digits(return_X_y=True)
_x_train, _x_test, _y_train, _y_test = train_test_split(_features(_images), _labels, random_state=0)


def accuracy(model: NDArray[Any]) -> float:
    """On 450 digits that no node has."""
    return float(np.mean((_x_test @ model).argmax(axis=1) == _y_test))


def update(model: NDArray[Any], node: int, is_attacker: bool = False) -> NDArray[np.float32]:
    """One step of gradient descent. An attacker learns the wrong digits, and scales that up."""
    images = _x_train[node::NODES]
    labels = (_y_train[node::NODES] + is_attacker) % 10
    scores = images @ model
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    errors = np.eye(10)[labels] - odds / odds.sum(axis=1, keepdims=True)
    # What all digits have in common tells none apart, and would use up much of the norm.
    images = images - images.mean(axis=0) / 2
    step = LEARNING_RATE * images.T @ errors / len(images)
    return np.asarray(step * (POISON_SCALE if is_attacker else 1), np.float32)


def drops_out(node: int, server_round: object) -> bool:
    return node in random.Random(str(server_round)).sample(range(NODES), DROPOUTS)


def _lose_connection(
    message: Message, context: Context, call_next: Callable[[Message, Context], Message]
) -> Message:
    """The outermost mod, which stands in for a bad network."""
    server_round = message.content.config_records["config"]["server-round"]
    if drops_out(int(context.node_config["partition-id"]), server_round):
        raise ConnectionError("this node drops out")
    return call_next(message, context)


def client_app(mods: list[Any], attackers: int = 0) -> ClientApp:
    """The first nodes are the `attackers`. In each round, other nodes drop out."""
    app = ClientApp(mods=[_lose_connection, *mods])

    @app.train()
    def train(message: Message, context: Context) -> Message:
        node = int(context.node_config["partition-id"])
        (model,) = message.content.array_records["arrays"].to_numpy_ndarrays()
        trained = ArrayRecord([model + update(model, node, node < attackers)])
        metrics = MetricRecord({"num-examples": len(_y_train[node::NODES])})
        return Message(RecordDict({"arrays": trained, "metrics": metrics}), reply_to=message)

    return app

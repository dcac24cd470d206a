"""A Flower server that wants one node's update or weight, against the example's own task."""

from operator import itemgetter

import digits
import digits_app
import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, Error, Message, RecordDict
from local_grid import LocalGrid

import heli
from heli.flower import HeliMod
from heli.flower._binding import inputs_of

FEWEST = digits.TASK["privacy"]["min_participants"]
NORM = digits.TASK["vector"]["norm"]
# The server keeps to the config of round 1, in which none of these drops out.
VICTIM, *OTHERS = [n for n in range(30) if not digits_app.drops_out(n, 1)][: FEWEST + 1]


class Server:
    """Sends any model to any nodes, under a new round each time."""

    def __init__(self, cluster, task, name, *mods):
        self.analyst = cluster.analyst
        self.task = cluster.analyst.create_task({**task, "name": name})
        mods = list(mods) or [digits.heli_mod(cluster, self.task, 30)]
        self.grid = LocalGrid(digits_app.client_app(mods), 30, 8)
        self.rounds = 0

    def ask(self, models):
        """Each node's reply to its model."""
        self.rounds += 1
        messages = []
        for node, model in models.items():
            config = ConfigRecord({"server-round": 1})
            content = RecordDict({"arrays": ArrayRecord([model]), "config": config})
            message = Message(content, 100 + node, "train")
            request = {"prefix": str(self.rounds), "inputs": inputs_of(message, {})}
            message.content["heli"] = ConfigRecord(request)
            messages.append(message)
        return self.grid.send_and_receive(messages)

    def result(self, nodes):
        replies = self.ask(dict.fromkeys(nodes, digits_app.START))
        round = replies[0].content["heli"]["round"]
        self.analyst.close_round(self.task, round)
        return self.analyst.result(self.task, round)

    def differences(self, figure, pairs):
        """What the victim adds to a figure, in each pair of rounds with and without it."""
        return [
            figure(self.result([VICTIM, *OTHERS])) - figure(self.result(OTHERS))
            for _ in range(pairs)
        ]


def sum_of(result):
    return result["vector"]["mean"] * result["participants"]


def error_in_the_victims_update(estimate):
    """As a multiple of the update's own length, which is the error of guessing zeros."""
    update = digits_app.update(digits_app.START, VICTIM).ravel()
    update *= min(1, NORM / np.linalg.norm(update))
    return np.linalg.norm(estimate - update) / np.linalg.norm(update)


def test_a_dead_model_for_all_others_leaves_the_victim_in_a_round_that_cannot_open(cluster):
    server = Server(cluster, digits.TASK, "silenced")
    dead = np.full_like(digits_app.START, 1e9)
    victims, *_ = server.ask({VICTIM: digits_app.START, **dict.fromkeys(OTHERS, dead)})
    with pytest.raises(heli.Refused, match=f"needs {FEWEST - 1} more"):
        cluster.analyst.close_round(server.task, victims.content["heli"]["round"])


def test_two_rounds_show_an_update_only_without_noise(cluster):
    (exact,) = Server(cluster, digits.EXACT_TASK, "twice-exact").differences(sum_of, 1)
    assert error_in_the_victims_update(exact) < 0.001

    # With noise, the server spends the whole run on the attack.
    server = Server(cluster, digits.TASK, "twice")
    differences = server.differences(sum_of, digits.ROUNDS // 2)
    assert error_in_the_victims_update(np.mean(differences, axis=0)) > 50
    assert all(reply.has_error() for reply in server.ask(dict.fromkeys(OTHERS, digits_app.START)))

    # The example's nodes send no weight to solve for.
    assert not any("weight" in result for result in cluster.analyst.results(server.task))


def test_total_weights_show_a_weight_only_without_noise(cluster):
    def server(task, name):
        weighted = {**task, "vector": {**task["vector"], "max_weight": 10}}
        mod = HeliMod(name, lambda node: cluster.client(node.node_config["partition-id"]))
        return Server(cluster, weighted, name, mod)

    # Each of these nodes has 7 examples.
    exact = server(digits.EXACT_TASK, "weights-exact")
    assert exact.differences(itemgetter("weight"), 1) == [7]

    noisy = server(digits.TASK, "weights")
    noisy.differences(itemgetter("weight"), digits.ROUNDS // 2)
    results = cluster.analyst.results(noisy.task)
    errors = [result["weight"] - 7 * result["participants"] for result in results]
    # The error in a total is larger than the whole range of one node's weight.
    assert np.sqrt(np.mean(np.square(errors))) > 10


@pytest.mark.parametrize(
    "failure", ["overflow", "exception", "exit", "error", "no examples", "too heavy"]
)
def test_a_node_whose_training_fails_replies_like_any_other(cluster, failure):
    def fails_for_the_victim(message, context, call_next):
        reply = call_next(message, context)
        if context.node_config["partition-id"] != VICTIM:
            return reply
        if failure == "exception":
            raise ValueError("a secret")
        if failure == "exit":
            raise SystemExit("a secret")
        if failure == "error":
            return Message(Error(0, "a secret"), reply_to=message)
        if failure == "overflow":
            reply.content["arrays"] = ArrayRecord([digits_app.START + np.inf])
        reply.content["metrics"]["num-examples"] = {"no examples": 0, "too heavy": 99}.get(
            failure, 1
        )
        return reply

    name = failure.replace(" ", "-")
    mod = HeliMod(name, lambda node: cluster.client(node.node_config["partition-id"]))
    server = Server(cluster, digits.TASK, name, mod, fails_for_the_victim)
    victims, other = server.ask(dict.fromkeys([VICTIM, OTHERS[0]], digits_app.START))
    assert victims.content == other.content
    assert cluster.analyst.round(name, victims.content["heli"]["round"])["participants"] == 2


def test_a_complex_model_is_refused_before_any_training(cluster):
    mod = HeliMod("complex", lambda node: cluster.client(node.node_config["partition-id"]))
    server = Server(cluster, digits.TASK, "complex", mod)
    (reply,) = server.ask({VICTIM: digits_app.START.astype(complex)})
    assert "real numbers of at most double precision" in reply.error.reason

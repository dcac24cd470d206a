"""Trains a classifier on 200 nodes through Flower, with dropouts, attackers and noise.

It prints the accuracy of each run, and draws them all in a chart.
"""

import argparse
import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from digits_app import NODES, START, accuracy, client_app
from flwr.app import ArrayRecord, ConfigRecord, MetricRecord
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg, Strategy
from local_grid import LocalGrid
from matplotlib.figure import Figure

import heli
from heli.flower import HeliMod, HeliStrategy

ROUNDS = 8
ATTACKERS = NODES // 10
NODES_AT_ONCE = 16

TASK: dict[str, Any] = {
    "name": "digits",
    "schedule": "manual",
    "max_clients": NODES,
    "privacy": {"min_participants": 20, "epsilon": 8, "delta": 1e-5, "rounds": ROUNDS},
    "vector": {"length": START.size, "norm": 4.0},
}
# Without noise, a server can read a node's update from two rounds. This task is only to compare.
EXACT_TASK = {
    **TASK,
    "name": "exact-digits",
    "privacy": {"min_participants": 20, "max_dropout": 1, "exact": True},
}


def train(app: ClientApp, strategy: Strategy) -> list[float]:
    """The accuracy at the start, and after each round."""
    curve = []

    def evaluate(_: int, arrays: ArrayRecord) -> MetricRecord:
        curve.append(accuracy(*arrays.to_numpy_ndarrays()))
        return MetricRecord({"accuracy": curve[-1]})

    grid = LocalGrid(app, NODES, NODES_AT_ONCE)
    model = ArrayRecord([START])
    strategy.start(grid, model, ROUNDS, train_config=ConfigRecord(), evaluate_fn=evaluate)
    return curve


def heli_mod(cluster: heli.LocalCluster, task: str, nodes: int = NODES) -> HeliMod:
    """Registers a device for each node. All nodes weigh the same, so no weight leaves them."""
    with ThreadPoolExecutor(NODES_AT_ONCE) as pool:
        devices = list(pool.map(cluster.client, range(nodes)))
    return HeliMod(
        task, lambda node: devices[int(node.node_config["partition-id"])], weighted_by_key=None
    )


def train_with_heli(
    cluster: heli.LocalCluster, task: Mapping[str, Any], attackers: int
) -> list[float]:
    name = cluster.analyst.create_task(task)
    strategy = HeliStrategy(FedAvg(fraction_evaluate=0), cluster.analyst, name)
    return train(client_app([heli_mod(cluster, name)], attackers), strategy)


def draw(curves: Mapping[str, list[float]], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for (name, curve), marker in zip(curves.items(), "oxs^", strict=True):
        axes.plot([100 * share for share in curve], marker=marker, label=name)
    axes.set(xlabel="Round", ylabel="Accuracy (%)", ylim=(0, 100), title=f"Digits on {NODES} nodes")
    axes.legend(loc="center right")
    figure.savefig(path)


def main(chart: Path) -> dict[str, list[float]]:
    logging.getLogger("flwr").setLevel(logging.ERROR)
    curves = {
        "Plain FedAvg, no attacker": train(client_app([]), FedAvg(fraction_evaluate=0)),
        f"Plain FedAvg, {ATTACKERS} attackers": train(
            client_app([], ATTACKERS), FedAvg(fraction_evaluate=0)
        ),
    }
    with heli.local_cluster() as cluster:
        exact = train_with_heli(cluster, EXACT_TASK, ATTACKERS)
        curves[f"Heli, exact, {ATTACKERS} attackers"] = exact
        curves["Heli, epsilon 8, one attacker"] = train_with_heli(cluster, TASK, 1)
        last = cluster.analyst.result(TASK["name"])
    for name, curve in curves.items():
        print(f"{name + ':':32}{curve[-1]:.1%}")
    print(
        f"The last round had {last['participants']} of {NODES} nodes, "
        f"and a noise_stddev of {last['vector']['noise_stddev']:.3f}."
    )
    draw(curves, chart)
    print(f"The chart is in {chart}.")
    return curves


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path, default=Path("digits.svg"))
    main(parser.parse_args().chart)

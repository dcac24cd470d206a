"""Heli beside Flower's SecAgg+, for a million values, and a round of a thousand clients.

It prints CPU times, and fails if a target is missed. Linux only.
"""

import argparse
import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from local_grid import LocalGrid, context
from numpy.typing import NDArray

import heli

LENGTH, CLIENTS, NEIGHBOURS = 1_000_000, 100, 20
SURVIVORS = [client for client in range(CLIENTS) if client % 10 >= 3]
WEIGHT, UPLOADS_AT_ONCE = 1000, 24
BASE = np.random.default_rng(0).normal(size=LENGTH).astype(np.float32)


def update(client: int) -> NDArray[np.float32]:
    return BASE + np.float32(client % 100 / 100)


def check(mean: NDArray[Any], clients: Iterable[int]) -> None:
    """So that no figure comes from work that was not done."""
    shift = np.mean([client % 100 / 100 for client in clients])
    np.testing.assert_allclose(mean, BASE + shift, atol=1e-4)


class Node(NumPyClient):
    def __init__(self, client: int) -> None:
        self.client = client

    def fit(self, parameters: Any, config: Any) -> Any:
        if self.client not in SURVIVORS:
            raise ConnectionError("this node drops out after sharing its keys")
        return [update(self.client)], WEIGHT, {}


class TimedGrid(LocalGrid):
    """Hands messages over as they are, so Flower pays for no transport."""

    def __init__(self, app: ClientApp) -> None:
        super().__init__(app, CLIENTS)
        self.seconds: dict[int, float] = defaultdict(float)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        replies = []
        for message in messages:
            start = time.process_time()
            # The mod takes its stage out of a record that the messages share.
            message.content = RecordDict(dict(message.content))
            for name, record in list(message.content.config_records.items()):
                message.content[name] = ConfigRecord(dict(record))
            replies.append(self.reply(message))
            self.seconds[message.metadata.dst_node_id - 100] += time.process_time() - start
        return replies


class KeepMean(FedAvg):
    """Does none of a strategy's work, which is the same after either scheme."""

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        self.mean = results[0][1].parameters
        return None, {}


def secaggplus() -> tuple[float, float]:
    """The seconds of a client, and of the server."""
    app = ClientApp(
        lambda context: Node(int(context.node_config["partition-id"])).to_client(),
        mods=[secaggplus_mod],
    )
    start_model = ndarrays_to_parameters([np.zeros(1)])
    grid, strategy = TimedGrid(app), KeepMean(fraction_evaluate=0, initial_parameters=start_model)
    # The lowest threshold that is at all likely to outlast the dropouts, which is the cheapest.
    workflow = SecAggPlusWorkflow(NEIGHBOURS + 1, reconstruction_threshold=7, max_weight=WEIGHT)
    start = time.process_time()
    DefaultWorkflow(workflow)(grid, LegacyContext(context(1), ServerConfig(1), strategy))
    server = time.process_time() - start - sum(grid.seconds.values())
    check(parameters_to_ndarrays(strategy.mean)[0], SURVIVORS)
    return median(grid.seconds[client] for client in SURVIVORS), server


def cpu_seconds(process: int) -> float:
    """With its children, living or not."""
    try:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
    except FileNotFoundError:
        return 0
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(int(child)) for child in children)


def peak_megabytes(process: int) -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def lattice(roster: int, clients: list[int], at_once: int) -> dict[str, float]:
    """One round of real services, through the SDK, with the devices' state on disk."""
    vector = {"length": LENGTH, "clip": 8.0, "bits": 22, "max_weight": WEIGHT}
    privacy = {"min_participants": 2, "max_dropout": 0.5}
    with heli.local_cluster() as cluster, ThreadPoolExecutor(at_once) as pool:
        task = {"name": "model", "schedule": "manual", "max_clients": roster}
        cluster.analyst.create_task({**task, "privacy": privacy, "vector": vector})
        devices = list(pool.map(cluster.client, range(roster)))
        servers = cluster._running.process_ids

        def submit(client: int) -> None:
            devices[client].submit("model", update(client), "r", weight=WEIGHT)

        before, start, wall = list(map(cpu_seconds, servers)), time.process_time(), time.monotonic()
        list(pool.map(submit, clients))
        client_seconds = (time.process_time() - start) / len(clients)
        cluster.analyst.close_round("model", "r")
        start = time.process_time()
        mean = cluster.analyst.result("model", "r")["vector"]["mean"]
        reading = time.process_time() - start
        aggregator, decryptor, postgres = np.subtract(list(map(cpu_seconds, servers)), before)
        check(mean, clients)
        return {
            "client": client_seconds,
            "servers": aggregator + decryptor + postgres + reading,
            "aggregator": aggregator,
            "decryptor": decryptor,
            "postgres": postgres,
            "megabytes": peak_megabytes(servers[0]),
            "wall": time.monotonic() - wall,
        }


def row(name: str, heli: float, beside: float, unit: str, most: float | None) -> bool:
    is_met = most is None or heli / beside <= most
    target = "" if most is None else f"{'' if is_met else 'missed '}{most}"
    print(
        f"| {name} | {heli:,.0f} {unit} | {beside:,.0f} {unit} | {heli / beside:.3f} | {target} |"
    )
    return is_met


def compare() -> bool:
    together = lattice(CLIENTS, SURVIVORS, UPLOADS_AT_ONCE)
    client, server = secaggplus()
    alone = lattice(CLIENTS, SURVIVORS, 1)
    print("| Measure | Heli | SecAgg+ | Ratio | Target |\n| --- | ---: | ---: | ---: | ---: |")
    verdicts = [
        row("Client", 1e3 * together["client"], 1e3 * client, "ms", 0.2),
        row("Servers", 1e3 * together["servers"], 1e3 * server, "ms", 0.2),
        row("Servers, with one upload at a time", 1e3 * alone["servers"], 1e3 * server, "ms", None),
    ]
    parts = (f"{part} {together[part]:.2f} s" for part in ["aggregator", "decryptor", "postgres"])
    print("\nOf the servers' time:", ", ".join(parts))
    return all(verdicts)


def thousand() -> bool:
    cost = lattice(1000, list(range(1000)), UPLOADS_AT_ONCE)
    print("1,000 clients:", ", ".join(f"{name} {figure:.2f}" for name, figure in cost.items()))
    return cost["megabytes"] < 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["compare", "thousand"], default="compare")
    logging.getLogger("flwr").setLevel(logging.ERROR)
    sys.exit(not {"compare": compare, "thousand": thousand}[parser.parse_args().part]())

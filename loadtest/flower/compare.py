"""Heli beside Flower's SecAgg+, for a million values, and a round of a thousand clients.

It prints CPU times, and fails if a target is missed. Linux only.
"""

import argparse
import json
import logging
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory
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
from meters import forward, peak_megabytes, servers_seconds
from numpy.typing import NDArray

import heli
from heli.flower import HeliMod, HeliWorkflow

LENGTH, CLIENTS, NEIGHBOURS = 1_000_000, 100, 20
SURVIVORS = [client for client in range(CLIENTS) if client % 10 >= 3]
WEIGHT, UPLOADS_AT_ONCE, TURNS = 1000, 24, 3
UNPROVED = {"length": LENGTH, "clip": 8.0, "bits": 22, "max_weight": WEIGHT}
# No update is as long as this, so the means are the same.
PROVED = {"length": LENGTH, "norm": 1500.0, "max_weight": WEIGHT}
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


def through_flower(mod: Any, workflow: Any) -> tuple[float, float]:
    """The seconds of a client, and of Flower's server, in one round."""
    app = ClientApp(
        lambda context: Node(int(context.node_config["partition-id"])).to_client(), mods=[mod]
    )
    start_model = ndarrays_to_parameters([np.zeros(LENGTH, np.float32)])
    grid, strategy = TimedGrid(app), KeepMean(fraction_evaluate=0, initial_parameters=start_model)
    start = time.process_time()
    DefaultWorkflow(workflow)(grid, LegacyContext(context(1), ServerConfig(1), strategy))
    server = time.process_time() - start - sum(grid.seconds.values())
    check(parameters_to_ndarrays(strategy.mean)[0], SURVIVORS)
    return median(grid.seconds[client] for client in SURVIVORS), server


def upload_bytes(vector: dict[str, float]) -> int:
    """All that one client sends for a round, with TLS and HTTP/2, as a proxy counts it."""
    with (
        population(2, vector) as (cluster, _devices),
        socket.create_server(("127.0.0.1", 0)) as proxy,
    ):
        config = json.loads(cluster.analyst.client_config())
        with TemporaryDirectory() as state, ThreadPoolExecutor(3) as pool:
            register = partial(cluster.analyst.trial_credential, "counted")
            heli.Client(json.dumps(config), state).register(register)
            port = int(config["aggregator"]["url"].rpartition(":")[2])
            config["aggregator"]["url"] = f"https://127.0.0.1:{proxy.getsockname()[1]}"
            client = heli.Client(json.dumps(config), state)
            sent = pool.submit(client.submit, "model", update(0), "r", weight=WEIGHT)
            with proxy.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
                up, _ = pool.submit(forward, near, far), pool.submit(forward, far, near)
                sent.result()
                near.shutdown(socket.SHUT_RDWR)
                far.shutdown(socket.SHUT_RDWR)
                return up.result()


@contextmanager
def population(
    roster: int, vector: dict[str, float] = UNPROVED
) -> Iterator[tuple[heli.LocalCluster, list[heli.Client]]]:
    """Real services, and registered devices with their state on disk."""
    task = {
        "name": "model",
        "schedule": "manual",
        "max_clients": roster,
        "trust_clients": "norm" not in vector,
        "privacy": {"min_participants": 2, "max_dropout": 0.5, "exact": True},
        "vector": vector,
    }
    with heli.local_cluster() as cluster, ThreadPoolExecutor(UPLOADS_AT_ONCE) as pool:
        cluster.analyst.create_task(task)
        yield cluster, list(pool.map(cluster.client, range(roster)))


def in_parallel(
    roster: int, clients: list[int], vector: dict[str, float] = UNPROVED
) -> dict[str, float]:
    with (
        population(roster, vector) as (cluster, devices),
        ThreadPoolExecutor(UPLOADS_AT_ONCE) as pool,
    ):

        def submit(client: int) -> None:
            devices[client].submit("model", update(client), "r", weight=WEIGHT)

        before, wall = servers_seconds(cluster), time.monotonic()
        list(pool.map(submit, clients))
        start = time.process_time()
        cluster.analyst.close_round("model", "r")
        mean = cluster.analyst.result("model", "r")["vector"]["mean"]
        reader = time.process_time() - start
        aggregator, decryptor, postgres = servers_seconds(cluster) - before
        check(mean, clients)
        return {
            "servers": aggregator + decryptor + postgres + reader,
            "aggregator": aggregator,
            "decryptor": decryptor,
            "postgres": postgres,
            "wall": time.monotonic() - wall,
            "aggregator's MB": peak_megabytes(cluster._running.process_ids[0]),
        }


def in_turn(vector: dict[str, float]) -> dict[str, float]:
    """Like `through_flower`, with Heli's services added to the server."""
    with population(CLIENTS, vector) as (cluster, devices):
        mod = HeliMod("model", lambda node: devices[int(node.node_config["partition-id"])])
        before = servers_seconds(cluster)
        workflow = HeliWorkflow(cluster.analyst, "model", needs_only_the_mean=True)
        client, server = through_flower(mod, workflow)
        aggregator, decryptor, postgres = servers_seconds(cluster) - before
        return {
            "client": client,
            "servers": server + aggregator + decryptor + postgres,
            "aggregator": aggregator,
            "decryptor": decryptor,
            "postgres": postgres,
        }


def row(name: str, seconds: NDArray[np.float64], most: float) -> bool:
    own, beside = map(float, seconds)
    is_met = own / beside <= most
    target = f"{'' if is_met else 'missed '}{most}"
    print(f"| {name} | {own:.3f} s | {beside:.3f} s | {own / beside:.3f} | {target} |")
    return is_met


def describe(cost: dict[str, float]) -> str:
    return ", ".join(f"{name} {figure:.3f}" for name, figure in cost.items())


def proof_row(name: str, seconds: NDArray[np.float64], most: float) -> bool:
    """What the proof adds for one upload, beside all that SecAgg+ takes for one."""
    own, beside = map(float, seconds)
    target = f"{'' if own <= most else 'missed '}{most * 1e3:g} ms"
    print(
        f"| {name} | {own * 1e3:.2f} ms | {beside * 1e3:.0f} ms | {own / beside:.4f} | {target} |"
    )
    return own <= most


def one_turn() -> list[tuple[float, float]]:
    """For each row of the table, the seconds of Heli and of SecAgg+."""
    alone = in_turn(UNPROVED)
    # The lowest threshold that is at all likely to outlast the dropouts, which is the cheapest.
    workflow = SecAggPlusWorkflow(NEIGHBOURS + 1, reconstruction_threshold=7, max_weight=WEIGHT)
    client, server = through_flower(secaggplus_mod, workflow)
    together = in_parallel(CLIENTS, SURVIVORS)
    proved = in_turn(PROVED)
    proved_together = in_parallel(CLIENTS, SURVIVORS, PROVED)
    print(f"At once: {describe(together)}\nOne at a time: {describe(alone)}")
    print(f"Proved, at once: {describe(proved_together)}\nProved: {describe(proved)}")
    uploads = len(SURVIVORS)
    return [
        (alone["client"], client),
        (together["servers"], server),
        (alone["servers"], server),
        (proved["client"] - alone["client"], client),
        ((proved["aggregator"] - alone["aggregator"]) / uploads, server / uploads),
        ((proved_together["decryptor"] - together["decryptor"]) / uploads, server / uploads),
        ((proved["decryptor"] - alone["decryptor"]) / uploads, server / uploads),
    ]


def compare() -> bool:
    """The machine's speed drifts, so each figure is the median of several turns."""
    clients, at_once, one_by_one, *proofs = np.median([one_turn() for _ in range(TURNS)], axis=0)
    upload = upload_bytes(UNPROVED) / LENGTH
    proved_upload = upload_bytes(PROVED) / LENGTH
    print("\n| Measure | Heli | SecAgg+ | Ratio | Target |\n| --- | ---: | ---: | ---: | ---: |")
    verdicts = [
        row("Client", clients, 0.2),
        row(f"Servers, with {UPLOADS_AT_ONCE} uploads at once", at_once, 0.2),
        row("Servers, with one upload at a time", one_by_one, 0.2),
        proof_row("The proof, at a client", proofs[0], 2),
        proof_row("The proof, at the aggregator", proofs[1], 0.4),
        proof_row(f"The proof, at the decryptor, {UPLOADS_AT_ONCE} at once", proofs[2], 0.001),
        proof_row("The proof, at the decryptor, one at a time", proofs[3], 0.001),
    ]
    print(f"\nAn upload is {upload:.3f} bytes a value, and the target is 7.")
    print(f"With a proof it is {proved_upload:.3f}, and the target is 2% more.")
    return all(verdicts) and upload <= 7 and proved_upload <= 1.02 * upload


def thousand() -> bool:
    cost = in_parallel(1000, list(range(1000)))
    print("1,000 clients:", describe(cost))
    return cost["aggregator's MB"] < 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["compare", "thousand"], default="compare")
    logging.getLogger("flwr").setLevel(logging.ERROR)
    sys.exit(not {"compare": compare, "thousand": thousand}[parser.parse_args().part]())

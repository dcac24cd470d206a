"""A round of masks with 1,000 clients, beside a client of SecAgg+ with as many neighbours.

It prints CPU times, and fails if the target is missed. Linux only.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from statistics import median
from typing import Any

import numpy as np
from flwr.app import ConfigRecord
from flwr.common import ndarrays_to_parameters
from flwr.common.secure_aggregation.crypto.symmetric_encryption import encrypt
from flwr.common.secure_aggregation.secaggplus_constants import Key
from flwr.common.secure_aggregation.secaggplus_utils import share_keys_plaintext_concat
from meters import servers_seconds

import heli

LENGTH, CLIENTS, STAYERS, COLLUDERS = 100_000, 1000, 700, 233
NEIGHBOURS = 534
"""The least even number above the dropouts and the colluders."""
TIMED = 5
BASE = np.random.default_rng(0).normal(size=LENGTH).astype(np.float32)
secaggplus: Any = import_module("flwr.client.mod.secure_aggregation.secaggplus_mod")


def heli_round() -> tuple[float, float]:
    """The seconds of a client and of the servers. Dropouts leave after sharing, the worst case."""
    task = {
        "name": "model",
        "schedule": "manual",
        "max_clients": CLIENTS,
        "trust_clients": True,
        "privacy": {"min_participants": STAYERS, "max_dropout": 0.3, "exact": True},
        "vector": {
            "length": LENGTH,
            "clip": 8.0,
            "bits": 22,
            "scheme": "masks",
            "colluders": COLLUDERS,
            "stage_timeout": "1d",
        },
    }
    with heli.local_cluster() as cluster, ThreadPoolExecutor(4) as pool:
        cluster.analyst.create_task(task)
        devices = list(pool.map(cluster.client, range(CLIENTS)))
        staying = np.random.default_rng(0).permutation(CLIENTS)[:STAYERS].tolist()
        before, seconds = servers_seconds(cluster), [0.0] * TIMED
        stage: str | None = "gather"

        def answer(client: int) -> None:
            update = BASE + np.float32(client / CLIENTS) if stage == "upload" else None
            devices[client].advance("model", update, "r")

        while stage is not None:
            for turn, client in enumerate(staying[:TIMED]):
                start = time.process_time()
                answer(client)
                seconds[turn] += time.process_time() - start
            present = range(CLIENTS) if stage in ("gather", "share", "check_shares") else staying
            list(pool.map(answer, set(present) - set(staying[:TIMED])))
            stage = cluster.analyst.end_stage("model", "r", stage)
        relaying = (servers_seconds(cluster) - before).sum()
        cluster.analyst.close_round("model", "r")
        mean = cluster.analyst.result("model", "r")["vector"]["mean"]
        np.testing.assert_allclose(mean, BASE + np.mean(staying) / CLIENTS, atol=1e-4)
        servers = (servers_seconds(cluster) - before).sum()
        print(f"Servers: {relaying:.1f} s to relay, and {servers - relaying:.1f} s to open")
        return median(seconds), servers


def flower_client(threshold: int) -> float:
    """The seconds of one client's four stages. Its neighbours' parts are made off the clock."""
    settings = {
        Key.SAMPLE_NUMBER: CLIENTS,
        Key.SHARE_NUMBER: NEIGHBOURS + 1,
        Key.THRESHOLD: threshold,
        Key.CLIPPING_RANGE: 8.0,
        Key.TARGET_RANGE: 1 << 22,
        Key.MOD_RANGE: 1 << 32,
        Key.MAX_WEIGHT: 1.0,
    }
    own, others, seconds = secaggplus.SecAggPlusState(), list(range(1, NEIGHBOURS + 1)), []

    def timed(stage: Any, configs: dict[str, Any], *more: Any) -> Any:
        start = time.process_time()
        reply = stage(own, ConfigRecord(configs), *more)
        seconds.append(time.process_time() - start)
        return reply

    keys = [timed(secaggplus._setup, settings)]
    keys += [secaggplus._setup(secaggplus.SecAggPlusState(), settings) for _ in others]
    timed(secaggplus._share_keys, {str(node): list(key.values()) for node, key in enumerate(keys)})
    shares = own.rd_seed_share_dict[0], own.sk1_share_dict[0]
    sealed = [
        encrypt(own.ss2_dict[node], share_keys_plaintext_concat(node, 0, *shares))
        for node in others
    ]
    received = {Key.CIPHERTEXT_LIST: sealed, Key.SOURCE_LIST: others}
    timed(secaggplus._collect_masked_vectors, received, 1, ndarrays_to_parameters([BASE]))
    cut = NEIGHBOURS * STAYERS // CLIENTS
    timed(
        secaggplus._unmask,
        {Key.ACTIVE_NODE_ID_LIST: others[:cut], Key.DEAD_NODE_ID_LIST: others[cut:]},
    )
    return sum(seconds)


def main() -> bool:
    client, servers = heli_round()
    print(f"A client takes {client:.3f} s, and the servers {servers:.1f} s")
    print("\n| Threshold | Heli | SecAgg+ | Ratio | Target |\n| --- | ---: | ---: | ---: | ---: |")
    # A majority is the least that is safe. Two shows what is left without its slow secret sharing.
    majority, lowest = flower_client(NEIGHBOURS // 2 + 1), flower_client(2)
    print(f"| A majority | {client:.3f} s | {majority:.3f} s | {client / majority:.3f} | 0.2 |")
    print(f"| 2 | {client:.3f} s | {lowest:.3f} s | {client / lowest:.3f} | |")
    return client / majority <= 0.2


if __name__ == "__main__":
    sys.exit(not main())

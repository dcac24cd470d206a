"""Runs a round whose clients have the client-only wheel. Its argument is their Python."""

import subprocess
import sys

import heli

TASK = {
    "name": "model",
    "schedule": "manual",
    "max_clients": 2,
    "privacy": {"min_participants": 2, "max_dropout": 0, "exact": True},
    "vector": {"length": 2, "norm": 5},
}
CLIENT = """
import sys, heli
assert not hasattr(heli._native, "Cluster")
owner = heli.Analyst(sys.argv[1])
client = heli.Client(owner.client_config(), None)
client.register(lambda audience: owner.trial_credential(sys.argv[2], audience))
client.submit("model", [30, 40], "r")
"""

with heli.local_cluster() as cluster:
    cluster.analyst.create_task(TASK)
    for subject in ["first", "second"]:
        subprocess.run([sys.argv[1], "-c", CLIENT, cluster.config, subject], check=True)
    cluster.analyst.close_round("model", "r")
    assert cluster.analyst.result("model")["vector"]["mean"].round(4).tolist() == [3, 4]

"""One round of a vector task, on a throwaway cluster."""

import numpy as np

import heli

TASK = """
name = "model"
schedule = "manual"
max_clients = 1000
privacy = { min_participants = 3, max_dropout = 0.5, exact = true }
vector = { length = 1_000_000, norm = 4000.0 }
"""

with heli.local_cluster() as cluster:
    cluster.analyst.create_task(TASK)
    for user in range(5):
        cluster.client(user).submit("model", np.full(1_000_000, user), round=1)
    cluster.analyst.close_round("model", 1)
    print(cluster.analyst.result("model", 1)["vector"]["mean"].round(2))

import itertools
import os

import pytest

import heli

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
_numbers = itertools.count()


@pytest.fixture(scope="session")
def cluster():
    with heli.local_cluster() as cluster:
        yield cluster


@pytest.fixture
def new_task(cluster):
    """Creates a manual task with these further keys, and returns its name."""

    def create(**keys):
        return cluster.analyst.create_task(
            {
                "name": f"task-{next(_numbers)}",
                "schedule": "manual",
                "max_clients": 100,
                "privacy": {"min_participants": 2, "max_dropout": 1, "exact": True},
                "trust_clients": "metrics" not in keys and "norm" not in keys.get("vector", {}),
                **keys,
            }
        )

    return create

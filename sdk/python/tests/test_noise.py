"""The noise of vectors, against Google's dp-accounting."""

import dp_accounting
import numpy as np
import pytest
from dp_accounting.pld import PLDAccountant
from dp_accounting.rdp import RdpAccountant

LENGTH = 20_000
NORM = 3.0


@pytest.mark.parametrize(
    ("epsilon", "delta", "rounds"), [(8, 1e-5, 8), (1, 1e-6, 100), (0.2, 1e-9, 1)]
)
def test_the_noise_is_as_stated_and_keeps_to_epsilon(cluster, new_task, epsilon, delta, rounds):
    privacy = {"min_participants": 2, "epsilon": epsilon, "delta": delta, "rounds": rounds}
    task = new_task(privacy=privacy, vector={"length": LENGTH, "norm": NORM})
    for node in range(2):
        cluster.client(node).submit(task, np.zeros(LENGTH), "r")
    cluster.analyst.close_round(task, "r")
    result = cluster.analyst.result(task)
    stated = result["vector"]["noise_stddev"]
    assert result["epsilon_rounds"] == rounds
    assert np.std(result["vector"]["mean"]) == pytest.approx(stated, rel=0.03)
    assert set(cluster.analyst.dataframe(task)["noise_stddev"]) == {stated}

    # One server's noise in the sum, against the most that replacing a node moves the sum.
    multiplier = stated * result["participants"] / np.sqrt(2) / (2 * NORM)
    run = dp_accounting.SelfComposedDpEvent(dp_accounting.GaussianDpEvent(multiplier), rounds)
    renyi = RdpAccountant(orders=list(1 + np.geomspace(0.1, 1000, 2000))).compose(run)
    assert renyi.get_epsilon(delta) == pytest.approx(epsilon, rel=2e-4)
    # The tight account of the same noise can only be lower.
    assert 0.9 * epsilon < PLDAccountant().compose(run).get_epsilon(delta) < epsilon

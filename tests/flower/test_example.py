"""The digits example, at its full size."""

from statistics import mean
from xml.etree import ElementTree

import digits

import heli


def test_noise_costs_a_few_points_and_poison_breaks_only_plain_fedavg(tmp_path):
    chart = tmp_path / "digits.svg"
    clean, poisoned, exact, noisy = (curve[-1] for curve in digits.main(chart).values())
    assert poisoned < 0.3
    assert exact >= clean - 0.05
    assert ElementTree.parse(chart).getroot().tag.endswith("svg")

    # The noise moves one run by a point or two, and the mean of three by less.
    with heli.local_cluster() as cluster:
        tasks = [{**digits.TASK, "name": name} for name in ["second", "third"]]
        more = [digits.train_with_heli(cluster, task, 1)[-1] for task in tasks]
    assert mean([noisy, *more]) >= 0.88

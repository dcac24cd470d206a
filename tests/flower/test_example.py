"""The digits example, at its full size."""

from xml.etree import ElementTree

import digits


def test_noise_costs_a_few_points_and_poison_breaks_only_plain_fedavg(tmp_path):
    chart = tmp_path / "digits.svg"
    clean, poisoned, exact, noisy = (curve[-1] for curve in digits.main(chart).values())
    assert poisoned < 0.3
    assert exact >= clean - 0.05
    assert noisy >= 0.88
    assert ElementTree.parse(chart).getroot().tag.endswith("svg")

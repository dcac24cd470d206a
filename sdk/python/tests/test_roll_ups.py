"""Roll-ups of real rounds, against pandas and NumPy on the joined rows."""

import numpy as np
import pandas as pd
import pytest

import heli

CLIENTS = 12
METRICS = [
    {"name": "paid", "type": "count"},
    {"name": "used", "type": "flags", "flags": ["search", "sync"]},
    {"name": "os", "type": "histogram", "categories": ["ios", "android"]},
    {"name": "ms", "type": "histogram", "edges": [0, 40, 100]},
    {"name": "age", "type": "number", "min": 18, "max": 80, "variance": True},
    {"name": "spent", "type": "number", "min": 0, "max": 50, "decimals": 1},
    {"name": "snp", "type": "genotype"},
    {"name": "age_by_os", "type": "breakdown", "of": "age", "by": "os"},
    {"name": "model", "type": "regression", "target": "spent", "features": ["age"]},
]


def test_a_total_equals_pandas_on_the_joined_rows(cluster, new_task):
    task = new_task(metrics=METRICS)
    rng = np.random.default_rng(1)
    size = 3 * CLIENTS
    rows = pd.DataFrame(
        {
            "paid": rng.random(size) < 0.3,
            "search": rng.random(size) < 0.5,
            "sync": rng.random(size) < 0.7,
            "os": rng.choice(["ios", "android"], size),
            "ms": rng.integers(0, 100, size),
            "age": rng.integers(18, 81, size),
            "spent": rng.integers(0, 501, size) / 10,
            "snp": rng.integers(0, 3, size),
        }
    )
    for round in range(3):
        for user in range(CLIENTS):
            cluster.client(user).submit(task, rows.iloc[round * CLIENTS + user], round)
        cluster.analyst.close_round(task, round)

    [total] = cluster.analyst.results(task, total=True)
    metrics = total["metrics"]
    assert (total["participants"], total["rolled_up"]["rounds"]) == (size, 3)
    assert metrics["paid"] == {"count": rows.paid.sum(), "rate": pytest.approx(rows.paid.mean())}
    assert metrics["used"]["counts"] == rows[["search", "sync"]].sum().to_dict()
    assert metrics["os"]["counts"] == rows.os.value_counts().to_dict()
    assert metrics["ms"]["counts"]["[0, 40)"] == (rows.ms < 40).sum()
    assert metrics["age"]["variance"] == pytest.approx(rows.age.var())
    assert metrics["spent"]["sum"] == pytest.approx(rows.spent.sum())
    assert metrics["snp"]["allele_frequency"] == pytest.approx(rows.snp.mean() / 2)
    for name, ages in rows.groupby("os").age:
        group = metrics["age_by_os"]["groups"][name]
        assert (group["mean"], group["stddev"]) == pytest.approx((ages.mean(), ages.std()))
    fit = (metrics["model"]["coefficients"]["age"], metrics["model"]["intercept"])
    assert fit == pytest.approx(tuple(np.polyfit(rows.age, rows.spent, 1)))

    frame = cluster.analyst.dataframe(task, last=2, total=True)
    mean = frame.query("metric == 'age' and field == 'mean'").value.item()
    assert mean == pytest.approx(rows.age[CLIENTS:].mean())
    assert "not distinct devices" in frame.attrs["notes"]["total"][0]

    ages = rows.groupby("os").age.mean()
    groups = cluster.analyst.compare_groups(task, "ios", "android")
    assert groups.difference.item() == pytest.approx(ages.android - ages.ios)
    periods = cluster.analyst.compare_periods(task, 0, 2).query("metric == 'age'")
    assert periods.variant.item() == pytest.approx(rows.age[2 * CLIENTS :].mean())

    with pytest.raises(heli.ConfigError, match="day, week or month"):
        cluster.analyst.results(task, by="year")
    with pytest.raises(heli.HeliError, match="no dates"):
        cluster.analyst.results(task, start=pd.Timestamp("2030-01-31"))


def test_vectors_of_rounds_of_different_sizes_add_up(cluster, new_task):
    task = new_task(vector={"length": 4, "bits": 8})
    rows = np.random.default_rng(2).integers(0, 256, (7, 4))
    for round, users in enumerate([range(2), range(2, 7)]):
        for user in users:
            cluster.client(user).submit(task, rows[user], round)
        cluster.analyst.close_round(task, round)

    frame = cluster.analyst.dataframe(task, total=True)
    assert np.array_equal(frame.query("field == 'sum'").value, rows.sum(axis=0))
    np.testing.assert_allclose(frame.query("field == 'mean'").value, rows.mean(axis=0))

import numpy as np
import pytest

import heli


def sums(result):
    return [{name: group["sum"] for name, group in w["groups"].items()} for w in result["windows"]]


def test_readings_are_totalled_by_hidden_attributes(cluster, new_task):
    task = new_task(stream={"max": 100, "window": 2, "attributes": {"region": ["n", "s"]}})
    for number, region in enumerate("nnsss"):
        client = cluster.client(number)
        client.start_stream(task, {"region": region})
        sent = client.send_readings(task, dict(enumerate(np.arange(4) + 10 * number)))
        assert sent == heli.StreamSubmission(skipped=0, late=0)
    result = cluster.analyst.query(task, range(2), group_by="region")
    assert sums(result) == [{"n": 22, "s": 183}, {"n": 30, "s": 195}]
    series = cluster.analyst.series(task).pivot(index="window", columns="series", values="sum")
    assert series.to_dict("list") == {"region=n": [22, 30], "region=s": [183, 195]}
    with pytest.raises(heli.Refused, match="ALREADY_QUERIED"):
        cluster.analyst.query(task, 0)

    assert client.send_readings(task, {3: 1}).skipped == 1
    for readings in [{4: 101}, {4: -1}, {4: 0.5}, {-4: 1}, {4: float("nan")}, [1, 2]]:
        with pytest.raises(heli.InvalidValues):
            client.send_readings(task, readings)
    with pytest.raises(heli.InvalidValues, match="no `tick`"):
        client.send_reading(task, 1)


def test_a_purpose_gets_only_those_who_allow_it(cluster, new_task):
    task = new_task(stream={"max": 100, "window": 1, "policy": "set", "purposes": ["a", "b"]})
    for number, allows in enumerate([1, 0, True]):
        client = cluster.client(number)
        client.start_stream(task, {"a": True, "b": allows})
        client.send_readings(task, {0: 10**number})
    assert sums(cluster.analyst.query(task, 0, where="purpose=b")) == [{"all": 101}]


def test_a_stream_sends_nothing_without_consent(cluster, new_task):
    task = new_task(stream={"max": 100, "window": 1, "attributes": {"region": ["n", "s"]}})
    client = cluster.client("withdrawn")
    client.start_stream(task, {"region": "n"})
    client.set_consent(False)
    with pytest.raises(heli.NoConsent):
        client.send_readings(task, {0: 1})
    with pytest.raises(heli.NoConsent):
        client.start_stream(task, {"region": "n"})
    assert client.flush() == 0

"""A dishonest Flower server against its nodes, and a dishonest node against the server."""

from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg
from test_flower import MODEL, VECTOR, Watched, app, mod, run

import heli
from heli.flower import HeliStrategy, analyst_from_environment, node_client
from heli.flower._binding import inputs_of

VICTIM = 100


def request(node, model=MODEL, rate=1.0, kind="train"):
    records = {
        "arrays": ArrayRecord(model),
        "config": ConfigRecord({"server-round": 1, "lr": rate}),
    }
    return Message(RecordDict(records), node, kind)


@pytest.mark.parametrize("is_claim_true", [True, False])
@pytest.mark.parametrize("trick", ["rate", "model", "order", "records", "run config"])
def test_a_server_cannot_silence_all_nodes_but_one(cluster, new_task, trick, is_claim_true):
    task = new_task(vector=VECTOR)
    grid = Watched(app([mod(cluster, task)]), 3)
    crafted = {
        "rate": {"rate": 0.0},
        "model": {"model": [MODEL[0] + 1, MODEL[1]]},
        "order": {"model": MODEL[::-1]},
    }.get(trick, {})
    messages = [request(VICTIM), request(101, **crafted), request(102, **crafted)]
    if trick == "records":
        messages[0].content = RecordDict(dict(reversed(list(messages[0].content.items()))))
    if trick == "run config":
        grid._nodes[VICTIM].run_config["lr"] = 1.0
    for message in messages:
        inputs = inputs_of(message if is_claim_true else messages[0], {})
        message.content["heli"] = ConfigRecord({"prefix": "1", "inputs": inputs})
    victims, *_ = grid.send_and_receive(messages)
    with pytest.raises(heli.Refused, match="TOO_FEW_PARTICIPANTS|needs 1 more"):
        cluster.analyst.close_round(task, victims.content["heli"]["round"])


def test_no_metric_leaves_by_evaluation_by_a_query_or_in_an_error(cluster, new_task):
    task = new_task(vector={**VECTOR, "max_weight": 2})
    nodes = app([mod(cluster, task)])

    def tells(message, _):
        return Message(RecordDict({"metrics": MetricRecord({"loss": 0.5})}), reply_to=message)

    nodes.evaluate()(tells)
    nodes.query()(tells)
    grid = Watched(nodes, 3)
    asked = [request(VICTIM, kind=kind) for kind in ["evaluate", "query"]]
    asked[0].content["heli"] = ConfigRecord({"prefix": "1", "inputs": inputs_of(asked[0], {})})
    assert [reply.has_error() for reply in grid.send_and_receive(asked)] == [True, True]

    run(HeliStrategy(FedAvg(), cluster.analyst, task), grid)
    (too_heavy,) = filter(Message.has_error, grid.replies[2:])
    assert "weight" not in too_heavy.error.reason


def test_a_server_cannot_ask_for_metrics_that_the_node_has_not_declared(cluster, new_task):
    task = new_task(vector={**VECTOR, "length": 6})
    grid = Watched(app([mod(cluster, task)]), 2)
    assert run(HeliStrategy(FedAvg(), cluster.analyst, task, metrics={"loss": 9}), grid) == []
    assert ["set of metrics" in reply.error.reason for reply in grid.replies] == [True, True]


@pytest.mark.parametrize("lie", ["no record", "another round", "no name", "outvote", "wrong shape"])
def test_bad_replies_spoil_neither_the_round_nor_another(cluster, new_task, lie):
    task = new_task(vector=VECTOR)
    cluster.client(0).submit(task, np.zeros(5), "another")
    honest = mod(cluster, task)

    def later_nodes_lie(message, context, call_next):
        if context.node_config["partition-id"] < 3:
            return honest(message, context, call_next)
        if lie == "wrong shape":
            records = {"arrays": ArrayRecord([np.int8([1] * 5)])}
            records["metrics"] = MetricRecord({"num-examples": 1})
            return honest(
                message, context, lambda *_: Message(RecordDict(records), reply_to=message)
            )
        prefix = message.content["heli"]["prefix"]
        records = {
            "no record": {"arrays": ArrayRecord([np.int8([9])])},
            "another round": {"heli": ConfigRecord({"round": "another"})},
            "outvote": {"heli": ConfigRecord({"round": f"{prefix}-{'0' * 40}"})},
            "no name": {"heli": ConfigRecord({"round": [1, 2]})},
        }[lie]
        return Message(RecordDict(records), reply_to=message)

    strategy = HeliStrategy(FedAvg(), cluster.analyst, task)
    matrix, _ = run(strategy, Watched(app([later_nodes_lie]), 7))
    np.testing.assert_allclose(matrix, np.full((2, 2), 4, np.float32), atol=1e-4, strict=True)
    assert cluster.analyst.round(task, "another")["state"] == "open"


def test_no_config_is_taken_from_the_bundle_and_bundled_tokens_stop_the_run(
    cluster, tmp_path, monkeypatch
):
    bundle = tmp_path / "apps/owner.app.1"
    bundle.mkdir(parents=True)
    (bundle / "settings.toml").write_text('[aggregator]\ntoken = "secret"\n')
    monkeypatch.setenv("FLWR_HOME", str(tmp_path))
    for path, cause in [("heli.toml", "absolute"), (str(bundle / "settings.toml"), "outside")]:
        monkeypatch.setenv("HELI_CONFIG", path)
        with pytest.raises(heli.ConfigError, match=cause):
            analyst_from_environment()
        with pytest.raises(heli.ConfigError, match=cause):
            node_client(SimpleNamespace(node_config={"heli-config": path}))

    monkeypatch.syspath_prepend(bundle)
    with pytest.raises(heli.ConfigError, match="Revoke them"):
        HeliStrategy(FedAvg(), cluster.analyst, "any")


def test_the_app_never_sees_the_request_and_lost_replies_leave_no_round_open(cluster, new_task):
    task = new_task(vector=VECTOR)
    seen = []

    def spy(message, context, call_next):
        seen.append(list(message.content))
        return call_next(message, context)

    grid = Watched(app([mod(cluster, task), spy]), 2)
    deliver = grid.send_and_receive
    grid.send_and_receive = lambda messages, **_: deliver(messages)[:0]
    assert run(HeliStrategy(FedAvg(), cluster.analyst, task), grid) == []
    assert seen == [["arrays", "config"]] * 2
    assert [round["state"] for round in cluster.analyst.rounds(task)] == ["abandoned"]

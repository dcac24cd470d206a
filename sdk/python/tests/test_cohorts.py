import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from flwr.serverapp.strategy import FedAvg
from test_cluster import HELI, ROWS, TASK
from test_flower import VECTOR, Watched, app, mod, run

import heli
from heli.flower import HeliStrategy


@pytest.fixture(params=["masks", "joye-libert"])
def scheme(request):
    return {"scheme": request.param}


def command(folder, *words):
    return subprocess.run([HELI, *words], cwd=folder, capture_output=True, text=True)


def register_nodes(cluster, count):
    """A gathering waits only for those who have registered."""
    for number in range(count):
        cluster.client(number)


def test_clients_in_threads_get_a_weighted_mean(cluster, new_task, scheme):
    task = new_task(vector={**VECTOR, **scheme}, max_clients=3)
    clients = [cluster.client(number) for number in range(3)]
    for round in [1, 2]:
        with ThreadPoolExecutor(3) as pool:
            calls = [
                pool.submit(client.submit, task, [3 * n, 0, 0, 0, 200], round, weight=n + 1)
                for n, client in enumerate(clients)
            ]
        assert [call.result() for call in calls] == [heli.Submission(False, 1)] * 3
        cluster.analyst.close_round(task, round)
        mean = cluster.analyst.result(task, round)["vector"]["mean"]
        np.testing.assert_allclose(mean, [4, 0, 0, 0, 100], atol=1e-4)
        clients[0].prepare(task)


def test_a_config_pins_its_members(cluster, new_task, tmp_path):
    task = new_task(vector={**VECTOR, "scheme": "masks"})
    unpinned = cluster.analyst.client_config()
    states = [tmp_path / str(number) for number in range(3)]
    keys = [heli.Client(unpinned, state).member_key() for state in states]
    config = cluster.analyst.client_config(members=keys[:2])
    assert json.loads(config)["members"] == keys[:2]
    assert heli.Client(config, states[0]).member_key() == keys[0]
    with pytest.raises(heli.ConfigError, match="is empty"):
        cluster.analyst.client_config(members=[])

    def pin(text):
        (tmp_path / "members.txt").write_text(text)
        flags = ["--members", "members.txt", "--config", cluster.config]
        return command(tmp_path, "population", "client-config", *flags)

    printed = json.loads(pin(f"# Hospitals\r\n{keys[0]}  # North\r\n\r\n{keys[1]}").stdout)
    assert printed["members"] == keys[:2]
    assert task in [pinned["definition"]["name"] for pinned in printed["tasks"]]
    assert "members.txt, line 2" in pin(f"{keys[0]}\n{keys[1][1:]}").stderr
    assert "has no member's key" in pin("# No one yet").stderr


def test_flower_runs_the_stages_with_nodes_that_take_turns(cluster, new_task, scheme):
    task = new_task(vector={**VECTOR, **scheme})
    register_nodes(cluster, 4)
    grid = Watched(app([mod(cluster, task)], [(3, 1), (0, 2), (1, 2), (3, 3), (3, 4)]), 4)
    matrix, _ = run(HeliStrategy(FedAvg(fraction_evaluate=0), cluster.analyst, task), grid, 4)
    np.testing.assert_allclose(matrix, np.full((2, 2), 12), atol=1e-4)
    contents = [reply.content for reply in grid.replies if reply.has_content()]
    assert not any(len(arrays) for content in contents for arrays in content.array_records.values())
    states = [round["state"] for round in cluster.analyst.rounds(task)]
    assert states == ["published", "published", "abandoned", "published"]


def test_flower_has_no_node_train_that_a_standing_cohort_leaves_out(cluster, new_task):
    class OutsidersFirst(Watched):
        """After the first gathering, it calls on the nodes in the opposite order."""

        def send_and_receive(self, messages, **options):
            is_later = bool(self.replies)
            ordered = sorted(messages, key=lambda own: own.metadata.dst_node_id, reverse=is_later)
            return super().send_and_receive(ordered, **options)

    trained = []

    def count(message, context, call_next):
        trained.append(message.content["config"]["server-round"])
        return call_next(message, context)

    task = new_task(vector={**VECTOR, "scheme": "joye-libert"}, max_clients=2)
    grid = OutsidersFirst(app([mod(cluster, task), count]), 4)
    run(HeliStrategy(FedAvg(fraction_evaluate=0), cluster.analyst, task), grid, 2)
    assert trained == [1, 1, 2, 2]
    assert [round["state"] for round in cluster.analyst.rounds(task)] == ["published"] * 2


def test_a_node_with_another_run_config_costs_a_cohort_no_round(cluster, new_task, scheme):
    task = new_task(vector={**VECTOR, **scheme}, max_clients=3)
    register_nodes(cluster, 4)
    grid = Watched(app([mod(cluster, task)]), 4)
    grid._nodes[max(grid._nodes)].run_config["lr"] = 1.0
    run(HeliStrategy(FedAvg(fraction_evaluate=0), cluster.analyst, task), grid, 2)
    ends = sorted((own["state"], own["participants"]) for own in cluster.analyst.rounds(task))
    assert ends == [("abandoned", 1)] * 2 + [("published", 3)] * 2


@pytest.mark.parametrize("name", ["masks", "joye-libert"])
def test_the_demo_recovers_from_dropouts_and_says_when_it_could_not(tmp_path, name):
    (tmp_path / "task.toml").write_text(TASK.replace("0.5", "0.9").replace("lattice", name))
    np.save(tmp_path / "rows.npy", ROWS)
    demo = ["demo", "--task", "task.toml", "--input", "rows.npy", "--json", "--dropouts"]
    result = json.loads(command(tmp_path, *demo, "1").stdout)
    assert (result["participants"], result["dropouts"]) == (len(ROWS), 1)
    np.testing.assert_allclose(result["vector"]["mean"], ROWS.mean(axis=0), atol=1e-5)
    assert "to stay, and the input has" in command(tmp_path, *demo, str(len(ROWS))).stderr


def test_the_cli_submits_rounds_of_joye_libert(cluster, tmp_path):
    # Other tests' clients are in the population too, and stay away.
    task = TASK.replace('"v"', '"threshold"').replace("lattice", "joye-libert").replace("0.5", "1")
    (tmp_path / "task.toml").write_text(task)
    np.save(tmp_path / "rows.npy", ROWS)
    name = cluster.analyst.create_task(tmp_path / "task.toml")
    for round in ["1", "2"]:
        submit = ["submit", name, "--input", "rows.npy", "--config", cluster.config]
        assert f"{len(ROWS)} reports accepted in round {round}" in command(tmp_path, *submit).stdout
        cluster.analyst.close_round(name, round)
        mean = cluster.analyst.result(name, round)["vector"]["mean"]
        np.testing.assert_allclose(mean, ROWS.mean(axis=0), atol=1e-5)

"""The real compose file, started by `make up` as a project of its own."""

import json
import os
import re
import socket
import ssl
import subprocess
from contextlib import ExitStack
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import example
import images
import pytest
import yaml
from shell import ROOT, Failed, eventually, run

PORTS = ["AGGREGATOR", "AGGREGATOR_ADMIN", "DECRYPTOR", "DECRYPTOR_ADMIN", "PROMETHEUS"]


class Cluster:
    def __init__(self, state):
        self.project = f"heli-test-{os.getpid()}"
        self.env = {
            "COMPOSE_PROJECT_NAME": self.project,
            "HELI_STATE": str(state),
            "HELI_CONFIG": str(state / "heli.toml"),
            "BUILDER_IMAGE": images.stand_in("builder"),
            **{f"{name}_PORT": str(port) for name, port in zip(PORTS, free_ports(), strict=True)},
        }
        for name in ["postgres", "proxy", "prometheus"]:
            self.env[f"{name.upper()}_IMAGE"] = images.stand_in(name)
        for name in ["aggregator", "decryptor", "cli"]:
            self.env[f"HELI_{name.upper()}_IMAGE"] = images.heli(name)

    def run(self, *command):
        return run(*command, env=self.env, cwd=ROOT)

    def up(self):
        return self.run("make", "up", "AGGREGATORS=3")

    def compose(self, *arguments):
        return self.run("deploy/compose/cluster.sh", *arguments)

    def containers(self, *services):
        ids = self.compose("ps", "--all", "--quiet", *services).split()
        return json.loads(run("docker", "inspect", *ids))

    def prometheus(self, path, **parameters):
        url = f"http://127.0.0.1:{self.env['PROMETHEUS_PORT']}/api/v1/{path}"
        with urlopen(f"{url}?{urlencode(parameters)}", timeout=10) as response:
            return json.load(response)["data"]

    def values(self, query):
        return [float(one["value"][1]) for one in self.prometheus("query", query=query)["result"]]

    def replicas_up(self, job):
        """Not from the series `up`, in which addresses from before a restart linger."""
        targets = self.prometheus("targets")["activeTargets"]
        up = [target["labels"] for target in targets if target["health"] == "up"]
        return [labels["instance"] for labels in up if labels["job"] == job]

    def participants(self, name):
        status = self.run("heli", "round", "status", example.NAME, name, "--json")
        return json.loads(status)["participants"]


def free_ports():
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
        return [each.getsockname()[1] for each in sockets]


@pytest.fixture(scope="module")
def cluster(cli, tmp_path_factory):
    state = tmp_path_factory.mktemp("compose") / "state"
    cluster = Cluster(state)
    try:
        cluster.advice = cluster.up()
        yield cluster
    finally:
        print(cluster.compose("logs", "--no-color", "--tail=10"))
        cluster.run("make", "down")
    label = f"--filter=label=com.docker.compose.project={cluster.project}"
    for kind in [["ps", "--all"], ["volume", "ls"], ["network", "ls"]]:
        assert run("docker", *kind, "--quiet", label) == ""
    assert list(state.iterdir()) == []


def test_the_commands_that_it_prints_give_a_result(cluster):
    commands = [line for line in cluster.advice.splitlines() if line.startswith("    ")]
    output = run("sh", "-ec", "\n".join(commands), cwd=ROOT)
    assert "5,000 participants" in output


def test_a_round_is_exact_though_a_replica_is_killed_and_outlives_a_restart(cluster):
    replicas = cluster.containers("aggregator")
    assert len(replicas) == 3
    # Its own population, so that its roster is only these rows.
    cluster.env["HELI_POPULATION"] = "exact"
    cluster.run("heli", "population", "create", "exact", "--allow-exact", "--allow-overlap")
    cluster.env["HELI_RESULTS_TOKEN"] = cluster.run("heli", "token", "create", "results").strip()
    cluster.run("heli", "task", "create", example.TASK)
    command = ["heli", "submit", example.NAME, "--input", example.ROWS, "--round", "killed"]
    with subprocess.Popen(command, env={**os.environ, **cluster.env}) as submit:
        eventually(lambda: cluster.participants("killed") > 0)
        run("docker", "kill", replicas[0]["Id"])
        assert cluster.participants("killed") < 1000, "the kill came too late"
        assert submit.wait(300) == 0
    cluster.run("heli", "round", "close", example.NAME, "killed")
    result = cluster.run("heli", "result", example.NAME, "killed", "--json")
    example.assert_exact(result)

    cluster.compose("down")
    cluster.up()
    assert cluster.run("heli", "result", example.NAME, "killed", "--json") == result


def test_the_proxy_spreads_one_connection_over_every_replica(cluster):
    eventually(lambda: len(cluster.replicas_up("heli-aggregator")) == 3)
    replicas = "|".join(cluster.replicas_up("heli-aggregator"))
    accepted = f'heli_reports_total{{outcome="accepted", instance=~"{replicas}"}}'
    # The test before this one restarted them, so their counts are this round's.
    cluster.run("heli", "submit", example.NAME, "--input", example.ROWS, "--round", "spread")
    eventually(lambda: sum(cluster.values(accepted)) == 1000, seconds=30)
    assert [count > 200 for count in cluster.values(accepted)] == [True] * 3


def test_the_proxy_carries_grpc_web_from_an_allowed_origin(cluster):
    shop = "https://shop.example.org"
    created = cluster.run("heli", "population", "create", "web", "--allow-origin", shop)
    population_id = bytes.fromhex(re.search("[0-9a-f]{64}", created)[0])
    aggregator = json.loads(cluster.run("heli", "population", "client-config"))["aggregator"]
    tls = ssl.create_default_context(cadata=aggregator["tls_roots"])

    def check_in(origin):
        # A frame of 34 bytes, with the id as field 1. This library speaks only HTTP/1.1.
        body = bytes([0, 0, 0, 0, 34, 0x0A, 32]) + population_id
        headers = {"content-type": "application/grpc-web+proto", "origin": origin}
        request = Request(f"{aggregator['url']}/heli.v1.FleetService/CheckIn", body, headers)
        with urlopen(request, context=tls, timeout=10) as response:
            assert response.headers["access-control-allow-origin"] == "*"
            return response.headers["grpc-status"], response.read()

    # Success is in a last frame of the body, and a refusal in the headers.
    eventually(lambda: b"grpc-status:0" in check_in(shop)[1], seconds=30)
    assert check_in("https://other.example.org") == ("7", b"")


def test_prometheus_has_both_services_and_every_metric_that_is_used(cluster):
    for job, replicas in [("heli-aggregator", 3), ("heli-decryptor", 1)]:
        eventually(lambda job=job, n=replicas: len(cluster.replicas_up(job)) == n)
    with pytest.raises(Failed, match="UNKNOWN_TASK"):
        cluster.run("heli", "task", "show", "absent")

    files = ROOT / "deploy/helm/files"
    panels = json.loads((files / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    queries = [q.replace("$namespace", ".*").replace("$__rate_interval", "1m") for q in queries]
    alerts = yaml.safe_load((files / "alerts.yaml").read_text())["groups"][0]["rules"]
    queries += [alert["expr"] for alert in alerts]
    for query in queries:
        cluster.values(query)
        # With its labels, so that a misspelt label or value shows too.
        selectors = re.findall(r"\w+\{[^}]*\}", query)
        assert len(selectors) >= max(1, query.count("heli_"))
        for selector in selectors:
            eventually(lambda selector=selector: cluster.values(selector), seconds=30)

    loaded = cluster.prometheus("rules")["groups"][0]["rules"]
    assert {rule["name"]: rule["health"] for rule in loaded} == {a["alert"]: "ok" for a in alerts}


def test_servers_are_healthy_confined_and_apart(cluster):
    def running():
        return [each for each in cluster.containers() if each["State"]["Running"]]

    eventually(lambda: all(each["State"]["Health"]["Status"] == "healthy" for each in running()))
    members = {"aggregator-db": set(), "decryptor-db": set(), "default": set()}
    for container in running():
        assert container["Config"]["User"].split(":")[0] not in ["", "0", "root"]
        for bindings in container["NetworkSettings"]["Ports"].values():
            assert all(binding["HostIp"] == "127.0.0.1" for binding in bindings or [])
        for network in container["NetworkSettings"]["Networks"]:
            service = container["Config"]["Labels"]["com.docker.compose.service"]
            members[network.removeprefix(f"{cluster.project}_")].add(service)
    assert members == {
        "aggregator-db": {"aggregator", "aggregator-db"},
        "decryptor-db": {"decryptor", "decryptor-db"},
        "default": {"aggregator", "decryptor", "proxy", "prometheus"},
    }


def test_the_grafana_profile_mounts_files_that_exist(cluster):
    config = yaml.safe_load(cluster.compose("--profile", "grafana", "config"))
    files = re.findall(rf"{re.escape(str(ROOT))}[^:\s]+", yaml.dump(config["services"]["grafana"]))
    assert len(files) == 4
    for file in files:
        with open(file) as text:
            assert yaml.safe_load(text)


def test_every_query_of_the_results_dashboard_runs_as_grafanas_user(cluster):
    # The second run finds the user there.
    for _ in range(2):
        cluster.compose("--profile", "grafana", "run", "--rm", "--no-deps", "grafana-user")

    def as_grafana(query):
        script = 'PGPASSWORD=$(cat /grafana/password) psql -U grafana -d heli -At -c "$0"'
        one_shot = ["--profile", "grafana", "run", "--rm", "--no-deps", "-T", "--entrypoint", "sh"]
        return cluster.compose(*one_shot, "grafana-user", "-c", script, query).strip()

    dashboard = json.loads((ROOT / "deploy/compose/grafana/results.json").read_text())
    variables = [(each["name"], each["query"]) for each in dashboard["templating"]["list"]]
    panels = [(None, panel["targets"][0]["rawSql"]) for panel in dashboard["panels"]]
    macros = {"$__timeFilter(starts_at)": "starts_at > now() - interval '30 days'"}
    for variable, query in variables + panels:
        for macro, value in macros.items():
            query = query.replace(macro, value)
        first_row = as_grafana(query).splitlines()[0]
        macros[f"${{{variable}:sqlstring}}"] = f"'{first_row}'"
    with pytest.raises(Failed, match="permission denied"):
        as_grafana("SELECT * FROM reports")


def test_the_proxy_carries_the_console(cluster):
    tls = ssl.create_default_context(cafile=f"{cluster.env['HELI_STATE']}/roots.crt")
    console = f"https://127.0.0.1:{cluster.env['AGGREGATOR_ADMIN_PORT']}"
    with urlopen(console, context=tls, timeout=10) as response:
        assert b"Sign in to the aggregator" in response.read()

"""The JSON API against its description, and against the CLI."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import requests


def get(cluster, path):
    client = requests.Session()
    client.trust_env = False
    client.verify = cluster.folder / "roots.crt"
    url = f"{cluster.config['aggregator']['url']}/api/v1/populations/dev/tasks/{path}"
    return client.get(url, headers={"Authorization": f"Bearer {cluster.results_token}"})


def test_it_gives_over_https_what_the_cli_prints(cluster):
    def printed(arguments):
        return json.loads(cluster.heli(f"{arguments} --json"))

    def answer(path):
        return get(cluster, f"example-experiment/{path}").json()

    newest = printed("result example-experiment")
    assert answer(f"results/{newest['round']}") == newest
    assert answer("results?last=3") == printed("result example-experiment --last 3")
    assert answer("results?by=week") == printed("result example-experiment --by week")
    assert answer("results?by=total") == [printed("result example-experiment --total")]
    compared = printed("compare example-experiment --groups control treatment --last 7")
    assert answer("comparison?between=groups&baseline=control&variant=treatment&last=7") == compared
    bought = next(row for row in answer("figures?last=1") if row["metric"] == "bought")
    assert bought["value"] == newest["metrics"]["bought"][bought["field"]]


@pytest.mark.parametrize("query", ["lats=1", "before=1", "last=", "from=2030-02-30", "by=x"])
def test_a_mistaken_parameter_is_named(cluster, query):
    answer = get(cluster, f"example-health/results?{query}")
    assert answer.status_code == 400
    assert answer.json()["message"].startswith(query.split("=")[0])


@pytest.mark.long
@pytest.mark.parametrize("task", ["example-experiment", None])
def test_schemathesis_finds_no_fault(cluster, tmp_path, task):
    """With a real task its requests reach the results. Without one, it makes up the names too."""
    settings = f'[parameters]\npopulation = "dev"\ntask = "{task}"\n' if task else ""
    (tmp_path / "schemathesis.toml").write_text(settings)
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{cluster.aggregator}/api/v1/openapi.json",
        f"--header=Authorization: Bearer {cluster.results_token}",
        "--checks=all",
        "--max-examples=100",
        "--seed=1",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    print(done.stdout)
    assert done.returncode == 0, done.stderr

"""The app of docs/flower.md under `flwr run`, on a real SuperLink and SuperNodes."""

import ast
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import tomllib

import heli

DOCS = (Path(__file__).resolve().parents[2] / "docs/flower.md").read_text()
PROGRAMS = Path(sys.executable).parent
NODES = 3


def snippet(name):
    return re.search(rf"```\w+\n(# {re.escape(name)}\n.*?)```", DOCS, re.DOTALL)[1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(home, **more):
    home.mkdir(exist_ok=True)
    return {
        **os.environ,
        "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
        "FLWR_HOME": str(home),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        **more,
    }


@contextmanager
def running(home, port, program, *arguments, **variables):
    """Runs one of Flower's servers in a session of its own, and ends that session afterwards."""
    env = environment(home, **variables)
    command = [PROGRAMS / program, "--insecure", "--port", str(port), *arguments]
    with subprocess.Popen(command, env=env, cwd=home, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + 90
            while not is_listening(port):
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.2)
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start_node(stack, cluster, folder, link, number):
    config = folder / f"client-config-{number}.json"
    config.write_text(cluster.analyst.client_config())
    state = folder / f"state-{number}"
    heli.Client(config, state).register(
        lambda audience: cluster.analyst.trial_credential(str(number), audience)
    )
    settings = re.search(r"--node-config '(.*?)'", DOCS)[1].replace("id=0", f"id={number}")
    settings = settings.replace("/etc/heli/client-config.json", str(config))
    settings = settings.replace("/var/lib/heli", str(state))
    flags = ["--superlink", link, "--node-config", settings]
    stack.enter_context(running(folder / f"node-{number}", free_port(), "flower-supernode", *flags))


def test_it_matches_fedavg_and_leaves_no_token_on_any_node(tmp_path):
    assert "site-packages" in heli.__file__, "this must run from an installed wheel"
    app = tmp_path / "app"
    app.mkdir()
    for name in ["app.py", "pyproject.toml"]:
        (app / name).write_text(snippet(name))

    with heli.local_cluster() as cluster, ExitStack() as stack:
        cluster.analyst.create_task(snippet("model.toml"))
        owners_config = Path(cluster.config).read_text()
        # An owner who runs the CLI from the app's folder has its config there.
        (app / "heli.toml").write_text(owners_config)

        port = free_port()
        link = f"127.0.0.1:{port}"
        flag = "--disable-runtime-dependency-installation"
        home = tmp_path / "link"
        stack.enter_context(
            running(home, port, "flower-superlink", flag, HELI_CONFIG=str(cluster.config))
        )
        for number in range(NODES):
            start_node(stack, cluster, tmp_path, link, number)

        env = environment(tmp_path / "owner")
        (tmp_path / "owner/config.toml").write_text(
            f'[superlink]\ndefault = "own"\n[superlink.own]\naddress = "{link}"\ninsecure = true\n'
        )
        command = [PROGRAMS / "flwr", "run", app, "--stream"]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=400)
        printed = re.search(r"Model: (\[.*\])", done.stdout)
        assert printed, done.stdout + done.stderr
        participants = [result["participants"] for result in cluster.analyst.results("model")]

    expected = np.arange(4.0)
    for _ in range(2):
        trained = [(expected + node) / 2 for node in range(NODES)]
        expected = np.average(trained, axis=0, weights=range(1, NODES + 1))
    np.testing.assert_allclose(ast.literal_eval(printed[1]), expected, atol=1e-5)
    assert participants == [NODES, NODES]

    tokens = [tomllib.loads(owners_config)["aggregator"][key] for key in ["token", "results_token"]]
    files = [file for file in tmp_path.glob("node-*/**/*") if file.is_file()]
    assert [file.name for file in files].count("app.py") == NODES
    for file in files:
        assert not any(token.encode() in file.read_bytes() for token in tokens), file

"""The chart in real pods, in namespaces that enforce the restricted pod security level."""

import json
import re
import secrets
from urllib.request import urlopen

import example
import images
import last_release
import pytest
import tomllib
from kubernetes import INGRESS_DOMAIN, NODE, Cluster, apply, kubectl, resource
from release import CHART, Release
from shell import ROOT, Failed, eventually, run

OPERATORS_KINDS = {
    "cert-manager.io": ["Certificate"],
    "monitoring.coreos.com": ["ServiceMonitor", "PrometheusRule"],
}


@pytest.fixture(scope="module")
def old_program(tmp_path_factory):
    """The last release's `heli`."""
    folder = tmp_path_factory.mktemp("last-release")
    images.copy_cli(last_release.image("cli"), folder)
    return folder / "heli"


@pytest.fixture(scope="module")
def cluster(cli, old_program, tmp_path_factory):
    """Starts after both programs are copied from their images, because it hides Docker's socket."""
    cluster = Cluster(tmp_path_factory.mktemp("kubernetes"))
    used = [*map(images.heli, ["aggregator", "decryptor", "loadtest"]), images.stand_in("postgres")]
    used += map(last_release.image, ["aggregator", "decryptor"])
    try:
        cluster.start(images.stand_in("base"), used)
        # Those operators do not run here, so their kinds are declared with no schema.
        apply(*[kind(group, name) for group, names in OPERATORS_KINDS.items() for name in names])
        ingress = {"controller": "k8s.io/ingress-nginx"}
        apply(resource("networking.k8s.io/v1", "IngressClass", "nginx", spec=ingress))
        for number in range(8):
            cluster.add_volume(f"volume-{number}")
        yield cluster
    finally:
        print(f"The cluster's logs are in {cluster.folder}")
        cluster.stop()


@pytest.fixture
def release(cluster, tmp_path):
    made = []

    def make(namespace, **values):
        made.append(Release(namespace, tmp_path / namespace, values))
        return made[-1]

    yield make
    for each in made:
        each.disconnect()
        print(each.kubectl("get", "pods,events"))


def kind(group, name):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": name, "plural": f"{name.lower()}s"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    plural = f"{name.lower()}s.{group}"
    return resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural, spec=spec)


def certificate(folder, *hosts):
    """A Secret's entries, as cert-manager would fill them."""
    script = """
        new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=authority -keyout ca.key -out ca.crt
        $new -subj /CN=leaf -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \\
            -addext "subjectAltName=$1" -addext basicConstraints=CA:FALSE
    """
    run("sh", "-ec", script, "-", ",".join(f"DNS:{host}" for host in hosts), cwd=folder)
    return {name: (folder / name).read_text() for name in ["ca.crt", "tls.crt", "tls.key"]}


def upgrade(release, *roles):
    """Replaces every pod of the services, and no secret."""
    before, pods = release.secrets(), {role: release.pods(role) for role in roles}
    release.values["settings"] = release.values.get("settings", {}) | {"max_connections": 2_000_000}
    release.deploy("upgrade")
    assert release.secrets() == before
    for role in roles:
        eventually(lambda role=role: not release.pods(role) & pods[role])
    release.helm("test", "heli")


def read_result(release, task=example.NAME):
    token = release.heli("token", "create", "results")
    return release.heli("result", task, "--json", "--results-token", token)


def test_a_trial_keeps_its_round_through_an_upgrade_and_a_new_install(release):
    trial = release("trial", role="both")
    with pytest.raises(Failed, match="violates PodSecurity"):
        trial.kubectl("run", "unconfined", f"--image={images.heli('aggregator')}")
    trial.deploy("install")
    trial.helm("test", "heli")
    trial.connect()
    trial.heli("population", "create", "trial", "--allow-exact")
    trial.heli("task", "create", example.TASK)
    trial.heli("submit", example.NAME, "--input", example.ROWS, "--round", "1")

    upgrade(trial, "aggregator", "decryptor")
    trial.connect()
    trial.heli("round", "close", example.NAME, "1")
    example.assert_exact(read_result(trial))

    # As a tool that renders without the cluster would apply it.
    offline = trial.helm("template", "heli", CHART, "--show-only=templates/secrets.yaml")
    before = trial.secrets()
    with pytest.raises(Failed, match="immutable"):
        trial.kubectl("apply", "--filename=-", input=offline)
    assert trial.secrets() == before

    trial.helm("uninstall", "heli", "--wait")
    kept = ["secret/heli-{}-keys", "secret/heli-{}-db", "secret/heli-{}-tls"]
    kept += ["persistentvolumeclaim/data-heli-{}-db-0", "configmap/heli-{}-mark"]
    kept = {name.format(role) for name in kept for role in ["aggregator", "decryptor"]}
    eventually(lambda: trial.remains() == kept)
    trial.deploy("install")
    trial.connect()
    example.assert_exact(read_result(trial))

    a_broken_database_does_not_block_the_upgrade_that_mends_it(trial)
    trial.kubectl("delete", "secret", "heli-decryptor-keys")
    with pytest.raises(Failed, match="restore that Secret"):
        trial.deploy("upgrade")
    trial.helm("uninstall", "heli")


def a_broken_database_does_not_block_the_upgrade_that_mends_it(trial):
    trial.deploy("upgrade", "--wait=hookOnly", "--set=database.bundled.settings.misspelt=1")
    for name in ["heli-aggregator-db", "heli-decryptor-db"]:
        eventually(lambda name=name: "misspelt" in trial.kubectl("logs", f"{name}-0"))
        eventually(lambda name=name: "readyReplicas" not in trial.get("sts", name)["status"])
    trial.deploy("upgrade")
    trial.helm("test", "heli")


def test_the_last_release_is_upgraded_with_its_open_round(release, old_program):
    roles = ["aggregator", "decryptor"]
    trial = release("upgraded", role="both")
    old_images = [f"--set=images.{role}={last_release.image(role)}" for role in roles]
    trial.deploy("install", *old_images, chart=last_release.CHART)
    trial.connect()

    def old_cli(*arguments):
        return run(old_program, *arguments, cwd=trial.folder)

    old_cli("population", "create", "trial")
    old_cli("task", "create", last_release.SOURCE / "examples/app-health.toml")
    old_cli("submit", "app-health", "--input", example.ROWS, "--round", "1")

    upgrade(trial, *roles)
    for role in roles:
        assert trial.get("configmap", f"heli-{role}-mark")["binaryData"]
    trial.connect()
    trial.heli("round", "close", "app-health", "1")
    example.assert_exact(read_result(trial, "app-health"))
    trial.helm("uninstall", "heli", "--wait")


def test_the_guides_load_test_runs_in_shards(release):
    load = {"clients": 600, "flags": 3, "resources": {"requests": {"cpu": "10m"}}}
    trial = release("load", role="both", loadTest=load)
    trial.deploy("install")
    trial.connect()
    guide = (ROOT / "docs/load-test.md").read_text().split("## On Kubernetes")[1]
    script = re.search(r"```sh\n(.*?)```", guide, re.DOTALL)[1]
    script = script.replace("namespace=heli", "namespace=load").replace("deploy/helm", str(CHART))
    output = run("sh", "-ec", script.replace("1000000", "600"), cwd=trial.folder)

    shards = [json.loads(text) for text in re.findall(r"^{\n.*?^}", output, re.DOTALL | re.M)]
    assert [(shard["exact"], shard["participants"]) for shard in shards] == [(True, 540)] * 4
    trial.helm("uninstall", "heli", "--wait")


def install_decryptor(release, owners_authority):
    """With its own keys, cert-manager, mutual TLS, and a database outside the release."""
    # Another release's PostgreSQL, with no service of its own, is the external one.
    databases = release("databases", role="decryptor", replicas=0, networkPolicy={"enabled": False})
    databases.deploy("install")
    decryptor = release(
        "non-profit",
        role="decryptor",
        keys={"existingSecret": "keys"},
        database={"existingSecret": "database", "urlKey": "uri", "rootsSecret": "database-roots"},
        tls={"certManager": {"issuerRef": {"name": "ca"}}, "mutualSecret": "owners"},
    )
    keys = {"secret-key": secrets.token_hex(32), "operator-token": secrets.token_hex(32)}
    decryptor.add_secret("keys", keys)
    decryptor.add_secret("owners", {"ca.crt": owners_authority})
    decryptor.add_secret("database", {"uri": databases.secret("heli-decryptor-db", "url")})
    decryptor.add_secret(
        "database-roots", {"ca.crt": databases.secret("heli-decryptor-db", "ca.crt")}
    )
    decryptor.deploy("install", "--wait=hookOnly")
    wanted = decryptor.get("certificate", "heli-decryptor")["spec"]
    decryptor.add_secret(wanted["secretName"], certificate(decryptor.folder, *wanted["dnsNames"]))
    decryptor.kubectl("rollout", "status", "deployment/heli-decryptor", "--timeout=4m")
    return decryptor, databases


def install_aggregator(release, client_certificate):
    """With its own certificate, an ingress, autoscaling, monitoring and a bundled database."""
    host = f"aggregator.{INGRESS_DOMAIN}"
    aggregator = release(
        "owner",
        role="aggregator",
        tls={"existingSecret": "own", "hosts": [host], "mutualSecret": "client"},
        ingress={"host": host, "className": "nginx"},
        settings={"trusted_proxies": [NODE]},
        autoscaling={"enabled": True},
        monitoring={"serviceMonitor": True, "alerts": True, "dashboard": True},
    )
    aggregator.add_secret("own", certificate(aggregator.folder, host))
    aggregator.add_secret("client", client_certificate)
    aggregator.deploy("install")
    return aggregator


def agree_on_a_population(aggregator, decryptor):
    """As the two operators' guides have it."""
    aggregator.connect()
    decryptor.connect()
    theirs = tomllib.loads((decryptor.folder / "heli.toml").read_text())["decryptor"]
    config = aggregator.folder / "heli.toml"
    config.write_text(f"""
        population = "shop"
        trial_issuer = {{ name = "heli-trial-issuer", signing_key = "{secrets.token_hex(32)}" }}
        decryptor = {{ url = "{theirs["url"]}", tls_roots = "{decryptor.folder}/decryptor.crt" }}
        {config.read_text()}
    """)
    key = decryptor.heli("population", "signing-key")
    descriptor, issuer, token = (aggregator.folder / name for name in ["shop", "issuer", "token"])
    terms = ["--issuer", "heli-trial-issuer", "--allow-exact", "--decryptor-key", key]
    descriptor.write_text(aggregator.heli("population", "describe", "shop", *terms))
    issuer.write_text(aggregator.heli("credential", "--keys"))
    put = ["population", "put", "shop", "--descriptor", descriptor, "--issuer-keys", issuer]
    decryptor.heli(*put)
    token.write_text(decryptor.heli("token", "create", "release", "--population", "shop"))
    aggregator.heli(*put, "--release-token-file", token)


def scraped(release, name):
    """The metrics of each pod that a ServiceMonitor selects."""
    monitor = release.get("servicemonitor", name)["spec"]
    labels = ",".join(f"{key}={value}" for key, value in monitor["selector"]["matchLabels"].items())
    (found,) = release.get("endpointslices", f"--selector={labels}")["items"]
    (port,) = [p["port"] for p in found["ports"] if p["name"] == monitor["endpoints"][0]["port"]]
    for endpoint in found["endpoints"]:
        with urlopen(f"http://{endpoint['addresses'][0]}:{port}/metrics", timeout=10) as response:
            yield response.read().decode()


def test_two_organisations_each_run_one_role(release, tmp_path):
    client_certificate = certificate(tmp_path, "owner.test")
    decryptor, databases = install_decryptor(release, client_certificate["ca.crt"])
    aggregator = install_aggregator(release, client_certificate)
    for each in [decryptor, aggregator]:
        each.helm("test", "heli")
    eventually(
        lambda: aggregator.get("deployment", "heli-aggregator")["status"]["readyReplicas"] == 2
    )
    for each, name in [(aggregator, "heli-aggregator"), (decryptor, "heli-decryptor")]:
        eventually(lambda e=each, n=name: e.get("pdb", n)["status"]["disruptionsAllowed"] == 1)

    agree_on_a_population(aggregator, decryptor)
    aggregator.heli("task", "create", example.TASK)
    aggregator.heli("submit", example.NAME, "--input", example.ROWS, "--round", "1")
    accepted = 'heli_reports_total{outcome="accepted",reason=""} '
    counts = [
        int(text.split(accepted)[1].split()[0]) for text in scraped(aggregator, "heli-aggregator")
    ]
    assert sum(counts) == 1000
    assert len(counts) == 2
    assert min(counts) > 100, "the ingress must balance calls, not connections"

    upgrade(decryptor, "decryptor")
    upgrade(aggregator, "aggregator")
    aggregator.connect()
    aggregator.heli("round", "close", example.NAME, "1")
    example.assert_exact(read_result(aggregator))

    a_rolled_back_volume_is_noticed_and_the_guide_mends_it(aggregator, decryptor, databases)
    a_newer_schema_stops_a_rollback(decryptor, databases)
    for each in [aggregator, decryptor, databases]:
        each.helm("uninstall", "heli", "--wait")
    eventually(lambda: decryptor.remains() == {"configmap/heli-decryptor-mark"})
    kept = {"secret/heli-aggregator-keys", "secret/heli-aggregator-db"}
    kept |= {"persistentvolumeclaim/data-heli-aggregator-db-0", "configmap/heli-aggregator-mark"}
    eventually(lambda: aggregator.remains() == kept)
    assert kubectl("get", "pods", "--all-namespaces", "--output=name") == ""


def with_volume_at_rest(databases, script):
    """Stops the decryptor's PostgreSQL, and runs `script` with its volume's folder as $1."""
    claim = databases.get("pvc", "data-heli-decryptor-db-0")["spec"]["volumeName"]
    folder = databases.get("pv", claim)["spec"]["local"]["path"]
    databases.kubectl("scale", "statefulset/heli-decryptor-db", "--replicas=0")
    databases.kubectl("wait", "pod/heli-decryptor-db-0", "--for=delete", "--timeout=2m")
    run("sh", "-ec", script, "-", folder)
    databases.kubectl("scale", "statefulset/heli-decryptor-db", "--replicas=1")
    databases.kubectl("rollout", "status", "statefulset/heli-decryptor-db", "--timeout=4m")


def a_rolled_back_volume_is_noticed_and_the_guide_mends_it(aggregator, decryptor, databases):
    def needs_recovery():
        proxy = f"/api/v1/namespaces/{decryptor.namespace}/pods/{{}}:7502/proxy/metrics"
        pages = [kubectl("get", "--raw", proxy.format(pod)) for pod in decryptor.pods("decryptor")]
        return {"heli_needs_recovery 1" in page.splitlines() for page in pages}

    with_volume_at_rest(databases, 'cp -a "$1/heli" "$1/snapshot"')
    decryptor.disconnect()
    aggregator.heli("submit", example.NAME, "--input", example.ROWS, "--round", "2")
    aggregator.heli("round", "close", example.NAME, "2")
    assert needs_recovery() == {False}
    with_volume_at_rest(databases, 'rm -r "$1/heli" && mv "$1/snapshot" "$1/heli"')
    eventually(lambda: needs_recovery() == {True})

    guide = (ROOT / "docs/deployment.md").read_text().split("### Maintenance")[1]
    script = "\n".join(re.findall(r"```sh\n(.*?)```", guide.split("\n## ")[0], re.DOTALL))
    script = script.replace("--namespace heli", f"--namespace {decryptor.namespace}")
    assert "Rounds barred: 1." in run("sh", "-ec", script)
    eventually(lambda: needs_recovery() == {False})


def a_newer_schema_stops_a_rollback(decryptor, databases):
    newer = "INSERT INTO _sqlx_migrations VALUES (9999, 'newer', now(), true, '', 0)"
    databases.kubectl("exec", "heli-decryptor-db-0", "--", "psql", "--username=heli", "-c", newer)
    pods = decryptor.pods("decryptor")
    with pytest.raises(Failed, match="migration 9999"):
        decryptor.helm("rollback", "heli", "1", "--wait")
    assert decryptor.pods("decryptor") == pods
    decryptor.kubectl("delete", "job", "heli-decryptor-migrate")

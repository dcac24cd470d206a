"""Every page, empty and full, wide and on a phone. It leaves a picture of each to look at."""

import base64

import pytest
from consoles import running

from services import BUILT

PICTURES = BUILT.parent / "console-pictures"
LOOKS = {"wide": (1200, "light"), "phone": (360, "dark")}
POLL = """name = "poll"
schedule = "manual"
max_clients = 1000
privacy = { min_participants = 100, epsilon = 1, delta = 1e-6 }
metrics = [{ name = "yes", type = "count" }]
"""
METERS = """name = "meters"
max_clients = 1000
privacy = { min_participants = 2, epsilon = 50 }
stream = { max = 10, window = 1, attributes = { region = ["north", "<b>south"] } }
"""


def look_at(person, state, paths):
    driver = person.driver
    PICTURES.mkdir(exist_ok=True)
    driver.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
    for look, (width, theme) in LOOKS.items():
        screen = {"width": width, "height": 600, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        scheme = [{"name": "prefers-color-scheme", "value": theme}]
        driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": scheme})
        driver.get_log("browser")
        for path in paths:
            person.visit(path)
            page = driver.execute_script(
                """const root = document.documentElement;
                const fields = [...document.querySelectorAll("input, select, textarea")];
                return {
                    overflow: root.scrollWidth - root.clientWidth,
                    outside: performance.getEntriesByType("resource").map((each) => each.name)
                        .filter((url) => !url.startsWith(location.origin)),
                    unlabelled: fields.filter((field) => field.labels?.length === 0).length,
                }"""
            )
            picture = driver.execute_cdp_cmd(
                "Page.captureScreenshot", {"captureBeyondViewport": True}
            )
            name = "-".join([state, look, *path.split("?")[0].split("/")[1:]])
            (PICTURES / f"{name}.png").write_bytes(base64.b64decode(picture["data"]))
            assert page == {"overflow": 0, "outside": [], "unlabelled": 0}, (look, path)
            # A failed request and a breach of the policy both leave a line here.
            assert driver.get_log("browser") == [], path
    driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def owners_pages(population, task):
    own = [f"/populations/{population}{page}" for page in ["", "/editor", "/connect", "/tokens"]]
    tabs = ["", "/compare", "/rounds", "/definition"]
    return own + [f"/populations/{population}/tasks/{task}{tab}" for tab in tabs]


def operators_pages(population):
    own = [f"/populations/{population}{page}" for page in ["", "/ledger", "/tokens"]]
    return ["/applications", "/invitations", "/populations", "/changes", *own]


def test_full_pages(cluster, person):
    cluster.apply("weather", "--max-epsilon", "2", "--max-registrations", "5000000")
    cluster.heli("invitation create", "A library's app")
    cluster.report("dev", "example-experiment", "arm,bought\n" + "control,1\n" * 100)
    person.sign_in(cluster.aggregator, cluster.operator_token, cluster.results_token)
    comparison = "example-experiment/compare?between=groups&baseline=control&variant=treatment"
    pages = ["/sign-in", "/populations", "/changes", f"/populations/dev/tasks/{comparison}"]
    look_at(person, "aggregator-full", pages + owners_pages("dev", "example-health"))
    cluster.heli("round close example-experiment --early")
    person.sign_in(cluster.decryptor, cluster.decryptor_token)
    look_at(person, "decryptor-full", ["/sign-in", *operators_pages("dev")])


def test_a_streams_totals_are_series(cluster, person):
    (cluster.folder / "meters.toml").write_text(METERS)
    cluster.heli("task create meters.toml")
    person.sign_in(cluster.aggregator, cluster.operator_token, cluster.results_token)
    page = "/populations/dev/tasks/meters"
    person.visit(page)
    assert "No window has been totalled" in person.text()

    regions = ["north", "<b>south"] * 6
    rows = [f"{n},{tick},{tick + n // 2},{r}" for n, r in enumerate(regions) for tick in range(4)]
    cluster.report("dev", "meters", "\n".join(["client,tick,value,region", *rows]))
    cluster.heli("query meters --window 0 --to 3 --group-by region")
    cluster.heli("query meters --window 0 --to 3 --total")
    look_at(person, "aggregator-stream", [page])
    assert person.text("#series .legend").split() == ["region=north", "region='<b>south'"]
    assert len(person.find_all("#totals tbody tr")) == 9


@pytest.mark.long
def test_empty_pages(person, tmp_path_factory):
    with running(tmp_path_factory.mktemp("empty")) as cluster:
        cluster.heli("population create new")
        person.sign_in(cluster.aggregator, cluster.operator_token, cluster.results_token)
        look_at(person, "aggregator-empty", owners_pages("new", None)[:4])
        (cluster.folder / "poll.toml").write_text(POLL)
        cluster.heli("task create poll.toml")
        look_at(person, "aggregator-empty", owners_pages("dev", "poll")[4:])
        person.sign_in(cluster.decryptor, cluster.decryptor_token)
        look_at(person, "decryptor-empty", operators_pages("new"))

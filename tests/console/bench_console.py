"""How long a page takes with 1,000 rounds or populations, against 10. Run it alone."""

from statistics import median

from consoles import running

from services import BUILT

MOST_RATIO = 10
LOADS = 21
TASK = "/populations/dev/tasks/example-health?last=1000"
PAGES = [TASK, f"{TASK}&by=round", "/populations/dev/tasks/example-health/rounds", "/populations"]


def milliseconds(person, path):
    """The median times until a page's last byte has come, and until it has loaded."""
    timing = "const [it] = performance.getEntriesByType('navigation'); return it.toJSON()"
    loads = []
    for _ in range(LOADS):
        person.visit(path)
        loads.append(person.driver.execute_script(timing))
    assert {load["responseStatus"] for load in loads} == {200}
    return [median(load[moment] for load in loads) for moment in ["responseEnd", "domComplete"]]


def measure(person, folder, size):
    with running(folder, "--example", str(size), binary=BUILT.parent / "release/heli") as cluster:
        for number in range(size - 1):
            cluster.heli(f"population create app-{number}")
        person.sign_in(cluster.aggregator, cluster.operator_token, cluster.results_token)
        person.visit(TASK)
        assert f"Rounds shown\n{size:,}" in person.text(".stats")
        times = {path: milliseconds(person, path) for path in PAGES}
        person.sign_in(cluster.decryptor, cluster.decryptor_token)
        return {**times, "the decryptor's /populations": milliseconds(person, "/populations")}


def test_a_hundred_times_the_data_takes_under_ten_times_as_long(person, tmp_path_factory):
    few, many = (measure(person, tmp_path_factory.mktemp("bench"), size) for size in [10, 1000])
    print("\nMilliseconds to load, and to the last byte, with 10 and with 1,000:")
    for page in few:
        figures = [f"{loaded:6.0f} ({sent:4.0f})" for sent, loaded in [few[page], many[page]]]
        print(*figures, f"ratio {many[page][1] / few[page][1]:5.2f}", page)
    assert all(many[page][1] < MOST_RATIO * few[page][1] for page in few)

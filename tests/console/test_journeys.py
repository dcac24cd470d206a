"""What an owner and a decryptor's operator do, in Chromium and by the keyboard."""

import json

from browsers import wait_until

POLL = """name = "poll"
schedule = "manual"
max_clients = 1000
privacy = { min_participants = 3, max_dropout = 0.5, exact = true }
metrics = [{ name = "yes", type = "count" }]
"""


def test_an_owner_creates_a_task_closes_its_rounds_and_reads_its_chart(cluster, person):
    cluster.heli("population create polls --allow-exact --allow-overlap --min-participants 3")
    person.sign_in(cluster.aggregator, "guess")
    assert "no such token" in person.text()
    person.sign_in(cluster.aggregator, cluster.operator_token)
    person.press("polls")
    person.press("New task")
    person.type("definition", POLL.replace("count", "cuont"))
    wait_until(lambda: "cuont" in person.text("#preview"))
    person.press("Create the task")
    assert "was not created" in person.text()
    assert "cuont" in person.find("textarea").get_property("value")
    person.type("definition", POLL)
    wait_until(lambda: "poll is valid" in person.text("#preview"))
    person.press("Create the task")

    for rows in ["1\n0\n0\n0\n", "1\n1\n1\n0\n"]:
        cluster.report("polls", "poll", f"yes\n{rows}")
        person.driver.refresh()
        person.confirm("Close")
        wait_until(lambda: person.driver.refresh() or not person.find_all("h2"))

    person.press("Tokens")
    person.type("holder", "Analyst")
    person.press("Make the token")
    results_token = person.text(".secret")
    person.visit("/populations/polls/tasks/poll")
    assert not person.find_all(".chart")
    person.type("results_token", results_token)
    person.press("Show the results")
    # The chart's dots stand at heights of 0.25 and 0.75 above its axis.
    dots = [float(dot.get_attribute("cy")) for dot in person.find_all(".metric .chart circle")]
    ticks = {t.text: float(t.get_attribute("y")) for t in person.find_all(".metric .chart text")}
    heights = [0.2 * (ticks["0"] - dot) / (ticks["0"] - ticks["0.2"]) for dot in dots]
    assert [round(height * 20) / 20 for height in heights] == [0.25, 0.75]

    person.visit("/populations/polls/changes")
    assert "created task poll\tthe operator\tconsole" in person.text()
    person.press("Sign out")
    person.visit("/populations/polls")
    assert person.path() == "/sign-in"


def test_the_preview_follows_the_noise_as_one_types(cluster, person):
    cluster.heli("population create previews")
    person.sign_in(cluster.aggregator, cluster.token("admin", "previews"))
    person.press("New task")
    before = person.text("#preview")
    assert "noise stddev" in before
    assert "One report" in before
    draft = person.find("textarea").get_property("value")
    person.type("definition", draft.replace("epsilon = 1", "epsilon = 0.25"))
    wait_until(lambda: "epsilon = 0.25" in person.text("#preview"))
    person.type("definition", draft.replace("epsilon = 1", "epsilon = 2"))
    wait_until(lambda: "weaker than its population's floor" in person.text("#preview"))
    person.type("definition", draft)
    person.press("Create the task")
    person.press("Definition")
    person.press("Write the next version")
    person.press("Create the task")
    person.press("Definition")
    assert "Version 2" in person.text()


def test_an_analyst_reads_trends_and_an_experiment_as_the_cli_gives_them(cluster, person):
    person.sign_in(cluster.aggregator, cluster.results_token)
    person.press("example-health")
    total = json.loads(cluster.heli("result example-health --total --json"))
    assert f"{total['participants']:,}" in person.text(".stats")
    assert f"{total['metrics']['crashed']['count']:,}" in person.text(".metric")
    assert person.find_all(".metric .chart polygon")

    person.visit("/populations/dev/tasks/example-experiment/compare")
    person.press("Compare the groups")
    printed = cluster.heli("compare example-experiment --groups control treatment")
    assert person.text("#comparison").split() == printed.split()


def test_an_operator_approves_an_application_and_sets_its_quotas(cluster, person):
    ask_again = cluster.apply("shop", "--max-epsilon", "2", "--note", "For our crash reports")
    person.sign_in(cluster.decryptor, cluster.decryptor_token)
    assert "For our crash reports" in person.text()
    assert "epsilon" in person.text("main ul")
    # Enter in the field decides nothing.
    person.type("reply", "Welcome\n")
    assert "waits" in ask_again()
    person.press("Approve")
    assert "Both servers serve shop" in ask_again()

    person.press(person.text("tbody a"))
    person.type("registrations", "2500")
    person.press("Save the quotas")
    assert "0 of 2,500" in person.text()
    person.press("Changes")
    assert "approved application" in person.text()


def test_an_owner_learns_why_a_round_is_stuck(cluster, person):
    cluster.heli("population create stuck --allow-exact --min-participants 3")
    (cluster.folder / "poll.toml").write_text(POLL)
    cluster.heli("task create poll.toml --population stuck")
    cluster.report("stuck", "poll", "yes\n1\n0\n1\n")
    person.sign_in(cluster.decryptor, cluster.decryptor_token)
    person.visit("/populations/stuck/tokens")
    person.confirm("Revoke")
    cluster.heli("round close poll --no-wait --population stuck")

    person.sign_in(cluster.aggregator, cluster.token("admin", "stuck"))
    wait_until(lambda: person.driver.refresh() or "is stuck" in person.text())
    person.press("See why")
    assert "does not take the release token" in person.text()
    person.confirm("Abandon")
    assert "abandoned" in person.text("tbody")


def test_a_metric_that_a_version_drops_is_undefined_and_not_zero(cluster, person):
    cluster.heli("population create versions --allow-exact --allow-overlap --min-participants 3")
    second = "version = 2\n" + POLL.replace('"yes"', '"no"')
    for task, column in [(POLL, "yes"), (second, "no")]:
        (cluster.folder / "poll.toml").write_text(task)
        cluster.heli("task create poll.toml --population versions")
        cluster.report("versions", "poll", f"{column}\n1\n1\n1\n")
        cluster.heli("round close poll --population versions")
    person.sign_in(cluster.aggregator, cluster.token("results", "versions"))
    person.press("poll")
    dropped = next(card for card in person.find_all(".metric") if card.text.startswith("yes"))
    assert "count undefined 3" in " ".join(dropped.text.split())

import images
from shell import ROOT, run


def test_alerts_fire_when_they_should_and_not_otherwise():
    container = ["--rm", "--network=none", f"--volume={ROOT}/deploy:/deploy:ro"]
    promtool = ["--entrypoint=promtool", images.stand_in("prometheus")]
    output = run(
        "docker", "run", *container, *promtool, "test", "rules", "/deploy/tests/alerts.test.yaml"
    )
    assert "SUCCESS" in output

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::{Desk, signal};

struct Dev(Child);

impl Dev {
    fn start(desk: &Desk) -> Self {
        let mut dev = Self(
            desk.heli("dev --dir cluster")
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let line = BufReader::new(dev.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        assert!(
            line.starts_with("export HELI_CONFIG=") && line.contains("cluster/heli.toml"),
            "{line}"
        );
        dev
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        signal(&self.0, Signal::SIGINT);
        self.0.wait().unwrap();
    }
}

#[test]
fn a_round_by_hand_across_a_restart() {
    let desk = Desk::new();
    let dev = Dev::start(&desk);
    desk.fails("dev --dir cluster", "already running");
    desk.succeeds("task create task.toml");
    assert!(desk.succeeds("task list").contains("poll"));
    assert!(desk.succeeds("task show poll").contains("max = 99"));

    desk.write("bad.csv", "yes,age\n1,20\n1,100\n");
    desk.fails("submit poll --input bad.csv", "line 3");
    assert_eq!(desk.json("round list poll --json"), json!([]));
    desk.write("two.csv", "yes,age\n1,20\n0,30\n");
    desk.succeeds("submit poll --input two.csv");
    desk.fails("round close poll", "needs 1 more");
    desk.fails("result poll 1", "still open");

    drop(dev);
    desk.fails("round status poll", "is it running?");
    let _dev = Dev::start(&desk);
    assert!(
        desk.succeeds("submit poll --input rows.csv").contains("2 clients had already reported")
    );
    assert!(desk.succeeds("round status poll").contains("open, with 4 participants"));
    desk.succeeds("round close poll");
    assert_eq!(
        desk.json("result poll --json"),
        json!({
            "task": "poll", "round": "1", "participants": 4, "dropouts": 0,
            "metrics": { "yes": { "count": 3, "rate": 0.75 }, "age": { "sum": 140, "mean": 35.0 } },
        })
    );

    desk.succeeds("submit poll --input rows.csv");
    desk.succeeds("submit poll --input rows.csv --round other");
    desk.fails("round close poll", "any of other, 2");
    desk.fails("submit poll --input rows.csv --round 1 --state fresh", "4 as DUPLICATE_REPORT");
}

#[test]
fn a_second_population_has_its_own_floor_and_tasks() {
    let desk = Desk::new();
    let _dev = Dev::start(&desk);
    desk.succeeds("population create strict");
    desk.fails("task create task.toml --population strict", "weaker than its population's floor");
    desk.succeeds("population create small --min-participants 3");
    desk.succeeds("task create task.toml --population small");
    desk.succeeds("submit poll --input rows.csv --population small");

    assert_eq!(desk.json("population client-config")["tasks"], json!([]));
    assert_eq!(
        desk.json("population client-config --population small")["tasks"][0]["definition"]["name"],
        "poll"
    );
    assert_eq!(desk.succeeds("population list").lines().count(), 4);
    assert_eq!(desk.succeeds("credential ann --audience a").split('.').count(), 3);
}

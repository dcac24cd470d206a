//! `heli result` over many rounds.

use std::fs;

use serde_json::json;

use crate::{Desk, Dev, ROWS, TASK};

#[test]
fn a_total_across_versions_comes_in_every_format() {
    let desk = Desk::new();
    let _dev = Dev::start(&desk);
    desk.publish(&[]);
    desk.fails("result poll --total", "no round of the task has been closed");
    desk.publish(&[ROWS, &ROWS.replace("0,30", "1,34")]);
    desk.write("task.toml", &format!("version = 2\n{}", TASK.replace("min = 18", "min = 0")));
    desk.publish(&["yes,age\n0,5\n0,6\n1,7\n"]);

    let total = desk.json("result poll --total --json");
    assert_eq!((&total["round"], &total["participants"]), (&json!("total"), &json!(11)));
    assert_eq!(total["metrics"]["yes"]["count"], 3 + 4 + 1);
    assert_eq!(total["metrics"]["age"]["sum"], 140 + 144 + 18);
    assert_eq!(desk.json("result poll --last 2 --total --json")["metrics"]["age"]["sum"], 144 + 18);

    let warning = "counts reports, and not distinct devices";
    let table = desk.succeeds("result poll --total");
    assert!(table.starts_with("poll, total (3 rounds, version 2): 11 reports"), "{table}");
    assert!(table.contains(warning), "{table}");
    let csv = desk.succeeds("result poll --total --csv");
    assert!(csv.contains(",rounds,,3,") && csv.contains(",age,,,,sum,,302,"), "{csv}");
    desk.succeeds("result poll --total --html total.html");
    assert!(fs::read_to_string(desk.path().join("total.html")).unwrap().contains(warning));

    desk.fails("result poll --by week", "a manual task's rounds have no dates");
    desk.fails("result poll --from 2030-01-01", "a manual task's rounds have no dates");
    desk.fails("result poll --from 2030-02-30", "expected a day");
    desk.fails("result poll --from 2030-02-02 --to 2030-02-01", "the first day is after the last");
}

//! `heli result` and `heli compare` over many rounds.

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

#[test]
fn two_groups_or_two_rounds_are_compared() {
    let desk = Desk::new();
    let _dev = Dev::start(&desk);
    let breakdown = ", { name = '=age', type = 'breakdown', of = 'age', by = 'yes' }]";
    desk.write("task.toml", &TASK.replace(']', breakdown));
    desk.publish(&[ROWS, &ROWS.replace("1,50", "0,90")]);

    let groups = desk.json("compare poll --groups false true --json");
    let line = &groups["differences"][0];
    assert_eq!((&line["baseline"], &line["variant"]), (&json!(50.0), &json!(34.0)));
    let newest = desk.json("compare poll --groups false true --last 1 --json");
    assert_eq!(newest["differences"][0]["difference"], 30.0 - 60.0);
    assert!(
        desk.succeeds("compare poll --groups false true --csv").contains("\n'=age,,mean,,50.0,")
    );

    let table = desk.succeeds("compare poll --periods 1 2 --metric yes");
    println!("{table}");
    assert!(table.starts_with("poll: 2 against 1, from 2 rounds with 8 reports"), "{table}");
    assert!(table.contains("-0.250") && !table.contains("age"), "{table}");
    desk.fails("compare poll --groups yes no", "the groups are: false, true");
    desk.fails("compare poll --periods 1 1", "must share no round");
    desk.fails("compare poll --periods 1 3", "cannot compare the period \"3\"");
    assert!(desk.succeeds("task check task.toml --clients 100").contains("two groups"));
}

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Desk, Dev, stdout};

const HEAD: &str = "name = 'meters'\nschedule = 'manual'\nmax_clients = 100\n\
    trust_clients = true\nprivacy = { min_participants = 2, max_dropout = 0.2, exact = true }\n[stream]\nmax = 1000\nwindow = 10\n";
/// `a` misses ticks, and `d` and `e` join in the second window.
const READINGS: &str = "client,tick,value,region\na,0,1,north\na,9,2,north\nb,3,1000,north\nc,5,7,south\n\
    a,10,4,north\nb,19,0,north\nc,11,20,south\nd,12,30,south\ne/../x,12,40,south\n";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("task.toml", &format!("{HEAD}attributes = {{ region = ['north', 'south'] }}"));
    desk.write("rows.csv", READINGS);
    desk
}

fn sums(result: &Value) -> Value {
    let sums = |window: &Value| {
        Value::from_iter(
            window["groups"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, group)| (name.clone(), group["sum"].clone())),
        )
    };
    result["windows"].as_array().unwrap().iter().map(sums).collect()
}

#[test]
fn the_demo_totals_each_group_of_each_window() {
    let result = desk().json("demo --task task.toml --input rows.csv --json");
    assert_eq!(
        sums(&result),
        json!([{ "north": 1003, "south": null }, { "north": 4, "south": 90 }])
    );
    assert_eq!(
        result["windows"][0]["groups"]["south"]["withheld"],
        "fewer than 2 streams with enough readings are in the group"
    );
}

#[test]
fn the_demo_totals_those_who_allow_a_purpose() {
    let desk = desk();
    desk.write(
        "task.toml",
        &format!("{HEAD}tick = '1h'\npolicy = 'set'\npurposes = ['billing', 'research']"),
    );
    desk.write(
        "rows.csv",
        "client;tick;value;billing;research\n1;0;5;yes;yes\n2;0;70;yes;no\n3;1;900;no;yes\n",
    );
    let result = desk.json("demo --task task.toml --input rows.csv --purpose research --json");
    assert_eq!(sums(&result), json!([{ "research": 905 }]));
}

#[test]
fn rows_that_contradict_each_other_are_refused() {
    let desk = desk();
    for (row, cause) in [
        ("a,9,2,north", "same client and tick"),
        ("a,8,1001,north", "0 to 1000"),
        ("a,1.5,1,north", "\"tick\" must be"),
    ] {
        desk.write("rows.csv", &format!("{READINGS}{row}\n"));
        desk.fails("demo --task task.toml --input rows.csv", cause);
    }
}

#[test]
fn readings_are_submitted_once_and_queried_once() {
    let desk = desk();
    let _dev = Dev::start(&desk);
    assert!(desk.succeeds("task check task.toml").contains("8 B each"));
    desk.succeeds("task create task.toml");
    // All but one have every tick of both windows.
    desk.write(
        "rows.csv",
        &format!(
            "{READINGS}c,0,0,south\nc,19,0,south\nd,0,0,south\nd,19,0,south\nb,0,0,north\n\
            a,19,0,north\ne/../x,19,0,south\n"
        ),
    );
    assert_eq!(
        desk.succeeds("submit meters --input rows.csv"),
        "16 readings accepted from 5 streams.\n"
    );
    assert!(desk.succeeds("submit meters --input rows.csv").contains("last tick: 16 readings"));

    desk.fails("query meters --window 0 --where region=west", "no value \"west\"");
    let query = "query meters --window 0 --to 1 --total --where region!=north";
    assert_eq!(sums(&desk.json(&format!("{query} --json"))), json!([{ "all": 97 }]));
    assert!(desk.succeeds(&format!("{query} --csv")).ends_with("\nmeters,0,1,,5,all,97,,,,,\n"));
    desk.fails("query meters --window 1 --group-by region", "ALREADY_QUERIED");
    assert!(desk.succeeds("query meters --window 0 --where region=north").contains("1,003"));
    assert_eq!(
        sums(&desk.json("query meters --stored --json")),
        json!([{ "region=north": 1003 }, { "region=south": 97 }])
    );
}

#[test]
fn the_example_of_smart_meters_is_exact() {
    let (desk, example) =
        (Desk::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/meters"));
    let rows = stdout(
        Command::new("python3").arg(example.join("readings.py")).arg("150").output().unwrap(),
    );
    desk.write("rows.csv", &rows);
    fs::copy(example.join("task.toml"), desk.path().join("task.toml")).unwrap();
    let result =
        desk.json("demo --task task.toml --input rows.csv --group-by heating --total --json");

    let total = |heating| {
        rows.lines()
            .filter(|row| row.ends_with(heating))
            .map(|row| row.split(',').nth(2).unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
    };
    assert_eq!(sums(&result), json!([{ "electric": total("electric"), "other": total("other") }]));
}

#[test]
fn a_file_of_readings_gives_each_client_its_weight() {
    let desk = Desk::new();
    desk.write(
        "tariffs.toml",
        &format!("{HEAD}max_weight = 40\nattributes = {{ region = ['north'] }}"),
    );
    let rows = "client,tick,value,region,Weight\na,0,2,north,10\nb,0,3,north,20\nc,0,5,north,40\n";
    desk.write("tariffs.csv", rows);
    let result = desk.json("demo --task tariffs.toml --input tariffs.csv --json");
    assert_eq!(result["windows"][0]["groups"]["north"]["sum"], 280);
    desk.write("tariffs.csv", &rows.replace("40", "41"));
    desk.fails("demo --task tariffs.toml --input tariffs.csv", "line 4");
}

#[test]
fn a_late_group_is_totalled_beside_one_early_meter() {
    let desk = desk();
    let mut rows = String::from("client,tick,value,region\n");
    rows.extend((0..70).map(|tick| format!("early,{tick},1000,north\n")));
    for meter in 0..40 {
        let region = ["north", "south"][meter % 2];
        rows.extend((60 + meter % 3..70).map(|tick| format!("{meter},{tick},1,{region}\n")));
    }
    desk.write("rows.csv", &rows);
    let result = desk.json("demo --task task.toml --input rows.csv --total --json");
    let late = |region| rows.lines().filter(|row| row.ends_with(&format!(",1,{region}"))).count();
    assert_eq!(sums(&result), json!([{ "north": 10_000 + late("north"), "south": late("south") }]));
    assert_eq!(result["windows"][0]["left_out"], json!({ "unshared": 60 }));
}

#[test]
fn a_checked_demo_names_its_cheaters_and_follows_a_meter_that_moves() {
    let desk = desk();
    let head = HEAD.replace("trust_clients = true\n", "").replace("0.2", "0.6");
    desk.write("checked.toml", &format!("{head}attributes = {{ region = ['north', 'south'] }}"));
    desk.write("rows.csv", &format!("{READINGS}f,16,300,south\nf,15,500,north\nf,0,0,north\n"));
    let result = desk.json("demo --task checked.toml --input rows.csv --cheaters 4 --json");
    assert_eq!(
        sums(&result),
        json!([{ "north": 1003, "south": null }, { "north": 504, "south": 390 }])
    );
    for window in result["windows"].as_array().unwrap() {
        assert_eq!(window["faulty_slots"], json!({ "invalid": [6, 7], "rejected": [8, 9] }));
    }
    desk.fails("demo --task task.toml --input rows.csv --cheaters 1", "without `trust_clients`");
}

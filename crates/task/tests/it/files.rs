//! Task files and values as their authors get them right and wrong.

use std::collections::HashSet;

use heli_crypto::Digest;
use heli_task::{Definition, Task, TaskError, Values};

const FILE: &str = r#"name = "app"
schedule = "manual"
max_clients = 1000

[privacy]
min_participants = 10
max_dropout = 0.5

[[metrics]]
name = "crashed"
type = "count"

[[metrics]]
name = "features"
type = "flags"
flags = ["search", "sync"]

[[metrics]]
name = "os"
type = "histogram"
categories = ["mac", "macos", "linux"]

[[metrics]]
name = "offset"
column = "hours"
type = "number"
min = -12
max = 14
"#;

fn edited(from: &str, to: &str) -> Result<Definition, TaskError> {
    assert!(FILE.contains(from), "{from}");
    Definition::from_toml(&FILE.replacen(from, to, 1))
}

fn digest(definition: Definition) -> Digest {
    Task::new(&Digest([0; 32]), definition).digest()
}

#[test]
fn a_mistake_is_named() {
    for (from, to, message) in [
        ("max_clients", "max_client", "unknown field `max_client`"),
        ("min = -12", "minimum = -12", "unknown field `minimum`"),
        ("max_dropout = 0.5", "max_dropout = 0.5\nnoise = 1", "unknown field `noise`"),
        ("\"count\"", "\"tally\"", "unknown variant `tally`"),
        ("\"app\"", "\"my app\"", "a name is 1 to 64"),
        ("\"manual\"", "\"daily\"", "such as \"30s\", \"15m\", \"6h\" or \"7d\", or \"manual\""),
        ("\"manual\"", "\"0d\"", "at least \"1s\""),
        ("\"manual\"", "\"manual\"\ngrace = \"1h\"", "`grace` is for a task with a period"),
        ("\"manual\"", "\"manual\"\nnot_before = 2030-01-01T00:00:00Z", "a UTC time in quotes"),
        ("0.5", "50", "a fraction from 0 to 1"),
        ("min_participants = 10", "min_participants = 1", "at least 2"),
        ("max_clients = 1000", "max_clients = 9", "max_clients must be from min_participants"),
        ("max_clients = 1000", "max_clients = 0", "max_clients must be from min_participants"),
        ("max = 14", "max = -12", "metric \"offset\": `min` (-12) must be below `max` (-12)"),
        ("max = 14", "max = 9223372036854775807", "more than 2^52"),
        ("[\"search\", \"sync\"]", "[]", "`flags` is empty"),
        ("\"sync\"", "\"Crashed\"", "column \"Crashed\" appears twice"),
        ("name = \"os\"", "name = \"features\"", "metric name \"features\" appears twice"),
        ("\"macos\"", "\"MAC\"", "category \"MAC\" appears twice"),
        ("\"macos\"", "\"\\u001b[2J\"", "control character"),
        ("\"mac\", \"macos\", ", "", "at least 2 `categories`"),
    ] {
        let error = edited(from, to).unwrap_err().to_string();
        assert!(error.contains(message), "{to}: {error}");
    }
}

#[test]
fn the_limits_are_exact() {
    let widest = (1i64 << 52) / 1000 - 12;
    assert!(edited("max = 14", &format!("max = {widest}")).is_ok());
    assert!(edited("max = 14", &format!("max = {}", widest + 1)).is_err());

    // The other metrics take 9 wires.
    let flags = |count| format!("{:?}", (0..count).map(|i| format!("f{i}")).collect::<Vec<_>>());
    assert!(edited("[\"search\", \"sync\"]", &flags(8192 - 9)).is_ok());
    assert!(matches!(
        edited("[\"search\", \"sync\"]", &flags(8192 - 8)),
        Err(TaskError::TooManyWires)
    ));
    assert!(matches!(Definition::from_toml(&"#".repeat(300_000)), Err(TaskError::FileTooLarge)));
}

#[test]
fn the_digest_ignores_how_the_file_was_typed() {
    let clean = Definition::from_toml(FILE).unwrap();
    let json = serde_json::to_string(&clean).unwrap();
    for same in [
        Definition::from_toml(&format!("\u{feff}# A comment\r\n{}", FILE.replace('\n', "\r\n")))
            .unwrap(),
        Definition::from_toml(&clean.to_toml()).unwrap(),
        serde_json::from_str(&json).unwrap(),
        edited("1000", "1_000").unwrap(),
        edited("0.5", "5e-1").unwrap(),
        edited("type = \"count\"", "type = \"count\"\ncolumn = \"crashed\"").unwrap(),
    ] {
        assert_eq!(digest(same), digest(clean.clone()));
    }
}

#[test]
fn the_digest_covers_every_field_and_the_population() {
    let edits = [
        ("\"app\"", "\"app2\""),
        ("1000", "1001"),
        ("\"manual\"", "\"1d\""),
        ("\"manual\"", "\"2d\""),
        ("\"manual\"", "\"1d\"\ngrace = \"2h\""),
        ("\"manual\"", "\"manual\"\nnot_before = \"2030-01-01T00:00:00Z\""),
        ("= 10\n", "= 11\n"),
        ("0.5", "0.500001"),
        ("\"features\"", "\"uses\""),
        ("\"hours\"", "\"minutes\""),
        ("type = \"count\"", "type = \"flags\"\nflags = [\"crashed\"]"),
        ("\"search\", \"sync\"", "\"sync\", \"search\""),
        ("\"linux\"", "\"bsd\""),
        ("-12", "-11"),
        ("14", "15"),
    ];
    let clean = Definition::from_toml(FILE).unwrap();
    let mut digests: HashSet<_> = edits.map(|(from, to)| digest(edited(from, to).unwrap())).into();
    digests.extend([Task::new(&Digest([1; 32]), clean.clone()).digest(), digest(clean)]);
    assert_eq!(digests.len(), edits.len() + 2);
}

#[test]
fn a_bad_value_is_described_and_never_shown() {
    let definition = Definition::from_toml(FILE).unwrap();
    let partial =
        Values::new().set("crashed", true).set("search", false).set("sync", true).set("os", "mac");
    let good = || partial.clone().set("hours", -12);
    assert!(definition.witness(&good()).is_ok());
    assert!(!format!("{:?}", good()).contains("12"));

    let hours = "\"hours\" must be a whole number from -12 to 14";
    let os = "\"os\" must be one of mac, macos, linux";
    for (values, message) in [
        (partial.clone(), "no value is set for \"hours\""),
        (good().set("colour", 1), "the task has no column \"colour\""),
        (good().set("crashed", 1), "\"crashed\" must be true or false"),
        (good().set("hours", 15), hours),
        (good().set("hours", -13), hours),
        (good().set("hours", u64::MAX), hours),
        (good().set("os", "maccc"), os),
        (good().set("os", "ma"), os),
        (good().set("os", ""), os),
    ] {
        assert_eq!(definition.witness(&values).unwrap_err().to_string(), message);
    }
}

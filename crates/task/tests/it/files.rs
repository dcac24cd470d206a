//! Task files and values as their authors get them right and wrong.

use std::collections::HashSet;

use heli_crypto::Digest;
use heli_task::{Definition, Proof, Task, TaskError, Values};

const FILE: &str = r#"name = "app"
schedule = "manual"
max_clients = 1000

[privacy]
exact = true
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
const EXACT: &str = "\n[privacy]\nexact = true";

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
        ("exact = true", "", "either `epsilon`, such as `epsilon = 1`"),
        ("exact = true", "exact = false", "or `exact = true`"),
        ("exact = true", "exact = true\nepsilon = 1", "and not both"),
        ("max_clients", "trust_clients = true\nmax_clients", "`trust_clients` is only for"),
        ("max_clients", "edition = 1\nmax_clients", "reads `edition = 2`"),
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
        ("max = 14", "max = 9223372036854775807", "from -1e15 to 1e15"),
        (
            "max = 14",
            "max = 1e14",
            "metric \"offset\": one of its totals could span more than 2^56",
        ),
        ("max = 14", "max = 1e9\nvariance = true", "more than 2^56"),
        ("max = 14", "max = nan", "from -1e15 to 1e15"),
        (
            "max = 14",
            "max = 14.25\ndecimals = 1",
            "`max` (14.25) has more decimals than `decimals` (1)",
        ),
        ("max = 14", "max = 14\ndecimals = 10", "at most 9"),
        ("max = 14", "max = 1e9\ndecimals = 9", "more than 15 digits"),
        ("max = 14", "max = 14\nlength = 0", "`length` must be from 1"),
        ("max = 14", "max = 14\nlength = 8000", "more than the limit of 8192 wires"),
        ("exact = true", "epsilon = 0", "an epsilon above 0"),
        ("exact = true", "epsilon = 101", "an epsilon above 0"),
        ("1000", "1000\nmax_weight = 5", "needs an epsilon"),
        ("1000", "1000\nproof = \"none\"", "expected one of `bits`, `compact`, `bulletproofs`"),
        ("\"sync\"]", "\"sync\"]\nmax_set = 3", "`max_set` must be from 1"),
        ("\"sync\"", "\"search\"", "column \"search\" appears twice"),
        ("\"linux\"]", "\"linux\"]\nedges = [1]", "either `categories` or `edges`"),
        (
            "categories = [\"mac\", \"macos\", \"linux\"]",
            "edges = [1, 1]",
            "each above the one before",
        ),
        ("\"hours\"", "\"os\"\nlength = 2", "another metric reads column \"os\""),
        ("max = 14", "max = 14\nstep = 0", "`step` must be above 0"),
        ("max = 14", "max = 14\nstep = 5", "a whole number of steps above `min`, as 18 is"),
        ("[\"search\", \"sync\"]", "[]", "`flags` is empty"),
        ("\"sync\"", "\"Crashed\"", "column \"Crashed\" is also spelt \"crashed\""),
        ("name = \"os\"", "name = \"features\"", "metric name \"features\" appears twice"),
        ("\"macos\"", "\"MAC\"", "category \"MAC\" appears twice"),
        ("\"macos\"", "\"\\u001b[2J\"", "control character"),
        ("\"mac\", \"macos\", ", "", "at least 2 `categories`"),
    ] {
        let error = edited(from, to).unwrap_err().to_string();
        assert!(error.contains(message), "{to}: {error}");
    }
}

/// With a second number, `age`, and then these metrics, whose keys are split by semicolons.
fn extended(metrics: &[&str]) -> Result<Definition, TaskError> {
    let tables = ["name = 'age'; type = 'number'; min = 0; max = 99"].iter().chain(metrics);
    Definition::from_toml(&tables.fold(FILE.to_owned(), |file, keys| {
        file + "[[metrics]]\n" + &keys.replace("; ", "\n") + "\n"
    }))
}

#[test]
fn a_wrong_reference_is_named() {
    for (keys, message) in [
        ("type = 'breakdown'; of = 'height'; by = 'os'", "the task has no metric \"height\""),
        ("type = 'breakdown'; of = 'os'; by = 'features'", "`by` must be a histogram or a count"),
        ("type = 'breakdown'; of = 'os'; by = 'os'", "the same metric"),
        ("type = 'breakdown'; of = 'm'; by = 'os'", "a breakdown of itself"),
        ("type = 'regression'; target = 'age'; features = []", "1 to 32 `features`"),
        ("type = 'regression'; target = 'age'; features = ['age']", "\"age\" appears twice"),
        ("type = 'regression'; target = 'age'; features = ['os']", "\"os\" is not a number metric"),
    ] {
        let error = extended(&[&format!("name = 'm'; {keys}")]).unwrap_err().to_string();
        assert!(error.starts_with("metric \"m\": ") && error.contains(message), "{error}");
    }
}

#[test]
fn metrics_share_wires_and_totals() {
    let size = |metrics: &[&str]| {
        extended(metrics)
            .and_then(|task| task.with_proof(Proof::Bits))
            .map(|task| {
                (
                    task.metrics().unwrap().circuit().wire_count(),
                    task.metrics().unwrap().circuit().output_count(),
                )
            })
            .unwrap()
    };
    let fit = "name = 'fit'; type = 'regression'; target = 'age'; features = ['offset']";
    let (wires, outputs) = size(&[]);
    assert_eq!(size(&[fit]), (wires + 3, outputs + 3));
    let again = [
        fit,
        "name = 'back'; type = 'regression'; target = 'offset'; features = ['age']",
        "name = 'spread'; column = 'age'; type = 'number'; min = 0; max = 99; variance = true",
        "name = 'crashes'; column = 'crashed'; type = 'count'",
    ];
    assert_eq!(size(&again), (wires + 3, outputs + 3));
}

#[test]
fn a_huge_table_is_refused_before_it_is_made() {
    let wide = format!("name = 'h'; type = 'histogram'; edges = {:?}", Vec::from_iter(0..4000));
    let other = wide.replace("'h'", "'k'");
    let table = extended(&[&wide, &other, "name = 't'; type = 'breakdown'; of = 'h'; by = 'k'"]);
    assert!(matches!(table, Err(TaskError::Metrics(heli_task::MetricsError::TooManyFigures))));
}

#[test]
fn noise_adds_nothing_to_a_tasks_size() {
    let histogram = |name: &str| {
        format!("name = '{name}'; type = 'histogram'; edges = {:?}", Vec::from_iter(0..4000))
    };
    let histograms = ["a", "b", "c", "d"].map(histogram);
    let exact = extended(&histograms.each_ref().map(String::as_str)).unwrap();
    let noisy = exact.to_toml().replace("exact = true", "epsilon = 0.00001");
    let noisy = Definition::from_toml(&noisy).unwrap();
    let [exact, noisy] = [&exact, &noisy].map(|task| task.metrics().unwrap().circuit());
    assert!(noisy.noise_wires() > 400_000);
    assert_eq!(noisy.size(), exact.size());
}

#[test]
fn a_new_task_gets_the_cheaper_proof_and_keeps_it() {
    let wide = format!("name = 'h'; type = 'histogram'; edges = {:?}", Vec::from_iter(0..248));
    let chosen = extended(&[&wide]).unwrap();
    assert_eq!(chosen.proof(), Proof::Compact);
    let up_to = |metric: &str| {
        let text = FILE.split(&format!("[[metrics]]\nname = {metric:?}")).next().unwrap();
        Definition::from_toml(text).unwrap()
    };
    // Both forms of these have reports of one size. Only the second has gates to fold.
    let tied = up_to("features");
    assert_eq!(tied.proof(), Proof::Bits);
    assert_eq!(up_to("os").proof(), Proof::Compact);

    let named = chosen.with_proof(Proof::Bits).unwrap();
    assert_ne!(digest(named.clone()), digest(chosen.clone()));
    for task in [chosen, tied, named] {
        for read in [Definition::from_toml, Definition::from_stored] {
            assert_eq!(digest(read(&task.to_toml()).unwrap()), digest(task.clone()));
        }
    }
}

#[test]
fn the_limits_are_exact() {
    let widest = (1i64 << 56) / 1000 - 12;
    assert!(edited("max = 14", &format!("max = {widest}")).is_ok());
    assert!(edited("max = 14", &format!("max = {}", widest + 1)).is_err());

    // The other metrics take 9 wires.
    let flags = |count| format!("{:?}", (0..count).map(|i| format!("f{i}")).collect::<Vec<_>>());
    assert!(edited("[\"search\", \"sync\"]", &flags(8192 - 9)).is_ok());
    assert!(matches!(
        edited("[\"search\", \"sync\"]", &flags(8192 - 8)),
        Err(TaskError::Metrics(heli_task::MetricsError::TooManyWires))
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
        edited("max = 14", "max = 14.0\ndecimals = 0\nvariance = false").unwrap(),
        edited("1000", "1000\nproof = \"compact\"").unwrap(),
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
        ("14", "14\ndecimals = 1"),
        ("14", "14\nvariance = true"),
        ("14", "14\nclamp = false"),
        ("14", "14\nstep = 2"),
        ("1000", "1000\nclamp = false"),
        ("\"linux\"]", "\"linux\"]\nclamp = false"),
        ("14", "14\nlength = 1"),
        ("14", "14\noptional = true"),
        ("\"count\"", "\"count\"\noptional = true"),
        ("\"sync\"]", "\"sync\"]\nmax_set = 1"),
        ("\"sync\"]", "\"sync\"]\noptional = true"),
        ("\"linux\"]", "\"linux\"]\noptional = true"),
        ("categories = [\"mac\", \"macos\", \"linux\"]", "edges = [1, 2]"),
        ("categories = [\"mac\", \"macos\", \"linux\"]", "edges = [1, 2.5]"),
        ("exact = true", "epsilon = 1"),
        ("exact = true", "epsilon = 1.000001"),
        (EXACT, "max_weight = 1\n[privacy]\nepsilon = 1"),
        (EXACT, "max_weight = 2\n[privacy]\nepsilon = 1"),
        ("1000", "1000\nproof = \"bulletproofs\""),
    ];
    let clean = Definition::from_toml(FILE).unwrap();
    let mut digests: HashSet<_> = edits.map(|(from, to)| digest(edited(from, to).unwrap())).into();
    digests.extend([Task::new(&Digest([1; 32]), clean.clone()).digest(), digest(clean)]);
    let combinations = [
        "type = 'breakdown'; of = 'age'; by = 'os'",
        "type = 'breakdown'; of = 'age'; by = 'crashed'",
        "type = 'breakdown'; of = 'offset'; by = 'os'",
        "type = 'regression'; target = 'age'; features = ['offset']",
        "type = 'regression'; target = 'offset'; features = ['age']",
    ];
    digests.extend(
        combinations.map(|keys| digest(extended(&[&format!("name = 'm'; {keys}")]).unwrap())),
    );
    assert_eq!(digests.len(), edits.len() + 2 + combinations.len());
}

#[test]
fn a_bad_value_is_described_and_never_shown() {
    let definition = edited("1000", "1000\nclamp = false").unwrap();
    let partial =
        Values::new().set("crashed", true).set("search", false).set("sync", true).set("os", "mac");
    let good = || partial.clone().set("hours", -12);
    assert!(definition.metrics().unwrap().witness(&good()).is_ok());
    assert!(!format!("{:?}", good()).contains("12"));

    let hours = "\"hours\" must be a number from -12 to 14";
    let os = "\"os\" must be one of mac, macos, linux";
    for (values, message) in [
        (partial.clone(), "no value is set for \"hours\""),
        (good().set("colour", 1), "the task has no column \"colour\""),
        (good().set("crashed", 1), "\"crashed\" must be true or false"),
        (good().set("hours", 15), hours),
        (good().set("hours", -13), hours),
        (good().set("hours", u64::MAX), hours),
        (good().set("hours", f64::NAN), hours),
        (good().set("hours", [1]), hours),
        (good().set("hours", None::<i32>), "no value is set for \"hours\""),
        (good().set("os", "maccc"), os),
        (good().set("os", "ma"), os),
        (good().set("os", ""), os),
    ] {
        assert_eq!(
            definition.metrics().unwrap().witness(&values).unwrap_err().to_string(),
            message
        );
    }
}

#[test]
fn flags_keep_to_max_set_and_are_missing_together() {
    let definition =
        edited("\"sync\"]", "\"sync\"]\nmax_set = 1\noptional = true\nclamp = false").unwrap();
    let others = Values::new().set("crashed", true).set("os", "mac").set("hours", 0);
    let error = |values: &Values| {
        definition.metrics().unwrap().witness(values).err().map(|error| error.to_string())
    };
    assert_eq!(error(&others), None);
    let one = others.set("search", true);
    assert!(error(&one).unwrap().contains("unless every flag of its metric is missing"));
    assert!(error(&one.set("sync", true)).unwrap().starts_with("at most 1 of \"search\""));
}

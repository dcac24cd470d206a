//! What the first release has stored opens, keeps its meaning, and goes on. `make.sh` in each
//! folder of fixtures says what it holds.

use std::fs;
use std::path::Path;
use std::process::Command;

use heli_api::Role;
use heli_crypto::Canonical;
use heli_local::{Databases, Postgres, Site};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{Desk, Dev};

/// The text of a fixture that `left_mid_round` has copied to the desk.
fn read(desk: &Desk, file: &str) -> String {
    fs::read_to_string(desk.path().join(file)).unwrap()
}

fn stored(desk: &Desk, file: &str) -> Value {
    serde_json::from_str(&read(desk, file)).unwrap()
}

/// A desk with the files of one folder of fixtures, whose `cluster` is as `heli dev` left it.
async fn left_mid_round(folder: &str) -> Desk {
    let desk = Desk::new();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(folder);
    let copy = Command::new("cp").arg("-R").arg(fixtures.join(".")).arg(desk.path()).status();
    assert!(copy.unwrap().success());
    // Certificates expire, so these are new. The secrets that are there stay.
    let site = Site::open(&desk.path().join("cluster")).unwrap();
    let cluster = Canonical::new("local cluster").bytes(fs::read(site.roots()).unwrap()).digest();
    let postgres = Postgres::start(&site.0.join("postgres")).await.unwrap();
    for role in [Role::Aggregator, Role::Decryptor] {
        let name = format!("heli_{role}_{}", hex::encode(&cluster.0[..6]));
        let url = Databases::at(&postgres.url()).unwrap().ensure(&name).await.unwrap();
        let dump = read(&desk, &format!("{role}.sql"));
        // An upgrade leaves the database where it was, so it must not look restored.
        let settle =
            "RESET search_path; UPDATE server SET home = database_home(), written_by = DEFAULT";
        let mut connection = PgConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(dump + settle)).execute(&mut connection).await.unwrap();
    }
    desk
}

#[tokio::test]
async fn a_cluster_of_the_first_release_keeps_its_results_and_finishes_its_rounds() {
    let desk = left_mid_round("v1").await;
    let _dev = Dev::start(&desk);

    let config = desk.json("population client-config");
    let shipped = stored(&desk, "client-config.json");
    assert_eq!(
        (&config["population"], &config["tasks"]),
        (&shipped["population"], &shipped["tasks"])
    );
    for task in ["survey", "noisy", "lattice", "masks", "threshold"] {
        assert_eq!(
            desk.json(&format!("result {task} 1 --json")),
            stored(&desk, &format!("results/{task}.json"))
        );
    }
    assert_eq!(desk.json("query meters --window 0 --json"), stored(&desk, "results/meters.json"));
    let audit = "audit verify survey.transcript --client-config client-config.json --json";
    assert_eq!(desk.json(audit), stored(&desk, "results/survey.json"));

    // A device that took a new key would show as a refused duplicate, or a second slot.
    for (task, input, repeats) in [
        ("survey", "rows.csv", true),
        ("noisy", "rows.csv", true),
        ("lattice", "short.npy", true),
        ("masks", "short.npy", false),
        ("threshold", "long.npy", false),
    ] {
        let sent = desk.succeeds(&format!("submit {task} --input input/{input} --round 2"));
        assert_eq!(sent.contains("2 clients had already reported"), repeats, "{sent}");
        desk.succeeds(&format!("round close {task} 2"));
        let mut expected = stored(&desk, &format!("results/{task}.json"));
        expected["round"] = json!("2");
        if repeats {
            // The four meters have joined the population since round 1. A cohort has its own roster.
            expected["dropouts"] = json!(4);
        }
        assert_eq!(desk.json(&format!("result {task} 2 --json")), expected);
    }
    desk.succeeds("submit meters --input input/readings.csv");
    assert_eq!(
        desk.json("query meters --window 1 --json")["windows"][0]["groups"]["all"]["sum"],
        220
    );
    let stored_totals = desk.json("query meters --stored --json");
    assert_eq!(stored_totals["windows"][0], stored(&desk, "results/meters.json")["windows"][0]);
    desk.succeeds("audit export survey 2 second.transcript");
    desk.succeeds("audit verify second.transcript --client-config client-config.json --compare survey.transcript");

    // With the key that it now needs, the same file is still the same task.
    let file = read(&desk, "input/survey.toml");
    desk.write("task.toml", &file.replace("[privacy]", "[privacy]\nexact = true"));
    desk.succeeds("task create task.toml");
    for file in [
        "task.toml",
        "input/survey.toml",
        "input/noisy.toml",
        "input/masks.toml",
        "input/meters.toml",
    ] {
        let pinned = desk.json(&format!("population client-config --task {file}"));
        assert!(shipped["tasks"].as_array().unwrap().contains(&pinned["tasks"][0]), "{file}");
    }
    // The aggregator cannot have an older task with its own modulus pinned in place of a new one.
    let file = read(&desk, "input/threshold.toml");
    desk.write(
        "new.toml",
        &file.replace("[privacy]", "trust_clients = true\n[privacy]\nexact = true"),
    );
    desk.fails("population client-config --task new.toml", "pin the file that it was created from");

    // The sets of its earlier rounds are unknown, so a stored population is guarded too.
    desk.succeeds("population put dev --server decryptor --refuse-overlap");
    let rows = read(&desk, "input/rows.csv");
    desk.write("five.csv", &(rows + "1,1,ios,50\n"));
    desk.succeeds("submit survey --input five.csv --round 3");
    desk.fails("round close survey 3", "OVERLAPPING_SET");
}

#[tokio::test]
async fn policy_streams_and_a_round_of_masks_of_the_first_release_go_on() {
    let desk = left_mid_round("v1-policies-and-masks").await;
    let _dev = Dev::start(&desk);

    // Device n gave (2^(n-1), 1, 0) before the upgrade, and now gives (2^(n-1), 0, 1). The first
    // five keep the uploads that they had made. The sixth masks its vector only now, and the seventh
    // stays away, so its masks are removed with shares that the first release dealt.
    desk.succeeds("submit masks --input input/six.npy --round 2");
    desk.succeeds("submit masks --input input/six.npy --round 3");
    for (round, participants, dropouts, sum) in
        [(1, 3, 0, [7, 3, 0]), (2, 6, 1, [63, 5, 1]), (3, 6, 0, [63, 0, 6])]
    {
        desk.succeeds(&format!("round close masks {round}"));
        let result = desk.json(&format!("result masks {round} --json"));
        assert_eq!(result["vector"]["sum"], json!(sum), "round {round}");
        assert_eq!(result["participants"], participants, "round {round}");
        assert_eq!(result["dropouts"], dropouts, "round {round}");
    }

    for (task, column, allows, refuses) in
        [("set", "research", "true", "false"), ("threshold", "policy", "research", "none")]
    {
        let query = |window| {
            desk.json(&format!("query {task} --window {window} --purpose research --json"))
        };
        assert_eq!(query(0), stored(&desk, &format!("results/{task}.json")));

        // Meters 1 to 3 sent 3, 30 and 300 for tick 2 before the upgrade, and the first value for a
        // tick stands. Meter 4 is new, so its keys are made now, in the first release's form.
        let readings = format!(
            "client,tick,value,{column}\n\
             m1,2,999,{allows}\n\
             m1,3,4,{allows}\n\
             m2,3,40,{allows}\n\
             m3,3,400,{refuses}\n\
             m4,3,1000,{allows}\n"
        );
        desk.write("readings.csv", &readings);
        desk.succeeds(&format!("submit {task} --input readings.csv"));
        for (window, participants, sum) in [(0, 3, 1 + 2 + 10 + 20), (1, 4, 3 + 4 + 30 + 40 + 1000)]
        {
            let result = &query(window)["windows"][0];
            assert_eq!(result["groups"], json!({ "research": { "sum": sum } }), "{task} {window}");
            assert_eq!(result["participants"], participants, "{task} {window}");
        }
    }
}

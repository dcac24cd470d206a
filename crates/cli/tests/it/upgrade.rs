//! What the first release has stored opens, keeps its meaning, and goes on. `make.sh` in the
//! fixtures' folder says what they hold.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use heli_api::Role;
use heli_crypto::Canonical;
use heli_local::{Databases, Postgres, Site};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{Desk, Dev};

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/v1")
}

fn stored(file: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(fixtures().join(file)).unwrap()).unwrap()
}

/// A desk with the fixtures' files, whose `cluster` is as `heli dev` left it.
async fn left_mid_round() -> Desk {
    let desk = Desk::new();
    let copy = Command::new("cp").arg("-R").arg(fixtures().join(".")).arg(desk.path()).status();
    assert!(copy.unwrap().success());
    // Certificates expire, so these are new. The secrets that are there stay.
    let site = Site::open(&desk.path().join("cluster")).unwrap();
    let cluster = Canonical::new("local cluster").bytes(fs::read(site.roots()).unwrap()).digest();
    let postgres = Postgres::start(&site.0.join("postgres")).await.unwrap();
    for role in [Role::Aggregator, Role::Decryptor] {
        let name = format!("heli_{role}_{}", hex::encode(&cluster.0[..6]));
        let url = Databases::at(&postgres.url()).unwrap().ensure(&name).await.unwrap();
        let dump = fs::read_to_string(fixtures().join(format!("{role}.sql"))).unwrap();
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
    let desk = left_mid_round().await;
    let _dev = Dev::start(&desk);

    let config = desk.json("population client-config");
    let shipped = stored("client-config.json");
    assert_eq!(
        (&config["population"], &config["tasks"]),
        (&shipped["population"], &shipped["tasks"])
    );
    for task in ["survey", "noisy", "lattice", "masks", "threshold"] {
        assert_eq!(
            desk.json(&format!("result {task} 1 --json")),
            stored(&format!("results/{task}.json"))
        );
    }
    assert_eq!(desk.json("query meters --window 0 --json"), stored("results/meters.json"));
    let audit = "audit verify survey.transcript --client-config client-config.json --json";
    assert_eq!(desk.json(audit), stored("results/survey.json"));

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
        let mut expected = stored(&format!("results/{task}.json"));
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
    assert_eq!(stored_totals["windows"][0], stored("results/meters.json")["windows"][0]);
    desk.succeeds("audit export survey 2 second.transcript");
    desk.succeeds("audit verify second.transcript --client-config client-config.json --compare survey.transcript");

    // With the key that it now needs, the same file is still the same task.
    let file = fs::read_to_string(fixtures().join("input/survey.toml")).unwrap();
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
    let file = fs::read_to_string(fixtures().join("input/threshold.toml")).unwrap();
    desk.write(
        "new.toml",
        &file.replace("[privacy]", "trust_clients = true\n[privacy]\nexact = true"),
    );
    desk.fails("population client-config --task new.toml", "pin the file that it was created from");

    // The sets of its earlier rounds are unknown, so a stored population is guarded too.
    desk.succeeds("population put dev --server decryptor --refuse-overlap");
    let rows = fs::read_to_string(fixtures().join("input/rows.csv")).unwrap();
    desk.write("five.csv", &(rows + "1,1,ios,50\n"));
    desk.succeeds("submit survey --input five.csv --round 3");
    desk.fails("round close survey 3", "OVERLAPPING_SET");
}

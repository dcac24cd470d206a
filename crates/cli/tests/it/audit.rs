//! Transcripts, collectors, records and several decryptors.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::{Desk, Dev, TASK};

const VERIFY: &str = "audit verify out/round.transcript --client-config out/client-config.json";

#[test]
fn a_demo_leaves_a_transcript_that_passes_until_it_is_changed() {
    let desk = Desk::new();
    let result = desk.json("demo --task task.toml --input rows.csv --cheaters 1 --decryptors 3 --transcript out --json");
    assert_eq!(result["metrics"]["age"]["sum"], 140);
    assert_eq!(desk.json(&format!("{VERIFY} --json")), result);

    let path = desk.path().join("out/round.transcript");
    let mut file = fs::read(&path).unwrap();
    // The sum of the ages, less their minimum, is 68: a zigzag varint near the end.
    let at = file.windows(2).rposition(|bytes| bytes == [136, 1]).unwrap();
    file[at] += 2;
    fs::write(&path, &file).unwrap();
    desk.fails(
        VERIFY,
        "fails the audit: the totals are not what the reports and the releases give",
    );
    fs::write(&path, &file[..file.len() / 2]).unwrap();
    desk.fails(VERIFY, "cut short");
    desk.fails("audit verify rows.csv --client-config out/client-config.json", "not a transcript");
    desk.fails("audit verify out/round.transcript --client-config rows.csv", "not a client config");
}

#[test]
fn the_case_study_agrees_with_scipy() {
    let desk = Desk::new();
    let public = desk.succeeds("collector create researcher.key");
    let task = include_str!("../../../../examples/gwas/task.toml");
    let stand_in = task.lines().find_map(|line| line.strip_prefix("collector = ")).unwrap();
    desk.write("task.toml", &task.replace(stand_in, &format!("'{}'", public.trim())));
    desk.write("rows.csv", include_str!("../../../../examples/gwas/people.csv"));
    let _dev = Dev::start_with(&desk, "--decryptors 2");
    desk.succeeds("task create task.toml");
    desk.write("client-config.json", &desk.succeeds("population client-config"));
    desk.succeeds("commit gwas --input rows.csv");

    let expected: Value =
        serde_json::from_str(include_str!("../../../../examples/gwas/expected.json")).unwrap();
    // The minor allele is the counted one in the first, and the other one in the second.
    for snp in ["snp1", "snp3"] {
        desk.succeeds(&format!("submit gwas --input rows.csv --round {snp}"));
        desk.succeeds(&format!("round close gwas {snp}"));
        desk.succeeds(&format!("audit export gwas {snp} {snp}.transcript"));
        let verify = format!("audit verify {snp}.transcript --client-config client-config.json");
        assert_eq!(desk.succeeds(&verify), "");
        let result = desk.json(&format!("{verify} --collector-key researcher.key --json"));
        assert_eq!(
            desk.json(&format!("result gwas {snp} --collector-key researcher.key --json")),
            result
        );
        for (path, figure) in expected[snp].as_object().unwrap() {
            let found = result["metrics"]["genotype"].pointer(path).unwrap().as_f64().unwrap();
            assert!((found / figure.as_f64().unwrap() - 1.0).abs() < 1e-9, "{snp}{path}: {found}");
        }
    }
    desk.fails("result gwas snp1", "only its collector can read");
    desk.fails("audit export gwas snp1 researcher.key", "exists, and is not a transcript");
    desk.succeeds("audit export gwas snp3 snp3.transcript");
    desk.succeeds(
        "audit verify snp3.transcript --client-config client-config.json --compare snp1.transcript",
    );
}

#[test]
fn committed_rows_cannot_be_changed() {
    let desk = Desk::new();
    desk.write("task.toml", &format!("audit = true\nrecords = ['then', 'now']\n{TASK}"));
    let rows = "yes,age[then],age[now]\n1,20,21\n0,30,31\n1,40,41\n";
    desk.write("rows.csv", rows);
    desk.write("other.csv", &rows.replace("41", "42"));
    let _dev = Dev::start(&desk);
    desk.succeeds("task create task.toml");
    desk.fails("submit poll --input rows.csv", "--round must name one of the task's records");
    desk.fails("submit poll --input rows.csv --round now", "has not committed");
    for _ in 0..2 {
        assert!(desk.succeeds("commit poll --input rows.csv").starts_with("3 data holders"));
    }
    desk.fails("commit poll --input other.csv", "committed to other values");
    desk.fails("submit poll --input other.csv --round now", "not the values committed");
    desk.fails("audit export poll now out.transcript", "has had no report");
    assert!(!desk.path().join("out.transcript").exists());
    desk.succeeds("submit poll --input rows.csv --round now");
    desk.succeeds("round close poll now");
    assert_eq!(desk.json("result poll --json")["metrics"]["age"]["sum"], 93);
}

#[test]
fn a_collectors_secret_is_private_and_never_replaced() {
    let desk = Desk::new();
    let public = desk.succeeds("collector create secret");
    desk.fails("collector create secret", "cannot create secret");
    assert_eq!(desk.succeeds("collector show --collector-key secret"), public);
    let path = desk.path().join("secret");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);

    desk.write("public", &public);
    desk.fails(
        "collector show --collector-key public",
        "not a file that `heli collector create` wrote",
    );
    desk.write(
        "task.toml",
        &format!("collector = '{}'\n{TASK}", fs::read_to_string(path).unwrap().trim()),
    );
    desk.fails("task check task.toml", "expected a public key");
}

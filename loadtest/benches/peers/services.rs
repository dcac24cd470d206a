//! The real services on PostgreSQL, through `heli-loadtest`, which samples Prio3 as it goes.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::ensure;
use serde::Deserialize;

use crate::table::{Results, Target};

pub(crate) fn measure(results: &mut Results) -> anyhow::Result<()> {
    let run = load_test("--clients 16384 --flags 32 --rounds 4", None)?;
    let turn = (run.servers(), run.prio3_cpu_us_per_report);
    results.add(
        " 32 flags: aggregator and PostgreSQL, beside Prio3",
        "µs",
        &[turn],
        Target::Ratio(1.6),
    );
    Ok(())
}

pub(crate) fn measure_million(results: &mut Results) -> anyhow::Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("million");
    // With one flag and no invalid proofs, the database's growth is the largest share of the cost.
    let few = load_test("--clients 100000 --flags 1 --dropout 0.1 --rounds 2", None)?;
    let many = load_test("--clients 1000000 --flags 1 --dropout 0.1", Some(&folder))?;
    results.add(
        "A report at 1M clients, beside 100K",
        "µs",
        &[(many.servers(), few.servers())],
        Target::None,
    );
    // Prio3 does the same work in both runs, so this takes out the drift of the machine's speed.
    let [many, few] = [many, few].map(|run| 100.0 * run.servers() / run.prio3_cpu_us_per_report);
    results.add(
        "The same, each as a share of its run's Prio3",
        "%",
        &[(many, few)],
        Target::Ratio(1.15),
    );

    let wide =
        load_test("--clients 1000000 --flags 32 --dropout 0.1 --invalid 0.01", Some(&folder))?;
    let turn = (wide.servers(), wide.prio3_cpu_us_per_report);
    results.add(" 32 flags at 1M clients, 1% invalid, beside Prio3", "µs", &[turn], Target::None);
    Ok(fs::remove_dir_all(folder)?)
}

pub(crate) fn measure_ten_million(results: &mut Results) -> anyhow::Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ten-million");
    let run = load_test("--clients 10000000 --flags 1 --dropout 0.1", Some(&folder))?;
    results.limit("Aggregator's memory at 10M clients", "MB", run.aggregator_peak_rss_mb, 1000.0);
    results.limit("Decryptor's memory at 10M clients", "MB", run.decryptor_peak_rss_mb, 100.0);
    Ok(fs::remove_dir_all(folder)?)
}

#[derive(Deserialize)]
struct Run {
    aggregator_cpu_us_per_report: f64,
    postgres_cpu_us_per_report: f64,
    prio3_cpu_us_per_report: f64,
    aggregator_peak_rss_mb: f64,
    decryptor_peak_rss_mb: f64,
}

impl Run {
    fn servers(&self) -> f64 {
        self.aggregator_cpu_us_per_report + self.postgres_cpu_us_per_report
    }
}

/// A run with a folder resumes if it was cut short.
fn load_test(flags: &str, folder: Option<&Path>) -> anyhow::Result<Run> {
    eprintln!("heli-loadtest {flags}");
    let output = Command::new(env!("CARGO_BIN_EXE_heli-loadtest"))
        .args(flags.split(' ').chain(["--json"]))
        .args(folder.into_iter().flat_map(|folder| ["--dir".as_ref(), folder]))
        // Only a private PostgreSQL can be measured.
        .env_remove("DATABASE_URL")
        .stderr(Stdio::inherit())
        .output()?;
    eprint!("{}", String::from_utf8_lossy(&output.stdout));
    ensure!(output.status.success(), "the load test failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

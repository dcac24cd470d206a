//! The real services on PostgreSQL, through `heli-loadtest`, which samples Prio3 as it goes.

use std::process::{Command, Stdio};

use anyhow::ensure;
use serde::Deserialize;

use crate::table::{Results, Target};

pub(crate) fn measure(results: &mut Results) -> anyhow::Result<()> {
    let run = load_test("--clients 16384 --flags 32 --rounds 4")?;
    let turn = (run.servers(), run.prio3_cpu_us_per_report);
    results.add(
        " 32 flags: aggregator and PostgreSQL, beside Prio3",
        "µs",
        &[turn],
        Target::Ratio(1.6),
    );
    Ok(())
}

pub(crate) fn measure_scale(results: &mut Results) -> anyhow::Result<()> {
    let run = |clients| {
        load_test(&format!("--clients {clients} --flags 32 --dropout 0.1 --invalid 0.01"))
    };
    let (few, many) = (run(100_000)?, run(1_000_000)?);
    // Prio3 does the same work in both, so its time tells how the machine's speed has drifted.
    let drift = many.prio3_cpu_us_per_report / few.prio3_cpu_us_per_report;
    let turn = (many.servers(), few.servers() * drift);
    results.add("A report at 1M clients, beside 100K", "µs", &[turn], Target::Ratio(1.15));
    Ok(())
}

#[derive(Deserialize)]
struct Run {
    aggregator_cpu_us_per_report: f64,
    postgres_cpu_us_per_report: f64,
    prio3_cpu_us_per_report: f64,
}

impl Run {
    fn servers(&self) -> f64 {
        self.aggregator_cpu_us_per_report + self.postgres_cpu_us_per_report
    }
}

fn load_test(flags: &str) -> anyhow::Result<Run> {
    eprintln!("heli-loadtest {flags}");
    let output = Command::new(env!("CARGO_BIN_EXE_heli-loadtest"))
        .args(flags.split(' ').chain(["--json"]))
        // Only a private PostgreSQL can be measured.
        .env_remove("DATABASE_URL")
        .stderr(Stdio::inherit())
        .output()?;
    eprint!("{}", String::from_utf8_lossy(&output.stdout));
    ensure!(output.status.success(), "the load test failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

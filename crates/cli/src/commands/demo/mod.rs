mod meter;
mod scenario;
mod streams;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use heli_admin::Collector;
use heli_local::{Cluster, TRIAL_NOTICE, interruption};
use heli_task::{CohortPlan, Definition, Name, Schedule, Span, StreamPlan};

use self::scenario::Scenario;
use super::query::Question;
use super::submit::record;
use crate::output::{Format, spinner};
use crate::settings::{Settings, decryptor_count};
use heli_input::{Holders, Input, Reading, Rows, Text, read_task};

/// All the clients share this machine, and the demo ends each stage itself.
const NO_HURRY: Span = Span(30 * 86_400);

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// A task file [default: a built-in example, with dropouts and cheaters]
    #[arg(long, value_name = "FILE", requires = "input")]
    task: Option<PathBuf>,
    /// CSV, TSV or JSON Lines with one row for each client, or - for standard input; for a vector, .npy; for a stream, a row for each reading
    #[arg(long, value_name = "FILE", requires = "task")]
    input: Option<PathBuf>,
    /// Further clients that register and never report. In a cohort they drop out before the upload
    #[arg(long, value_name = "N")]
    dropouts: Option<u16>,
    /// Further clients that report a value far out of range. For a vector with a norm, they send junk, an oversized vector, a false proof or another key. For a stream, they send bad keys or readings
    #[arg(long, value_name = "N")]
    cheaters: Option<u8>,
    /// The round's name [default: demo, or the task's first record]
    #[arg(long)]
    round: Option<Name>,
    /// How many decryptors hold a share of each key
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = decryptor_count)]
    decryptors: usize,
    /// Audit the task, and leave round.transcript and client-config.json in this folder
    #[arg(long, value_name = "DIR")]
    transcript: Option<PathBuf>,
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    format: Format,
}

impl Demo {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let task = self.task.as_deref().map(read_task).transpose()?;
        if let (Some(task), Some(input)) =
            (task.as_ref().filter(|task| task.plan::<StreamPlan>().is_ok()), &self.input)
        {
            return self.run_streams(task, input).await;
        }
        ensure!(self.question == Question::default(), "only a task with a [stream] takes a query");
        let mut scenario = self.scenario(task)?;
        scenario.check()?;
        self.format.check()?;
        self.adapt(&mut scenario, settings)?;
        on_throwaway_cluster(
            async |cluster| scenario.play(cluster).await,
            |result| self.format.show(result),
        )
        .await
    }

    fn scenario(&self, task: Option<Definition>) -> anyhow::Result<Scenario> {
        let (task, dropouts, cheaters) = match task {
            Some(task) => (task, 0, 0),
            None => (Definition::from_toml(include_str!("../../../demo/app-health.toml"))?, 100, 5),
        };
        let round =
            self.round.clone().or(task.records().first().cloned()).unwrap_or("demo".parse()?);
        let (rows, holders) = match (&self.input, record(&task, Some(&round))?) {
            (None, _) => {
                let text =
                    Text::copy("the example", &include_bytes!("../../../demo/app-health.csv")[..])?;
                (Input::Rows(Rows::check(&text, &task, None, &self.reading)?.0), None)
            }
            (Some(input), None) => (Input::read(input, &task, None, &self.reading)?, None),
            (Some(input), Some(record)) => {
                let holders = Holders::read(input, &task, &self.reading)?;
                let rows = holders.rows(record).context("the task has no such record")?;
                (Input::Rows(rows.clone()), Some(holders))
            }
        };
        Ok(Scenario {
            task,
            round,
            rows,
            holders,
            dropouts: self.dropouts.unwrap_or(dropouts).into(),
            cheaters: self.cheaters.unwrap_or(cheaters).into(),
            decryptors: self.decryptors,
            collector: None,
            transcript: self.transcript.clone(),
        })
    }

    /// Changes what a throwaway cluster needs changed in the task.
    fn adapt(&self, scenario: &mut Scenario, settings: &Settings) -> anyhow::Result<()> {
        if scenario.task.schedule() != (Schedule::Manual { not_before: 0 }) {
            eprintln!("The demo does not wait for the task's schedule: it runs one manual round.");
            scenario.task = scenario.task.clone().unscheduled();
        }
        if scenario.task.plan::<CohortPlan>().is_ok() {
            scenario.task = scenario.task.with_stage_timeout(NO_HURRY)?;
        }
        if let Some(folder) = &self.transcript {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
            scenario.task = scenario.task.audited()?;
        }
        if let Some(named) = scenario.task.collector() {
            let collector = settings.collector()?.unwrap_or_else(Collector::generate);
            if collector.public() != named {
                eprintln!("The demo lacks the key of the task's collector, so another stands in.");
                scenario.task = scenario.task.with_collector(collector.public())?;
            }
            scenario.collector = Some(collector);
        }
        Ok(())
    }
}

/// `play` returns a result for `show`, and a table of what it cost.
async fn on_throwaway_cluster<T>(
    play: impl AsyncFnOnce(&mut Cluster) -> anyhow::Result<(T, String)>,
    show: impl FnOnce(&T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut interrupted = Box::pin(interruption()?);
    let folder = tempfile::Builder::new().prefix("heli-demo-").tempdir()?;
    let starting = spinner("Starting PostgreSQL");
    let mut cluster = tokio::select! {
        cluster = Cluster::open(folder.path()) => cluster?,
        () = &mut interrupted => bail!("interrupted"),
    };
    drop(starting);
    eprintln!("{TRIAL_NOTICE}");
    let outcome = tokio::select! {
        outcome = play(&mut cluster) => outcome,
        () = interrupted => Err(anyhow!("interrupted")),
    };
    let cleanup = cluster.destroy().await;

    let (result, spent) = outcome?;
    show(&result)?;
    eprintln!("\n{spent}");
    cleanup
}

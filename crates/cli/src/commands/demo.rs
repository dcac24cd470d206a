use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use heli_admin::TrialIssuer;
use heli_api::{ClientConfig, Reason, Role};
use heli_crypto::Weight;
use heli_local::{Cluster, Rogue, interruption};
use heli_task::{Definition, Name, RoundResult, Schedule};

use super::round::await_published;
use crate::fleet::Fleet;
use crate::input::{Reading, Row, read_rows, read_task};
use crate::output::{Format, count, spinner, table};
use crate::settings::trial_issuer;

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// A task file [default: a built-in example, with dropouts and cheaters]
    #[arg(long, value_name = "FILE", requires = "input")]
    task: Option<PathBuf>,
    /// CSV, TSV or JSON Lines with one row for each client, or - for standard input
    #[arg(long, value_name = "FILE", requires = "task")]
    input: Option<PathBuf>,
    /// Further clients that register and never report
    #[arg(long, value_name = "N")]
    dropouts: Option<u16>,
    /// Further clients that report a value far out of range
    #[arg(long, value_name = "N")]
    cheaters: Option<u8>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    format: Format,
}

impl Demo {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let mut scenario = self.scenario()?;
        if scenario.task.schedule() != (Schedule::Manual { not_before: 0 }) {
            eprintln!("The demo does not wait for the task's schedule: it runs one manual round.");
            scenario.task = scenario.task.unscheduled();
        }
        scenario.check()?;
        self.format.check()?;

        let mut interrupted = Box::pin(interruption()?);
        let folder = tempfile::Builder::new().prefix("heli-demo-").tempdir()?;
        let starting = spinner("Starting PostgreSQL");
        let mut cluster = tokio::select! {
            cluster = Cluster::open(folder.path()) => cluster?,
            () = &mut interrupted => bail!("interrupted"),
        };
        drop(starting);
        let outcome = tokio::select! {
            outcome = scenario.play(&mut cluster) => outcome,
            () = interrupted => Err(anyhow!("interrupted")),
        };
        let cleanup = cluster.destroy().await;

        let (result, spent) = outcome?;
        self.format.show(&result)?;
        eprintln!("\n{spent}");
        cleanup
    }

    fn scenario(&self) -> anyhow::Result<Scenario> {
        let (task, rows, dropouts, cheaters) = match self.task.as_ref().zip(self.input.as_ref()) {
            Some((task, input)) => {
                let task = read_task(task)?;
                (task.clone(), read_rows(input, &task, &self.reading)?, 0, 0)
            }
            None => {
                let task = Definition::from_toml(include_str!("../../demo/app-health.toml"))?;
                (
                    task.clone(),
                    self.reading.parse(include_str!("../../demo/app-health.csv"), &task)?.0,
                    100,
                    5,
                )
            }
        };
        let (dropouts, cheaters) =
            (self.dropouts.unwrap_or(dropouts).into(), self.cheaters.unwrap_or(cheaters).into());
        Ok(Scenario { task, rows, dropouts, cheaters })
    }
}

struct Scenario {
    task: Definition,
    rows: Vec<Row>,
    dropouts: usize,
    cheaters: usize,
}

impl Scenario {
    /// The servers would refuse these too, but only after the whole run.
    fn check(&self) -> anyhow::Result<()> {
        let (rows, policy, max_clients) =
            (self.rows.len() as u64, self.task.policy(), self.task.max_clients());
        let required = policy.required(rows + (self.dropouts + self.cheaters) as u64);
        ensure!(
            rows >= required,
            "the task's policy ({policy}) needs {required} rows, and the input has {rows}"
        );
        ensure!(
            rows <= max_clients,
            "the input has {rows} rows, and the task's max_clients is {max_clients}"
        );
        Ok(())
    }

    async fn play(self, cluster: &mut Cluster) -> anyhow::Result<(RoundResult, String)> {
        let Self { task, rows, dropouts, cheaters } = self;
        let (name, round) = (task.name(), &"demo".parse()?);
        let admin = cluster.start(&env::current_exe()?).await?;
        admin.create_task(&task).await?;
        let (config, issuer) =
            (admin.client_config(vec![task.clone()]).await?, trial_issuer(&admin.profile)?);
        let absent = (rows.last().map_or(0, |row| row.client) + 1..).take(dropouts);
        let clients = rows
            .iter()
            .map(|row| (row.client, row.weight))
            .chain(absent.map(|client| (client, Weight::MIN)));
        let fleet = Fleet::new(&config, issuer, clients, None).await?;
        let mut meter = Meter::start(cluster);

        fleet.register().await?;
        let rogues = join_rogues(&config, issuer, cheaters).await?;
        meter.lap("registration, once");
        eprintln!(
            "{} clients registered with both servers.",
            count((rows.len() + dropouts + cheaters) as u64)
        );

        let tally = fleet.submit(name, Some(round), rows).await?;
        tally.check()?;
        for rogue in &rogues {
            cheat(rogue, &config, round).await?;
        }
        meter.lap("reports");
        eprintln!("{} sent a valid report.", count(tally.accepted));
        if dropouts + cheaters > 0 {
            eprintln!("{dropouts} stayed away, and {cheaters} cheated and were caught.");
        }
        eprintln!();

        admin.close_round(name, round).await?;
        await_published(&admin, name, round).await?;
        meter.lap("closing the round");
        Ok((admin.result(name, Some(round)).await?, meter.table()))
    }
}

async fn join_rogues(
    config: &ClientConfig,
    issuer: &TrialIssuer,
    count: usize,
) -> anyhow::Result<Vec<Rogue>> {
    let join = async |number| Rogue::join(config, issuer, &format!("cheater-{number}")).await;
    futures::future::try_join_all((1..=count).map(join)).await
}

async fn cheat(rogue: &Rogue, config: &ClientConfig, round: &Name) -> anyhow::Result<()> {
    let task = &config.tasks[0];
    let verdicts =
        rogue.send(vec![rogue.seal(task, round, &rogue.stuffed_body(task, round))]).await?;
    match &verdicts[..] {
        [Err(refusal)] if refusal.reason == Reason::InvalidProof => Ok(()),
        other => bail!("a cheater's report was not refused for its proof: {other:?}"),
    }
}

/// The CPU time of each server's process in each phase.
struct Meter<'a> {
    cluster: &'a Cluster,
    last: [Option<Duration>; 2],
    rows: Vec<[String; 3]>,
}

impl<'a> Meter<'a> {
    fn start(cluster: &'a Cluster) -> Self {
        Self { cluster, last: Self::read(cluster), rows: Vec::new() }
    }

    fn lap(&mut self, phase: &str) {
        let now = Self::read(self.cluster);
        let [aggregator, decryptor] =
            [0, 1].map(|server| match now[server].zip(self.last[server]) {
                Some((now, last)) => {
                    format!("{:.1} ms", now.saturating_sub(last).as_secs_f64() * 1e3)
                }
                None => "unknown".to_owned(),
            });
        self.rows.push([phase.to_owned(), aggregator, decryptor]);
        self.last = now;
    }

    fn read(cluster: &Cluster) -> [Option<Duration>; 2] {
        [Role::Aggregator, Role::Decryptor].map(|role| cluster.service(role)?.0.process.cpu_time())
    }

    fn table(self) -> String {
        table(["CPU time, without PostgreSQL", "aggregator", "decryptor"], &[1, 2], self.rows)
    }
}

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Context;
use heli_admin::Admin;
use heli_api::Role;
use heli_api::proto::RoundState;
use heli_task::{CohortPlan, Definition, Name, Schedule, StreamPlan};

use crate::fleet::{Fleet, Owner};
use crate::output::{counted, print};
use crate::settings::{Settings, trial_issuer};
use heli_input::{Input, Reading, read_streams};

#[derive(clap::Args)]
pub(crate) struct Submit {
    /// The task's name
    task: Name,
    /// A manual round's name [default: the lowest of 1, 2, 3... that is not closed]
    #[arg(long)]
    round: Option<Name>,
    #[command(flatten)]
    clients: Clients,
}

#[derive(clap::Args)]
pub(super) struct Clients {
    /// CSV, TSV or JSON Lines, or - for standard input; for a vector, .npy. Row N is always the same client, so a rerun counts nothing twice
    #[arg(long, value_name = "FILE")]
    pub(super) input: PathBuf,
    /// Where the clients keep their keys [default: `clients` beside the config]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    pub(super) reading: Reading,
}

impl Clients {
    pub(super) async fn fleet(
        &self,
        settings: &Settings,
        admin: &Admin,
        task: Definition,
    ) -> anyhow::Result<Fleet> {
        let config = admin.client_config(vec![task]).await?;
        let needs_issuer = config.population.checks_credentials(Role::Aggregator);
        let issuer = needs_issuer.then(|| trial_issuer(&admin.profile)).transpose()?;
        let state = self.state.clone().unwrap_or_else(|| settings.folder().join("clients"));
        Fleet::new(&config, issuer, Some(state)).await
    }

    async fn stream(
        &self,
        settings: &Settings,
        admin: &Admin,
        task: &Definition,
        plan: &StreamPlan,
    ) -> anyhow::Result<()> {
        let streamers = read_streams(&self.input, plan, &self.reading)?;
        let fleet = self.fleet(settings, admin, task.clone()).await?;
        fleet.register(streamers.keys().map(|name| Owner::named(name)), streamers.len()).await?;
        print(fleet.stream(task.name(), streamers, None).await?)
    }
}

impl Submit {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let Self { task, round, clients } = self;
        let admin = settings.admin()?;
        let definition = admin.current_version(&task).await?;
        if let Ok(plan) = definition.plan::<StreamPlan>() {
            anyhow::ensure!(round.is_none(), "a stream has no rounds: each row has its tick");
            return clients.stream(settings, &admin, &definition, plan).await;
        }
        let rows = Input::read(
            &clients.input,
            &definition,
            record(&definition, round.as_ref())?,
            &clients.reading,
        )?;
        let round = match (definition.schedule(), round) {
            (Schedule::Manual { .. }, None) => Some(default_round(&admin, &task).await?),
            (Schedule::Every { .. }, Some(_)) => {
                anyhow::bail!("task {task} is scheduled, so the clock picks its round")
            }
            (_, round) => round,
        };

        let fleet = clients.fleet(settings, &admin, definition.clone()).await?;
        fleet.register(rows.members(), rows.count()).await?;
        let tally = match (definition.plan::<CohortPlan>().ok(), rows) {
            (Some(plan), Input::Vectors(matrix)) => {
                let rows = matrix.count();
                let least = plan.min_members;
                anyhow::ensure!(
                    rows >= least,
                    "a cohort needs {least} rows, and the input has {rows}"
                );
                let current = definition
                    .schedule()
                    .round_at(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs());
                let name =
                    round.clone().or(current).context("the task has no round at this time")?;
                fleet
                    .run_stages(
                        &admin,
                        &task,
                        &name,
                        round.is_some(),
                        &matrix,
                        matrix.clients().collect(),
                    )
                    .await?
            }
            (_, rows) => fleet.submit(&task, round.as_ref(), rows).await?,
        };
        let round = round.map_or("the current round".into(), |round| format!("round {round}"));
        print(format_args!(
            "{} accepted in {round} of {task}.",
            counted(tally.accepted, "report")
        ))?;
        if tally.repeated > 0 {
            let repeated = counted(tally.repeated, "client");
            print(format_args!(
                "{repeated} had already reported in this round, and their first values stand."
            ))?;
        }
        tally.check()
    }
}

/// The record that `round` asks for, if the task has records.
pub(super) fn record<'a>(
    task: &Definition,
    round: Option<&'a Name>,
) -> anyhow::Result<Option<&'a Name>> {
    let Some(first) = task.records().first() else { return Ok(None) };
    let record = round.filter(|round| task.records().contains(round));
    record
        .map(Some)
        .with_context(|| format!("--round must name one of the task's records, such as {first}"))
}

/// Any client can open a round, so which ones are open must not decide this.
async fn default_round(admin: &Admin, task: &Name) -> anyhow::Result<Name> {
    let rounds =
        admin.rounds(task).await?.into_iter().filter(|round| round.state() != RoundState::Open);
    let closed: HashSet<_> = rounds.map(|round| round.name).collect();
    let name =
        (1..=closed.len() + 1).map(|number| number.to_string()).find(|name| !closed.contains(name));
    Ok(name.unwrap_or_default().parse()?)
}

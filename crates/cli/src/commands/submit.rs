use std::collections::HashSet;
use std::path::PathBuf;

use heli_admin::Admin;
use heli_api::proto::RoundState;
use heli_task::{Name, Schedule};

use crate::fleet::Fleet;
use crate::input::{Reading, read_rows};
use crate::output::{counted, print};
use crate::settings::{Settings, trial_issuer};

#[derive(clap::Args)]
pub(crate) struct Submit {
    /// The task's name
    task: Name,
    /// CSV, TSV or JSON Lines, or - for standard input. Row N is always the same client, so a rerun counts nothing twice
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// A manual round's name [default: the lowest of 1, 2, 3... that is not closed]
    #[arg(long)]
    round: Option<Name>,
    /// Where the clients keep their keys [default: `clients` beside the config]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl Submit {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let Self { task, input, round, state, reading } = self;
        let admin = settings.admin()?;
        let issuer = trial_issuer(&admin.profile)?;
        let definition = admin.task(&task).await?;
        let rows = read_rows(&input, &definition, &reading)?;
        let round = match (definition.schedule(), round) {
            (Schedule::Manual { .. }, None) => Some(default_round(&admin, &task).await?),
            (Schedule::Every { .. }, Some(_)) => {
                anyhow::bail!("task {task} is scheduled, so the clock picks its round")
            }
            (_, round) => round,
        };

        let config = admin.client_config(vec![definition]).await?;
        let state = state.unwrap_or_else(|| settings.folder().join("clients"));
        let fleet = Fleet::new(
            &config,
            issuer,
            rows.iter().map(|row| (row.client, row.weight)),
            Some(&state),
        )
        .await?;
        fleet.register().await?;
        let tally = fleet.submit(&task, round.as_ref(), rows).await?;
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

/// Any client can open a round, so which ones are open must not decide this.
async fn default_round(admin: &Admin, task: &Name) -> anyhow::Result<Name> {
    let rounds =
        admin.rounds(task).await?.into_iter().filter(|round| round.state() != RoundState::Open);
    let closed: HashSet<_> = rounds.map(|round| round.name).collect();
    let name =
        (1..=closed.len() + 1).map(|number| number.to_string()).find(|name| !closed.contains(name));
    Ok(name.unwrap_or_default().parse()?)
}

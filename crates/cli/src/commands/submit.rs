use std::path::PathBuf;

use heli_admin::Admin;
use heli_api::proto::RoundState;
use heli_task::Name;

use super::round::only_round;
use crate::fleet::Fleet;
use crate::input::read_rows;
use crate::output::{count, print};
use crate::settings::{Settings, trial_issuer};

#[derive(clap::Args)]
pub(crate) struct Submit {
    /// The task's name
    task: Name,
    /// A CSV file with a header. Row N is always the same client, so a rerun counts nothing twice
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The round's name [default: the open round, or else the next number]
    #[arg(long)]
    round: Option<Name>,
    /// Where the clients keep their keys [default: `clients` beside the config]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

impl Submit {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let Self { task, input, round, state } = self;
        let admin = settings.admin()?;
        let issuer = trial_issuer(&admin.profile)?;
        let rows = read_rows(&input, &admin.task(&task).await?)?;
        let round = match round {
            Some(round) => round,
            None => default_round(&admin, &task).await?,
        };

        let config = admin.client_config(std::slice::from_ref(&task)).await?;
        let fleet =
            Fleet::new(&config, issuer, state.unwrap_or_else(|| settings.folder().join("clients")))
                .await?;
        fleet.register(rows.len()).await?;
        let tally = fleet.submit(&task, &round, rows).await?;
        print(format_args!(
            "{} reports accepted in round {round} of {task}.",
            count(tally.accepted)
        ))?;
        if tally.repeated > 0 {
            let repeated = count(tally.repeated);
            print(format_args!(
                "{repeated} clients had already reported in this round, and their first values stand."
            ))?;
        }
        tally.check()
    }
}

async fn default_round(admin: &Admin, task: &Name) -> anyhow::Result<Name> {
    let rounds = admin.rounds(task).await?;
    if let Some(open) = only_round(&rounds, |state| state == RoundState::Open)? {
        return Ok(open);
    }
    let last = rounds.iter().filter_map(|round| round.name.parse::<u32>().ok()).max();
    Ok((u64::from(last.unwrap_or(0)) + 1).to_string().parse()?)
}

use anyhow::{Context, bail};
use heli_admin::Admin;
use heli_api::proto::{Round, RoundState};
use heli_task::Name;
use serde_json::json;

use crate::output::{count, print, spinner, table};
use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List a task's rounds, newest first
    List {
        /// The task's name
        task: Name,
        /// Print JSON in place of a table
        #[arg(long)]
        json: bool,
    },
    /// Show how far a round has come, and what holds it up
    Status {
        /// The task's name
        task: Name,
        /// The round's name [default: the newest]
        round: Option<Name>,
        /// Print JSON in place of text
        #[arg(long)]
        json: bool,
    },
    /// Close a round for good, and wait for its result
    Close {
        /// The task's name
        task: Name,
        /// The round's name [default: the only one without a result]
        round: Option<Name>,
        /// Return once the round is frozen. The aggregator finishes it by itself
        #[arg(long)]
        no_wait: bool,
    },
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let admin = settings.admin()?;
        match self {
            Self::List { task, json } => list(&admin.rounds(&task).await?, json),
            Self::Status { task, round: Some(round), json } => {
                status(&admin.round(&task, &round).await?, json)
            }
            Self::Status { task, round: None, json } => {
                let rounds = admin.rounds(&task).await?;
                status(
                    rounds.first().with_context(|| format!("task {task} has had no report"))?,
                    json,
                )
            }
            Self::Close { task, round, no_wait } => {
                let round = match round {
                    Some(round) => round,
                    None => only_round(&admin.rounds(&task).await?, |state| {
                        state != RoundState::Published
                    })?
                    .with_context(|| format!("task {task} has no round to close"))?,
                };
                admin.close_round(&task, &round).await?;
                if !no_wait {
                    await_published(&admin, &task, &round).await?;
                    eprintln!(
                        "Round {round} is published. See it with: heli result {task} {round}"
                    );
                }
                Ok(())
            }
        }
    }
}

/// The round in such a state, if there is at most one. Neither closing nor reporting can be
/// undone, so it never picks among several.
pub(crate) fn only_round(
    rounds: &[Round],
    is_wanted: impl Fn(RoundState) -> bool,
) -> anyhow::Result<Option<Name>> {
    let wanted = rounds.iter().filter(|round| is_wanted(round.state()));
    match Vec::from_iter(wanted.map(|round| round.name.as_str()))[..] {
        [] => Ok(None),
        [name] => Ok(Some(name.parse()?)),
        ref names => bail!("name the round; it could be any of {}", names.join(", ")),
    }
}

pub(crate) async fn await_published(
    admin: &Admin,
    task: &Name,
    round: &Name,
) -> anyhow::Result<()> {
    let (spinner, mut shown) = (spinner("Closing the round"), String::new());
    let watch = |status: &Round| {
        if !status.last_error.is_empty() && status.last_error != shown {
            shown.clone_from(&status.last_error);
            spinner.suspend(|| {
                eprintln!("The aggregator keeps trying, with or without this command: {shown}")
            });
        }
    };
    admin.await_published(task, round, watch).await
}

fn list(rounds: &[Round], as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return print(format_args!(
            "{:#}",
            serde_json::Value::from_iter(rounds.iter().map(to_json))
        ));
    }
    let row = |round: &Round| {
        [
            round.name.clone(),
            state(round),
            count(round.participants),
            count(round.roster),
            count(round.needed),
        ]
    };
    print(table(
        ["round", "state", "participants", "roster", "needed"],
        &[2, 3, 4],
        rounds.iter().map(row),
    ))
}

fn status(round: &Round, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return print(format_args!("{:#}", to_json(round)));
    }
    let (participants, roster) = (count(round.participants), count(round.roster));
    print(format_args!(
        "Round {} is {}, with {participants} participants from a roster of {roster}.",
        round.name,
        state(round)
    ))?;
    if round.needed > 0 {
        print(format_args!("It needs {} more before it can close.", count(round.needed)))?;
    }
    if !round.last_error.is_empty() {
        print(format_args!("Last error: {}", round.last_error))?;
    }
    Ok(())
}

fn to_json(round: &Round) -> serde_json::Value {
    json!({
        "round": round.name,
        "state": state(round),
        "participants": round.participants,
        "roster": round.roster,
        "needed": round.needed,
        "last_error": (!round.last_error.is_empty()).then_some(&round.last_error),
    })
}

fn state(round: &Round) -> String {
    round.state().as_str_name().trim_start_matches("ROUND_STATE_").to_lowercase()
}

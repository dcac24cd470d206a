use std::collections::BTreeMap;

use anyhow::{Context, bail};
use heli_admin::{Admin, round_json, takes_new_clients};
use heli_api::proto::{Round, RoundState, Stage};
use heli_task::{Name, Time};

use crate::output::{count, counted, print, spinner, table};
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
        /// In a trial population, close a scheduled round before its period has ended
        #[arg(long)]
        early: bool,
    },
    /// Give up a round that is not published, and stop the search for its totals. It will never have a result
    Abandon {
        /// The task's name
        task: Name,
        /// The round's name
        round: Name,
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
                    rounds.first().with_context(|| format!("task {task} has no round yet"))?,
                    json,
                )
            }
            Self::Abandon { task, round } => {
                admin.abandon_round(&task, &round).await?;
                print(format_args!("Round {round} is abandoned."))
            }
            Self::Close { task, round, no_wait, early } => {
                let round = match round {
                    Some(round) => round,
                    None => only_unfinished(&admin.rounds(&task).await?)?,
                };
                admin.close_round_at(&task, &round, early).await?;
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

/// Closing cannot be undone, so it never picks among several.
fn only_unfinished(rounds: &[Round]) -> anyhow::Result<Name> {
    let unfinished = rounds.iter().filter(|round| {
        !matches!(round.state(), RoundState::Published | RoundState::Abandoned | RoundState::Missed)
    });
    let mut unfinished = Vec::from_iter(unfinished);
    if unfinished.iter().any(|round| !round.is_late_part) {
        unfinished.retain(|round| !round.is_late_part);
    }
    match Vec::from_iter(unfinished.iter().map(|round| round.name.as_str()))[..] {
        [] => bail!("the task has no round to close"),
        [name] => Ok(name.parse()?),
        ref names => bail!("name the round; it could be any of {}", names.join(", ")),
    }
}

pub(crate) async fn await_published(
    admin: &Admin,
    task: &Name,
    round: &Name,
) -> anyhow::Result<()> {
    let spinner = spinner("Closing the round");
    let mut shown = String::new();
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
            serde_json::Value::from_iter(rounds.iter().map(round_json))
        ));
    }
    let row = |round: &Round| {
        [
            round.name.clone(),
            round.state().name(),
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
        return print(format_args!("{:#}", round_json(round)));
    }
    let participants = counted(round.participants, "participant");
    let roster = count(round.roster);
    print(format_args!(
        "Round {} is {}, with {participants} from a roster of {roster}.",
        round.name,
        round.state().name()
    ))?;
    if round.state() == RoundState::Open && round.closes_at > 0 && takes_new_clients(round) {
        print(format_args!("It closes by itself at {}.", Time(round.closes_at)))?;
    }
    if round.stage() != Stage::Unspecified {
        print(format_args!("Those are the answers so far to its {} stage.", round.stage().name()))?;
    }
    if let Some(percent) = round.search_percent {
        print(format_args!(
            "The search for its totals is {percent}% through. `heli round abandon` stops it."
        ))?;
    }
    if round.needed > 0 {
        let next = if takes_new_clients(round) { "close" } else { "go on" };
        print(format_args!("It needs {} more before it can {next}.", count(round.needed)))?;
    }
    if !round.excluded_slots.is_empty() {
        print(format_args!(
            "These slots had a proof that failed, or were barred by a cohort: {}.\n\
             Unless the aggregator's log says that a decryptor may be at fault, \
             `heli population revoke --slot N` can shut one out for good.",
            Vec::from_iter(round.excluded_slots.iter().map(u32::to_string)).join(", ")
        ))?;
    }
    if !round.last_error.is_empty() {
        print(format_args!("Last error: {}", round.last_error))?;
    }
    let outcome = |outcome: &str, reason: &str, reports| {
        [outcome.to_owned(), reason.to_owned(), count(reports)]
    };
    let rows =
        [outcome("accepted", "", round.participants), outcome("repeated", "", round.repeats)];
    let refused =
        refused(round).into_iter().map(|(reason, reports)| outcome("refused", reason, reports));
    print(format_args!(
        "\n{}",
        table(["outcome", "reason", "reports"], &[2], rows.into_iter().chain(refused))
    ))
}

fn refused(round: &Round) -> BTreeMap<&str, u64> {
    round.refused.iter().map(|(reason, reports)| (reason.as_str(), *reports)).collect()
}

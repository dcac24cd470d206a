use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::anyhow;
use heli_admin::Admin;
use heli_display::preview::{epsilon_of_scheduled, share_of_budget, who_answers};
use heli_task::{Budget, Definition, Name, Time};

use super::check::check;
use super::terms::BudgetFlags;
use crate::output::{count, print, table};
use crate::settings::{Settings, decryptor_count};
use heli_input::read_task;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Validate a task file, and show what it reveals, how noisy it is and what it costs. It needs no cluster
    Check {
        /// A task file, in TOML
        file: PathBuf,
        /// The number of participants to give the expected error for [default: min_participants]
        #[arg(long, value_name = "N")]
        clients: Option<NonZeroU32>,
        /// The population's number of decryptors, each of which adds noise
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = decryptor_count)]
        decryptors: usize,
        #[command(flatten)]
        budget: BudgetFlags,
        /// Check it for a population that has no budget, such as a trial
        #[arg(long, conflicts_with = "BudgetFlags")]
        no_budget: bool,
    },
    /// Store a task at the aggregator. It can never be changed, but a file with the next `version` follows it
    Create {
        /// A task file, in TOML
        file: PathBuf,
    },
    /// List the population's tasks
    List,
    /// Stop a task's intake for good. Its open rounds close by themselves, and its results stay
    End {
        /// The task's name
        name: Name,
    },
    /// Print a stored task as a task file
    Show {
        /// The task's name
        name: Name,
    },
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        match self {
            Self::Check { file, clients, decryptors, budget, no_budget } => {
                let task = read_task(&file)?;
                // Only a population without a budget takes an exact task.
                let usual = (!no_budget && !task.policy().exact).then_some(Budget::DEFAULT);
                let budget = budget.budget(Budget::DEFAULT)?.or(usual);
                if let Some(budget) = &budget {
                    task.check_fits(budget).map_err(|error| {
                        anyhow!("{error}. For a population with another budget, pass --budget-epsilon or --no-budget")
                    })?;
                }
                check(&task, clients, decryptors)?;
                budget.map_or(Ok(()), |budget| {
                    print(format_args!(
                        "\n{}\n{}",
                        share_of_budget(&task, &budget),
                        who_answers(&task)
                    ))
                })
            }
            Self::Create { file } => create(&settings.admin()?, &read_task(&file)?).await,
            Self::List => list(&settings.admin()?.tasks(None).await?),
            Self::End { name } => {
                settings.admin()?.end_task(&name).await?;
                print(format_args!("Task {name} has ended."))
            }
            Self::Show { name } => print(settings.admin()?.task(&name).await?.to_toml().trim_end()),
        }
    }
}

async fn create(admin: &Admin, task: &Definition) -> anyhow::Result<()> {
    admin.create_task(task).await?;
    if task.policy().exact {
        eprintln!(
            "Its totals are exact: a small group, or two rounds over nearly the same devices, \
             can show a device's values."
        );
    }
    print(format_args!("Task {} is in population {}.", task.name(), admin.population()?))?;
    if task.version() > 1 {
        let versions = admin.versions(Some(task.name())).await?;
        let starts_at =
            versions.get(usize::from(task.version()) - 1).map_or(0, |own| own.starts_at);
        let from = if starts_at == 0 { "now".to_owned() } else { Time(starts_at).to_string() };
        print(format_args!(
            "Version {} takes the reports from {from} on. An app that has pinned an earlier version then stops reporting.",
            task.version()
        ))?;
    }
    if let Some(budget) = admin.descriptor().await?.budget {
        let epsilon = epsilon_of_scheduled(&admin.live_tasks().await?, &budget);
        print(share_of_budget(task, &budget))?;
        print(who_answers(task))?;
        print(format_args!(
            "The population's scheduled tasks together take epsilon = {epsilon:.2}."
        ))?;
    }
    Ok(())
}

fn list(tasks: &[(Definition, bool)]) -> anyhow::Result<()> {
    let row = |(task, has_ended): &(Definition, bool)| {
        [
            task.name().to_string(),
            if *has_ended { "ended".into() } else { task.schedule().to_string() },
            match task.kind().common().wires() {
                Some(wires) => wires.to_string(),
                None => task.kind().facts().label.into(),
            },
            count(task.policy().min_participants.into()),
            f64::from(task.policy().max_dropout).to_string(),
            task.policy().epsilon.map_or("none".into(), |epsilon| epsilon.to_string()),
        ]
    };
    print(table(
        ["task", "schedule", "wires", "min_participants", "max_dropout", "epsilon"],
        &[2, 3, 4, 5],
        tasks.iter().map(row),
    ))
}

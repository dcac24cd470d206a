//! The first task of `heli init`, its client config, and a rehearsal.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Context;
use heli_admin::{Admin, starter_task};
use heli_api::proto::Allowance;
use heli_api::{Admission, Descriptor};
use heli_input::read_task;
use heli_task::{DAY, Definition};

use super::folder::Folder;
use crate::output::print;

/// Enough for a result that shows through the noise, and fewer than may join from one address in an hour.
const REHEARSED_DEVICES: u32 = 400;

#[derive(clap::Args)]
pub(super) struct TaskFlags {
    /// The file of the first task [default: health.toml, which is written if it is missing]
    #[arg(long, value_name = "FILE")]
    task: Option<PathBuf>,
    /// More columns that the app offers to later tasks, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// Also make the manual task `rehearsal` and made-up rows for it, to see a result without waiting for devices
    #[arg(long)]
    rehearse: bool,
}

/// Tasks that the population will take.
pub(super) struct FirstTasks {
    first: Definition,
    /// The text of `health.toml`, if that is to be written.
    starter: Option<String>,
    columns: Vec<String>,
    rehearsal: Option<Definition>,
}

impl TaskFlags {
    pub(super) fn prepare(
        self,
        population: &Descriptor,
        folder: &Folder,
    ) -> anyhow::Result<FirstTasks> {
        let file =
            self.task.or_else(|| Some(folder.file("health.toml")).filter(|file| file.exists()));
        let starter = file.is_none().then(|| starter_task(population, "health", "1d"));
        let first = match file {
            Some(file) => read_task(&file)?,
            None => Definition::from_toml(starter.as_deref().unwrap_or_default())?,
        };
        population.task(first.clone()).context("the population would not take the first task")?;

        let mut columns =
            Vec::from_iter(self.columns.iter().map(|column| column.trim().to_owned()));
        anyhow::ensure!(
            columns.is_empty() || population.budget.is_some(),
            heli_api::ConfigError::ColumnsWithoutBudget
        );
        if population.budget.is_some() && first.check_fetchable().is_ok() {
            columns.extend(first.metrics()?.columns().map(|column| column.name.clone()));
            columns.sort();
            columns.dedup();
        }
        anyhow::ensure!(
            !self.rehearse || population.admission == Admission::Open,
            "--rehearse needs open admission, since made-up devices have no credentials"
        );
        let rehearsal = self
            .rehearse
            .then(|| Definition::from_toml(&starter_task(population, "rehearsal", "manual")));
        Ok(FirstTasks { first, starter, columns, rehearsal: rehearsal.transpose()? })
    }
}

impl FirstTasks {
    /// Refuses a first task that plainly needs more than `quotas`.
    pub(super) fn check_quotas(&self, quotas: Allowance) -> anyhow::Result<()> {
        let wires = self.first.kind().common().wires().unwrap_or(0);
        anyhow::ensure!(
            wires <= quotas.task_wires as usize,
            "the first task needs --max-task-wires {wires}"
        );
        let schedule = self.first.schedule();
        // A round's late reports take a release of their own.
        let releases_in_a_round = if schedule.late() > 0 { 2 } else { 1 };
        let releases =
            schedule.period().map_or(0, |period| (DAY * releases_in_a_round).div_ceil(period));
        anyhow::ensure!(
            releases <= quotas.releases_per_day.into(),
            "the first task needs --max-releases-per-day {releases}"
        );
        Ok(())
    }

    /// Creates the tasks, writes their files, and says what to do next.
    pub(super) async fn create(self, admin: &Admin, folder: &Folder) -> anyhow::Result<()> {
        if let Some(text) = &self.starter {
            if !admin.versions(None).await?.is_empty() {
                return print("The population already has tasks, so none is added.");
            }
            folder.write("health.toml", text)?;
        }
        admin.create_task(&self.first).await?;
        // A task that devices can fetch is not pinned, so that it can have later versions.
        let is_fetched = !self.columns.is_empty() && self.first.check_fetchable().is_ok();
        let pinned = if is_fetched { Vec::new() } else { vec![self.first.clone()] };
        let config = admin.config_for_app(pinned, self.columns, Vec::new(), false).await?;
        let file = folder.write("client-config.json", &config.to_json())?;
        let flag = folder.config_flag()?;
        let task = self.first.name();
        print(format_args!("Task {task} is created. Build {} into the app.", file.display()))?;
        if !config.columns.is_empty() {
            print(format_args!(
                "Any task within the budget may read: {}",
                config.columns.join(", ")
            ))?;
        }
        print(format_args!("The console is at {}", admin.profile.aggregator.admin_url()))?;
        let Some(rehearsal) = self.rehearsal else {
            return print(format_args!("Once a round has closed: heli result {task}{flag}"));
        };
        admin.create_task(&rehearsal).await?;
        let devices = rehearsal.policy().min_participants.max(REHEARSED_DEVICES);
        let rows = folder.write("rehearsal.csv", &made_up_rows(devices))?;
        print(format_args!(
            "To see a result now:\n  heli submit rehearsal --input {}{flag}\n  \
             heli round close rehearsal{flag}\n  heli result rehearsal{flag}",
            shlex::try_quote(&rows.to_string_lossy())?
        ))
    }
}

fn made_up_rows(devices: u32) -> String {
    let mut rows = "crashed,os,startup_ms\n".to_owned();
    for device in 0..devices {
        let os = ["android", "ios", "android", "ios", "android"][device as usize % 5];
        let _ = writeln!(rows, "{},{os},{}", device % 4 == 0, 400 + device * 37 % 1600);
    }
    rows
}

//! `heli compare`: the difference between two groups, or two periods.

use std::num::NonZeroUsize;

use anyhow::{bail, ensure};
use heli_admin::{Day, RoundChoice};
use heli_display::comparison;
use heli_task::Name;

use crate::output::{comparison_csv, print, print_blocks};
use crate::settings::Settings;

#[derive(clap::Args)]
pub(crate) struct Compare {
    /// The task's name
    task: Name,
    /// Two groups of a breakdown, such as `control treatment`
    #[arg(long, num_args = 2, value_names = ["BASELINE", "VARIANT"], allow_hyphen_values = true)]
    #[arg(required_unless_present = "periods")]
    groups: Vec<String>,
    /// Two periods. Each is a day, some days such as 2030-01-01..2030-01-07, or a round's name
    #[arg(long, num_args = 2, value_names = ["BASELINE", "VARIANT"])]
    #[arg(conflicts_with_all = ["groups", "last", "from", "to"])]
    periods: Vec<String>,
    /// Compare the groups in the newest N rounds [default: in all rounds]
    #[arg(long, value_name = "N")]
    last: Option<NonZeroUsize>,
    /// Compare the groups from this day on, in UTC, such as 2030-01-31
    #[arg(long, value_name = "DAY")]
    from: Option<Day>,
    /// Compare the groups up to and including this day
    #[arg(long, value_name = "DAY")]
    to: Option<Day>,
    /// Show only this metric
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Print JSON in place of a table
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV, with a row for each difference
    #[arg(long)]
    csv: bool,
}

impl Compare {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let Self { task, groups, periods, last, from, to, metric, json, csv } = self;
        let admin = settings.admin()?;
        let mut compared = match (groups.as_slice(), periods.as_slice()) {
            ([baseline, variant], []) => {
                let choice = RoundChoice { last, from, to };
                admin.compare_groups(&task, choice, [baseline, variant]).await?
            }
            ([], [baseline, variant]) => admin.compare_periods(&task, [baseline, variant]).await?,
            _ => bail!("give --groups or --periods once"),
        };
        if let Some(metric) = metric {
            compared.differences.retain(|line| line.metric == metric);
            ensure!(!compared.differences.is_empty(), "the comparison has no metric {metric:?}");
        }
        if json {
            print(serde_json::to_string_pretty(&compared)?)
        } else if csv {
            compared.notes.iter().for_each(|note| eprintln!("{note}"));
            print(comparison_csv(compared)?.trim_end_matches('\n'))
        } else {
            print_blocks(comparison::describe(&compared))
        }
    }
}

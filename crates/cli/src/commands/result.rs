use std::num::NonZeroUsize;

use heli_admin::{Admin, CalendarUnit, Day, RoundChoice};
use heli_task::Name;

use crate::output::{Format, counted};
use crate::settings::Settings;

#[derive(clap::Args)]
pub(crate) struct Show {
    /// The task's name
    task: Name,
    /// The round's name [default: the newest with a result]
    round: Option<Name>,
    /// Every round that has a result, oldest first. This is the default for --html
    #[arg(long, conflicts_with_all = ["round", "last"])]
    all: bool,
    /// The newest N rounds that have a result, oldest first
    #[arg(long, value_name = "N", conflicts_with = "round")]
    last: Option<NonZeroUsize>,
    /// Add the rounds up to one result. It counts reports, and not distinct devices
    #[arg(long, conflicts_with_all = ["round", "by"])]
    total: bool,
    /// Add up the rounds from this day on, in UTC, such as 2030-01-31
    #[arg(long, value_name = "DAY", conflicts_with_all = ["round", "all"])]
    from: Option<Day>,
    /// Add up the rounds up to and including this day
    #[arg(long, value_name = "DAY", conflicts_with_all = ["round", "all"])]
    to: Option<Day>,
    /// Add up the rounds of each day, week or month
    #[arg(long, value_name = "PERIOD", conflicts_with = "round")]
    by: Option<CalendarUnit>,
    #[command(flatten)]
    format: Format,
}

impl Show {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let Self { task, round, all, last, total, from, to, by, format } = self;
        let admin = settings.admin()?;
        let choice = RoundChoice { last, from, to };
        if total || by.is_some() || choice.has_dates() {
            let results = admin.roll_ups(&task, choice, by).await?;
            let newest = results.last().and_then(|result| result.rolled_up.as_ref());
            if to.is_none() {
                mention_gaps(&admin, &task, newest.map(|rounds| &rounds.last_round)).await?;
            }
            return match by {
                Some(_) => format.show_history(&results),
                None => format.show(&results[0]),
            };
        }
        if all || last.is_some() || (round.is_none() && format.is_page()) {
            let results = admin.results(&task, last.map_or(usize::MAX, NonZeroUsize::get)).await?;
            if results.is_empty() {
                mention_gaps(&admin, &task, None).await?;
            }
            return format.show_history(&results);
        }
        let result = admin.result(&task, round.as_ref()).await?;
        if round.is_none() {
            mention_gaps(&admin, &task, Some(&result.round)).await?;
        }
        format.show(&result)
    }
}

/// Says that there are newer rounds with no result, so that an old result is not taken for current.
async fn mention_gaps(admin: &Admin, task: &Name, since: Option<&Name>) -> anyhow::Result<()> {
    let gaps = admin.gaps_since(task, since).await?;
    if let Some(newest) = gaps.last() {
        eprintln!(
            "There is no result for {}. The newest, {}, is {}: {}",
            counted(gaps.len() as u64, if since.is_some() { "later round" } else { "round" }),
            newest.name,
            newest.state().name(),
            newest.last_error
        );
    }
    Ok(())
}

//! Adds up a task's published rounds, all together or by the calendar.

use anyhow::Context;
use heli_stats::{Published, RoundResult, roll_up};
use heli_task::Name;

use crate::Admin;
use crate::calendar::CalendarUnit;
use crate::round_choice::{NEEDS_SCHEDULE, RoundChoice};

impl Admin {
    /// One roll-up of the chosen rounds, or with `by` one for each period that has any, oldest first.
    pub async fn roll_ups(
        &self,
        task: &Name,
        choice: RoundChoice,
        by: Option<CalendarUnit>,
    ) -> anyhow::Result<Vec<RoundResult>> {
        rolled_up(&self.some_published(task, choice).await?, by)
    }
}

/// One roll-up of `rounds`, or with `by` one for each period that has any. Both are oldest first.
pub fn rolled_up(
    rounds: &[Published],
    by: Option<CalendarUnit>,
) -> anyhow::Result<Vec<RoundResult>> {
    match by {
        Some(unit) => by_period(rounds, unit),
        None if rounds.is_empty() => Ok(Vec::new()),
        None => Ok(vec![roll_up("total".parse()?, rounds)?]),
    }
}

/// Rolls up rounds, which are oldest first. A round belongs to the period in which it starts.
fn by_period(mut rounds: &[Published], unit: CalendarUnit) -> anyhow::Result<Vec<RoundResult>> {
    let period_of = |round: &Published| unit.period_of(round.starts_at().context(NEEDS_SCHEDULE)?);
    let mut results = Vec::new();
    while let Some(first) = rounds.first() {
        let (name, starts_at) = period_of(first)?;
        let is_within = |round: &Published| period_of(round).is_ok_and(|(other, _)| other == name);
        let (within, later) = rounds.split_at(rounds.partition_point(is_within));
        let mut result = roll_up(name, within)?;
        result.starts_at = Some(starts_at);
        results.push(result);
        rounds = later;
    }
    Ok(results)
}

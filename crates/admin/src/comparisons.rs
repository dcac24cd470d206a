//! Compares two groups or two periods, from a task's published rounds.

use anyhow::Context;
use heli_stats::{Comparison, Published, compare_groups, compare_periods};
use heli_task::Name;

use crate::Admin;
use crate::round_choice::RoundChoice;

impl Admin {
    /// Compares two groups over the chosen rounds. The baseline is first.
    pub async fn compare_groups(
        &self,
        task: &Name,
        choice: RoundChoice,
        groups: [&str; 2],
    ) -> anyhow::Result<Comparison> {
        Ok(compare_groups(&self.some_published(task, choice).await?, groups)?)
    }

    /// Compares two periods. Each is a day, two days with `..` between them, or a round's name.
    pub async fn compare_periods(
        &self,
        task: &Name,
        [baseline, variant]: [&str; 2],
    ) -> anyhow::Result<Comparison> {
        let is_scheduled = self.one_published(task, None).await?.task.schedule().period().is_some();
        let about = |period| format!("cannot compare the period {period:?}");
        let earlier =
            self.rounds_of(task, baseline, is_scheduled).await.with_context(|| about(baseline))?;
        let later =
            self.rounds_of(task, variant, is_scheduled).await.with_context(|| about(variant))?;
        Ok(compare_periods([(baseline, &earlier), (variant, &later)])?)
    }

    /// A manual round's name may look like a day, so the schedule decides how a period is read.
    async fn rounds_of(
        &self,
        task: &Name,
        period: &str,
        is_scheduled: bool,
    ) -> anyhow::Result<Vec<Published>> {
        if !is_scheduled || period.parse::<u64>().is_ok() {
            return Ok(vec![self.one_published(task, Some(&period.parse()?)).await?]);
        }
        let (from, to) = period.split_once("..").unwrap_or((period, period));
        let choice = RoundChoice { last: None, from: Some(from.parse()?), to: Some(to.parse()?) };
        self.some_published(task, choice).await
    }
}

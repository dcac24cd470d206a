//! The query with which a page or a JSON request chooses rounds.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::ensure;
use heli_admin::{Admin, CalendarUnit, RoundChoice, rolled_up};
use heli_console::Problem;
use heli_stats::{Comparison, Published, RoundResult, round_result};
use heli_task::{Name, count};
use serde::Deserialize;

use super::MOST_TOTALS;

/// The query's fields as they were typed. One that is missing is empty, as a form sends it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Selection {
    pub(super) last: String,
    pub(super) from: String,
    pub(super) to: String,
    pub(super) by: String,
    /// What a comparison is between: `groups` or `periods`.
    pub(super) between: String,
    pub(super) baseline: String,
    pub(super) variant: String,
}

/// How rounds are put together.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grouping {
    Round,
    Period(CalendarUnit),
    Total,
}

impl Selection {
    pub(super) fn choice(&self) -> Result<RoundChoice, Problem> {
        Ok(RoundChoice {
            last: parse("last", &self.last)?,
            from: parse("from", &self.from)?,
            to: parse("to", &self.to)?,
        })
    }

    pub(super) fn grouping(&self) -> Result<Option<Grouping>, Problem> {
        parse("by", &self.by)
    }

    pub(super) async fn compare(&self, admin: &Admin, task: &Name) -> Result<Comparison, Problem> {
        let sides = [self.baseline.as_str(), self.variant.as_str()];
        let choice = self.choice()?;
        if sides.contains(&"") {
            return Err(Problem::invalid("baseline and variant", "give both"));
        }
        match self.between.as_str() {
            "groups" => Ok(admin.compare_groups(task, choice, sides).await?),
            "periods" if choice.last.is_some() || choice.has_dates() => Err(anyhow::anyhow!(
                "periods name their own rounds, so leave out last, from and to"
            )
            .into()),
            "periods" => Ok(admin.compare_periods(task, sides).await?),
            _ => Err(Problem::invalid("between", "expected groups or periods")),
        }
    }
}

pub(super) fn parse<T: FromStr<Err: Display>>(
    field: &str,
    text: &str,
) -> Result<Option<T>, Problem> {
    let given = Some(text).filter(|text| !text.is_empty());
    given.map(str::parse).transpose().map_err(|error| Problem::invalid(field, error))
}

impl Grouping {
    /// A result for each round, for each period or for all of `rounds`, oldest first.
    pub(super) fn results(self, rounds: &[Published]) -> anyhow::Result<Vec<RoundResult>> {
        check_figures(rounds, if self == Self::Total { 1 } else { rounds.len() })?;
        match self {
            Self::Round => {
                rounds.iter().map(|round| Ok(round_result(&round.task, &round.outcome)?)).collect()
            }
            Self::Period(unit) => rolled_up(rounds, Some(unit)),
            Self::Total => rolled_up(rounds, None),
        }
    }
}

/// Refuses so many `results` if they could have too many figures. A few totals can give many.
///
/// A history has a place for each version's figures in every result.
fn check_figures(rounds: &[Published], results: usize) -> anyhow::Result<()> {
    let mut figures = 0;
    for version in rounds.chunk_by(|one, next| one.task.version() == next.task.version()) {
        let sample = round_result(&version[0].task, &version[0].outcome)?;
        figures +=
            sample.metrics.values().map(|statistic| statistic.entries().len()).sum::<usize>();
        ensure!(
            figures * results <= MOST_TOTALS,
            "that is more than {} figures; choose fewer rounds, or use the CLI",
            count(MOST_TOTALS as u64)
        );
    }
    Ok(())
}

impl FromStr for Grouping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "round" => Ok(Self::Round),
            "total" => Ok(Self::Total),
            unit => unit
                .parse()
                .map(Self::Period)
                .map_err(|_| "expected round, day, week, month or total"),
        }
    }
}

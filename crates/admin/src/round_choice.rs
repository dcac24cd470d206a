//! Which of a task's rounds a reader wants.

use std::num::NonZeroUsize;

use anyhow::Context;
use heli_task::Time;

use crate::calendar::Day;

pub(crate) const NEEDS_SCHEDULE: &str =
    "a manual task's rounds have no dates, so they cannot be chosen or grouped by date";

/// Which of a task's published rounds to take. The default is all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundChoice {
    /// Only so many of the newest, among those that the dates leave.
    pub last: Option<NonZeroUsize>,
    /// Only those that start on this day or later.
    pub from: Option<Day>,
    /// Only those that start on this day or earlier.
    pub to: Option<Day>,
}

impl RoundChoice {
    /// Whether it chooses by date.
    pub fn has_dates(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    /// Whether the dates take in a round that starts at this time.
    pub(crate) fn takes(&self, starts_at: Option<Time>) -> anyhow::Result<bool> {
        if !self.has_dates() {
            return Ok(true);
        }
        let day = Day::of(starts_at.context(NEEDS_SCHEDULE)?);
        Ok(self.from.is_none_or(|from| from <= day) && self.to.is_none_or(|to| day <= to))
    }

    /// Whether the first day is after a round that starts at this time.
    pub(crate) fn begins_after(&self, starts_at: Option<Time>) -> bool {
        self.from.zip(starts_at).is_some_and(|(from, starts_at)| Day::of(starts_at) < from)
    }
}

//! The days, weeks and months by which rounds are chosen and rolled up. All are in UTC.

use std::str::FromStr;
use std::time::UNIX_EPOCH;

use anyhow::{Context, bail};
use heli_task::{DAY, Name, Time};
use time::OffsetDateTime;

/// One day, written such as `2030-01-31`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day {
    days_since_1970: u64,
}

impl Day {
    /// The day that a moment falls in.
    pub fn of(time: Time) -> Self {
        Self { days_since_1970: time.0 / DAY }
    }
}

impl FromStr for Day {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let midnight = humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).ok();
        let midnight = midnight.context("expected a day from 1970 on, such as 2030-01-31")?;
        Ok(Self::of(Time(midnight.duration_since(UNIX_EPOCH)?.as_secs())))
    }
}

/// A kind of period in the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CalendarUnit {
    /// From midnight.
    Day,
    /// From Monday, and numbered as in ISO 8601.
    Week,
    /// From the first day of a month.
    Month,
}

impl CalendarUnit {
    /// The name and the start of the period that a moment falls in.
    pub(crate) fn period_of(self, time: Time) -> anyhow::Result<(Name, Time)> {
        let date = OffsetDateTime::from_unix_timestamp(time.0.try_into()?)?.date();
        let (name, days_into_period) = match self {
            Self::Day => (date.to_string(), 0),
            Self::Week => {
                let (year, week, weekday) = date.to_iso_week_date();
                (format!("{year}-W{week:02}"), weekday.number_days_from_monday())
            }
            Self::Month => {
                (format!("{}-{:02}", date.year(), u8::from(date.month())), date.day() - 1)
            }
        };
        let first_day = Day::of(time).days_since_1970.saturating_sub(days_into_period.into());
        Ok((name.parse()?, Time(first_day * DAY)))
    }
}

impl FromStr for CalendarUnit {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        match text {
            "day" => Ok(Self::Day),
            "week" => Ok(Self::Week),
            "month" => Ok(Self::Month),
            _ => bail!("expected day, week or month"),
        }
    }
}

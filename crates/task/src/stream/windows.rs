//! Window `i` has the ticks from `i * window`. With a `tick`, tick `i` is the `i`th since 1970.

use std::ops::{Range, RangeInclusive};

use heli_core::{MAX_TIME, Span, Window};
use heli_stream::Tick;

use super::StreamPlan;
use crate::error::QueryError;

/// Of a task whose app numbers the ticks. No clock bounds what one device can make the aggregator store.
const MAX_NUMBERED: u64 = 100_000;
pub(super) const MAX_IN_QUERY: u64 = 1000;

/// Consecutive windows that the task can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    first: u64,
    last: u64,
    length: u64,
}

impl Windows {
    /// The index of each window.
    pub fn indices(&self) -> RangeInclusive<u64> {
        self.first..=self.last
    }

    /// How many windows there are.
    pub fn count(&self) -> u64 {
        self.last - self.first + 1
    }

    /// The ticks in all the windows.
    pub fn ticks(&self) -> Range<Tick> {
        self.first * self.length..(self.last + 1) * self.length
    }
}

impl StreamPlan {
    /// Checks that one query may cover the windows from `first` to `last`.
    pub fn windows(&self, first: u64, last: u64) -> Result<Windows, QueryError> {
        match last.checked_sub(first) {
            None => Err(QueryError::WindowsReversed),
            Some(MAX_IN_QUERY..) => Err(QueryError::TooManyWindows { most: MAX_IN_QUERY }),
            _ if last >= self.window_count() => {
                Err(QueryError::PastLastWindow { last: self.window_count() - 1 })
            }
            _ => Ok(Windows { first, last, length: self.window }),
        }
    }

    /// The tick that `now` falls in, unless the app numbers the ticks.
    pub fn tick_at(&self, now: u64) -> Option<Tick> {
        self.tick.map(|Span(seconds)| now / seconds)
    }

    /// The times of a window, which must be one that the task can have.
    pub fn times(&self, window: u64) -> Window {
        let Some(Span(tick)) = self.tick else {
            return Window { starts_at: 0, ends_at: self.not_before, closes_at: None };
        };
        let [starts_at, ends_at] = [window, window + 1].map(|window| window * self.window * tick);
        Window { starts_at, ends_at, closes_at: Some(ends_at) }
    }

    /// The last tick that the task can have.
    pub fn last_tick(&self) -> Tick {
        self.window_count() * self.window - 1
    }

    fn window_count(&self) -> u64 {
        self.tick.map_or(MAX_NUMBERED, |Span(tick)| (MAX_TIME / (tick * self.window)).max(1))
    }
}

//! Gives the ticks between a device's readings a reading of zero.
//!
//! The servers see which ticks have a reading. With no gaps, that says nothing of when things happened.

use std::ops::Range;

use heli_stream::Tick;

/// A value for each of some consecutive ticks of one window.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub(super) start: Tick,
    pub(super) values: Vec<u64>,
    /// How many of the values were given, and are not for idle ticks.
    pub(super) given: usize,
}

impl Run {
    pub(super) fn ticks(&self) -> Range<Tick> {
        self.start..self.start + self.values.len() as u64
    }
}

/// Cuts `readings` into runs, with a zero for each idle tick from `next` on.
///
/// The readings' ticks ascend, and none is before `next`. A window has `window` ticks. Where more than
/// `most_idle` whole windows have no reading, they stay empty.
pub(super) fn runs(
    mut next: Tick,
    readings: &[(Tick, u64)],
    window: u64,
    most_idle: u64,
) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    let mut push = |tick: Tick, value: Option<u64>| {
        let continues = |run: &Run| run.ticks().end == tick && !tick.is_multiple_of(window);
        if !runs.last().is_some_and(continues) {
            runs.push(Run { start: tick, values: Vec::new(), given: 0 });
        }
        let run = runs.last_mut().expect("one was just added");
        run.values.push(value.unwrap_or(0));
        run.given += usize::from(value.is_some());
    };
    for &(tick, value) in readings {
        let idle_windows = next.next_multiple_of(window)..tick - tick % window;
        if idle_windows.end > idle_windows.start + most_idle * window {
            (next..idle_windows.start).for_each(|idle| push(idle, None));
            next = idle_windows.end;
        }
        (next..tick).for_each(|idle| push(idle, None));
        push(tick, Some(value));
        next = tick + 1;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(start: Tick, values: &[u64], given: usize) -> Run {
        Run { start, values: values.into(), given }
    }

    #[test]
    fn idle_ticks_read_zero_and_a_run_ends_with_its_window() {
        let expected = [run(1, &[0, 5], 1), run(3, &[0, 0, 0], 0), run(6, &[7, 0, 9], 2)];
        assert_eq!(runs(1, &[(2, 5), (6, 7), (8, 9)], 3, 7), expected);
    }

    #[test]
    fn a_long_silence_is_filled_only_in_the_windows_at_its_ends() {
        assert_eq!(runs(1, &[(25, 5)], 3, 7).len(), 9);
        assert_eq!(runs(1, &[(28, 5)], 3, 7), [run(1, &[0, 0], 0), run(27, &[0, 5], 1)]);
    }
}

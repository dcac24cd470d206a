//! How much noise a group's sum and count need.
//!
//! A task's `epsilon` covers one window, and so all `queries` groups that a cell of that window can be
//! in. Replacing a device's readings and attributes moves the groups of its old cell and of its new one.
//! Each sum moves by at most a full window of the largest readings, and each count by a window of ticks.

use heli_core::Policy;
use heli_metrics::{OutputNoise, Sensitivity};

use super::{MAX_STREAMS_PER_IDENTITY, StreamPlan};

/// How many times the count's share of epsilon the sum gets. The count only has to tell large from small.
const SUM_SHARE: u128 = 3;

/// The noise that each server adds to one group.
#[derive(Clone, Copy, Debug)]
pub struct GroupNoise {
    /// To the sum of its readings.
    pub sum: OutputNoise,
    /// To its number of readings in one window.
    pub count: OutputNoise,
}

impl StreamPlan {
    /// The noise of a group over so many `windows`, unless `policy` is exact.
    pub fn noise(&self, policy: &Policy, windows: u64) -> Option<GroupNoise> {
        // Where a stream can be in any group, a window has only `queries` groups in all.
        let cells = if self.function.has_overlaps() { 1 } else { 2 };
        let moved = cells * u128::from(self.queries);
        let sensitivity = Sensitivity {
            l1: moved * (SUM_SHARE + 1),
            l2_squared: moved * (SUM_SHARE.pow(2) + 1),
            // A device that changes its values has a cell for each of its streams.
            outputs: 2 * moved as usize * MAX_STREAMS_PER_IDENTITY,
        };
        // A sum over k windows gets the variance of k sums over one. It then costs no more than those
        // would, by either of the budget's accounts.
        let one_window = (self.max_weighted() * self.window) as f64;
        let max = (one_window * (windows as f64).sqrt()).ceil() as u128;
        Some(GroupNoise {
            sum: sensitivity.noise(max, SUM_SHARE, policy)?,
            count: sensitivity.noise(self.window.into(), 1, policy)?,
        })
    }
}

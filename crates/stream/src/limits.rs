//! The limits of one evaluation.

use thiserror::Error;

use crate::{Function, Groups, Readings, Shape, lwr};

/// The blocks of AES, roughly, that one evaluation may take.
const MAX_STEPS: u64 = 1 << 30;

/// The runs of ticks that each stream of a task with a least query has room for, when the task is full.
pub const RUNS_WITH_ROOM: usize = 4;

/// Why a query is too large to answer.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum TooLarge {
    #[error("the total of so many readings could overflow")]
    Total,
    #[error("the readings have too many gaps")]
    Gaps,
    #[error("so many streams, cells and gaps take too long to evaluate")]
    Work,
}

impl Function {
    /// Whether `groups` can be evaluated on these streams, of readings up to `max`.
    pub fn check<'a>(
        &self,
        groups: &Groups,
        streams: impl IntoIterator<Item = &'a Readings>,
        max: u64,
    ) -> Result<(), TooLarge> {
        let mut count = 0u128;
        let mut runs = 0u128;
        let mut ticks = 0u128;
        for readings in streams {
            count += 1;
            runs += readings.runs().len() as u128;
            ticks += u128::from(readings.count());
        }
        let weight = u128::from(self.max_weight);
        let cells = groups.cell_count() as u128;
        let steps = match self.shape {
            Shape::Point => {
                self.point_steps(groups, count, runs).max(self.check_steps(count, runs))
            }
            _ => cells * (count * self.payloads_len() as u128 + runs * 2 * lwr::DIMENSION as u128),
        };
        if ticks.saturating_mul(weight * u128::from(max)) > self.max_total().into() {
            return Err(TooLarge::Total);
        }
        if !self.scale().absorbs(runs * weight) {
            return Err(TooLarge::Gaps);
        }
        if steps > MAX_STEPS.into() {
            return Err(TooLarge::Work);
        }
        Ok(())
    }

    /// Whether a query of one window has work that no smaller choice of cells can avoid.
    pub fn has_least_query(&self) -> bool {
        self.purposes.is_some() || self.has_proofs
    }

    /// The most streams of [`RUNS_WITH_ROOM`] on which every [least query](Self::has_least_query) fits.
    pub fn most_streams(&self) -> Option<u64> {
        let runs = RUNS_WITH_ROOM as u128;
        // The first purpose has the most cells, and the most nodes above them.
        let first = self.purposes.and_then(|_| Groups::new(self, vec![vec![0]]).ok());
        let purpose_steps = first.map_or(0, |first| self.point_steps(&first, 1, runs));
        MAX_STEPS.checked_div(purpose_steps.max(self.check_steps(1, runs)) as u64)
    }

    /// The steps of linking proofs to ciphertexts: two nodes and a weight for each cell, and the pads.
    fn check_steps(&self, streams: u128, runs: u128) -> u128 {
        if self.has_proofs { u128::from(self.cells) * (3 * streams + 2 * runs) } else { 0 }
    }

    fn point_steps(&self, groups: &Groups, streams: u128, runs: u128) -> u128 {
        let cells = groups.cell_count() as u128;
        streams * groups.node_count(self.depth) as u128 + cells * 2 * (streams + runs)
    }
}

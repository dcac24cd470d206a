//! One server's shares of the totals of some groups of cells.

use crate::tree::STREAMS_AT_ONCE;
use crate::{Function, Groups, Key, Readings, Release, Shape, Share, point, predicate};

/// One server's running shares of the totals of some groups.
pub struct Evaluation {
    function: Function,
    groups: Groups,
    shares: Vec<Share>,
}

impl Evaluation {
    /// Starts an evaluation that has no stream yet.
    pub fn new(function: Function, groups: Groups) -> Self {
        Self { function, shares: vec![Share::default(); groups.cells().len()], groups }
    }

    /// Adds some streams' readings to the shares.
    ///
    /// Both servers must add the same readings in the same order, with keys of this function.
    pub fn add(&mut self, streams: &[(&Key, &Readings)]) {
        for streams in streams.chunks(STREAMS_AT_ONCE) {
            let is_two_way = self.function.release == Release::TwoWayGate;
            for share in &mut self.shares {
                share.labels.resize(share.labels.len() + streams.len(), 0);
                if is_two_way {
                    share.reverse_labels.resize(share.labels.len(), 0);
                }
            }
            let depth = self.function.depth;
            match self.function.shape {
                Shape::Point if is_two_way => {
                    point::evaluate::<3>(&self.groups, streams, depth, &mut self.shares)
                }
                Shape::Point => {
                    point::evaluate::<2>(&self.groups, streams, depth, &mut self.shares)
                }
                _ => predicate::evaluate(&self.groups, streams, &mut self.shares),
            }
        }
    }

    /// This server's share for each group.
    pub fn finish(self) -> Vec<Share> {
        self.shares
    }
}

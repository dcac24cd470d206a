//! The groups of cells that a query asks for, and a server's share of each.

use crate::{Cell, Function, Malformed};

/// Groups of cells that no stream can be in twice.
#[derive(Clone, Debug)]
pub struct Groups {
    /// The cells or the purpose of each group, as the query names them.
    groups: Vec<Vec<Cell>>,
    /// Each cell to evaluate with its group's index, in order.
    by_cell: Vec<(Cell, usize)>,
}

impl Groups {
    /// Checks that the function has every cell, and that no stream could be in two of them.
    pub fn new(function: &Function, groups: Vec<Vec<Cell>>) -> Result<Self, Malformed> {
        let by_cell = groups
            .iter()
            .enumerate()
            .flat_map(|(index, cells)| cells.iter().map(move |cell| (*cell, index)));
        let mut by_cell = Vec::from_iter(by_cell);
        by_cell.sort_unstable();
        let nameable = function.purposes.map_or(function.cells, |purposes| purposes.count().into());
        let problem = match by_cell.last() {
            None => "a query needs a cell",
            Some((last, _)) if u64::from(*last) >= nameable => "the task has no such cell",
            _ if groups.iter().any(|cells| cells.is_empty() || !cells.is_sorted()) => {
                "a group's cells must ascend"
            }
            _ if !by_cell.is_sorted_by(|one, next| one.0 < next.0) => "a cell is asked for twice",
            _ if function.has_overlaps() && by_cell.len() > 1 => {
                "a stream may allow several purposes, so a query is for one alone"
            }
            Some(&(named, _)) => {
                if let Some(purposes) = function.purposes {
                    by_cell = purposes.cells_allowing(named).map(|cell| (cell, 0)).collect();
                }
                return Ok(Self { groups, by_cell });
            }
        };
        Err(Malformed(problem))
    }

    /// The cells or the purpose of each group, as the query names them.
    pub fn cells(&self) -> &[Vec<Cell>] {
        &self.groups
    }

    pub(crate) fn by_cell(&self) -> &[(Cell, usize)] {
        &self.by_cell
    }

    pub(crate) fn cell_count(&self) -> usize {
        self.by_cell.len()
    }

    /// How many nodes of a tree are on the paths to all the cells.
    pub(crate) fn node_count(&self, depth: usize) -> usize {
        depth
            + self
                .by_cell
                .windows(2)
                .map(|pair| (pair[0].0 ^ pair[1].0).ilog2() as usize + 1)
                .sum::<usize>()
    }
}

/// One server's share for one group. The aggregator's less the decryptor's is the total, and for
/// each stream either its label's step or zero.
#[derive(Clone, Default)]
pub struct Share {
    /// In the top 64 bits. A server rounds once, at the end.
    pub(crate) sum: u128,
    pub(crate) labels: Vec<u128>,
    /// For the aggregator's counter, if it builds one. Here the decryptor's is the greater.
    pub(crate) reverse_labels: Vec<u128>,
}

impl Share {
    /// Its share of the total, and of the sum of the `weights` of the streams that are in the group.
    ///
    /// It is for a function that is released with [noise](crate::Release::Noise).
    pub fn sum_and_count(&self, weights: &[u64]) -> [u64; 2] {
        let weighted = self
            .labels
            .iter()
            .zip(weights)
            .map(|(label, weight)| weight.wrapping_mul(*label as u64));
        [self.rounded(), weighted.fold(0, u64::wrapping_add)]
    }

    pub(crate) fn rounded(&self) -> u64 {
        (self.sum >> 64) as u64
    }
}

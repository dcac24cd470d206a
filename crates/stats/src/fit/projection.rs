//! Least squares under exact equations.
//!
//! The noisy totals are `y`, with the diagonal covariance `V`. The equations are `A x = c`. With
//! `M = A V A'`, the fitted totals and their covariance are
//!
//! ```text
//! x = y - V A' M^-1 (A y - c)        V - V A' M^-1 A V
//! ```
//!
//! `M` is sparse, and is kept as its factors `L D L'`.

use std::collections::BTreeMap;
use std::{iter, mem};

use heli_metrics::model::Partition;

/// An equation follows from the others if they leave less than this of its variance.
const DEPENDENT: f64 = 1e-9;

/// The factors of `M`, for one set of variances.
pub(super) struct Projection {
    variances: Vec<f64>,
    /// For each equation, the index of its partition.
    order: Vec<usize>,
    /// The columns of `A`: for each output, the equations that have it, with its coefficient there.
    columns: Vec<Vec<(usize, f64)>>,
    /// For each equation, its step of the elimination.
    steps: Vec<Step>,
}

/// One column of `L`, with its entry of `D`. It is empty for an equation that follows from others.
#[derive(Default)]
struct Step {
    inverse_pivot: f64,
    /// The later equations, each with the multiple of this one that is taken from it.
    multipliers: Vec<(usize, f64)>,
}

impl Projection {
    pub(super) fn new(partitions: &[Partition], variances: Vec<f64>) -> Self {
        // Small equations go first. They touch few others, so the factors stay sparse.
        let mut order = Vec::from_iter(0..partitions.len());
        order.sort_by_key(|index| partitions[*index].parts.len());
        let mut columns = vec![Vec::new(); variances.len()];
        for (equation, index) in order.iter().enumerate() {
            for (output, coefficient) in partitions[*index].coefficients() {
                columns[output].push((equation, coefficient));
            }
        }

        // The upper triangle of `M`, by rows.
        let mut rows = vec![BTreeMap::<usize, f64>::new(); order.len()];
        for (column, variance) in iter::zip(&columns, &variances) {
            for (start, (row, left)) in column.iter().enumerate() {
                for (other, right) in &column[start..] {
                    *rows[*row].entry(*other).or_default() += left * variance * right;
                }
            }
        }
        Self { variances, order, columns, steps: eliminate(rows) }
    }

    /// The fitted totals. `partitions` are those that it was made from.
    pub(super) fn apply(&self, partitions: &[Partition], noisy: &[f64], weight: u64) -> Vec<f64> {
        let residual = |index: &usize| {
            let partition = &partitions[*index];
            let parts: f64 = partition.parts.iter().map(|part| noisy[*part]).sum();
            parts - partition.whole.map_or(weight as f64, |whole| noisy[whole])
        };
        let mut solution = Vec::from_iter(self.order.iter().map(residual));
        self.solve_lower(&mut solution);
        for (equation, step) in self.steps.iter().enumerate().rev() {
            let later = step.multipliers.iter().map(|(later, factor)| factor * solution[*later]);
            solution[equation] = solution[equation] * step.inverse_pivot - later.sum::<f64>();
        }

        let fitted = |output: usize| {
            let column = self.columns[output].iter();
            let pull = column.map(|(equation, coefficient)| coefficient * solution[*equation]);
            noisy[output] - self.variances[output] * pull.sum::<f64>()
        };
        (0..noisy.len()).map(fitted).collect()
    }

    /// The variance of the sum of the fitted totals with these weights `w`: `w' V w`, less what the
    /// equations explain of it.
    pub(super) fn variance(&self, weights: impl Iterator<Item = (usize, f64)>) -> f64 {
        let mut unfitted = 0.0;
        let mut covariances = vec![0.0; self.steps.len()];
        for (output, weight) in weights {
            let variance = self.variances[output];
            unfitted += weight * weight * variance;
            for (equation, coefficient) in &self.columns[output] {
                covariances[*equation] += coefficient * variance * weight;
            }
        }
        self.solve_lower(&mut covariances);
        let explained = iter::zip(covariances, &self.steps)
            .map(|(covariance, step)| covariance * covariance * step.inverse_pivot);
        (unfitted - explained.sum::<f64>()).max(0.0)
    }

    /// Replaces `b` with the `z` for which `L z = b`.
    fn solve_lower(&self, vector: &mut [f64]) {
        for (equation, step) in self.steps.iter().enumerate() {
            let value = vector[equation];
            for (later, factor) in &step.multipliers {
                vector[*later] -= factor * value;
            }
        }
    }
}

/// Gaussian elimination of a symmetric matrix, given as its upper triangle.
fn eliminate(mut rows: Vec<BTreeMap<usize, f64>>) -> Vec<Step> {
    let diagonal = Vec::from_iter(rows.iter().enumerate().map(|(index, row)| row[&index]));
    let mut steps = Vec::new();
    for (equation, before) in diagonal.into_iter().enumerate() {
        let mut row = mem::take(&mut rows[equation]);
        let pivot = row.remove(&equation).unwrap_or(0.0);
        if pivot <= DEPENDENT * before {
            steps.push(Step::default());
            continue;
        }
        for (later, left) in &row {
            for (other, right) in row.range(later..) {
                *rows[*later].entry(*other).or_default() -= left * right / pivot;
            }
        }
        let multipliers = row.into_iter().map(|(later, entry)| (later, entry / pivot)).collect();
        steps.push(Step { inverse_pivot: pivot.recip(), multipliers });
    }
    steps
}

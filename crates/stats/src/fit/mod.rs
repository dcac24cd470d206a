//! Fits a round's noisy totals to what is known exactly, by least squares.
//!
//! A histogram's buckets add up to the participants, and a table's cells add up to its margins. Noise
//! breaks those equations. Restoring them averages several noisy figures for each true one, so it
//! also makes the noise smaller. It reads only what a round has published, and so costs no privacy.

mod projection;
mod rounding;

use std::iter;

use heli_metrics::model::{CLEARLY, Partition, Plan, partitions};

use self::projection::Projection;

/// How often negative totals are set to zero and the rest fitted again. A few times are enough.
const MOST_REFITS: usize = 20;
/// How much a total that is clearly above zero gives way in those fits, beside one that is not.
const GIVE_OF_CLEAR_TOTALS: f64 = 1e-4;

/// A round's totals, fitted.
pub(crate) struct Fit {
    /// The totals that a result shows. They are whole, and none is below zero.
    pub(crate) shown: Vec<i128>,
    /// The totals that fit the equations best. Some may be below zero, and none has a bias.
    pub(crate) unbiased: Vec<f64>,
    projection: Projection,
}

impl Fit {
    /// Fits `totals`, each of which has so many `samples` of noise.
    pub(crate) fn new(plan: &Plan, totals: &[i128], weight: u64, samples: u32) -> Self {
        let partitions = partitions(&plan.sources, &plan.outputs);
        let variances =
            Vec::from_iter(plan.noise.iter().map(|noise| noise.stddev(samples).powi(2)));
        let noisy = Vec::from_iter(totals.iter().map(|total| *total as f64));

        let projection = Projection::new(&partitions, variances.clone());
        let unbiased = projection.apply(&partitions, &noisy, weight);
        let possible = without_negatives(&partitions, variances, unbiased.clone(), weight);
        Self { shown: rounding::round(&partitions, &possible, weight), unbiased, projection }
    }

    /// The variance of the noise in a weighted sum of the unbiased totals.
    pub(crate) fn variance(&self, weights: impl Iterator<Item = (usize, f64)>) -> f64 {
        self.projection.variance(weights)
    }
}

/// Holds each negative total at zero and fits the others again, until none is negative.
///
/// Only raising those totals to zero would break the equations again. What they gain is taken from
/// the other totals that may be only noise. Otherwise many empty buckets would drain a full one.
fn without_negatives(
    partitions: &[Partition],
    mut variances: Vec<f64>,
    mut unbiased: Vec<f64>,
    weight: u64,
) -> Vec<f64> {
    for (variance, total) in iter::zip(&mut variances, &unbiased) {
        if *total > CLEARLY * variance.sqrt() {
            *variance *= GIVE_OF_CLEAR_TOTALS;
        }
    }
    let mut fitted = unbiased.clone();
    for _ in 0..MOST_REFITS {
        let negative = Vec::from_iter((0..fitted.len()).filter(|output| fitted[*output] < 0.0));
        if negative.is_empty() {
            break;
        }
        for output in negative {
            unbiased[output] = 0.0;
            variances[output] = 0.0;
        }
        fitted =
            Projection::new(partitions, variances.clone()).apply(partitions, &unbiased, weight);
    }
    fitted
}

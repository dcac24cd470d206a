//! Quantiles of a histogram, as if each bucket's values were spread evenly over it.

use heli_metrics::model::{CLEARLY, MARGIN_IN_STDDEVS};
use indexmap::IndexMap;

use super::estimate::Estimate;
use super::totals::{Defined, Totals};
use crate::result::{Amount, Figure, Uncertainty};

const PERCENTILES: [u8; 7] = [10, 25, 50, 75, 90, 95, 99];

impl Totals<'_> {
    pub(super) fn quantiles(&self, edges: &[f64], counts: &[Estimate]) -> IndexMap<String, Figure> {
        let quantile =
            |percent| self.quantile(edges, counts, percent).unwrap_or_else(Figure::Undefined);
        PERCENTILES.map(|percent| (format!("p{percent}"), quantile(percent.into()))).into()
    }

    fn quantile(&self, edges: &[f64], counts: &[Estimate], percent: f64) -> Defined<Figure> {
        let rank = &(self.divisor(&counts.iter().cloned().sum())? * percent) / 100.0;
        let (bucket, share) = locate(counts, rank.value);
        let value = interpolate(edges, (bucket, share));
        if !self.is_noisy() && value.is_finite() {
            return Ok(Figure::Known { amount: Amount::Real(value), noise: None });
        }
        let gaps = self.gaps(counts, percent / 100.0);
        let is_clear = |gap: &Gap| gap.clients.abs() >= CLEARLY * gap.stddev;
        if value == f64::NEG_INFINITY && is_clear(&gaps[0]) {
            return Err("it lies below the first edge");
        }
        if value == f64::INFINITY && is_clear(&gaps[edges.len() - 1]) {
            return Err("it lies at or above the last edge");
        }
        if value.is_infinite() {
            return Err("the noise hides where it lies");
        }

        let below =
            &counts[..bucket].iter().cloned().sum::<Estimate>() + &(&counts[bucket] * share);
        let width_of_a_client = (edges[bucket] - edges[bucket - 1]) / counts[bucket].value;
        let stddev = self.stddev(&(&below - &rank)) * width_of_a_client;
        let interval = interval(edges, &gaps);
        Ok(Figure::Known {
            amount: Amount::Real(value),
            noise: Some(Uncertainty { stddev, interval, raw: None }),
        })
    }

    /// The gap at each edge, for the quantile that has `fraction` of the clients below it.
    fn gaps(&self, counts: &[Estimate], fraction: f64) -> Vec<Gap> {
        let total: f64 = counts.iter().map(|count| count.value).sum();
        // Every bucket has noise of its own. Its size differs only where a roll-up joins buckets.
        let stddev_of_a_bucket = counts.iter().map(|count| self.stddev(count)).fold(0.0, f64::max);
        let mut below = 0.0;
        let gap = |buckets_below: usize| {
            below += counts[buckets_below - 1].value;
            let buckets_above = counts.len() - buckets_below;
            let squared_weights = buckets_below as f64 * (1.0 - fraction).powi(2)
                + buckets_above as f64 * fraction.powi(2);
            Gap {
                clients: below - fraction * total,
                stddev: stddev_of_a_bucket * squared_weights.sqrt(),
            }
        };
        (1..counts.len()).map(gap).collect()
    }
}

/// How many more clients are below an edge than are below the quantile.
struct Gap {
    clients: f64,
    stddev: f64,
}

/// From the lowest to the highest value at which noise could explain the gap.
///
/// Noise can make a bucket negative, so the gap may cross zero more than once. An end that lies
/// outside the edges is unknown, and so infinite.
fn interval(edges: &[f64], gaps: &[Gap]) -> [f64; 2] {
    let shifted = |sign: f64| {
        Vec::from_iter(
            gaps.iter().map(|gap| gap.clients + sign * (MARGIN_IN_STDDEVS * gap.stddev).ceil()),
        )
    };
    // Where the line between an edge and the next one crosses zero.
    let crossing = |gaps: &[f64], edge: usize| {
        let share = gaps[edge] / (gaps[edge] - gaps[edge + 1]);
        edges[edge] + share * (edges[edge + 1] - edges[edge])
    };
    let raised = shifted(1.0);
    let low = match raised.iter().position(|gap| *gap >= 0.0) {
        Some(edge @ 1..) => crossing(&raised, edge - 1),
        _ => f64::NEG_INFINITY,
    };
    let lowered = shifted(-1.0);
    let high = match lowered.iter().rposition(|gap| *gap <= 0.0) {
        Some(edge) if edge + 1 < edges.len() => crossing(&lowered, edge),
        _ => f64::INFINITY,
    };
    [low, high]
}

/// The first bucket by whose end `rank` clients are counted, and how far into it that happens.
fn locate(counts: &[Estimate], mut rank: f64) -> (usize, f64) {
    for (bucket, count) in counts.iter().enumerate() {
        if rank <= count.value.max(0.0) {
            return (bucket, rank / count.value);
        }
        rank -= count.value;
    }
    (counts.len() - 1, 1.0)
}

/// The first and the last bucket have no end.
fn interpolate(edges: &[f64], (bucket, share): (usize, f64)) -> f64 {
    match (bucket.checked_sub(1).map(|below| edges[below]), edges.get(bucket)) {
        (Some(from), Some(to)) => from + share * (to - from),
        (None, _) => f64::NEG_INFINITY,
        (_, None) => f64::INFINITY,
    }
}

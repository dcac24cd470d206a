//! Quantiles of a histogram, as if each bucket's values were spread evenly over it.

use indexmap::IndexMap;

use super::estimate::Estimate;
use super::totals::{Defined, Totals};
use crate::{Amount, Figure, Uncertainty};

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
        if value.is_infinite() {
            return Err(match bucket {
                0 => "it lies below the first edge",
                _ => "it lies at or above the last edge",
            });
        }
        // The interval is that of the rank, since a bucket's slope says nothing of its neighbours'.
        let below =
            &counts[..bucket].iter().cloned().sum::<Estimate>() + &(&counts[bucket] * share);
        let (error, slope) =
            (&below - &rank, (edges[bucket] - edges[bucket - 1]) / counts[bucket].value);
        let noise = (!error.slopes.is_empty()).then(|| Uncertainty {
            stddev: self.stddev(&error) * slope,
            interval: [-self.margin(&error), self.margin(&error)]
                .map(|shift| interpolate(edges, locate(counts, rank.value + shift))),
        });
        Ok(Figure::Known { amount: Amount::Real(value), noise })
    }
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

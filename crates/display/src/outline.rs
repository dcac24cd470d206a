//! A vector is too long for a table or a page, so those show its outline as if it were a metric.

use heli_stats::{Amount, Field, Figure, RoundResult, Statistic, VectorResult};

const VALUES_SHOWN: usize = 8;

/// The result, with any vector replaced by a metric that outlines it.
pub fn outline(result: &RoundResult) -> RoundResult {
    let RoundResult { task, round, metrics, vector, .. } = result;
    let metrics = metrics
        .clone()
        .into_iter()
        .chain(vector.iter().map(|vector| ("vector".into(), statistic(vector))));
    RoundResult {
        task: task.clone(),
        round: round.clone(),
        metrics: metrics.collect(),
        rolled_up: result.rolled_up.clone(),
        vector: None,
        gaps_before: result.gaps_before.clone(),
        gaps_after: result.gaps_after.clone(),
        ..*result
    }
}

fn statistic(vector: &VectorResult) -> Statistic {
    let mean = &vector.mean;
    let figure = |amount| Figure::Known { amount, noise: None };
    let real = |number| Field::One(figure(Amount::Real(number)));
    let fields = [
        ("length", Field::One(figure(Amount::Whole(mean.len() as i128)))),
        ("mean", Field::List(vector.mean_figures().take(VALUES_SHOWN).collect())),
        ("least", real(mean.iter().copied().fold(f64::INFINITY, f64::min))),
        ("greatest", real(mean.iter().copied().fold(f64::NEG_INFINITY, f64::max))),
        ("norm", real(mean.iter().copied().fold(0.0, f64::hypot))),
    ];
    let noise = vector.noise_stddev.map(|stddev| ("noise_stddev", real(stddev)));
    Statistic(fields.into_iter().chain(noise).collect())
}

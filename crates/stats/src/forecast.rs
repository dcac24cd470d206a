//! How noisy a task's result will be, before any client reports.

use heli_metrics::MetricsPlan;
use heli_metrics::model::{Factor, Part, Plan, Shape, Term};
use indexmap::IndexMap;

use crate::result::Statistic;
use crate::statistics::{RoundSum, statistics};

/// The result of `clients` of weight 1, whose values are independent, uniform and never missing.
pub fn forecast(
    metrics: &MetricsPlan,
    clients: u32,
    decryptors: u32,
) -> IndexMap<String, Statistic> {
    let plan = metrics.model();
    let total = |term| (expectation(plan, term) * f64::from(clients)).round() as i128;
    let totals = Vec::from_iter(plan.outputs.iter().map(total));
    statistics(RoundSum { plan, totals, weight: clients.into(), samples: decryptors + 1 })
}

/// What one such client adds to the total of `term`, on average.
fn expectation(plan: &Plan, term: &Term) -> f64 {
    let power = |equal: &[Factor]| {
        let source = &plan.sources[equal[0].source];
        match (&source.shape, equal[0].part) {
            (_, Part::Present) => 1.0,
            (_, Part::Adjusted) => 0.0,
            (_, Part::Value(bucket)) if source.misfit_bucket() == Some(bucket) => 0.0,
            (Shape::Numbers { scale, .. }, Part::FoldedSquare(_)) => {
                let span = scale.span() as f64;
                span * (span - 1.0) / 6.0
            }
            (Shape::Numbers { scale, .. }, _) => match scale.span() as f64 {
                span if equal.len() == 1 => span / 2.0,
                span => span * (2.0 * span + 1.0) / 6.0,
            },
            (Shape::Flags { max_set }, _) => *max_set as f64 / source.width() as f64 / 2.0,
            _ => (source.misfit_bucket().unwrap_or(source.width()) as f64).recip(),
        }
    };
    term.factors().chunk_by(Factor::eq).map(power).product()
}

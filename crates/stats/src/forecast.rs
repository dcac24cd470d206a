//! How noisy a task's result will be, before any client reports.

use heli_metrics::MetricsPlan;
use heli_metrics::model::{Factor, Part, Plan, Question, Shape, Term};
use indexmap::IndexMap;

use crate::result::Statistic;
use crate::statistics::{RoundSum, between_groups, between_periods, statistics};

/// A true difference of this many standard deviations is found four times in five, by a 95% interval.
const DETECTABLE_STDDEVS: f64 = 1.96 + 0.84;

/// The result of `clients` of weight 1, whose values are independent, uniform and never missing.
pub fn forecast(
    metrics: &MetricsPlan,
    clients: u32,
    decryptors: u32,
) -> IndexMap<String, Statistic> {
    statistics(expected_sum(metrics.model(), clients, decryptors))
}

/// The least difference in one metric that a comparison is likely to find.
pub struct Detectable {
    /// The metric's name.
    pub metric: String,
    /// `rate`, `share` or `mean`.
    pub field: &'static str,
    /// Whether it is between two groups of one round, and not between two rounds.
    pub is_between_groups: bool,
    /// The difference, unless the noise hides the averages themselves.
    pub difference: Option<f64>,
}

/// What a comparison would find in each metric, with the clients of [`forecast`] in each round.
pub fn detectable(metrics: &MetricsPlan, clients: u32, decryptors: u32) -> Vec<Detectable> {
    let plan = metrics.model();
    let round = [expected_sum(plan, clients, decryptors)];
    let between_rounds = between_periods(plan, [&round, &round], 1.0);
    let mut all = Vec::new();
    for (name, question) in &plan.questions {
        let mut between_first_groups = None;
        if let Question::Breakdown { by, .. } = question
            && let [first, second, ..] = plan.sources[*by].labels().as_slice()
        {
            between_first_groups = Some(between_groups(&round, [first, second], 1.0));
        }
        // The buckets and elements of a metric have about the same error, so the largest stands for all.
        let lines = between_first_groups.as_ref().unwrap_or(&between_rounds).iter();
        let lines = Vec::from_iter(lines.filter(|line| line.metric == *name));
        let Some(first) = lines.first() else { continue };
        let stddev = lines.iter().filter_map(|line| line.stddev).reduce(f64::max);
        all.push(Detectable {
            metric: name.clone(),
            field: first.field,
            is_between_groups: between_first_groups.is_some(),
            difference: stddev.map(|stddev| DETECTABLE_STDDEVS * stddev),
        });
    }
    all
}

fn expected_sum(plan: &Plan, clients: u32, decryptors: u32) -> RoundSum<'_> {
    let total = |term| (expectation(plan, term) * f64::from(clients)).round() as i128;
    let totals = Vec::from_iter(plan.outputs.iter().map(total));
    RoundSum { plan, totals, weight: clients.into(), samples: decryptors + 1 }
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

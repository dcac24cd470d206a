//! Pairs the averages of two groups, or of two periods.

use std::iter;

use heli_metrics::model::{Plan, Question, Term, Translation};

use super::averages::Average;
use super::difference::Difference;
use super::pool::{Pool, RoundSum};
use super::totals::Totals;

/// Compares two groups in each breakdown of the last sum's plan that has both.
pub(crate) fn between_groups(
    sums: &[RoundSum],
    labels: [&str; 2],
    max_weight: f64,
) -> Vec<Difference> {
    let Some(RoundSum { plan, .. }) = sums.last() else { return Vec::new() };
    let fits = Vec::from_iter(sums.iter().map(RoundSum::fit));
    let translations = translations(plan, sums);
    let mut lines = Vec::new();
    for (name, question) in &plan.questions {
        let Question::Breakdown { of, by } = question else { continue };
        let known = plan.sources[*by].labels();
        let places = labels.map(|label| known.iter().position(|other| other == label));
        let [Some(baseline), Some(variant)] = places else { continue };

        let pool = Pool::new(question, sums, &fits, &translations);
        let totals = Totals::new(plan, &pool);
        let averages =
            |place| totals.averages(of, &Term::default().times(&plan.sources, *by, place));
        let noise = |a: &Average, b: &Average| totals.stddev(&(&b.estimate - &a.estimate));
        for pair in iter::zip(averages(baseline), averages(variant)) {
            lines.push(Difference::new(name, pair.into(), max_weight, noise));
        }
    }
    lines
}

/// Compares every metric of `plan` between two periods that share no round.
pub(crate) fn between_periods(
    plan: &Plan,
    periods: [&[RoundSum]; 2],
    max_weight: f64,
) -> Vec<Difference> {
    let fits = periods.map(|sums| Vec::from_iter(sums.iter().map(RoundSum::fit)));
    let translations = periods.map(|sums| translations(plan, sums));
    let mut lines = Vec::new();
    for (name, question) in &plan.questions {
        let [baseline, variant] = [0, 1].map(|side| {
            let pool = Pool::new(question, periods[side], &fits[side], &translations[side]);
            Totals::new(plan, &pool).averages(question, &Term::default())
        });
        let noise = |a: &Average, b: &Average| a.noise.hypot(b.noise);
        for pair in iter::zip(baseline, variant) {
            lines.push(Difference::new(name, pair.into(), max_weight, noise));
        }
    }
    lines
}

fn translations<'a>(plan: &'a Plan, sums: &[RoundSum<'a>]) -> Vec<Translation<'a>> {
    sums.iter().map(|sum| Translation::new(plan, sum.plan)).collect()
}

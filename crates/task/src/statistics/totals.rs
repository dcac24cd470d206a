//! A round's totals, and how sure a figure that follows from them is.

use super::estimate::Estimate;
use crate::noise::MARGIN_IN_STDDEVS;
use crate::plan::Plan;
use crate::question::Variable;
use crate::source::Source;
use crate::term::Term;
use crate::{Amount, Figure, Uncertainty};

/// A figure's value, or why it has none.
pub(super) type Defined<T> = Result<T, &'static str>;

pub(super) struct Totals<'a> {
    pub(super) plan: &'a Plan,
    pub(super) sources: &'a [Source],
    totals: &'a [i64],
    /// The number of participants, or their weight.
    weight: u64,
    decryptors: u32,
}

impl<'a> Totals<'a> {
    pub(super) fn new(plan: &'a Plan, totals: &'a [i64], weight: u64, decryptors: u32) -> Self {
        Self { plan, sources: &plan.sources, totals, weight, decryptors }
    }

    pub(super) fn get(&self, term: &Term) -> Estimate {
        let noisy = self.output(term).filter(|_| !self.plan.noise.is_empty());
        Estimate {
            value: self.whole(term) as f64,
            slopes: noisy.map(|output| (output, 1.0)).into_iter().collect(),
        }
    }

    /// The total of each of a source's values within `group`.
    pub(super) fn each(&self, group: &Term, source: usize) -> Vec<Estimate> {
        let values = 0..self.sources[source].len();
        values.map(|value| self.get(&group.times(self.sources, source, value))).collect()
    }

    /// The sum of one element of `variable` over `clients`, who all have it.
    pub(super) fn sum(
        &self,
        clients: &Term,
        variable: Variable,
        index: usize,
    ) -> (Estimate, Amount) {
        let (scale, above_min) =
            (variable.scale, clients.times(self.sources, variable.source, index));
        let steps = self.whole(&above_min) + i128::from(scale.min) * self.whole(clients);
        let sum = &self.get(&above_min) + &(&self.get(clients) * scale.min as f64);
        let sum = &sum.with_value(steps as f64) / scale.steps_per_unit();
        let amount =
            if scale.decimals == 0 { Amount::Whole(steps) } else { Amount::Real(sum.value) };
        (sum, amount)
    }

    /// `n * sum(a*b) - sum(a) * sum(b)` over `clients`. Its two parts nearly cancel, so they are
    /// subtracted as integers.
    pub(super) fn comoment(
        &self,
        clients: &Term,
        a: Variable,
        b: Variable,
        index: usize,
    ) -> Estimate {
        let times = |term: &Term, by: Variable| term.times(self.sources, by.source, index);
        let (sum_a, sum_b) = (times(clients, a), times(clients, b));
        let terms = [clients, &times(&sum_a, b), &sum_a, &sum_b];
        let [n, ab, sum_a, sum_b] = terms.map(|term| self.whole(term));
        let exact = (n * ab - sum_a * sum_b) as f64;
        let [n, ab, sum_a, sum_b] = terms.map(|term| self.get(term));
        let in_steps = (&(&n * &ab) - &(&sum_a * &sum_b)).with_value(exact);
        &in_steps / (a.scale.steps_per_unit() * b.scale.steps_per_unit())
    }

    /// A number of clients that can be divided by.
    pub(super) fn divisor<'e>(&self, clients: &'e Estimate) -> Defined<&'e Estimate> {
        match (self.is_positive(clients), clients.slopes.is_empty()) {
            (true, _) => Ok(clients),
            (false, true) => Err("no participant has a value here"),
            (false, false) => Err("too few participants to tell from the noise"),
        }
    }

    /// Whether it is above zero by more than its noise explains.
    pub(super) fn is_positive(&self, estimate: &Estimate) -> bool {
        estimate.value > self.margin(estimate)
    }

    pub(super) fn stddev(&self, estimate: &Estimate) -> f64 {
        let parts = estimate
            .slopes
            .iter()
            .map(|(output, slope)| slope * self.plan.noise[*output].stddev(self.decryptors));
        parts.fold(0.0, f64::hypot)
    }

    pub(super) fn margin(&self, estimate: &Estimate) -> f64 {
        match estimate.slopes.first_key_value() {
            Some((output, slope)) if estimate.slopes.len() == 1 => {
                slope.abs() * self.plan.noise[*output].margin(self.decryptors)
            }
            Some(_) => {
                // Noise comes in whole steps, and a margin just short of one would miss it.
                let step = estimate
                    .slopes
                    .values()
                    .fold(f64::MIN_POSITIVE, |step, slope| step.max(slope.abs()));
                (MARGIN_IN_STDDEVS * self.stddev(estimate) / step).ceil() * step
            }
            None => 0.0,
        }
    }

    pub(super) fn count(&self, estimate: &Estimate) -> Figure {
        self.figure(estimate, Amount::Whole(estimate.value as i128))
    }

    pub(super) fn real(&self, estimate: Defined<Estimate>) -> Figure {
        estimate.map_or_else(Figure::Undefined, |estimate| {
            self.figure(&estimate, Amount::Real(estimate.value + 0.0))
        })
    }

    pub(super) fn figure(&self, estimate: &Estimate, amount: Amount) -> Figure {
        let noise = (!estimate.slopes.is_empty()).then(|| {
            let margin = self.margin(estimate);
            Uncertainty {
                stddev: self.stddev(estimate),
                interval: [estimate.value - margin, estimate.value + margin],
            }
        });
        Figure::Known { amount, noise }
    }

    fn whole(&self, term: &Term) -> i128 {
        self.output(term).map_or(self.weight.into(), |output| self.totals[output].into())
    }

    fn output(&self, term: &Term) -> Option<usize> {
        let output = || self.plan.outputs.get_index_of(term).expect("a question lists its terms");
        (!term.factors().is_empty()).then(output)
    }
}

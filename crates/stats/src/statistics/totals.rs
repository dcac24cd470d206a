//! The totals of one or more rounds, and how sure a figure that follows from them is.

use heli_metrics::Distribution;
use heli_metrics::model::{CLEARLY, Plan, Source, Summand, Term, Variable};

use super::estimate::Estimate;
use super::pool::{Member, Pool};
use crate::fit::Fit;
use crate::result::{Amount, Figure, Raw, Uncertainty};

/// A figure's value, or why it has none.
pub(super) type Defined<T> = Result<T, &'static str>;

/// The least and the most that a figure can be without noise.
pub(super) type Range = [f64; 2];

pub(super) const ANY: Range = [f64::NEG_INFINITY, f64::INFINITY];
pub(super) const FRACTION: Range = [0.0, 1.0];

#[derive(Clone, Copy)]
pub(super) struct Totals<'a> {
    /// The plan whose questions are answered.
    pub(super) plan: &'a Plan,
    pub(super) sources: &'a [Source],
    pool: &'a Pool<'a>,
    /// Whether the totals that have a fit are read from it.
    is_fitted: bool,
    /// The number of participants, or their weight.
    weight: u64,
}

impl<'a> Totals<'a> {
    pub(super) fn new(plan: &'a Plan, pool: &'a Pool<'a>) -> Self {
        let is_fitted = pool.members.iter().any(|member| member.fit.is_some());
        Self { plan, sources: &plan.sources, pool, is_fitted, weight: pool.weight() }
    }

    /// The totals without their fit. Quantiles and tests need these, since their noise is independent.
    pub(super) fn unfitted(&self) -> Self {
        Self { is_fitted: false, ..*self }
    }

    pub(super) fn get(&self, term: &Term) -> Estimate {
        self.estimate(self.summands(term))
    }

    /// How many of a source's values the devices have adjusted, if any version counts that.
    pub(super) fn adjusted_values(&self, source: usize) -> Option<Estimate> {
        let summand = |member: &'a Member<'a>| Some((member, member.translation.adjusted(source)?));
        let summands = Vec::from_iter(self.pool.members.iter().filter_map(summand));
        (!summands.is_empty()).then(|| self.estimate(summands))
    }

    /// Whether every version counts the same clients in `term`.
    pub(super) fn counts_alike(&self, term: &Term) -> bool {
        self.pool.members.iter().all(|member| member.translation.counts_alike(term))
    }

    /// The total of each of a source's values within `group`.
    pub(super) fn each(&self, group: &Term, source: usize) -> Vec<Estimate> {
        let values = 0..self.sources[source].width();
        values.map(|value| self.get(&group.times(self.sources, source, value))).collect()
    }

    /// The sum of one element of `variable` over `clients`, who all have it.
    pub(super) fn sum(
        &self,
        clients: &Term,
        variable: Variable,
        index: usize,
    ) -> (Estimate, Amount) {
        let scale = variable.scale;
        let above_min = clients.times(self.sources, variable.source, index);
        let units = self.whole(&above_min) * i128::from(scale.step)
            + self.whole(clients) * i128::from(scale.min);
        let sum =
            &(&self.get(&above_min) * scale.step as f64) + &(&self.get(clients) * scale.min as f64);
        let sum = &sum.with_value(units as f64) / scale.units_in_one();
        let amount =
            if scale.decimals == 0 { Amount::Whole(units) } else { Amount::Real(sum.value) };
        (sum, amount)
    }

    /// The least and the most that the sum of `variable` over `clients` can be.
    pub(super) fn range_of_sum(&self, clients: &Term, variable: Variable) -> Range {
        let [min, max] = variable.scale.range().map(|end| end * self.weight as f64);
        // Of any other set than all participants, only noise tells how large it is.
        if clients.factors().is_empty() { [min, max] } else { [min.min(0.0), max.max(0.0)] }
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
        let sum_a = times(clients, a);
        let sum_b = times(clients, b);
        let is_square = a.source == b.source;
        let product =
            if is_square { a.square(self.sources, clients, index) } else { times(&sum_a, b) };
        let terms = [clients, &product, &sum_a, &sum_b];
        let [n, mut ab, sum_a, sum_b] = terms.map(|term| self.whole(term));
        let [noisy_n, mut noisy_ab, noisy_a, noisy_b] = terms.map(|term| self.get(term));
        if is_square && a.folds_square {
            // x * x = span * x - x * (span - x)
            ab = i128::from(a.scale.span()) * sum_a - ab;
            noisy_ab = &(&noisy_a * a.scale.span() as f64) - &noisy_ab;
        }
        // Only totals that no clients could give are large enough to saturate.
        let exact = n.saturating_mul(ab).saturating_sub(sum_a.saturating_mul(sum_b)) as f64;
        let in_steps = (&(&noisy_n * &noisy_ab) - &(&noisy_a * &noisy_b)).with_value(exact);
        let in_units = &in_steps * (a.scale.step as f64 * b.scale.step as f64);
        &in_units / (a.scale.units_in_one() * b.scale.units_in_one())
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
        estimate.value > self.margin(estimate).max(CLEARLY * self.stddev(estimate))
    }

    pub(super) fn stddev(&self, estimate: &Estimate) -> f64 {
        let members = self.pool.members.iter();
        members.map(|member| member.stddev(&estimate.slopes, self.is_fitted)).fold(0.0, f64::hypot)
    }

    pub(super) fn margin(&self, estimate: &Estimate) -> f64 {
        let Some((output, slope)) = estimate.slopes.first_key_value() else { return 0.0 };
        if estimate.slopes.len() == 1 && !self.is_fitted {
            let (Member { sum, .. }, output) = self.pool.locate(*output);
            return slope.abs() * sum.plan.noise[output].margin(sum.samples);
        }
        let in_stddevs = self.pool.noises().map(|(noise, _)| noise.margin_in_stddevs());
        let margin = in_stddevs.fold(0.0, f64::max) * self.stddev(estimate);
        // Noise comes in whole steps, and a margin just short of one would miss it.
        let step =
            estimate.slopes.values().fold(f64::MIN_POSITIVE, |step, slope| step.max(slope.abs()));
        (margin / step).ceil() * step
    }

    pub(super) fn is_noisy(&self) -> bool {
        self.pool.noises().next().is_some()
    }

    /// The fewest samples of Laplace noise that a version's totals have, if any have that noise.
    pub(super) fn laplace_samples(&self) -> Option<u32> {
        let noises = self.pool.noises();
        let laplace = noises.filter(|(noise, _)| noise.distribution() == Distribution::Laplace);
        laplace.map(|(_, samples)| samples).min()
    }

    /// A number of clients.
    pub(super) fn count(&self, estimate: &Estimate) -> Figure {
        self.count_up_to(estimate, self.weight as f64)
    }

    /// A number of values, of which each client has `each`.
    pub(super) fn count_of_values(&self, estimate: &Estimate, each: usize) -> Figure {
        self.count_up_to(estimate, self.weight as f64 * each as f64)
    }

    /// A number of the clients of `group`. It is shown as no more than the group's own number.
    pub(super) fn count_within(&self, estimate: &Estimate, group: &Estimate) -> Figure {
        let Figure::Known { amount, noise: Some(mut noise) } = self.count(estimate) else {
            return self.count(estimate);
        };
        let shown = f64::from(amount).min(group.value.max(0.0));
        noise.interval[0] = noise.interval[0].min(shown);
        Figure::Known { amount: Amount::Whole(shown as i128), noise: Some(noise) }
    }

    fn count_up_to(&self, estimate: &Estimate, most: f64) -> Figure {
        self.total(estimate, Amount::Whole(estimate.value as i128), [0.0, most])
    }

    /// The [figure](Self::figure) of a count or a sum, with what it was before the fit.
    pub(super) fn total(&self, estimate: &Estimate, amount: Amount, range: Range) -> Figure {
        let mut figure = self.figure(estimate, amount, range);
        if self.is_fitted
            && let Figure::Known { noise: Some(noise), .. } = &mut figure
        {
            let value = self.moved(estimate, |raw, fit, output| (raw - fit.shown[output]) as f64);
            let amount = match amount {
                Amount::Whole(_) => Amount::Whole(value.round() as i128),
                Amount::Real(_) => Amount::Real(value),
            };
            noise.raw = Some(Raw { amount, stddev: self.unfitted().stddev(estimate) });
        }
        figure
    }

    /// The estimate without the bias that comes of showing no total below zero.
    pub(super) fn unbiased(&self, estimate: &Estimate) -> f64 {
        if !self.is_fitted {
            return estimate.value;
        }
        self.moved(estimate, |_, fit, output| fit.unbiased[output] - fit.shown[output] as f64)
    }

    /// The estimate, if each fitted total is changed by what `change` gives for its raw total, its fit
    /// and its output.
    fn moved(&self, estimate: &Estimate, change: fn(i128, &Fit, usize) -> f64) -> f64 {
        estimate.moved(|output| {
            let (member, output) = self.pool.locate(output);
            member.fit.map_or(0.0, |fit| change(member.sum.totals[output], fit, output))
        })
    }

    pub(super) fn real(&self, estimate: Defined<Estimate>, range: Range) -> Figure {
        estimate.map_or_else(Figure::Undefined, |estimate| {
            self.figure(&estimate, Amount::Real(estimate.value + 0.0), range)
        })
    }

    /// Where noise has pushed the amount out of `range`, it is put back at the nearest end. The true
    /// figure is in the range, so that only brings it nearer. The interval is the part of the range
    /// within the margin of that amount, and so never shrinks to a point.
    pub(super) fn figure(&self, estimate: &Estimate, amount: Amount, range: Range) -> Figure {
        if estimate.slopes.is_empty() {
            return Figure::Known { amount, noise: None };
        }
        let within = |number: f64| number.clamp(range[0], range[1]) + 0.0;
        let amount = match amount {
            _ if within(estimate.value) == estimate.value => amount,
            Amount::Whole(_) => Amount::Whole(within(estimate.value) as i128),
            Amount::Real(_) => Amount::Real(within(estimate.value)),
        };
        let margin = self.margin(estimate);
        let middle = match amount {
            Amount::Whole(_) => within(self.unbiased(estimate).round()),
            Amount::Real(_) => within(self.unbiased(estimate)),
        };
        let shown = within(estimate.value);
        let interval = [shown.min(middle - margin), shown.max(middle + margin)].map(within);
        Figure::Known {
            amount,
            noise: Some(Uncertainty { stddev: self.stddev(estimate), interval, raw: None }),
        }
    }

    fn whole(&self, term: &Term) -> i128 {
        self.add_up(&self.summands(term))
    }

    /// Each version's totals that add up to the total of `term`.
    fn summands(&self, term: &Term) -> Vec<(&'a Member<'a>, Summand)> {
        let mut all = Vec::new();
        for member in &self.pool.members {
            let summands = member.translation.total(term).expect("a question lists its terms");
            all.extend(summands.into_iter().map(|summand| (member, summand)));
        }
        all
    }

    fn add_up(&self, summands: &[(&Member, Summand)]) -> i128 {
        let values =
            summands.iter().map(|(member, summand)| member.value(*summand, self.is_fitted));
        values.fold(0, i128::saturating_add)
    }

    fn estimate(&self, summands: Vec<(&Member, Summand)>) -> Estimate {
        let mut estimate = Estimate::exact(self.add_up(&summands) as f64);
        for (member, Summand { coefficient, output }) in summands {
            if let Some(output) = output.filter(|_| !member.sum.plan.noise.is_empty()) {
                let slope = estimate.slopes.entry(member.outputs.start + output).or_default();
                *slope += coefficient as f64;
            }
        }
        estimate
    }
}

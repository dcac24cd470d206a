//! The totals that a result is made from: one sum of rounds for each version of the task.

use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;

use heli_metrics::model::{OutputNoise, Plan, Question, Summand, Translation};

use crate::fit::Fit;

/// The sum of one or more rounds that have the same plan.
pub(crate) struct RoundSum<'a> {
    pub(crate) plan: &'a Plan,
    /// One total for each of the plan's outputs, as the rounds published them.
    pub(crate) totals: Vec<i128>,
    /// The number of participants, or their weight.
    pub(crate) weight: u64,
    /// How many samples of noise each total has.
    pub(crate) samples: u32,
}

impl RoundSum<'_> {
    /// Fits the totals, if their noise is Gaussian.
    pub(crate) fn fit(&self) -> Option<Fit> {
        self.plan
            .is_gaussian()
            .then(|| Fit::new(self.plan, &self.totals, self.weight, self.samples))
    }
}

/// One version's sum, as a question of any version reads it.
pub(super) struct Member<'a> {
    /// The place of its sum among all the versions' sums.
    pub(super) place: usize,
    pub(super) sum: &'a RoundSum<'a>,
    pub(super) fit: Option<&'a Fit>,
    pub(super) translation: &'a Translation<'a>,
    /// The numbers of its outputs in the pool. An estimate's slopes use these numbers.
    pub(super) outputs: Range<usize>,
}

/// The versions that can answer a question. Their noises are independent of each other.
pub(super) struct Pool<'a> {
    pub(super) members: Vec<Member<'a>>,
}

impl<'a> Pool<'a> {
    /// Pools those of `sums` that can answer `question`. Each sum has a fit and a translation.
    pub(super) fn new(
        question: &Question,
        sums: &'a [RoundSum<'a>],
        fits: &'a [Option<Fit>],
        translations: &'a [Translation<'a>],
    ) -> Self {
        let mut members = Vec::new();
        let mut outputs = 0..0;
        for (place, (sum, translation)) in iter::zip(sums, translations).enumerate() {
            if translation.answers(question) {
                outputs = outputs.end..outputs.end + sum.totals.len();
                let fit = fits[place].as_ref();
                members.push(Member { place, sum, fit, translation, outputs: outputs.clone() });
            }
        }
        Self { members }
    }

    /// The member that has one of the pool's outputs, and the output's own number there.
    pub(super) fn locate(&self, output: usize) -> (&Member<'a>, usize) {
        let place = self.members.partition_point(|member| member.outputs.end <= output);
        let member = &self.members[place];
        (member, output - member.outputs.start)
    }

    pub(super) fn weight(&self) -> u64 {
        self.members.iter().map(|member| member.sum.weight).sum()
    }

    /// One output's noise for each member that has noise. A member's outputs differ only in scale.
    pub(super) fn noises(&self) -> impl Iterator<Item = (&OutputNoise, u32)> {
        let members = self.members.iter();
        members.filter_map(|member| Some((member.sum.plan.noise.first()?, member.sum.samples)))
    }
}

impl Member<'_> {
    /// The value of a summand, from the fitted totals if `is_fitted` and there are any.
    pub(super) fn value(&self, summand: Summand, is_fitted: bool) -> i128 {
        let totals = self.fit.filter(|_| is_fitted).map_or(&self.sum.totals, |fit| &fit.shown);
        let total = summand.output.map_or(self.sum.weight.into(), |output| totals[output]);
        summand.coefficient.saturating_mul(total)
    }

    /// The standard deviation of its part of the noise in an estimate that has these slopes.
    pub(super) fn stddev(&self, slopes: &BTreeMap<usize, f64>, is_fitted: bool) -> f64 {
        let own = slopes.range(self.outputs.clone());
        let own = own.map(|(output, slope)| (output - self.outputs.start, *slope));
        if let Some(fit) = self.fit.filter(|_| is_fitted) {
            return fit.variance(own).sqrt();
        }
        let noise = &self.sum.plan.noise;
        let parts = own.map(|(output, slope)| slope * noise[output].stddev(self.sum.samples));
        parts.fold(0.0, f64::hypot)
    }
}

//! The rates, shares and means that can be compared, each with its sampling error.

use heli_metrics::model::{Question, TRUE, Term, Variable};

use super::estimate::Estimate;
use super::totals::{Defined, FRACTION, Range, Totals};

/// An average over reports, and where it is in its metric.
pub(super) struct Named {
    /// The groups that it is in, from the outermost breakdown in.
    pub(super) groups: Vec<String>,
    pub(super) field: &'static str,
    pub(super) label: Option<String>,
    pub(super) average: Defined<Average>,
}

/// An average over reports.
pub(super) struct Average {
    /// How the noise in the totals moves it.
    pub(super) estimate: Estimate,
    /// Its value without bias. Noise can put that outside `range`.
    pub(super) value: f64,
    pub(super) range: Range,
    /// The standard deviation of its noise.
    pub(super) noise: f64,
    /// How many reports it averages, or their weight.
    pub(super) reports: f64,
    pub(super) spread: Spread,
}

/// The variance of one report's value.
#[derive(Clone, Copy)]
pub(super) enum Spread {
    /// That of a yes or a no, which follows from the share.
    OfShare(f64),
    /// The sample variance.
    Measured(f64),
    /// The most that it can be, where it is unknown.
    AtMost(f64),
}

impl Average {
    /// The variance of its sampling error, if every report has the weight 1.
    pub(super) fn sampling_variance(&self) -> f64 {
        let (Spread::OfShare(spread) | Spread::Measured(spread) | Spread::AtMost(spread)) =
            self.spread;
        spread / self.reports
    }

    /// Its value, kept within what is possible.
    pub(super) fn shown(&self) -> f64 {
        self.value.clamp(self.range[0], self.range[1])
    }
}

impl Totals<'_> {
    /// Every average that answers `question` for the clients in `group`.
    pub(super) fn averages(&self, question: &Question, group: &Term) -> Vec<Named> {
        let named = |field, label, average| Named { groups: Vec::new(), field, label, average };
        match *question {
            Question::Count(source) => vec![named("rate", None, self.share(group, source, TRUE))],
            Question::Counts(source) | Question::Genotype { source, .. } => {
                let labels = self.sources[source].labels().into_iter().enumerate();
                let share =
                    |(place, label)| named("share", Some(label), self.share(group, source, place));
                labels.map(share).collect()
            }
            Question::Number { variable, variance } => {
                let mean = |index: usize| {
                    let label = variable.length.map(|_| index.to_string());
                    named("mean", label, self.average_of(group, variable, index, variance))
                };
                (0..variable.length.unwrap_or(1)).map(mean).collect()
            }
            Question::Breakdown { ref of, by } => {
                let mut all = Vec::new();
                for (place, label) in self.sources[by].labels().into_iter().enumerate() {
                    for mut named in self.averages(of, &group.times(self.sources, by, place)) {
                        named.groups.insert(0, label.clone());
                        all.push(named);
                    }
                }
                all
            }
            Question::Regression { .. } => Vec::new(),
        }
    }

    /// The share of a group that is in one bucket of `source`, or has one of its flags.
    fn share(&self, group: &Term, source: usize, place: usize) -> Defined<Average> {
        let counted = group.times(self.sources, source, place);
        self.check_alike(&counted)?;
        let clients = self.present(group, source);
        let estimate = &self.get(&counted) / self.divisor(&clients)?;
        // One yes and one no more (Agresti and Caffo), so that a share of 0 still has an error.
        let share = self.unbiased(&estimate).clamp(0.0, 1.0);
        let share = (share * clients.value + 1.0) / (clients.value + 2.0);
        Ok(self.average(estimate, FRACTION, clients.value, Spread::OfShare(share * (1.0 - share))))
    }

    /// The mean of one element of a number.
    fn average_of(
        &self,
        group: &Term,
        variable: Variable,
        index: usize,
        has_variance: bool,
    ) -> Defined<Average> {
        self.check_alike(group)?;
        let clients = group.if_present(self.sources, variable.source);
        let estimate = self.mean(&clients, variable, index)?;
        let reports = self.get(&clients).value;

        // Values spread most if all are at the ends of the range. One more at each end keeps that
        // bound above zero.
        let [min, max] = variable.scale.range();
        let mean = (estimate.value.clamp(min, max) * reports + min + max) / (reports + 2.0);
        let most = (max - mean) * (mean - min);
        let variance = has_variance.then(|| self.variance(&clients, variable, index));
        let measured = variance.and_then(|variance| variance.ok()?.clearly_positive());
        let spread = measured.map_or(Spread::AtMost(most), Spread::Measured);
        Ok(self.average(estimate, [min, max], reports, spread))
    }

    fn average(&self, estimate: Estimate, range: Range, reports: f64, spread: Spread) -> Average {
        let value = self.unbiased(&estimate);
        let noise = self.stddev(&estimate);
        Average { estimate, value, range, noise, reports, spread }
    }

    /// A category that only later rounds list would seem to have grown.
    fn check_alike(&self, term: &Term) -> Defined<()> {
        let reason = "the task's versions list different categories; choose rounds of one version";
        self.counts_alike(term).then_some(()).ok_or(reason)
    }
}

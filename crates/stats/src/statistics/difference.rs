//! The difference and the lift between two averages, with intervals for sampling error and noise.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::averages::{Average, Named, Spread};

/// One average in the baseline and in the variant. It is one line of a comparison.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Difference {
    /// The metric's name.
    pub metric: String,
    /// The groups that both sides are in, from the outermost breakdown in, joined by ` / `.
    pub group: Option<String>,
    /// `rate`, `share` or `mean`.
    pub field: &'static str,
    /// The bucket, the flag or the place in a list.
    pub label: Option<String>,
    /// The average that the other is held against.
    pub baseline: Option<f64>,
    /// The other average.
    pub variant: Option<f64>,
    /// The variant less the baseline.
    pub difference: Option<f64>,
    /// The standard deviation of the difference, from sampling error and noise together.
    pub stddev: Option<f64>,
    /// The lower end of the difference's 95% interval.
    pub low: Option<f64>,
    /// The upper end of that interval.
    pub high: Option<f64>,
    /// How often equal sides would differ by as much, either way.
    pub p_value: Option<f64>,
    /// The difference as a fraction of the baseline, if the baseline is clearly above zero.
    pub lift: Option<f64>,
    /// The lower end of the lift's 95% interval.
    pub lift_low: Option<f64>,
    /// The upper end of that interval.
    pub lift_high: Option<f64>,
    /// Why there is no difference, or why its interval is wider than it need be.
    pub note: Option<&'static str>,
}

/// From here on, Student's distribution is the normal one to three digits.
const MOST_FREEDOM: f64 = 10_000.0;

const SPREAD_UNKNOWN: &str = "the variance is unknown, so the interval allows for the largest";

impl Difference {
    /// Compares two averages. `noise` gives the standard deviation of the noise in their difference.
    pub(super) fn new(
        metric: &str,
        [baseline, variant]: [Named; 2],
        max_weight: f64,
        noise: impl Fn(&Average, &Average) -> f64,
    ) -> Self {
        let mut line = Self {
            metric: metric.to_owned(),
            group: Some(baseline.groups.join(" / ")).filter(|_| !baseline.groups.is_empty()),
            field: baseline.field,
            label: baseline.label,
            baseline: baseline.average.as_ref().ok().map(Average::shown),
            variant: variant.average.as_ref().ok().map(Average::shown),
            ..Self::default()
        };
        match (baseline.average, variant.average) {
            (Ok(baseline), Ok(variant)) => {
                let errors =
                    Errors::new(&baseline, &variant, noise(&baseline, &variant), max_weight);
                line.set_difference(&baseline, &variant, &errors);
                line.set_lift(&baseline, &variant, &errors);
            }
            (Err(reason), _) | (_, Err(reason)) => line.note = Some(reason),
        }
        line
    }

    fn set_difference(&mut self, baseline: &Average, variant: &Average, errors: &Errors) {
        let stddev = errors.of_difference().sqrt();
        let unbiased = variant.value - baseline.value;
        let shown = variant.shown() - baseline.shown();
        let widest = baseline.range[1] - baseline.range[0];
        self.difference = Some(shown);
        self.stddev = Some(stddev);
        self.low = Some((unbiased - errors.quantile * stddev).clamp(-widest, shown));
        self.high = Some((unbiased + errors.quantile * stddev).clamp(shown, widest));
        self.p_value =
            (stddev > 0.0).then(|| 2.0 * errors.distribution.sf(unbiased.abs() / stddev));
        let is_bound = |side: &Average| matches!(side.spread, Spread::AtMost(_));
        self.note = (is_bound(baseline) || is_bound(variant)).then_some(SPREAD_UNKNOWN);
    }

    /// Fieller's interval: the ratios `r` for which `variant - r * baseline` is within its margin of 0.
    fn set_lift(&mut self, baseline: &Average, variant: &Average, errors: &Errors) {
        // Its ends are the roots of `a * r^2 - 2 * b * r + c`.
        let squared = errors.quantile.powi(2);
        let a = baseline.value.powi(2) - squared * errors.of_baseline;
        let b = baseline.value * variant.value - squared * errors.covariance;
        let c = variant.value.powi(2) - squared * errors.of_variant;
        if a <= 0.0 || baseline.value <= 0.0 || baseline.shown() <= 0.0 {
            return;
        }
        let root = (b * b - a * c).max(0.0).sqrt();
        let ratio = variant.shown() / baseline.shown();
        let least = if variant.range[0] >= 0.0 { 0.0 } else { f64::NEG_INFINITY };
        self.lift = Some(ratio - 1.0);
        self.lift_low = Some(((b - root) / a).max(least).min(ratio) - 1.0);
        self.lift_high = Some(((b + root) / a).max(ratio) - 1.0);
    }
}

/// The variances of two averages, from sampling error and noise together.
struct Errors {
    of_baseline: f64,
    of_variant: f64,
    /// A fit ties the noise of two groups together.
    covariance: f64,
    /// How the difference is distributed, in its standard deviations.
    distribution: StudentsT,
    /// How many standard deviations hold 95% of that distribution.
    quantile: f64,
}

impl Errors {
    fn new(baseline: &Average, variant: &Average, noise: f64, max_weight: f64) -> Self {
        // The weights are unknown. The error is largest if all of them are the largest.
        let sampling = |side: &Average| max_weight * side.sampling_variance();
        let of_baseline = sampling(baseline) + baseline.noise.powi(2);
        let of_variant = sampling(variant) + variant.noise.powi(2);
        let covariance = (baseline.noise.powi(2) + variant.noise.powi(2) - noise.powi(2)) / 2.0;

        // Welch's degrees of freedom. Only a measured variance is itself uncertain.
        let doubt = |side: &Average| match side.spread {
            Spread::Measured(_) => sampling(side).powi(2) / (side.reports - 1.0),
            Spread::OfShare(_) | Spread::AtMost(_) => 0.0,
        };
        let freedom = (of_baseline + of_variant).powi(2) / (doubt(baseline) + doubt(variant));
        let freedom = if freedom < MOST_FREEDOM { freedom.max(1.0) } else { MOST_FREEDOM };
        let distribution = StudentsT::new(0.0, 1.0, freedom).expect("the freedom is positive");
        let quantile = distribution.inverse_cdf(0.975);
        Self { of_baseline, of_variant, covariance, distribution, quantile }
    }

    fn of_difference(&self) -> f64 {
        (self.of_variant + self.of_baseline - 2.0 * self.covariance).max(0.0)
    }
}

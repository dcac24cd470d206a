//! How much noise each total needs, and how far that noise moves it.
//!
//! Each output is measured in units of its own range. One scale for all outputs would drown a count
//! in the noise of a sum of squares. In those units, replacing one client moves at most `S` outputs,
//! each by at most 1. So:
//!
//! - Laplace noise of scale `S / epsilon` gives `epsilon`-differential privacy.
//! - Gaussian noise of variance `S / (2 * rho)` gives `rho`-zero-concentrated differential privacy.
//!
//! A count of adjusted values is only a warning, so it gets a smaller share of `epsilon`: it is
//! measured in a larger unit, and adds that much less to the sensitivity.

use heli_core::{Epsilon, Policy};
use indexmap::{IndexMap, IndexSet};

use crate::source::Source;
use crate::term::{Factor, Part, Term};

/// How many times larger the unit of a count of adjusted values is than its range.
const COUNTER_UNIT: u128 = 4;

/// A Gaussian's sigma is rounded up to a multiple of one over this, since the sampler takes a fraction.
const SIGMA_DENOMINATOR: u128 = 1 << 16;

/// The 95% margin of a normal distribution, in standard deviations.
const NORMAL_MARGIN: f64 = 1.96;

/// The 95% margin of two Laplace samples' sum, in standard deviations. It falls to 1.96 as more
/// samples mix, so this errs on the wide side.
pub const MARGIN_IN_STDDEVS: f64 = 2.06;

/// How many standard deviations of noise a total must be above zero before anything is divided by
/// it. Noise alone gets that far less than once in 1,000 times. At two, a table of 250 empty groups
/// would show rates for six of them.
pub const CLEARLY: f64 = 4.0;

/// The noise that one key holder adds to one total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputNoise {
    distribution: Distribution,
    scale: (u128, u128),
    bound: u64,
}

/// A distribution over the integers, with a scale `t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// `k` has a probability in proportion to `e^(-|k|/t)`.
    Laplace,
    /// `k` has a probability in proportion to `e^(-k^2 / (2 t^2))`.
    Gaussian,
}

/// The noise of each output, or none if `policy` is exact.
///
/// `maxima` has the most that one client can add to each output.
pub(crate) fn calibrate(
    sources: &[Source],
    outputs: &IndexSet<Term>,
    maxima: &[u128],
    policy: &Policy,
) -> Vec<OutputNoise> {
    let is_counter =
        |term: &Term| term.factors().iter().any(|factor| factor.part == Part::Adjusted);
    let full_share = if outputs.iter().any(is_counter) { COUNTER_UNIT } else { 1 };
    let share = |term: &Term| if is_counter(term) { 1 } else { full_share };

    let mut sensitivity = Sensitivity { l1: 0, l2_squared: 0, outputs: outputs.len() };
    for (family, members) in families(outputs) {
        let moved = moved(sources, &family, members);
        sensitivity.l1 += moved * share(&family);
        sensitivity.l2_squared += moved * share(&family).pow(2);
    }
    let noise = |(term, max): (&Term, &u128)| sensitivity.noise(*max, share(term), policy);
    outputs.iter().zip(maxima).filter_map(noise).collect()
}

/// How far one client can move some outputs, each of which counts its range as its share of epsilon.
#[derive(Clone, Copy, Debug)]
pub struct Sensitivity {
    /// In the L1 norm.
    pub l1: u128,
    /// The square of that in the L2 norm.
    pub l2_squared: u128,
    /// How many outputs there are.
    pub outputs: usize,
}

impl Sensitivity {
    /// The noise of an output to which one client adds at most `max`, unless `policy` is exact.
    pub fn noise(&self, max: u128, share: u128, policy: &Policy) -> Option<OutputNoise> {
        let (epsilon, rho) = policy.epsilon.zip(policy.rho())?;
        // Each output's tail is kept below `e^-epsilon * 2^-bits`. So the tails of all outputs, times
        // `1 + e^epsilon`, stay below 2^-64.
        let bits = 65 + self.outputs.next_power_of_two().ilog2();
        Some(match policy.delta {
            None => laplace(self.l1 * max, share, epsilon, bits),
            Some(_) => {
                let unit = max as f64 / share as f64;
                gaussian(unit * (self.l2_squared as f64 / (2.0 * rho)).sqrt(), epsilon, bits)
            }
        })
    }
}

/// Laplace noise of scale `t = sensitivity / (share * epsilon)`.
fn laplace(sensitivity: u128, share: u128, epsilon: Epsilon, bits: u32) -> OutputNoise {
    let (numerator, denominator) = epsilon.divide(sensitivity);
    let denominator = denominator * share;
    // The tail starts at `t * (epsilon + ln 2 * bits)`. 0.7 is just above ln 2.
    let t_times_epsilon = sensitivity.div_ceil(share);
    let bound = t_times_epsilon + (numerator * u128::from(bits) * 7).div_ceil(denominator * 10);
    OutputNoise {
        distribution: Distribution::Laplace,
        scale: (numerator, denominator),
        bound: bound.try_into().unwrap_or(u64::MAX),
    }
}

/// Gaussian noise whose sigma is just above `least_sigma`.
///
/// Every step is one that IEEE 754 defines exactly, so all parties get the same bound.
fn gaussian(least_sigma: f64, epsilon: Epsilon, bits: u32) -> OutputNoise {
    let numerator = (least_sigma * SIGMA_DENOMINATOR as f64).ceil() + 1.0;
    let sigma = numerator / SIGMA_DENOMINATOR as f64;
    // The tail past `x` is at most `2 * e^(-x^2 / (2 sigma^2))`.
    let exponent = f64::from(epsilon) + 0.7 * f64::from(bits + 1);
    OutputNoise {
        distribution: Distribution::Gaussian,
        scale: (numerator as u128, SIGMA_DENOMINATOR),
        bound: (sigma * (2.0 * exponent).sqrt()).ceil() as u64,
    }
}

/// How many of a family's outputs can change with one client. Its old values and its new ones can
/// each fill only so many.
fn moved(sources: &[Source], family: &Term, members: usize) -> u128 {
    let most_set = |factor: &Factor| match factor.part {
        Part::Value(_) | Part::FoldedSquare(_) => sources[factor.source].most_set(),
        Part::Present | Part::Adjusted => 1,
    };
    family.factors().iter().map(most_set).fold(2, usize::saturating_mul).min(members) as u128
}

/// How many outputs each family has.
pub(crate) fn families(outputs: &IndexSet<Term>) -> IndexMap<Term, usize> {
    let mut families = IndexMap::new();
    for term in outputs {
        *families.entry(term.family()).or_default() += 1;
    }
    families
}

impl OutputNoise {
    /// The distribution from which it is drawn.
    pub fn distribution(&self) -> Distribution {
        self.distribution
    }

    /// The numerator and denominator of the distribution's scale `t`.
    pub fn scale(&self) -> (u128, u128) {
        self.scale
    }

    /// The most that a release may add or take away.
    pub fn bound(&self) -> u64 {
        self.bound
    }

    /// The standard deviation of the sum of so many samples. Each key holder adds one to each release.
    pub fn stddev(&self, samples: u32) -> f64 {
        let rate = self.rate();
        match self.distribution {
            Distribution::Laplace => {
                (2.0 * f64::from(samples) * (-rate).exp()).sqrt() / -(-rate).exp_m1()
            }
            // The discrete distribution's own is never larger, and all but equal from a sigma of 1.
            Distribution::Gaussian => f64::from(samples).sqrt() / rate,
        }
    }

    /// How many standard deviations hold 95% of any sum of such samples.
    pub fn margin_in_stddevs(&self) -> f64 {
        match self.distribution {
            Distribution::Laplace => MARGIN_IN_STDDEVS,
            Distribution::Gaussian => NORMAL_MARGIN,
        }
    }

    /// A distance within which the sum of so many samples stays 95% of the time. For two Laplace
    /// samples it is the least.
    pub fn margin(&self, samples: u32) -> f64 {
        if (self.distribution, samples) != (Distribution::Laplace, 2) {
            return (self.margin_in_stddevs() * self.stddev(samples)).ceil();
        }
        let rate = self.rate();
        let q = (-rate).exp();
        let one_less_q = -(-rate).exp_m1();
        let at_least = |k: f64| {
            (-rate * k).exp() * (k * one_less_q + q + (1.0 + q * q) / (1.0 + q)) / (1.0 + q).powi(2)
        };
        let mut low = 0;
        let mut high = self.bound;
        while low < high {
            let middle = u64::midpoint(low, high);
            if 2.0 * at_least(middle as f64 + 1.0) <= 0.05 {
                high = middle
            } else {
                low = middle + 1
            }
        }
        low as f64
    }

    fn rate(&self) -> f64 {
        self.scale.1 as f64 / self.scale.0 as f64
    }
}

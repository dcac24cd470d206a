use std::fmt;
use std::num::NonZeroU32;
use std::ops::{Not, RangeInclusive};
use std::str::FromStr;

use heli_crypto::Canonical;
use serde::{Deserialize, Serialize};

use crate::error::InvalidSetting;
use crate::zcdp;

const MILLION: u32 = 1_000_000;
const MAX_EPSILON: u32 = 100;
/// A device remembers every round that it has reported to.
const MAX_ROUNDS: u32 = 10_000;
/// What each of a vector's rounds takes of `delta`, apart from its noise: the chance that an honest
/// proof fails, and the distance of the sampler from a true Gaussian.
const DELTA_PER_ROUND: f64 = 1.0 / (1u64 << 39) as f64;
/// The sampler's distance counts `e^epsilon` times, and stays within its part up to this.
const MAX_EPSILON_WITH_ROUNDS: Epsilon = Epsilon::whole(30);
const DELTAS: RangeInclusive<f64> = 1e-15..=1e-3;

/// How much of the rho that its epsilon and delta allow a Gaussian round takes.
///
/// With all of it, two daily tasks at epsilon 1 would spend 4.21 a week, which is just past the
/// default budget. With this share they spend 3.97, and their noise is 5% larger.
const GAUSSIAN_SHARE: f64 = 0.9;
/// The sign, the exponent and the first 20 bits of the fraction of an `f64`.
const KEPT_BITS: u64 = u64::MAX << 32;

/// A task's `[privacy]`: how many clients must take part before a round is opened, and how much
/// noise hides them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "PolicyTable")]
pub struct Policy {
    /// The fewest participants with which a round is opened.
    pub min_participants: u32,
    /// The largest part of the roster that may be missing from a round.
    pub max_dropout: Fraction,
    /// The privacy that one round spends, or all its `rounds` together, unless its totals are exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epsilon: Option<Epsilon>,
    /// The delta that goes with `epsilon`. With one the noise is Gaussian, and without it Laplace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta: Option<Delta>,
    /// For a vector, how many rounds `epsilon` and `delta` cover. The task has no more than these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounds: Option<NonZeroU32>,
    /// The author's word that the task is meant to have no `epsilon`.
    #[serde(skip_serializing_if = "Not::not")]
    pub exact: bool,
}

/// A [`Policy`] as it is typed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyTable {
    min_participants: u32,
    max_dropout: Option<Fraction>,
    epsilon: Option<Epsilon>,
    delta: Option<Delta>,
    rounds: Option<u32>,
    #[serde(default)]
    exact: bool,
}

impl TryFrom<PolicyTable> for Policy {
    type Error = InvalidSetting;

    fn try_from(table: PolicyTable) -> Result<Self, InvalidSetting> {
        let PolicyTable { min_participants, max_dropout, epsilon, delta, rounds, exact } = table;
        if delta.is_some() && epsilon.is_none() {
            return Err(InvalidSetting::DeltaWithoutEpsilon);
        }
        let rounds = rounds.map(|rounds| checked_rounds(rounds, epsilon.zip(delta))).transpose()?;
        // Noise hides a device whoever else takes part, so only a task without it needs the bound.
        let max_dropout = max_dropout.or(epsilon.map(|_| Fraction::ONE));
        let max_dropout = max_dropout.ok_or(InvalidSetting::NoMaxDropout)?;
        Ok(Self { min_participants, max_dropout, epsilon, delta, rounds, exact })
    }
}

/// Refuses `rounds` that the noise cannot cover.
fn checked_rounds(
    rounds: u32,
    noise: Option<(Epsilon, Delta)>,
) -> Result<NonZeroU32, InvalidSetting> {
    let in_range = NonZeroU32::new(rounds).filter(|_| rounds <= MAX_ROUNDS);
    let in_range = in_range.ok_or(InvalidSetting::Rounds { most: MAX_ROUNDS })?;
    let (epsilon, Delta(delta)) = noise.ok_or(InvalidSetting::RoundsWithoutDelta)?;
    if epsilon > MAX_EPSILON_WITH_ROUNDS {
        return Err(InvalidSetting::EpsilonWithRounds);
    }
    if delta < 2.0 * DELTA_PER_ROUND * f64::from(rounds) {
        return Err(InvalidSetting::DeltaWithRounds);
    }
    Ok(in_range)
}

impl Policy {
    /// Refuses a policy that contradicts itself, or that hides no one.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        check_min_participants(self.min_participants)?;
        if self.exact && self.epsilon.is_some() {
            return Err(InvalidSetting::ExactWithEpsilon);
        }
        Ok(())
    }

    /// The fewest participants that a round needs when `roster` identities are registered.
    pub fn required(&self, roster: u64) -> u64 {
        Fraction(MILLION - self.max_dropout.0).of(roster).max(self.min_participants.into())
    }

    /// The rho of one round in zero-concentrated differential privacy, unless its totals are exact.
    pub fn rho(&self) -> Option<f64> {
        let epsilon = f64::from(self.epsilon?);
        let Some(Delta(delta)) = self.delta else { return Some(epsilon * epsilon / 2.0) };
        let rho = match self.rounds.map(|rounds| f64::from(rounds.get())) {
            Some(rounds) => zcdp::rho_of(epsilon, delta - rounds * DELTA_PER_ROUND) / rounds,
            None => GAUSSIAN_SHARE * zcdp::rho_of(epsilon, delta),
        };
        // Rounded down, so that the last digits of a logarithm do not decide a task's noise.
        Some(f64::from_bits(rho.to_bits() & KEPT_BITS))
    }

    /// Adds the keys that every edition has to a task's digest.
    pub fn encode(&self, out: Canonical) -> Canonical {
        out.number(self.min_participants.into())
            .number(self.max_dropout.millionths())
            .number(self.epsilon.map_or(0, Epsilon::millionths))
    }
}

/// Refuses a minimum that hides no one.
pub fn check_min_participants(min_participants: u32) -> Result<(), InvalidSetting> {
    if min_participants < 2 {
        return Err(InvalidSetting::MinParticipants);
    }
    Ok(())
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "min_participants = {}", self.min_participants)?;
        write!(f, ", max_dropout = {}", self.max_dropout)?;
        self.epsilon.map_or(Ok(()), |epsilon| write!(f, ", epsilon = {epsilon}"))?;
        self.delta.map_or(Ok(()), |delta| write!(f, ", delta = {delta}"))?;
        self.rounds.map_or(Ok(()), |rounds| write!(f, ", rounds = {rounds}"))
    }
}

/// A number from 0 to 1 in millionths, so that every party hashes and compares it alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Fraction(u32);

impl Fraction {
    /// Nothing.
    pub const ZERO: Self = Self(0);
    /// One quarter.
    pub const QUARTER: Self = Self(MILLION / 4);
    /// One half.
    pub const HALF: Self = Self(MILLION / 2);
    /// The whole.
    pub const ONE: Self = Self(MILLION);

    /// Whether it is zero, which a stored form leaves out.
    pub fn is_zero(&self) -> bool {
        *self == Self::ZERO
    }

    /// The fraction in millionths.
    pub fn millionths(self) -> u64 {
        self.0.into()
    }

    /// This fraction of `whole`, rounded up.
    pub fn of(self, whole: u64) -> u64 {
        whole.saturating_mul(self.0.into()).div_ceil(MILLION.into())
    }
}

impl FromStr for Fraction {
    type Err = InvalidSetting;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().unwrap_or(f64::NAN).try_into()
    }
}

impl TryFrom<f64> for Fraction {
    type Error = InvalidSetting;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        let fraction = millionths(value, 0..=MILLION).map(Self);
        fraction.ok_or(InvalidSetting::Fraction)
    }
}

impl From<Fraction> for f64 {
    fn from(fraction: Fraction) -> Self {
        Self::from(fraction.0) / Self::from(MILLION)
    }
}

impl fmt::Display for Fraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f64::from(*self).fmt(f)
    }
}

/// The privacy that one round spends, in millionths like a [`Fraction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Epsilon(u32);

impl Epsilon {
    /// An epsilon of 1.
    pub const ONE: Self = Self::whole(1);

    pub(crate) const fn whole(epsilon: u32) -> Self {
        Self(epsilon * MILLION)
    }

    /// The epsilon in millionths.
    pub fn millionths(self) -> u64 {
        self.0.into()
    }

    /// `dividend / epsilon`, as a numerator and a denominator.
    pub fn divide(self, dividend: u128) -> (u128, u128) {
        (dividend * u128::from(MILLION), self.0.into())
    }
}

impl FromStr for Epsilon {
    type Err = InvalidSetting;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().unwrap_or(f64::NAN).try_into()
    }
}

impl TryFrom<f64> for Epsilon {
    type Error = InvalidSetting;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        let epsilon = millionths(value, 1..=MAX_EPSILON * MILLION).map(Self);
        epsilon.ok_or(InvalidSetting::Epsilon)
    }
}

impl From<Epsilon> for f64 {
    fn from(epsilon: Epsilon) -> Self {
        Self::from(epsilon.0) / Self::from(MILLION)
    }
}

impl fmt::Display for Epsilon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f64::from(*self).fmt(f)
    }
}

/// The small probability that an [`Epsilon`] leaves uncovered.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Delta(f64);

// It is never NaN.
impl Eq for Delta {}

impl Delta {
    /// One in a million.
    pub const USUAL: Self = Self(1e-6);
    /// The largest with which a task keeps to a floor's `epsilon`.
    pub const LARGEST_UNDER_A_FLOOR: Self = Self(1e-5);

    /// The bits of its `f64`, as a digest has it.
    pub fn to_bits(self) -> u64 {
        self.0.to_bits()
    }
}

impl FromStr for Delta {
    type Err = InvalidSetting;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().unwrap_or(f64::NAN).try_into()
    }
}

impl TryFrom<f64> for Delta {
    type Error = InvalidSetting;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        DELTAS.contains(&value).then_some(Self(value)).ok_or(InvalidSetting::Delta)
    }
}

impl From<Delta> for f64 {
    fn from(delta: Delta) -> Self {
        delta.0
    }
}

impl fmt::Display for Delta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:e}", self.0)
    }
}

fn millionths(value: f64, allowed: RangeInclusive<u32>) -> Option<u32> {
    let millionths = (value * f64::from(MILLION)).round() as u32;
    let is_exact = f64::from(millionths) / f64::from(MILLION) == value;
    (is_exact && allowed.contains(&millionths)).then_some(millionths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_requirement_is_exact_and_rounds_up() {
        let policy = |max_dropout: f64| Policy {
            min_participants: 2,
            max_dropout: max_dropout.try_into().unwrap(),
            epsilon: None,
            delta: None,
            rounds: None,
            exact: true,
        };
        // In floating point, (1 - 0.7) * 10 is just above 3.
        assert_eq!(policy(0.7).required(10), 3);
        assert_eq!(policy(0.5).required(101), 51);
        assert_eq!(policy(0.0).required(9), 9);
        assert_eq!(policy(1.0).required(9), 2);
    }

    #[test]
    fn a_fraction_is_never_rounded() {
        for value in [-0.1, 1.000001, 50.0, 0.1234567, f64::NAN, f64::INFINITY] {
            assert!(Fraction::try_from(value).is_err(), "{value}");
        }
    }
}

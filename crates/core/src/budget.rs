//! The most privacy that one device gives up in a period, over all tasks.

use std::fmt;
use std::iter::Sum;
use std::ops::Add;

use heli_crypto::Canonical;
use serde::{Deserialize, Serialize};

use crate::error::InvalidSetting;
use crate::policy::{Delta, Epsilon, Policy};
use crate::schedule::{DAY, Span};
use crate::zcdp;

/// A population's `budget`. Each device keeps to it by itself, so it needs trust in no server.
///
/// Time is counted in [steps](Self::step), which for a period of whole days are the days of UTC. The
/// reports of any run of steps as long as the period are together (epsilon, delta)-differentially private.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// The epsilon of all of a period's reports together.
    pub epsilon: Epsilon,
    /// The delta that goes with it.
    pub delta: Delta,
    /// How long a report counts against the budget.
    pub period: Span,
}

impl Budget {
    /// The budget of a population whose creator accepts every default.
    pub const DEFAULT: Self =
        Self { epsilon: Epsilon::whole(4), delta: Delta::USUAL, period: Span(7 * DAY) };

    /// Refuses a budget that bounds nothing.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        if self.period.0 == 0 {
            return Err(InvalidSetting::EmptyPeriod);
        }
        Ok(())
    }

    /// The seconds in one step: the most that divide both the period and a day.
    pub fn step(&self) -> u64 {
        greatest_common_divisor(self.period.0, DAY)
    }

    /// How many steps the period has.
    pub fn steps(&self) -> u64 {
        self.period.0 / self.step()
    }

    /// The most rounds of `round_seconds` each to which a device can report within one period.
    pub fn most_rounds(&self, round_seconds: u64) -> u64 {
        // At worst, the period begins this late in its first round.
        let overhang = round_seconds - greatest_common_divisor(round_seconds, self.step());
        (self.period.0 + overhang).div_ceil(round_seconds)
    }

    /// The epsilon that `cost` amounts to at this budget's delta, by the better of its two accounts.
    pub fn epsilon_of(&self, cost: Cost) -> f64 {
        let plain_sum = cost.plain_millionths / 1e6;
        plain_sum.min(zcdp::epsilon_of(cost.rho, self.delta.into()))
    }

    /// Whether reports of this `cost` together fit in one period.
    pub fn allows(&self, cost: Cost) -> bool {
        self.epsilon_of(cost) <= self.epsilon.into()
    }

    /// Adds the budget to the hash that is the population's id.
    pub fn encode(&self, out: Canonical) -> Canonical {
        out.number(self.epsilon.millionths()).number(self.delta.to_bits()).number(self.period.0)
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "epsilon = {} and delta = {} for each {}", self.epsilon, self.delta, self.period)
    }
}

/// The privacy that some reports take, in two accounts. Either may be infinite.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// The sum of their rhos, in zero-concentrated differential privacy.
    pub rho: f64,
    /// The sum of their epsilons in millionths, which holds only if all have Laplace noise. For a
    /// few rounds it is the smaller.
    pub plain_millionths: f64,
}

impl Cost {
    /// A cost that no budget allows.
    pub const UNBOUNDED: Self = Self { rho: f64::INFINITY, plain_millionths: f64::INFINITY };

    /// The cost of one report under `policy`. That of an exact task is unbounded.
    pub fn of(policy: &Policy) -> Self {
        let laplace_epsilon = policy.epsilon.filter(|_| policy.delta.is_none());
        Self {
            rho: policy.rho().unwrap_or(f64::INFINITY),
            plain_millionths: laplace_epsilon.map_or(f64::INFINITY, |own| own.millionths() as f64),
        }
    }

    /// The cost of `rounds` such reports, of which there is at least one.
    #[must_use]
    pub fn times(self, rounds: u64) -> Self {
        let rounds = rounds as f64;
        Self { rho: self.rho * rounds, plain_millionths: self.plain_millionths * rounds }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rho: self.rho + other.rho,
            plain_millionths: self.plain_millionths + other.plain_millionths,
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Self::add)
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Fraction;

    fn cost(delta: Option<Delta>) -> Cost {
        let epsilon = Some(Epsilon::ONE);
        Cost::of(&Policy {
            min_participants: 2,
            max_dropout: Fraction::ONE,
            epsilon,
            delta,
            rounds: None,
            exact: false,
        })
    }

    #[test]
    fn the_default_fits_two_daily_gaussian_tasks_or_four_laplace_rounds() {
        let budget = Budget::DEFAULT;
        for (cost, most) in [(cost(Some(Delta::USUAL)), 14), (cost(None), 4)] {
            assert!(budget.allows(cost.times(most)) && !budget.allows(cost.times(most + 1)));
        }
        assert!(!budget.allows(Cost::UNBOUNDED));
    }

    #[test]
    fn a_period_can_touch_one_round_more_than_it_holds() {
        let rounds = [3600, DAY, 2 * DAY, 7 * DAY, 30 * DAY, 5 * 3600];
        assert_eq!(rounds.map(|round| Budget::DEFAULT.most_rounds(round)), [168, 7, 4, 2, 2, 35]);
    }
}

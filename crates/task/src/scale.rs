//! Decimal numbers, which a circuit holds as whole steps above a minimum.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

const MAX_DECIMALS: u8 = 9;
/// Up to here, a double tells every step from its neighbours.
const MAX_STEPS: f64 = 1e15;

/// A finite number in a task file, however it was typed.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Number(pub(crate) f64);

impl TryFrom<f64> for Number {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        // Adding zero turns -0 into 0, so that both have one digest.
        let number = (value.abs() <= MAX_STEPS).then_some(Self(value + 0.0));
        number.ok_or("expected a number from -1e15 to 1e15")
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.fract() == 0.0 {
            true => serializer.serialize_i64(self.0 as i64),
            false => serializer.serialize_f64(self.0),
        }
    }
}

/// The values of a number metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scale {
    /// In steps, like `max`.
    pub(crate) min: i64,
    max: i64,
    pub(crate) decimals: u8,
    clamp: bool,
}

impl Scale {
    pub(crate) fn new(min: Number, max: Number, decimals: u8, clamp: bool) -> Result<Self, String> {
        if decimals > MAX_DECIMALS {
            return Err(format!("`decimals` can be at most {MAX_DECIMALS}"));
        }
        if min >= max {
            return Err(format!("`min` ({}) must be below `max` ({})", min.0, max.0));
        }
        let scale = Self { min: 0, max: 0, decimals, clamp };
        let steps = |key, Number(value)| match scale.nearest_step(value) {
            steps if steps.abs() > MAX_STEPS => {
                Err(format!("`{key}` has more than 15 digits with its `decimals`"))
            }
            steps if steps / scale.steps_per_unit() != value => {
                Err(format!("`{key}` ({value}) has more decimals than `decimals` ({decimals})"))
            }
            steps => Ok(steps as i64),
        };
        Ok(Self { min: steps("min", min)?, max: steps("max", max)?, ..scale })
    }

    pub(crate) fn span(self) -> u64 {
        self.max.abs_diff(self.min)
    }

    pub(crate) fn steps_per_unit(self) -> f64 {
        10u32.pow(self.decimals.into()).into()
    }

    /// The steps above the minimum, if `value` is allowed.
    pub(crate) fn input(self, value: f64) -> Option<u64> {
        let steps = self.nearest_step(value) as i64;
        let within = steps.clamp(self.min, self.max);
        (value.is_finite() & (self.clamp | (within == steps))).then_some(within.abs_diff(self.min))
    }

    /// What [`Self::input`] does to an allowed `value`.
    pub(crate) fn change(self, value: f64) -> Option<Change> {
        let steps = self.nearest_step(value);
        match (self.min..=self.max).contains(&(steps as i64)) {
            true => (steps / self.steps_per_unit() != value).then_some(Change::Rounded),
            false => Some(Change::Clamped),
        }
    }

    /// Ties go to the even step, so that rounding does not push a mean up.
    fn nearest_step(self, value: f64) -> f64 {
        (value * self.steps_per_unit()).round_ties_even()
    }
}

impl fmt::Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [min, max] = [self.min, self.max].map(|steps| steps as f64 / self.steps_per_unit());
        match self.clamp {
            true => f.write_str("a number"),
            false => write!(f, "a number from {min} to {max}"),
        }
    }
}

/// How a value is made to fit its metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Change {
    /// To the metric's `decimals`.
    Rounded,
    /// To its `min` or `max`.
    Clamped,
}

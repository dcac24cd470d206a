//! A client's numbers as whole levels that add, and their totals as a mean.

use heli_crypto::Canonical;
use rand_core::CryptoRngCore;

use crate::error::{InvalidEncoding, InvalidVector, MAX_LENGTH, Spoiled, check_shape};
use crate::keystream::Keystream;
use crate::totals::Totals;
use crate::vectorized;
use crate::words::{Encoded, Floats, WHOLE_FROM};

const MAX_BITS: u32 = 32;

/// The encoding of a task with `bits`, in which each value has a range of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LevelEncoding {
    length: usize,
    bits: u32,
    /// Without it, values are whole numbers and their sums exact.
    clip: Option<f64>,
    max_weight: Option<u32>,
}

impl LevelEncoding {
    /// Checks the keys of a task's `[vector]`, and makes their encoding.
    pub fn new(
        length: usize,
        bits: u32,
        clip: Option<f64>,
        max_weight: Option<u32>,
    ) -> Result<Self, InvalidEncoding> {
        let least_bits = if clip.is_some() { 2 } else { 1 };
        if !(1..=MAX_LENGTH).contains(&length) {
            return Err(InvalidEncoding::Length);
        }
        if !(least_bits..=MAX_BITS).contains(&bits) {
            return Err(InvalidEncoding::Bits { least: least_bits });
        }
        if clip.is_some_and(|clip| !(clip.is_normal() && clip > 0.0)) {
            return Err(InvalidEncoding::Clip);
        }
        if max_weight == Some(0) {
            return Err(InvalidEncoding::MaxWeight);
        }
        if f64::from(max_weight.unwrap_or(1)) * (1u64 << bits) as f64 > WHOLE_FROM {
            return Err(InvalidEncoding::Overflow);
        }
        Ok(Self { length, bits, clip, max_weight })
    }

    /// How many values a vector has.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The highest weight, if vectors have weights.
    pub fn max_weight(&self) -> Option<u32> {
        self.max_weight
    }

    /// How many words a vector becomes: one for each value, and one for its weight.
    pub fn word_count(&self) -> usize {
        self.length + usize::from(self.max_weight.is_some())
    }

    /// The largest word that an honest client sends.
    pub fn max_word(&self) -> u64 {
        self.steps() * u64::from(self.max_weight.unwrap_or(1))
    }

    /// The distance between two numbers that a word can stand for, if values are rounded.
    pub fn step(&self) -> Option<f64> {
        self.clip.map(|clip| clip * (2.0 / self.steps() as f64))
    }

    /// What a value may be, in words.
    pub fn allowed(&self) -> String {
        match self.clip {
            Some(clip) => format!("a finite number, which is clipped to ±{clip}"),
            None => format!("a whole number from 0 to {}", self.steps()),
        }
    }

    /// It is even for floats, so that zero is one of the levels.
    fn steps(&self) -> u64 {
        (1 << self.bits) - 1 - u64::from(self.clip.is_some())
    }

    /// Checks a vector and its weight, and returns how many values would be clipped.
    pub fn check(&self, values: Floats, weight: u32) -> Result<usize, InvalidVector> {
        match values {
            Floats::Single(values) => {
                self.check_each(values.iter().copied().map(f64::from), weight)
            }
            Floats::Double(values) => self.check_each(values.iter().copied(), weight),
        }
    }

    fn check_each(
        &self,
        mut values: impl ExactSizeIterator<Item = f64> + Clone,
        weight: u32,
    ) -> Result<usize, InvalidVector> {
        check_shape(values.len(), self.length, weight, self.max_weight)?;
        let steps = self.steps() as f64;
        let clip = self.clip.unwrap_or(f64::MAX);
        let within = values.clone().map(|value| usize::from(value.abs() <= clip));
        let clipped = values.len()
            - vectorized(
                #[inline(always)]
                || within.fold(0, usize::wrapping_add),
            );
        let wrong = match self.clip {
            Some(_) if clipped == 0 => None,
            Some(_) => values.position(|value| !value.is_finite()),
            None => values
                .position(|value| !(0.0..=steps).contains(&value) || value as i64 as f64 != value),
        };
        wrong.map_or(Ok(clipped), |index| {
            Err(InvalidVector::Element { index, allowed: self.allowed() })
        })
    }

    /// Checks a vector, and prepares its words. `rng` decides how each value is rounded.
    pub fn encode<'a>(
        &self,
        values: Floats<'a>,
        weight: u32,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Encoded<'a>, InvalidVector> {
        let clipped = self.check(values, weight)?;
        let coins = Keystream::random(rng);
        Ok(Encoded {
            clipped,
            values,
            weight: weight.into(),
            clip: self.clip,
            steps: self.steps(),
            coins,
        })
    }

    /// The participants' total weight, if honest ones could have given these totals.
    pub fn weight_of(&self, totals: &[u64], participants: u64) -> Result<u64, Spoiled> {
        let (values, weight) = totals.split_at_checked(self.length).ok_or(Spoiled)?;
        let weight = match (weight, self.max_weight) {
            ([], None) => participants,
            ([weight], Some(max))
                if (participants..=participants.saturating_mul(max.into())).contains(weight) =>
            {
                *weight
            }
            _ => return Err(Spoiled),
        };
        let most = weight.checked_mul(self.steps()).filter(|most| *most > 0).ok_or(Spoiled)?;
        values.iter().all(|total| *total <= most).then_some(weight).ok_or(Spoiled)
    }

    /// Turns the totals of the words into the mean and the sum.
    pub fn decode(&self, totals: &[u64], participants: u64) -> Result<Totals, Spoiled> {
        let weight = self.weight_of(totals, participants)?;
        let values = &totals[..self.length];
        let zero = (self.steps() / 2 * weight) as f64;
        let mean = |total: &u64| match self.clip {
            Some(clip) => (*total as f64 - zero) / zero * clip,
            None => *total as f64 / weight as f64,
        };
        Ok(Totals {
            weight,
            mean: values.iter().map(mean).collect(),
            sum: self.clip.is_none().then(|| values.into()),
            noise_stddev: None,
            weight_stddev: None,
        })
    }

    /// Adds the encoding to a task's digest.
    pub fn describe(&self, out: Canonical) -> Canonical {
        (out.number(self.length as u64).number(self.bits.into()))
            .number(self.clip.map_or(0, f64::to_bits))
            .number(self.max_weight.unwrap_or(0).into())
    }
}

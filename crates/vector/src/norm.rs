//! A client's vector as signed words with a bounded L2 norm, and their totals as a mean.

use heli_crypto::Canonical;
use zeroize::Zeroizing;

use crate::error::{InvalidEncoding, InvalidVector, MAX_LENGTH, Spoiled, check_shape};
use crate::noise::Noise;
use crate::totals::Totals;
use crate::words::Floats;

/// The longest that a vector of words may be, in the L2 norm. The proof's ranges are made for it.
const MAX_SCALE: u64 = 1 << 27;
/// A weight takes its precision from the values, since a light vector is scaled down by it.
const MAX_WEIGHT: u32 = 1 << 16;
/// A decryptor's noise is as long as an upload, and has to fit in one answer.
const MAX_NOISY_LENGTH: usize = 1 << 22;
/// The most that one server's noise may be, as a multiple of the norm. No sum then wraps round.
const MAX_NOISE: u32 = 1 << 16;
/// A mean is divided by at least this many standard deviations of the noise in its total weight.
const TRUSTED_WEIGHT: f64 = 2.0;
/// Vectors are scaled to just below the bound, by more than the error of a sum of 2^24 squares.
const JUST_BELOW_ONE: f64 = 1.0 - 1.0 / (1 << 26) as f64;

/// The encoding of a task with a `norm`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NormEncoding {
    length: usize,
    norm: f64,
    max_weight: Option<u32>,
    /// The L2 norm, in words, of a vector at the bound that has the highest weight. It is a whole
    /// and even number of words for each unit of weight.
    scale: u64,
    noise: Option<Noise>,
}

/// A client's words: each value times the weight, and then that weight.
pub struct Scaled {
    /// The words.
    pub words: Zeroizing<Vec<i64>>,
    /// The vector's length if it had to be scaled down, which changes every value. Otherwise zero.
    pub clipped: usize,
}

impl NormEncoding {
    /// Checks the keys of a task's `[vector]`, and makes their encoding.
    ///
    /// `rho` is the privacy of one round in zero-concentrated differential privacy, unless it is exact.
    pub fn new(
        length: usize,
        norm: f64,
        max_weight: Option<u32>,
        rho: Option<f64>,
    ) -> Result<Self, InvalidEncoding> {
        if !(1..=MAX_LENGTH).contains(&length) {
            return Err(InvalidEncoding::Length);
        }
        if !(1e-30..=1e30).contains(&norm) {
            return Err(InvalidEncoding::Norm);
        }
        if max_weight == Some(0) {
            return Err(InvalidEncoding::MaxWeight);
        }
        if max_weight > Some(MAX_WEIGHT) {
            return Err(InvalidEncoding::WeightWithNorm { most: MAX_WEIGHT });
        }
        let exact = Self { length, norm, max_weight, scale: MAX_SCALE, noise: None };
        let mut encoding = rho.map_or(Ok(exact), |rho| exact.with_noise(rho))?;
        encoding.scale -= encoding.scale % (2 * encoding.heaviest());
        Ok(encoding)
    }

    /// Replacing a client moves the sum by at most `2 * scale`, so `rho = 2 * scale^2 / stddev^2`.
    ///
    /// The sampler's deviations are a factor of 3 apart. So the scale is fitted to the noise.
    fn with_noise(self, rho: f64) -> Result<Self, InvalidEncoding> {
        if self.length > MAX_NOISY_LENGTH {
            return Err(InvalidEncoding::LengthWithNoise { most: MAX_NOISY_LENGTH });
        }
        let multiplier = (2.0 / rho).sqrt();
        if !(0.0..=MAX_NOISE.into()).contains(&multiplier) {
            return Err(InvalidEncoding::TooNoisy { most: MAX_NOISE });
        }
        let noise = Noise::at_most(multiplier * MAX_SCALE as f64);
        let scale = (noise.stddev() / multiplier) as u64;
        Ok(Self { scale, noise: Some(noise), ..self })
    }

    /// How many values a vector has.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The bound on a vector's L2 norm.
    pub fn norm(&self) -> f64 {
        self.norm
    }

    /// The highest weight, if vectors have weights.
    pub fn max_weight(&self) -> Option<u32> {
        self.max_weight
    }

    /// The standard deviation of one server's noise in a sum, as a multiple of the norm.
    pub fn noise_multiplier(&self) -> Option<f64> {
        self.noise.map(|noise| noise.stddev() / self.scale as f64)
    }

    pub(crate) fn noise(&self) -> Option<Noise> {
        self.noise
    }

    pub(crate) fn scale(&self) -> u64 {
        self.scale
    }

    fn heaviest(&self) -> u64 {
        self.max_weight.unwrap_or(1).into()
    }

    /// Half the distance between the words of two neighbouring weights.
    pub(crate) fn half_weight_step(&self) -> u64 {
        self.scale / (2 * self.heaviest())
    }

    /// The word of the highest weight. That of the lowest is its negative.
    pub(crate) fn max_weight_word(&self) -> u64 {
        (self.heaviest() - 1) * self.half_weight_step()
    }

    /// Checks a vector, scales it down to the norm if it is longer, and gives its words.
    pub fn encode(&self, values: Floats, weight: u32) -> Result<Scaled, InvalidVector> {
        match values {
            Floats::Single(values) => self.encode_each(values, weight),
            Floats::Double(values) => self.encode_each(values, weight),
        }
    }

    fn encode_each<F: Copy + Into<f64>>(
        &self,
        values: &[F],
        weight: u32,
    ) -> Result<Scaled, InvalidVector> {
        check_shape(values.len(), self.length, weight, self.max_weight)?;
        let values = || values.iter().map(|value| (*value).into());
        if let Some(index) = values().position(|value: f64| !value.is_finite()) {
            return Err(InvalidVector::Element { index, allowed: "a finite number".into() });
        }

        // Measured in this unit, no square overflows, and a vector within the bound has a norm of at most 1.
        let unit = values().map(f64::abs).fold(self.norm, f64::max);
        let norm_in_units = values().map(|value| (value / unit).powi(2)).sum::<f64>().sqrt();
        let is_too_long = unit > self.norm || norm_in_units * JUST_BELOW_ONE > 1.0;
        let share = f64::from(weight) / self.heaviest() as f64;
        let factor = self.scale as f64 * share * JUST_BELOW_ONE / norm_in_units.max(1.0);

        // Rounding towards zero cannot lengthen a vector.
        let mut words = Zeroizing::new(Vec::with_capacity(self.length + 1));
        words.extend(values().map(|value| (value / unit * factor) as i64));
        if self.max_weight.is_some() {
            let above_lowest = 2 * u64::from(weight - 1) * self.half_weight_step();
            words.push(above_lowest as i64 - self.max_weight_word() as i64);
        }
        Ok(Scaled { words, clipped: self.length * usize::from(is_too_long) })
    }

    /// The total weight that is nearest to these totals, of those that the participants can have.
    pub(crate) fn weight_of(&self, totals: &[u64], participants: u64) -> Result<u64, Spoiled> {
        if participants == 0 {
            return Err(Spoiled);
        }
        match (totals.get(self.length..), self.max_weight) {
            (Some([]), None) => Ok(participants),
            (Some([total]), Some(_)) => {
                let middle = participants as f64 * (self.heaviest() + 1) as f64 / 2.0;
                let weight = middle + total.cast_signed() as f64 / self.weight_step();
                let most = participants.saturating_mul(self.heaviest());
                Ok((weight.round() as u64).clamp(participants, most))
            }
            _ => Err(Spoiled),
        }
    }

    /// The standard deviation of one server's noise in a total weight, if there are both.
    pub fn weight_noise(&self) -> Option<f64> {
        self.max_weight.and(self.noise).map(|noise| noise.stddev() / self.weight_step())
    }

    fn weight_step(&self) -> f64 {
        2.0 * self.half_weight_step() as f64
    }

    /// Turns the totals of the words, which are in two's complement, into the mean.
    pub(crate) fn decode(
        &self,
        totals: &[u64],
        participants: u64,
        noise_samples: f64,
    ) -> Result<Totals, Spoiled> {
        let weight = self.weight_of(totals, participants)?;
        let widening = noise_samples.sqrt();
        let weight_stddev = self.weight_noise().map(|stddev| stddev * widening);

        // Noise can take a total weight close to zero, and dividing by that would blow the mean up.
        let most = participants as f64 * self.heaviest() as f64;
        let least = (TRUSTED_WEIGHT * weight_stddev.unwrap_or(0.0)).min(most);
        let divisor = least.max(weight as f64);
        let per_word = self.norm / self.scale as f64 * self.heaviest() as f64 / divisor;
        let mean = totals[..self.length].iter().map(|total| total.cast_signed() as f64 * per_word);
        Ok(Totals {
            weight,
            mean: mean.collect(),
            sum: None,
            noise_stddev: self.noise.map(|noise| noise.stddev() * widening * per_word),
            weight_stddev,
        })
    }

    /// Adds the encoding to a task's digest. The scale is there so that parties who would size the
    /// noise differently do not share a task.
    pub(crate) fn describe(&self, out: Canonical) -> Canonical {
        out.bytes("norm")
            .number(self.length as u64)
            .number(self.norm.to_bits())
            .number(self.max_weight.unwrap_or(0).into())
            .number(self.scale)
            .number(self.noise.map_or(0, Noise::digits).into())
    }
}

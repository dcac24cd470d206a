//! What the two encodings of vectors have in common.

use heli_crypto::Canonical;

use crate::error::{InvalidVector, Spoiled};
use crate::levels::LevelEncoding;
use crate::norm::NormEncoding;
use crate::totals::Totals;
use crate::words::Floats;

/// How a task turns a client's vector into whole words that add.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    /// Each value has a range, which nothing proves.
    Levels(LevelEncoding),
    /// The whole vector has a bound on its L2 norm. Under the lattice scheme, each client proves it.
    Norm(NormEncoding),
}

impl Encoding {
    /// How many values a vector has.
    pub fn length(&self) -> usize {
        match self {
            Self::Levels(encoding) => encoding.length(),
            Self::Norm(encoding) => encoding.length(),
        }
    }

    /// The highest weight, if vectors have weights.
    pub fn max_weight(&self) -> Option<u32> {
        match self {
            Self::Levels(encoding) => encoding.max_weight(),
            Self::Norm(encoding) => encoding.max_weight(),
        }
    }

    /// How many words a vector becomes: one for each value, and one for its weight.
    pub fn word_count(&self) -> usize {
        self.length() + usize::from(self.max_weight().is_some())
    }

    /// Checks a vector and its weight, and returns how many values would be clipped.
    pub fn check(&self, values: Floats, weight: u32) -> Result<usize, InvalidVector> {
        match self {
            Self::Levels(encoding) => encoding.check(values, weight),
            Self::Norm(encoding) => Ok(encoding.encode(values, weight)?.clipped),
        }
    }

    /// The participants' total weight, if they could have given these totals.
    pub fn weight_of(&self, totals: &[u64], participants: u64) -> Result<u64, Spoiled> {
        match self {
            Self::Levels(encoding) => encoding.weight_of(totals, participants),
            Self::Norm(encoding) => encoding.weight_of(totals, participants),
        }
    }

    /// Turns the totals of the words into the mean.
    ///
    /// Any noise in them has `noise_samples` times the variance that the task needs: once for each key holder.
    pub fn decode(
        &self,
        totals: &[u64],
        participants: u64,
        noise_samples: impl Into<f64>,
    ) -> Result<Totals, Spoiled> {
        match self {
            Self::Levels(encoding) => encoding.decode(totals, participants),
            Self::Norm(encoding) => encoding.decode(totals, participants, noise_samples.into()),
        }
    }

    /// Adds the encoding to a task's digest.
    pub fn describe(&self, out: Canonical) -> Canonical {
        match self {
            Self::Levels(encoding) => encoding.describe(out),
            Self::Norm(encoding) => encoding.describe(out),
        }
    }
}

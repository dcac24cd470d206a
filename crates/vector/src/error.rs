//! Why a task's `[vector]`, a client's vector or a round's sum cannot be used.

use thiserror::Error;

/// An upload of this many values is 115 MB.
pub const MAX_LENGTH: usize = 1 << 24;

/// A key of a task's `[vector]` has a value that is not allowed.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum InvalidEncoding {
    #[error("length must be from 1 to {MAX_LENGTH}")]
    Length,
    #[error("bits must be from {least} to 32")]
    Bits { least: u32 },
    #[error("clip must be a finite number above 0")]
    Clip,
    #[error("max_weight must be at least 1")]
    MaxWeight,
    #[error("a value times its weight would overflow; lower bits or max_weight")]
    Overflow,
    #[error("norm must be a number from 1e-30 to 1e30")]
    Norm,
    #[error("with a norm, max_weight is at most {most}; divide the weights by a common factor")]
    WeightWithNorm { most: u32 },
    #[error("with an epsilon, length is at most {most}")]
    LengthWithNoise { most: usize },
    #[error("the noise would be over {most} times the norm; raise epsilon, or lower rounds")]
    TooNoisy { most: u32 },
}

/// A client's vector does not fit the task. No variant holds a value or a weight.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum InvalidVector {
    #[error("the vector has {found} values, and the task's length is {expected}")]
    Length { found: usize, expected: usize },
    #[error("value {index} of the vector must be {allowed}")]
    Element { index: usize, allowed: String },
    #[error("the weight must be a whole number from 1 to the task's max_weight of {0}")]
    Weight(u32),
    #[error("the task has no max_weight, so a vector takes no weight")]
    NoWeights,
}

/// The error for totals that honest participants could not have given.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("the sum is spoiled: a client or a decryptor sent what no honest one would")]
pub struct Spoiled;

/// Refuses a vector of the wrong length, or with a weight that the task does not allow.
pub(crate) fn check_shape(
    found: usize,
    expected: usize,
    weight: u32,
    max_weight: Option<u32>,
) -> Result<(), InvalidVector> {
    if found != expected {
        return Err(InvalidVector::Length { found, expected });
    }
    if !(1..=max_weight.unwrap_or(1)).contains(&weight) {
        return Err(max_weight.map_or(InvalidVector::NoWeights, InvalidVector::Weight));
    }
    Ok(())
}

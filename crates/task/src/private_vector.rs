//! The vector that a client reports.

use std::fmt;

use heli_vector::Floats;
use zeroize::{Zeroize, ZeroizeOnDrop};

/// One client's private vector for one round of a task with a `[vector]`.
#[derive(Clone, PartialEq, Zeroize, ZeroizeOnDrop)]
pub struct Vector {
    values: Precision,
    weight: u32,
}

#[derive(Clone, PartialEq, Zeroize)]
enum Precision {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

impl Vector {
    /// Makes a vector with a weight of 1. `from` takes a `Vec<f32>` without widening it.
    pub fn new(values: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        Self { values: Precision::Double(values.into_iter().map(Into::into).collect()), weight: 1 }
    }

    /// Counts it so many times in the mean, for a task with `max_weight`.
    ///
    /// Without an `epsilon`, treat the weight as public: the total weights of a few rounds can show it.
    #[must_use]
    pub fn weighted(mut self, weight: u32) -> Self {
        self.weight = weight;
        self
    }
}

impl From<Vec<f32>> for Vector {
    fn from(values: Vec<f32>) -> Self {
        Self { values: Precision::Single(values), weight: 1 }
    }
}

/// Its values and its weight. A free function, because the SDKs export [`Vector`] and not [`Floats`].
pub fn vector_parts(vector: &Vector) -> (Floats<'_>, u32) {
    match &vector.values {
        Precision::Single(values) => (Floats::Single(values), vector.weight),
        Precision::Double(values) => (Floats::Double(values), vector.weight),
    }
}

impl fmt::Debug for Vector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Vector(..)")
    }
}

//! The layout of the Bulletproof of a circuit that asks for one.

use std::iter;
use std::sync::OnceLock;

use heli_group::{AnyScalar, RangeProofSetup, inner_product};

use crate::group::{G, Q};

/// The wires that a Bulletproof bounds.
#[derive(Clone, Default)]
pub(crate) struct Ranges {
    pub(crate) wires: Vec<usize>,
    maxima: Vec<u64>,
    generators: OnceLock<RangeProofSetup>,
}

impl Ranges {
    pub(crate) fn push(&mut self, wire: usize, max: u64) {
        self.wires.push(wire);
        self.maxima.push(max);
    }

    pub(crate) fn total_bits(&self) -> usize {
        if self.wires.is_empty() { 0 } else { self.width() * self.padded_count() }
    }

    pub(crate) fn word_count(&self) -> usize {
        let bulletproof = self.total_bits().checked_ilog2().map(|rounds| 9 + 2 * rounds as usize);
        bulletproof.map_or(0, |words| self.wires.len() + 2 + words)
    }

    /// The library takes 8, 16, 32 or 64 bits, and the same for every value of one proof.
    fn width(&self) -> usize {
        let widest = self.maxima.iter().map(|max| max.ilog2() as usize + 1).max();
        widest.unwrap_or(0).next_power_of_two().max(8)
    }

    /// The places of the wires whose maximum the width alone does not enforce, with that maximum.
    fn upper_sides(&self) -> impl Iterator<Item = (usize, u64)> {
        let full = u64::MAX >> (64 - self.width());
        self.maxima.iter().copied().enumerate().filter(move |(_, max)| *max < full)
    }

    fn padded_count(&self) -> usize {
        (self.wires.len() + self.upper_sides().count()).next_power_of_two()
    }

    /// What the Bulletproof covers: each of `lower`, what it lacks of its maximum, and zeros.
    pub(crate) fn sides<T: Copy + Default>(
        &self,
        lower: &[T],
        upper: impl Fn(u64, T) -> T,
    ) -> Vec<T> {
        let mut sides = Vec::with_capacity(self.padded_count());
        sides.extend(lower);
        sides.extend(self.upper_sides().map(|(place, max)| upper(max, lower[place])));
        sides.resize(self.padded_count(), T::default());
        sides
    }

    pub(crate) fn generators(&self) -> &RangeProofSetup {
        self.generators
            .get_or_init(|| RangeProofSetup::new(&G, &Q, self.width(), self.padded_count()))
    }

    /// `sum d_i*y_i`, where `y` has a scalar for every wire of the circuit.
    pub(crate) fn fold<S: AnyScalar>(&self, d: &[S], y: &[S]) -> S {
        inner_product(iter::zip(d, self.wires.iter().map(|wire| y[*wire])))
    }
}

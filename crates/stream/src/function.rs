//! What is public of a stream's function: its family, and so its keys' layout and its limits.

use crate::rounding::Scale;
use crate::{Cell, Purposes, TagModulus, lwr};

/// The family of functions from cells to weights that a task's streams hide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One cell has a weight.
    Point,
    /// Up to so many cells have a weight each.
    Set(usize),
    /// The cells below a bound have one weight: a distributed comparison function (DCF).
    Below,
}

/// How a total gets out, which decides the labels in a stream's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// Exactly, through a gate that the decryptor builds. A stream has a label for the decryptor's counter.
    OneWayGate,
    /// Exactly, through a gate that both servers build. A stream has a label for each one's counter.
    TwoWayGate,
    /// With noise. A stream's label has a step of 1, so the labels add up to shares of a count.
    Noise,
}

/// What is public of every stream's function in one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub(crate) shape: Shape,
    pub(crate) cells: u64,
    pub(crate) depth: usize,
    pub(crate) max_weight: u16,
    pub(crate) tag_modulus: TagModulus,
    pub(crate) release: Release,
    /// Whether the servers check the readings, which takes a walk over all cells.
    pub(crate) has_proofs: bool,
    /// If it has these, a query names a purpose in place of cells.
    pub(crate) purposes: Option<Purposes>,
}

impl Function {
    /// A function of this shape on the cells up to `last`, with a weight of 1 and exact totals.
    pub fn new(shape: Shape, last: Cell) -> Self {
        // A bound may be just past the last cell.
        let highest = last.saturating_add((shape == Shape::Below).into());
        let depth = (Cell::BITS - highest.leading_zeros()) as usize;
        Self {
            shape,
            cells: u64::from(last) + 1,
            depth,
            max_weight: 1,
            tag_modulus: TagModulus::Prime,
            release: if shape == Shape::Point { Release::TwoWayGate } else { Release::OneWayGate },
            has_proofs: false,
            purposes: None,
        }
    }

    /// The point function whose cell is a policy. A set has fewer than 32 purposes.
    pub fn of_policies(purposes: Purposes) -> Self {
        Self { purposes: Some(purposes), ..Self::new(Shape::Point, purposes.last_cell()) }
    }

    /// Allows weights up to `max_weight`.
    #[must_use]
    pub fn weighted(self, max_weight: u16) -> Self {
        Self { max_weight: max_weight.max(1), ..self }
    }

    /// Sets the numbers in which tags are computed.
    #[must_use]
    pub fn with_tag_modulus(self, tag_modulus: TagModulus) -> Self {
        Self { tag_modulus, ..self }
    }

    /// Sets how the totals of a point function get out.
    #[must_use]
    pub fn released_by(self, release: Release) -> Self {
        Self { release, ..self }
    }

    /// Sets whether the readings of a point function are proved.
    #[must_use]
    pub fn with_proofs(self, has_proofs: bool) -> Self {
        Self { has_proofs, ..self }
    }

    /// How its totals get out.
    pub fn release(&self) -> Release {
        self.release
    }

    /// Whether its readings are proved.
    pub fn has_proofs(&self) -> bool {
        self.has_proofs
    }

    /// The function's family.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Whether one stream can answer to several of the cells or purposes that a query can name.
    pub fn has_overlaps(&self) -> bool {
        self.shape != Shape::Point || self.purposes.is_some()
    }

    /// The largest total that opens exactly.
    pub fn max_total(&self) -> u64 {
        // Noise can take a total below zero, or far above, and the result must fit in an `i64`.
        if self.release == Release::Noise { 1 << 62 } else { self.scale().max_total() }
    }

    pub(crate) fn scale(&self) -> Scale {
        if self.shape == Shape::Point { Scale::EXACT } else { Scale::ROUNDED }
    }

    pub(crate) fn tree_count(&self) -> usize {
        if let Shape::Set(points) = self.shape { points } else { 1 }
    }

    /// A predicate's payload has a plane for each bit of its weight.
    pub(crate) fn plane_count(&self) -> usize {
        self.max_weight.ilog2() as usize + 1
    }

    /// In words. A point has a label, a weight and any reverse label. A predicate has a label, and
    /// then a weight and an LWR key for each plane.
    pub(crate) fn payload_len(&self) -> usize {
        match (self.shape, self.release) {
            (Shape::Point, Release::TwoWayGate) => 3,
            (Shape::Point, _) => 2,
            _ => 1 + self.plane_count() * (1 + lwr::DIMENSION),
        }
    }

    pub(crate) fn payloads_len(&self) -> usize {
        self.payload_len() * if self.shape == Shape::Below { self.depth } else { self.tree_count() }
    }
}

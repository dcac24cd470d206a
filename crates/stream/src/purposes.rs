//! Consent policies as point functions, so that the servers can check their keys.
//!
//! A stream's whole policy is one cell. A query names a purpose, and each server works out by itself
//! which cells allow it. So no query can reach a stream that does not.

use crate::Cell;

/// How a cell says which purposes a stream allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purposes {
    /// The cell has a bit for each of so many purposes.
    Set(u32),
    /// The cell is how many of so many purposes are allowed, counted from the first.
    Threshold(u32),
}

impl Purposes {
    pub(crate) fn count(self) -> u32 {
        let (Self::Set(count) | Self::Threshold(count)) = self;
        count
    }

    /// The cell of a stream that allows every purpose.
    pub(crate) fn last_cell(self) -> Cell {
        match self {
            Self::Set(count) => (1 << count) - 1,
            Self::Threshold(count) => count,
        }
    }

    /// The cells that allow `purpose`, in order.
    pub(crate) fn cells_allowing(self, purpose: Cell) -> impl Iterator<Item = Cell> {
        (0..=self.last_cell()).filter(move |cell| match self {
            Self::Set(_) => cell >> purpose & 1 == 1,
            Self::Threshold(_) => *cell > purpose,
        })
    }
}

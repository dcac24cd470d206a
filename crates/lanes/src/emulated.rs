//! AVX-512 IFMA in plain Rust, so that the code above it is tested on every machine.
//!
//! Where the instructions would wrap or drop bits without a word, these operations panic.
//! None is inlined, or the crate would take minutes to compile.

use std::array::from_fn;

use crate::keccak::Bits;
use crate::limbs::{LANES, Mask, Row};
use crate::radix51::Words;

#[derive(Clone, Copy)]
pub(crate) struct Emulated(Row);

impl Emulated {
    fn each(word: impl Fn(usize) -> Option<u64>) -> Self {
        Self(from_fn(|lane| word(lane).expect("limbs stay within their bounds")))
    }
}

/// The whole product, unless a factor has more than 52 bits.
fn product(left: u64, right: u64) -> Option<u128> {
    ((left | right) >> 52 == 0).then(|| u128::from(left) * u128::from(right))
}

impl Words for Emulated {
    #[inline(never)]
    fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(never)]
    fn transpose(rows: [Row; LANES]) -> [Row; LANES] {
        from_fn(|row| from_fn(|lane| rows[lane][row]))
    }

    fn from_row(row: Row) -> Self {
        Self(row)
    }

    fn to_row(self) -> Row {
        self.0
    }

    #[inline(never)]
    fn select(mask: Mask, if_set: Self, otherwise: Self) -> Self {
        Self(from_fn(|lane| if mask >> lane & 1 == 1 { if_set.0[lane] } else { otherwise.0[lane] }))
    }

    #[inline(never)]
    fn plus(self, other: Self) -> Self {
        Self::each(|lane| self.0[lane].checked_add(other.0[lane]))
    }

    #[inline(never)]
    fn minus(self, other: Self) -> Self {
        Self::each(|lane| self.0[lane].checked_sub(other.0[lane]))
    }

    #[inline(never)]
    fn and(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] & other.0[lane]))
    }

    #[inline(never)]
    fn shift_left<const BITS: u32>(self) -> Self {
        Self::each(|lane| self.0[lane].checked_mul(1 << BITS))
    }

    #[inline(never)]
    fn shift_right<const BITS: u32>(self) -> Self {
        Self(self.0.map(|word| word >> BITS))
    }

    #[inline(never)]
    fn plus_low_product(self, left: Self, right: Self) -> Self {
        Self::each(|lane| {
            let low = product(left.0[lane], right.0[lane])? % (1 << 52);
            self.0[lane].checked_add(low as u64)
        })
    }

    #[inline(never)]
    fn plus_high_product(self, left: Self, right: Self) -> Self {
        Self::each(|lane| {
            let high = product(left.0[lane], right.0[lane])? >> 52;
            self.0[lane].checked_add(high as u64)
        })
    }
}

impl Bits for Row {
    fn with_instructions(work: impl FnOnce()) {
        work();
    }

    fn load(row: Row) -> Self {
        row
    }

    fn store(self) -> Row {
        self
    }

    fn xor(self, other: Self) -> Self {
        std::array::from_fn(|lane| self[lane] ^ other[lane])
    }

    fn not_and(self, other: Self) -> Self {
        std::array::from_fn(|lane| !self[lane] & other[lane])
    }

    fn rotate(self, bits: u32) -> Self {
        self.map(|word| word.rotate_left(bits))
    }
}

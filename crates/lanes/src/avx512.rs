//! Eight words in one AVX-512 register.

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::keccak::Bits;
use crate::limbs::{LANES, Mask, Row};
use crate::radix51::Words;

#[derive(Clone, Copy)]
pub(crate) struct Avx512(__m512i);

pub(crate) fn is_available() -> bool {
    is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512ifma")
}

/// Calls a function that needs AVX-512 IFMA.
macro_rules! instruction {
    ($call:expr) => {
        // SAFETY: Only `Backend` names `Avx512`, and only once `is_available` has found the instructions.
        unsafe { $call }
    };
}

#[target_feature(enable = "avx512f,avx512ifma")]
#[inline(never)]
fn with_instructions<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// One stage of a transposition. In each pair of rows `DISTANCE` apart, it swaps the upper half of
/// every block of `2 * DISTANCE` lanes in the first with the lower half in the second.
#[inline(always)]
fn swap_blocks<const DISTANCE: usize>(rows: &mut [Avx512; LANES]) {
    // The instruction numbers the second row's lanes from 8.
    let mut for_first = [0; LANES];
    let mut for_second = [0; LANES];
    for lane in 0..LANES {
        let source = if lane & DISTANCE == 0 { lane } else { LANES + lane - DISTANCE };
        for_first[lane] = source as u64;
        for_second[lane] = (source + DISTANCE) as u64;
    }
    let for_first = Avx512::from_row(for_first).0;
    let for_second = Avx512::from_row(for_second).0;
    for row in 0..LANES {
        if row & DISTANCE == 0 {
            let first = rows[row].0;
            let second = rows[row + DISTANCE].0;
            rows[row].0 = instruction!(_mm512_permutex2var_epi64(first, for_first, second));
            rows[row + DISTANCE].0 =
                instruction!(_mm512_permutex2var_epi64(first, for_second, second));
        }
    }
}

impl Words for Avx512 {
    #[inline(always)]
    fn enter<R>(work: impl FnOnce() -> R) -> R {
        instruction!(with_instructions(work))
    }

    #[inline(always)]
    fn transpose(mut rows: [Row; LANES]) -> [Row; LANES] {
        let mut vectors = [Self::splat(0); LANES];
        for row in 0..LANES {
            vectors[row] = Self::from_row(rows[row]);
        }
        swap_blocks::<1>(&mut vectors);
        swap_blocks::<2>(&mut vectors);
        swap_blocks::<4>(&mut vectors);
        for row in 0..LANES {
            rows[row] = vectors[row].to_row();
        }
        rows
    }

    #[inline(always)]
    fn from_row(row: Row) -> Self {
        // SAFETY: Both types are 64 bytes, and any bytes are valid in either.
        Self(unsafe { transmute::<Row, __m512i>(row) })
    }

    #[inline(always)]
    fn to_row(self) -> Row {
        // SAFETY: As in `from_row`.
        unsafe { transmute::<__m512i, Row>(self.0) }
    }

    #[inline(always)]
    fn select(mask: Mask, if_set: Self, otherwise: Self) -> Self {
        Self(instruction!(_mm512_mask_blend_epi64(mask, otherwise.0, if_set.0)))
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(instruction!(_mm512_add_epi64(self.0, other.0)))
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        Self(instruction!(_mm512_sub_epi64(self.0, other.0)))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(instruction!(_mm512_and_si512(self.0, other.0)))
    }

    #[inline(always)]
    fn shift_left<const BITS: u32>(self) -> Self {
        Self(instruction!(_mm512_slli_epi64::<BITS>(self.0)))
    }

    #[inline(always)]
    fn shift_right<const BITS: u32>(self) -> Self {
        Self(instruction!(_mm512_srli_epi64::<BITS>(self.0)))
    }

    #[inline(always)]
    fn plus_low_product(self, left: Self, right: Self) -> Self {
        Self(instruction!(_mm512_madd52lo_epu64(self.0, left.0, right.0)))
    }

    #[inline(always)]
    fn plus_high_product(self, left: Self, right: Self) -> Self {
        Self(instruction!(_mm512_madd52hi_epu64(self.0, left.0, right.0)))
    }
}

impl Bits for Avx512 {
    #[inline(always)]
    fn with_instructions(work: impl FnOnce()) {
        Self::enter(work);
    }

    #[inline(always)]
    fn load(row: Row) -> Self {
        Self::from_row(row)
    }

    #[inline(always)]
    fn store(self) -> Row {
        self.to_row()
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(instruction!(_mm512_xor_si512(self.0, other.0)))
    }

    #[inline(always)]
    fn not_and(self, other: Self) -> Self {
        Self(instruction!(_mm512_andnot_si512(self.0, other.0)))
    }

    #[inline(always)]
    fn rotate(self, bits: u32) -> Self {
        Self(instruction!(_mm512_rolv_epi64(self.0, _mm512_set1_epi64(bits.into()))))
    }
}

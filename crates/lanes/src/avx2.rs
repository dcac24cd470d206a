//! The field in ten limbs, of 26 and 25 bits in turn, for AVX2's 32-bit multiplications.
//!
//! A register has four lanes, so eight elements are two halves.
//! A product's columns are below 2^60. It carries them once, to below 2^40, and so is still loose.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use crate::field::Field;
use crate::keccak::Bits;
use crate::limbs::{LANES, MODULUS, Mask, Row};

/// Four elements.
type Half = [__m256i; 10];

#[derive(Clone, Copy)]
pub(crate) struct Avx2([Half; 2]);

const LOW_26_BITS: i64 = (1 << 26) - 1;
const LOW_25_BITS: i64 = (1 << 25) - 1;

pub(crate) fn is_available() -> bool {
    is_x86_feature_detected!("avx2")
}

/// Calls a function that needs AVX2.
macro_rules! instruction {
    ($call:expr) => {
        // SAFETY: Only `Backend` names `Avx2`, and only once `is_available` has found the instructions.
        unsafe { $call }
    };
}

#[target_feature(enable = "avx2")]
#[inline(never)]
fn with_instructions<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[inline(always)]
fn halves(row: Row) -> [__m256i; 2] {
    // SAFETY: Both types are 64 bytes, and any bytes are valid in either.
    unsafe { transmute::<Row, [__m256i; 2]>(row) }
}

#[inline(always)]
fn row(halves: [__m256i; 2]) -> Row {
    // SAFETY: As in `halves`.
    unsafe { transmute::<[__m256i; 2], Row>(halves) }
}

/// Multiplies the low 32 bits of each lane. The compiler can turn the intrinsic into three multiplications.
#[target_feature(enable = "avx2")]
#[inline]
fn multiply(left: __m256i, right: __m256i) -> __m256i {
    let product;
    // SAFETY: It is one AVX2 instruction, which touches only its three registers.
    unsafe {
        asm!(
            "vpmuludq {}, {}, {}",
            lateout(ymm_reg) product,
            in(ymm_reg) left,
            in(ymm_reg) right,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    product
}

/// The factors of a product, with the multiples that its columns need.
struct Factors {
    left: Half,
    left_times_2: Half,
    right: Half,
    right_times_19: Half,
}

impl Factors {
    /// Sums the products of the limbs `i` and `j` with `i + j = PLACE`, modulo ten.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn column<const PLACE: usize, const IS_SQUARE: bool>(&self) -> __m256i {
        let mut once = _mm256_setzero_si256();
        let mut twice = _mm256_setzero_si256();
        for i in 0..10 {
            let j = (10 + PLACE - i) % 10;
            // Two odd limbs' weights multiply to twice that of their place. Past the top, `2^255 = 19`.
            let left = if i % 2 == 1 && j % 2 == 1 { self.left_times_2[i] } else { self.left[i] };
            let right = if i > PLACE { self.right_times_19[j] } else { self.right[j] };
            if !IS_SQUARE || i == j {
                once = _mm256_add_epi64(once, multiply(left, right));
            } else if i < j {
                twice = _mm256_add_epi64(twice, multiply(left, right));
            }
        }
        _mm256_add_epi64(once, _mm256_add_epi64(twice, twice))
    }
}

#[target_feature(enable = "avx2")]
#[inline(never)]
fn product<const IS_SQUARE: bool>(left: &Half, right: &Half) -> Half {
    let mut factors =
        Factors { left: *left, left_times_2: *left, right: *right, right_times_19: *right };
    for i in 0..10 {
        factors.left_times_2[i] = _mm256_add_epi64(left[i], left[i]);
        factors.right_times_19[i] = multiply(right[i], _mm256_set1_epi64x(19));
    }
    carry(&[
        factors.column::<0, IS_SQUARE>(),
        factors.column::<1, IS_SQUARE>(),
        factors.column::<2, IS_SQUARE>(),
        factors.column::<3, IS_SQUARE>(),
        factors.column::<4, IS_SQUARE>(),
        factors.column::<5, IS_SQUARE>(),
        factors.column::<6, IS_SQUARE>(),
        factors.column::<7, IS_SQUARE>(),
        factors.column::<8, IS_SQUARE>(),
        factors.column::<9, IS_SQUARE>(),
    ])
}

/// Moves every limb's excess one limb up, all at once.
#[target_feature(enable = "avx2")]
#[inline]
fn carry(limbs: &Half) -> Half {
    let top = _mm256_srli_epi64::<25>(limbs[9]);
    let top_times_3 = _mm256_add_epi64(top, _mm256_add_epi64(top, top));
    let mut excess = _mm256_add_epi64(top_times_3, _mm256_slli_epi64::<4>(top));
    let mut carried = *limbs;
    for pair in 0..5 {
        let even = limbs[2 * pair];
        let odd = limbs[2 * pair + 1];
        let even_bits = _mm256_and_si256(even, _mm256_set1_epi64x(LOW_26_BITS));
        let odd_bits = _mm256_and_si256(odd, _mm256_set1_epi64x(LOW_25_BITS));
        carried[2 * pair] = _mm256_add_epi64(even_bits, excess);
        carried[2 * pair + 1] = _mm256_add_epi64(odd_bits, _mm256_srli_epi64::<26>(even));
        excess = _mm256_srli_epi64::<25>(odd);
    }
    carried
}

#[target_feature(enable = "avx2")]
#[inline]
fn transpose_four([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
    let even_of_ab = _mm256_unpacklo_epi64(a, b);
    let odd_of_ab = _mm256_unpackhi_epi64(a, b);
    let even_of_cd = _mm256_unpacklo_epi64(c, d);
    let odd_of_cd = _mm256_unpackhi_epi64(c, d);
    [
        _mm256_permute2x128_si256::<0x20>(even_of_ab, even_of_cd),
        _mm256_permute2x128_si256::<0x20>(odd_of_ab, odd_of_cd),
        _mm256_permute2x128_si256::<0x31>(even_of_ab, even_of_cd),
        _mm256_permute2x128_si256::<0x31>(odd_of_ab, odd_of_cd),
    ]
}

impl Field for Avx2 {
    #[inline(always)]
    fn enter<R>(work: impl FnOnce() -> R) -> R {
        instruction!(with_instructions(work))
    }

    /// It transposes each quarter, and swaps the two that are off the diagonal.
    #[inline(always)]
    fn transpose(rows: [Row; LANES]) -> [Row; LANES] {
        let [a, b, c, d, e, f, g, h] = rows;
        let mut transposed = rows;
        for half in 0..2 {
            let upper = [halves(a)[half], halves(b)[half], halves(c)[half], halves(d)[half]];
            let lower = [halves(e)[half], halves(f)[half], halves(g)[half], halves(h)[half]];
            let left = instruction!(transpose_four(upper));
            let right = instruction!(transpose_four(lower));
            for i in 0..4 {
                transposed[4 * half + i] = row([left[i], right[i]]);
            }
        }
        transposed
    }

    #[inline(always)]
    fn from_rows(rows: [Row; 5]) -> Self {
        let low_bits = instruction!(_mm256_set1_epi64x(LOW_26_BITS));
        let mut limbs = [[low_bits; 10]; 2];
        for half in 0..2 {
            for pair in 0..5 {
                let whole = halves(rows[pair])[half];
                limbs[half][2 * pair] = instruction!(_mm256_and_si256(whole, low_bits));
                limbs[half][2 * pair + 1] = instruction!(_mm256_srli_epi64::<26>(whole));
            }
        }
        Self(limbs)
    }

    #[inline(always)]
    fn to_rows(self) -> [Row; 5] {
        let mut rows = [[0; LANES]; 5];
        for pair in 0..5 {
            let mut whole = [self.0[0][2 * pair], self.0[1][2 * pair]];
            for half in 0..2 {
                let upper = instruction!(_mm256_slli_epi64::<26>(self.0[half][2 * pair + 1]));
                whole[half] = instruction!(_mm256_add_epi64(whole[half], upper));
            }
            rows[pair] = row(whole);
        }
        rows
    }

    #[inline(always)]
    fn select(mask: Mask, if_set: Self, mut otherwise: Self) -> Self {
        let bits = halves([1, 2, 4, 8, 16, 32, 64, 128]);
        for half in 0..2 {
            let own_bit =
                instruction!(_mm256_and_si256(_mm256_set1_epi64x(mask.into()), bits[half]));
            let is_set = instruction!(_mm256_cmpeq_epi64(own_bit, bits[half]));
            for i in 0..10 {
                let limb = &mut otherwise.0[half][i];
                *limb = instruction!(_mm256_blendv_epi8(*limb, if_set.0[half][i], is_set));
            }
        }
        otherwise
    }

    #[inline(always)]
    fn sum(mut self, other: Self) -> Self {
        for half in 0..2 {
            for i in 0..10 {
                self.0[half][i] = instruction!(_mm256_add_epi64(self.0[half][i], other.0[half][i]));
            }
        }
        self
    }

    /// It adds `2^16 * p` first, so that no limb goes below zero.
    #[inline(always)]
    fn difference(mut self, other: Self) -> Self {
        for half in 0..2 {
            for i in 0..10 {
                let pair_of_p = MODULUS[i / 2].cast_signed();
                let limb_of_p = if i % 2 == 0 { pair_of_p & LOW_26_BITS } else { pair_of_p >> 26 };
                let limb = &mut self.0[half][i];
                *limb = instruction!(_mm256_add_epi64(*limb, _mm256_set1_epi64x(limb_of_p << 16)));
                *limb = instruction!(_mm256_sub_epi64(*limb, other.0[half][i]));
            }
        }
        self
    }

    #[inline(always)]
    fn product(self, other: Self) -> Self {
        Self([
            instruction!(product::<false>(&self.0[0], &other.0[0])),
            instruction!(product::<false>(&self.0[1], &other.0[1])),
        ])
    }

    #[inline(always)]
    fn square(self) -> Self {
        Self([
            instruction!(product::<true>(&self.0[0], &self.0[0])),
            instruction!(product::<true>(&self.0[1], &self.0[1])),
        ])
    }

    #[inline(always)]
    fn carry(self) -> Self {
        Self([instruction!(carry(&self.0[0])), instruction!(carry(&self.0[1]))])
    }
}

/// Eight words in two registers.
#[derive(Clone, Copy)]
pub(crate) struct Avx2Bits([__m256i; 2]);

impl Bits for Avx2Bits {
    #[inline(always)]
    fn with_instructions(work: impl FnOnce()) {
        instruction!(with_instructions(work));
    }

    #[inline(always)]
    fn load(row: Row) -> Self {
        Self(halves(row))
    }

    #[inline(always)]
    fn store(self) -> Row {
        row(self.0)
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        let [low, high] = self.0;
        Self(instruction!([_mm256_xor_si256(low, other.0[0]), _mm256_xor_si256(high, other.0[1])]))
    }

    #[inline(always)]
    fn not_and(self, other: Self) -> Self {
        let [low, high] = self.0;
        Self(instruction!([
            _mm256_andnot_si256(low, other.0[0]),
            _mm256_andnot_si256(high, other.0[1])
        ]))
    }

    #[inline(always)]
    fn rotate(self, bits: u32) -> Self {
        Self(instruction!([rotate(self.0[0], bits), rotate(self.0[1], bits)]))
    }
}

/// AVX2 has no rotation. A shift by 64 gives zero, so this is right for no bits too.
#[target_feature(enable = "avx2")]
#[inline]
fn rotate(words: __m256i, bits: u32) -> __m256i {
    let up = _mm256_sllv_epi64(words, _mm256_set1_epi64x(bits.into()));
    let down = _mm256_srlv_epi64(words, _mm256_set1_epi64x((64 - bits).into()));
    _mm256_or_si256(up, down)
}

//! Scalars that are no secret, with arithmetic that may branch on them.
//!
//! The group's order is `l = 2^252 + c`, where `c` has 125 bits. So `2^252 = -c`, and a long number
//! is reduced by multiplying its top by `c`. That needs no conversion to and from Montgomery's form.

use std::ops::{Add, Mul, Neg, Sub};

use curve25519_dalek::Scalar;
use rand_core::CryptoRngCore;

use crate::ENCODED_BYTES;
use crate::wide::{AnyScalar, Limbs, WideSum, limbs};

const C: [u64; 2] = [0x5812_631a_5cf5_d3ed, 0x14de_f9de_a2f7_9cd6];
const ORDER: Limbs = [C[0], C[1], 0, 1 << 60];

/// A scalar that is no secret, such as a proof's response. Every operation takes variable time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PublicScalar(Limbs);

impl PublicScalar {
    /// Reads a scalar, or gives `None` unless `bytes` are its one canonical encoding.
    #[inline]
    pub fn decode(bytes: &[u8; ENCODED_BYTES]) -> Option<Self> {
        let number = limbs(bytes);
        let (_, is_below_order) = subtract(number, ORDER);
        is_below_order.then_some(Self(number))
    }

    /// Reduces 64 little-endian bytes, such as a hash.
    pub fn from_uniform_bytes(bytes: &[u8; 64]) -> Self {
        let mut number = [0; 9];
        for (limb, bytes) in number.iter_mut().zip(bytes.as_chunks().0) {
            *limb = u64::from_le_bytes(*bytes);
        }
        Self::from_words(number)
    }

    /// A random number of 128 bits, by which a verifier weights one equation of a batch.
    pub fn random_weight(rng: &mut impl CryptoRngCore) -> Self {
        let mut bytes = [0; 16];
        rng.fill_bytes(&mut bytes);
        u128::from_le_bytes(bytes).into()
    }

    /// Gives the scalar's canonical encoding.
    #[inline]
    pub fn encode(self) -> [u8; ENCODED_BYTES] {
        let mut bytes = [0; ENCODED_BYTES];
        bytes.copy_from_slice(self.0.map(u64::to_le_bytes).as_flattened());
        bytes
    }
}

impl AnyScalar for PublicScalar {
    #[inline]
    fn to_words(self) -> Limbs {
        self.0
    }

    /// Each split takes at least 127 bits off the top, so three bring 576 bits to below `2^252`.
    #[inline(always)]
    fn from_words(number: [u64; 9]) -> Self {
        let (first, rest) = split(number);
        let (second, rest) = split(rest);
        let (third, rest) = split(rest);
        let fourth = Self([rest[0], rest[1], rest[2], rest[3]]);
        first - second + third - fourth
    }
}

/// Writes `number` as `low - rest`, modulo the order. `low` is its low 252 bits, and `rest` is `c` times the others.
#[inline(always)]
fn split(number: [u64; 9]) -> (PublicScalar, [u64; 9]) {
    let low = [number[0], number[1], number[2], number[3] & ((1 << 60) - 1)];
    let mut rest = [0; 9];
    for i in 0..6 {
        let above = if i < 5 { number[i + 4] } else { 0 };
        let high = number[i + 3] >> 60 | above << 4;
        let carry;
        (rest[i], carry) = high.carrying_mul_add(C[0], rest[i], 0);
        (rest[i + 1], rest[i + 2]) = high.carrying_mul_add(C[1], rest[i + 1], carry);
    }
    (PublicScalar(low), rest)
}

/// The sum modulo `2^256`.
#[inline(always)]
fn add(mut left: Limbs, right: Limbs) -> Limbs {
    let mut carry = false;
    for (left, right) in left.iter_mut().zip(right) {
        (*left, carry) = left.carrying_add(right, carry);
    }
    left
}

/// The difference modulo `2^256`, and whether `left` was the smaller.
#[inline(always)]
fn subtract(mut left: Limbs, right: Limbs) -> (Limbs, bool) {
    let mut borrow = false;
    for (left, right) in left.iter_mut().zip(right) {
        (*left, borrow) = left.borrowing_sub(right, borrow);
    }
    (left, borrow)
}

/// The difference, with the order added if it is negative.
#[inline(always)]
fn difference(left: Limbs, right: Limbs) -> PublicScalar {
    let (difference, is_negative) = subtract(left, right);
    // A branch here would be mispredicted half the time.
    let mask = u64::from(is_negative).wrapping_neg();
    PublicScalar(add(difference, ORDER.map(|limb| limb & mask)))
}

impl Add for PublicScalar {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        difference(add(self.0, other.0), ORDER)
    }
}

impl Sub for PublicScalar {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        difference(self.0, other.0)
    }
}

impl Neg for PublicScalar {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self::default() - self
    }
}

impl Mul for PublicScalar {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let mut product = WideSum::default();
        product.add_product(self, other);
        product.reduce()
    }
}

impl From<u128> for PublicScalar {
    #[inline]
    fn from(number: u128) -> Self {
        Self([number as u64, (number >> 64) as u64, 0, 0])
    }
}

impl From<Scalar> for PublicScalar {
    fn from(scalar: Scalar) -> Self {
        Self(limbs(scalar.as_bytes()))
    }
}

impl From<PublicScalar> for Scalar {
    fn from(scalar: PublicScalar) -> Self {
        Self::from_bytes_mod_order(scalar.encode())
    }
}

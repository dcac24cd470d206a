//! Sums of products of scalars, which are reduced once however many terms they have.

use std::marker::PhantomData;
use std::ops::{Add, Mul, Neg, Sub};

use curve25519_dalek::Scalar;

/// A number of 256 bits, with its lowest word first.
pub(crate) type Limbs = [u64; 4];

/// A [`Scalar`] or a [`PublicScalar`](crate::PublicScalar), so that a prover and a verifier can share a formula.
pub trait AnyScalar:
    Copy
    + Default
    + From<u128>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
{
    /// The scalar as a number below the group's order, with its lowest word first.
    fn to_words(self) -> [u64; 4];

    /// Reduces a number of 576 bits, whose lowest word is first.
    fn from_words(words: [u64; 9]) -> Self;
}

impl AnyScalar for Scalar {
    #[inline]
    fn to_words(self) -> Limbs {
        limbs(self.as_bytes())
    }

    fn from_words(words: [u64; 9]) -> Self {
        let words = words.map(u64::to_le_bytes);
        // The top 512 bits, reduced, leave room for the lowest word in a second reduction.
        let mut wide = [0; 64];
        wide.copy_from_slice(words[1..].as_flattened());
        let high = Self::from_bytes_mod_order_wide(&wide);
        wide = [0; 64];
        wide[..8].copy_from_slice(&words[0]);
        wide[8..40].copy_from_slice(high.as_bytes());
        Self::from_bytes_mod_order_wide(&wide)
    }
}

/// A sum of products of scalars, kept as a 576-bit integer.
///
/// Reduction is most of what a product costs. No sum of fewer than 2^64 terms overflows.
/// For a [`Scalar`], every method takes constant time.
#[derive(Clone, Copy, Default)]
pub struct WideSum<S>([u64; 9], PhantomData<S>);

impl<S: AnyScalar> WideSum<S> {
    /// Adds `left * right`.
    #[inline(always)]
    pub fn add_product(&mut self, left: S, right: S) {
        let mut product = [0; 8];
        for (i, left) in left.to_words().into_iter().enumerate() {
            let mut carry = 0;
            for (j, right) in right.to_words().into_iter().enumerate() {
                (product[i + j], carry) = left.carrying_mul_add(right, product[i + j], carry);
            }
            product[i + 4] = carry;
        }
        let mut carry = false;
        for (i, limb) in self.0.iter_mut().enumerate() {
            (*limb, carry) = limb.carrying_add(product.get(i).copied().unwrap_or(0), carry);
        }
    }

    /// The sum as a scalar.
    #[inline(always)]
    pub fn reduce(&self) -> S {
        S::from_words(self.0)
    }
}

/// Adds up the product of each pair.
pub fn inner_product<'a, S: AnyScalar + 'a>(pairs: impl Iterator<Item = (&'a S, S)>) -> S {
    let mut sum = WideSum::default();
    for (left, right) in pairs {
        sum.add_product(*left, right);
    }
    sum.reduce()
}

#[inline]
pub(crate) fn limbs(bytes: &[u8; 32]) -> Limbs {
    let (chunks, _) = bytes.as_chunks();
    std::array::from_fn(|i| u64::from_le_bytes(chunks[i]))
}

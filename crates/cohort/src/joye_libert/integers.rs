//! Rabin's sharing over the integers, for exponents in a group whose order no one knows.
//!
//! With `Δ = n!`, position `p` holds `f(p + 1)`, where `f(0) = Δ * secret`.

use std::iter;

use crypto_bigint::{BoxedUint, ConcatenatingMul, Gcd, NonZero, Resize};
use heli_vector::Keystream;
use zeroize::Zeroizing;

use super::group::draw;
use crate::shape::bits;

const STATISTICAL_BITS: u32 = 128;

pub(super) struct Sharing {
    holders: usize,
    threshold: usize,
    delta: BoxedUint,
    coefficient_bits: u32,
    /// Whole words, with room for the sum of a share from every holder.
    share_bits: u32,
}

/// `sum weight * share = scale * secret`
pub(super) struct Interpolation {
    /// Each holder's, and whether it is negative.
    pub(super) weights: Vec<(BoxedUint, bool)>,
    pub(super) scale: BoxedUint,
}

impl Sharing {
    pub(super) fn new(holders: usize, threshold: usize, secret_bits: u32) -> Self {
        let holder_bits = bits(holders as u64) as u32;
        let delta = product(1..=holders, holders as u32 * holder_bits);
        let coefficient_bits = secret_bits + 2 * delta.bit_width() + STATISTICAL_BITS;
        let share_bits =
            (coefficient_bits + (threshold as u32 + 1) * holder_bits).next_multiple_of(64);
        Self { holders, threshold, delta, coefficient_bits, share_bits }
    }

    pub(super) fn delta(&self) -> &BoxedUint {
        &self.delta
    }

    pub(super) fn share_len(&self) -> usize {
        self.share_bits as usize / 8
    }

    /// The precision of a [sum](Self::sum) of shares.
    pub(super) fn sum_bits(&self) -> u32 {
        self.share_bits + 64
    }

    pub(super) fn deal(
        &self,
        secret: &BoxedUint,
        stream: &mut Keystream,
    ) -> impl Iterator<Item = Zeroizing<Box<[u8]>>> + use<> {
        let random =
            iter::repeat_with(|| draw(stream, self.coefficient_bits)).take(self.threshold - 1);
        let coefficients =
            Vec::from_iter(random.chain([Zeroizing::new(secret.concatenating_mul(&self.delta))]));
        let share_bits = self.share_bits;
        (1..=self.holders as u64).map(move |x| {
            let x = BoxedUint::from(x);
            let mut share = Zeroizing::new(BoxedUint::zero_with_precision(share_bits));
            for coefficient in &coefficients {
                share = Zeroizing::new(share.wrapping_mul(&x));
                share.wrapping_add_assign(&**coefficient);
            }
            Zeroizing::new(share.to_le_bytes())
        })
    }

    /// The sum of one holder's shares, each in little-endian bytes.
    ///
    /// It has 64 bits to spare. A dishonest dealer can fill a share with ones, and if the sum then
    /// wrapped, the aggregator would see whether an honest dealer's share is above a chosen value.
    pub(super) fn sum<'a>(&self, shares: impl Iterator<Item = &'a [u8]>) -> Zeroizing<BoxedUint> {
        let mut sum = Zeroizing::new(BoxedUint::zero_with_precision(self.sum_bits()));
        for share in shares {
            let share = Zeroizing::new(BoxedUint::from_le_slice_truncated(share, self.share_bits));
            sum.wrapping_add_assign(&*share);
        }
        sum
    }

    /// Lagrange's weights times `Δ` are whole. Their common factor is most of `Δ`, and is taken out.
    pub(super) fn interpolation(&self, holders: &[usize]) -> Interpolation {
        let precision =
            self.delta.bits_precision() + (holders.len() * bits(self.holders as u64)) as u32;
        let delta = (&self.delta).resize(precision);
        let weight = |own: &usize| {
            let others = holders.iter().filter(move |other| *other != own);
            let above =
                product(others.clone().map(|other| other + 1), precision).wrapping_mul(&delta);
            let below = product(others.clone().map(|other| other.abs_diff(*own)), precision);
            (divide(&above, &below), others.filter(|other| *other < own).count() % 2 == 1)
        };
        let weights = Vec::from_iter(holders.iter().map(weight));
        let common =
            weights.iter().fold(delta.clone(), |common, (weight, _)| common.gcd_vartime(weight));
        Interpolation {
            weights: weights
                .iter()
                .map(|(weight, is_negative)| (divide(weight, &common), *is_negative))
                .collect(),
            scale: divide(&delta, &common).concatenating_mul(&self.delta),
        }
    }
}

fn product(factors: impl Iterator<Item = usize>, precision: u32) -> BoxedUint {
    let one = BoxedUint::one_with_precision(precision);
    factors.fold(one, |product, factor| product.wrapping_mul(BoxedUint::from(factor as u64)))
}

fn divide(number: &BoxedUint, by: &BoxedUint) -> BoxedUint {
    number.wrapping_div_vartime(&NonZero::new(by.clone()).expect("holders differ"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A colluder tries shares of `2^bits - guess`. If the sum wrapped just when the victim's share
    /// is at least `guess`, a binary search would give that share.
    #[test]
    fn no_share_of_a_colluder_makes_the_sum_wrap() {
        let sharing = Sharing::new(4, 3, 128);
        let victim =
            sharing.deal(&BoxedUint::max(128), &mut Keystream::new(&[1; 32])).next().unwrap();
        for bit in 0..sharing.share_bits {
            let guess = BoxedUint::one_with_precision(sharing.share_bits).shl(bit);
            let colluder = guess.wrapping_neg();
            let sum = sharing.sum([&victim[..], &colluder.to_le_bytes()].into_iter());
            assert_eq!(
                sum.wrapping_sub(&colluder),
                BoxedUint::from_le_slice_vartime(&victim),
                "{bit}"
            );
        }
    }

    #[test]
    fn any_threshold_of_the_largest_cohort_gives_the_largest_secret() {
        let sharing = Sharing::new(256, 171, 128);
        let secret = BoxedUint::max(128);
        let shares = Vec::from_iter(sharing.deal(&secret, &mut Keystream::new(&[1; 32])));
        for holders in
            [Vec::from_iter(85..256), (0..256).filter(|holder| holder % 3 != 1).collect()]
        {
            let Interpolation { weights, scale } = sharing.interpolation(&holders);
            let mut sum = BoxedUint::zero_with_precision(16_384);
            for (holder, (weight, is_negative)) in iter::zip(holders, weights) {
                let term =
                    BoxedUint::from_le_slice_vartime(&shares[holder]).concatenating_mul(&weight);
                sum = if is_negative { sum.wrapping_sub(&term) } else { sum.wrapping_add(&term) };
            }
            assert_eq!(sum, secret.concatenating_mul(&scale));
        }
    }
}

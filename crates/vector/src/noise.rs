//! A wide discrete Gaussian in constant time, for the noise in a sum of vectors.
//!
//! A sample is `x_0 + 3*x_1 + 9*x_2 + ...`, and each digit `x_i` is a narrow discrete Gaussian from
//! a table. A digit is wide enough to fill the gaps between the multiples of 3, so the sample is
//! within 2^-109 of a true discrete Gaussian. `docs/vector-protocol.md` has the bound.
//!
//! Some of the factors of 3 may be 2 instead, which gives the deviations in between.

use std::iter;

use pulp::{Arch, Simd, WithSimd};
use zeroize::Zeroizing;

use crate::keystream::Keystream;

const BASE: u64 = 3;
/// With up to so many factors of 2, the next deviation is never 13% wider than the last.
const MOST_TWOS: u32 = 11;
const DIGIT_STDDEV: f64 = 6.4;
/// How many samples are made side by side.
const STRIP: usize = 64;
const LOW_BITS: u64 = u64::MAX >> 1;

/// Entry `k` is `2^126 * P(|x| > k)` for a digit `x`, to the nearest integer, while that is not zero.
///
/// The errors of encryption need only 63 bits. Here the distance from a true Gaussian adds to delta,
/// once for each value of each round, and times `e^epsilon`.
#[rustfmt::skip]
const TAILS: [u128; 83] = [
    0x3c02b52fe6d78369f5883e937e2d31c9, 0x3420e7d6300a0b9df645d24483757b66,
    0x2c87a931489688588d8614fce9505143, 0x25619804cebad8443fa3c8fc18e81cc9,
    0x1ed168dfc3c769b0f24efa4b21bb8b38, 0x18f0099c654094283393223a660c90cb,
    0x13cbd1b2f711ae557bd4b99999d0ab76, 0x0f68be3c5ea962a272d4f5e6b7e1c479,
    0x0bc1946d36dbc37049a4b743ab2f8740, 0x08c9ab255d0218cf08eb7ce2560eaa6e,
    0x066f0f51c419a6cc2f9065c1e1cd62d7, 0x049cb7a1d352d0f269db543e853db95f,
    0x033c8815ad89b7b60518f6edac9b079b, 0x0238f90e55c9813d0e436aa970c7e5cc,
    0x017e4b1cdc410553dbb6f269de21e2de, 0x00fb44adcc130c36d1d8559d88d58086,
    0x00a185fc209670881aeec4e1268afb70, 0x00658923be769e7ff41bc0d656cc12ce,
    0x003e67d2c58237266db24b6c3b78523e, 0x00257f1879b6e0067566fde647e60737,
    0x001605c2f54a10c4bfddf83e1ab5d317, 0x000ca4438e6e8ef9f825680296efb84b,
    0x000717819eb301a9d7518f28b73ae021, 0x0003e33d6f89688ae3ff52886975406a,
    0x00021515f50c137396093fd91f853c61, 0x000116faa703133229513dd93287a146,
    0x00008ea215f40b66a6ff2a3e8b755cbf, 0x0000473d0e95c3d5b067bc6baf228001,
    0x000022c181401b32916514e458f56e28, 0x000010901aa88d821476aad91f2d7449,
    0x000007b5973f6320f8d324fbdd06aa37, 0x000003813327dfec848e63adbc15899b,
    0x0000018e56ec0038bb9f8e0237f3f1a3, 0x000000acb73a2ba8302dedf5f4887745,
    0x0000004921d061e48710479ce2249cb5, 0x0000001e3d29117ef995b183107bb357,
    0x0000000c3596b675c3c21c4cfff88630, 0x00000004d0495eb89277b5db2e33c225,
    0x00000001da632cd965862929fd4375ec, 0x00000000b25043a575d48c025ae486ca,
    0x0000000041710f05e79e2305cfff45a3, 0x0000000017730ded8cde21b3591d7861,
    0x00000000083424d688c1fb2afd31085c, 0x0000000002cd52ea183c755c5f85daf8,
    0x0000000000ef335f57b269739b4fb018, 0x00000000004ddf468723662ecbb2fec6,
    0x000000000018bfe276a85537a439f490, 0x000000000007add96a56e5deb654fbef,
    0x0000000000025372da9b6c3c93259e29, 0x000000000000b011afe697db757500bc,
    0x00000000000032d2b21d27d14f3ea550, 0x0000000000000e5227b1322d000a3898,
    0x00000000000003f06fbd456b4632bcfc, 0x000000000000010ec6641659c1990553,
    0x0000000000000046f8c79b5e5cc035ff, 0x00000000000000122887de5e25cfac47,
    0x000000000000000488f373337d5da6e8, 0x00000000000000011b04f156693a4123,
    0x00000000000000004358d4d8c4c8317c, 0x00000000000000000fa4937b78b6fc83,
    0x0000000000000000038beb6f04b03ba6, 0x000000000000000000c8ec0396470b83,
    0x0000000000000000002b667bc320efb5, 0x0000000000000000000926822bd56cb3,
    0x00000000000000000001e21195bce9df, 0x0000000000000000000060d4ac7e1bb0,
    0x0000000000000000000012fbf28c841a, 0x0000000000000000000003a1fefafd78,
    0x0000000000000000000000adb325adbf, 0x00000000000000000000001faa51f75d,
    0x000000000000000000000005a25ae589, 0x000000000000000000000000fa7c3fd7,
    0x0000000000000000000000002a750f8b, 0x00000000000000000000000007061f57,
    0x00000000000000000000000001225637, 0x000000000000000000000000002dc147,
    0x000000000000000000000000000709a2, 0x00000000000000000000000000010e76,
    0x000000000000000000000000000027a1, 0x000000000000000000000000000005ab,
    0x000000000000000000000000000000ca, 0x0000000000000000000000000000001c,
    0x00000000000000000000000000000004,
];

/// A discrete Gaussian with one of the deviations that the sampler has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Noise {
    digits: u32,
    /// How many of the steps from one digit to the next, from the highest on, are factors of 2.
    twos: u32,
}

impl Noise {
    /// The widest noise whose deviation is at most `stddev`, which is from 7 to 2^50.
    pub(crate) fn at_most(stddev: f64) -> Self {
        let fitting =
            (1..).map(|digits| Self { digits, twos: 0 }).take_while(|own| own.stddev() <= stddev);
        fitting.last().expect("one digit fits")
    }

    /// The narrowest noise with a factor of 2 whose deviation is at least `stddev`, which is up to 2^50.
    ///
    /// The first step is the furthest from a true Gaussian if it is a 3, and many members' errors add up.
    pub(crate) fn at_least(stddev: f64) -> Self {
        let with_twos = |twos| {
            let mut candidates = (twos + 1..).map(|digits| Self { digits, twos });
            candidates
                .find(|own| own.stddev() >= stddev)
                .expect("enough digits reach any deviation")
        };
        let narrowest = (1..=MOST_TWOS).map(with_twos).min_by_key(|own| own.variance());
        narrowest.expect("the range is not empty")
    }

    pub(crate) fn digits(self) -> u32 {
        self.digits
    }

    pub(crate) fn stddev(self) -> f64 {
        DIGIT_STDDEV * (self.variance() as f64).sqrt()
    }

    /// The largest size of a sample.
    pub(crate) fn bound(self) -> u64 {
        self.factors().fold(0, |bound, factor| bound * factor + TAILS.len() as u64)
    }

    /// The variance, as a multiple of a digit's.
    fn variance(self) -> u128 {
        self.factors().fold(0, |variance, factor| variance * u128::from(factor * factor) + 1)
    }

    /// For each digit from the highest on, the factor by which the digits before it are multiplied.
    fn factors(self) -> impl Iterator<Item = u64> {
        (0..self.digits).map(move |place| if place <= self.twos { 2 } else { BASE })
    }

    /// Overwrites `out` with samples in two's complement. Its time does not depend on the samples.
    pub(crate) fn sample(self, stream: &mut Keystream, out: &mut [u64]) {
        let mut draws = Zeroizing::new([[0; STRIP]; 2]);
        let mut samples = Zeroizing::new([0; STRIP]);
        for strip in out.chunks_mut(STRIP) {
            samples.fill(0);
            for factor in self.factors() {
                stream.fill(draws.as_flattened_mut());
                Arch::new().dispatch(AppendDigit { factor, draws: &draws, samples: &mut samples });
            }
            strip.copy_from_slice(&samples[..strip.len()]);
        }
    }
}

/// Sets each sample to `factor * sample + digit`. The compiler makes a version of this for each width of
/// vector instructions.
struct AppendDigit<'a> {
    factor: u64,
    /// The high and the low half of each digit's draw, with 63 bits each. A spare bit is the sign.
    draws: &'a [[u64; STRIP]; 2],
    samples: &'a mut [u64; STRIP],
}

impl WithSimd for AppendDigit<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let [highs, lows] = self.draws;
        let mut sizes = [0u64; STRIP];
        for tail in TAILS {
            for (size, (high, low)) in iter::zip(&mut sizes, iter::zip(highs, lows)) {
                *size = size.wrapping_add(is_below(high >> 1, low >> 1, tail));
            }
        }
        for (sample, (size, low)) in iter::zip(self.samples, iter::zip(sizes, lows)) {
            let sign = (low & 1).wrapping_neg();
            let digit = (size ^ sign).wrapping_sub(sign);
            *sample = sample.wrapping_mul(self.factor).wrapping_add(digit);
        }
    }
}

/// 1 if `high * 2^63 + low < tail`, and otherwise 0.
#[inline(always)]
fn is_below(high: u64, low: u64, tail: u128) -> u64 {
    let borrow = low.wrapping_sub(tail as u64 & LOW_BITS) >> 63;
    high.wrapping_sub((tail >> 63) as u64).wrapping_sub(borrow) >> 63
}

#[cfg(test)]
mod tests {
    use num_bigint::BigUint;

    use super::*;

    #[test]
    fn the_table_is_the_distributions_tails_to_the_last_bit() {
        // In fixed point. With a deviation of 6.4, `1 / (2 * 6.4^2)` is `25 / 2048`.
        let one = BigUint::from(1u8) << 400u32;
        let terms = (1..80u32).scan(one.clone(), |term, n| {
            *term = &*term * 25u32 / (2048 * n);
            Some(term.clone())
        });
        let ratio = &one * &one / (terms.sum::<BigUint>() + &one);
        let densities = (0..120u32).scan((one.clone(), ratio.clone()), |(density, step), _| {
            let current = density.clone();
            *density = &*density * &*step / &one;
            *step = &*step * &ratio / &one * &ratio / &one;
            Some(current)
        });
        let densities = Vec::from_iter(densities);
        let beyond = |k: usize| densities[k + 1..].iter().sum::<BigUint>() * 2u8;
        let whole = beyond(0) + &one;
        for (k, tail) in TAILS.into_iter().chain([0]).enumerate() {
            let twice = (beyond(k) << 127u32) / &whole;
            assert_eq!((twice + 1u8) / 2u8, BigUint::from(tail), "{k}");
        }
    }

    #[test]
    fn a_draw_is_compared_with_every_bit_of_a_tail() {
        for tail in TAILS {
            let below = |draw: u128| is_below((draw >> 63) as u64, draw as u64 & LOW_BITS, tail);
            assert_eq!([0, tail - 1, tail, (1 << 126) - 1].map(below), [1, 1, 0, 0]);
        }
    }

    #[test]
    fn a_members_noise_is_never_too_narrow_and_under_13_percent_too_wide() {
        let wanted = iter::successors(Some(4e5), |stddev| Some(stddev * 1.003));
        for stddev in wanted.take_while(|stddev| *stddev < 2f64.powi(43)) {
            let noise = Noise::at_least(stddev);
            assert!((1.0..1.13).contains(&(noise.stddev() / stddev)), "{stddev}");
            assert!(noise.digits <= 32 && (noise.bound() as f64) < 23.0 * noise.stddev());
        }
    }

    #[test]
    fn samples_follow_the_wider_distribution_with_no_gaps() {
        [Noise { digits: 2, twos: 0 }, Noise { digits: 3, twos: 1 }]
            .into_iter()
            .for_each(assert_gaussian);
    }

    fn assert_gaussian(noise: Noise) {
        let mut samples = vec![0; 1 << 19];
        noise.sample(&mut Keystream::new(&[0; 32]), &mut samples);
        let deviation = |k: i64| {
            let density = (-0.5 * (k as f64 / noise.stddev()).powi(2)).exp();
            let expected =
                samples.len() as f64 * density / (noise.stddev() * std::f64::consts::TAU.sqrt());
            let found = samples.iter().filter(|sample| **sample as i64 == k).count();
            (found as f64 - expected).powi(2) / expected
        };
        // The 99.9th percentile of chi-squared for 101 cells.
        assert!((-50..=50).map(deviation).sum::<f64>() < 151.0);
    }
}

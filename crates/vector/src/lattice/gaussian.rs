//! The discrete Gaussian, by a comparison with every entry of its table.

use pulp::{Arch, Simd, WithSimd};

use super::ring::Coefficients;
use crate::keystream::Keystream;

pub(super) const SIGMA: f64 = 6.4;
/// No sample is further from zero.
pub(super) const MAX_ERROR: u64 = TAILS.len() as u64;

/// Entry `k` is `2^63 * P(|e| > k)`, to the nearest integer, for as long as that is not zero.
#[rustfmt::skip]
const TAILS: [i64; 59] = [
    0x78056a5fcdaf06d4, 0x6841cfac6014173c, 0x590f5262912d10b1, 0x4ac330099d75b088,
    0x3da2d1bf878ed362, 0x31e01338ca812850, 0x2797a365ee235cab, 0x1ed17c78bd52c545,
    0x178328da6db786e1, 0x1193564aba04319e, 0x0cde1ea388334d98, 0x09396f43a6a5a1e5,
    0x0679102b5b136f6c, 0x0471f21cab93027a, 0x02fc9639b8820aa8, 0x01f6895b9826186e,
    0x01430bf8412ce110, 0x00cb12477ced3d00, 0x007ccfa58b046e4d, 0x004afe30f36dc00d,
    0x002c0b85ea942189, 0x001948871cdd1df4, 0x000e2f033d660354, 0x0007c67adf12d116,
    0x00042a2bea1826e7, 0x00022df54e062664, 0x00011d442be816cd, 0x00008e7a1d2b87ab,
    0x0000458302803665, 0x0000212035511b04, 0x00000f6b2e7ec642, 0x00000702664fbfd9,
    0x0000031cadd80071, 0x000001596e745750, 0x0000009243a0c3c9, 0x0000003c7a5222fe,
    0x000000186b2d6cec, 0x00000009a092bd71, 0x00000003b4c659b3, 0x0000000164a0874b,
    0x0000000082e21e0c, 0x000000002ee61bdb, 0x00000000106849ad, 0x00000000059aa5d4,
    0x0000000001de66bf, 0x00000000009bbe8d, 0x0000000000317fc5, 0x00000000000f5bb3,
    0x000000000004a6e6, 0x0000000000016023, 0x00000000000065a5, 0x0000000000001ca4,
    0x00000000000007e1, 0x000000000000021e, 0x000000000000008e, 0x0000000000000024,
    0x0000000000000009, 0x0000000000000002, 0x0000000000000001,
];

/// Leaves each sample in two's complement. Its time does not depend on the samples.
pub(super) fn sample(stream: &mut Keystream, out: &mut Coefficients) {
    stream.fill(out);
    Arch::new().dispatch(LookUp(out));
}

/// The compiler makes a version of this for each width of vector instructions.
struct LookUp<'a>(&'a mut Coefficients);

impl WithSimd for LookUp<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        for word in self.0 {
            let draw = (*word >> 1) as i64;
            let sign = (*word & 1).wrapping_neg();
            *word = (tails_above(draw) ^ sign).wrapping_sub(sign);
        }
    }
}

/// The tails descend, so bit `b` of the count is the parity of the count among every `2^b`th tail.
/// A parity takes half the instructions of a sum.
#[inline(always)]
fn tails_above(draw: i64) -> u64 {
    let parity = |every: usize| {
        let differences =
            (1..TAILS.len() / every + 1).map(|index| draw.wrapping_sub(TAILS[index * every - 1]));
        (differences.fold(0, |all, difference| all ^ difference) as u64 >> 63) * every as u64
    };
    parity(1) | parity(2) | parity(4) | parity(8) | parity(16) | parity(32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn probability(k: i64) -> f64 {
        (-(k * k) as f64 / (2.0 * SIGMA * SIGMA)).exp() / (SIGMA * std::f64::consts::TAU.sqrt())
    }

    #[test]
    fn the_table_is_the_distributions_tails() {
        for (k, tail) in (0..).zip(TAILS.into_iter().chain([0])) {
            let exact = 2f64.powi(64) * (k + 1..200).map(probability).sum::<f64>();
            assert!((tail as f64 - exact).abs() <= 0.5 + exact * 1e-13, "{k}");
        }
    }

    #[test]
    fn the_count_is_right_on_both_sides_of_every_tail() {
        for (k, tail) in (0..).zip(TAILS) {
            assert_eq!([tail - 1, tail].map(tails_above), [k + 1, k]);
        }
    }

    #[test]
    fn samples_follow_the_distribution() {
        let mut samples = vec![0; 1 << 20];
        let mut stream = Keystream::new(&[0; 32]);
        samples.as_chunks_mut().0.iter_mut().for_each(|block| sample(&mut stream, block));
        let deviation = |k: i64| {
            let expected = probability(k) * samples.len() as f64;
            (samples.iter().filter(|sample| **sample as i64 == k).count() as f64 - expected).powi(2)
                / expected
        };
        // The 99.9th percentile of chi-squared for 51 cells.
        assert!((-25..=25).map(deviation).sum::<f64>() < 88.0);
    }
}

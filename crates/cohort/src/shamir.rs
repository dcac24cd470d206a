//! Shamir's sharing among ristretto255's scalars, with Feldman's commitments.
//!
//! Position `p` holds `f(p + 1)`, where `f(x) = sum c_k * binomial(x, k)`. In that basis each
//! share follows from the last by additions alone.

use std::collections::BTreeSet;
use std::iter;

use heli_crypto::Canonical;
use heli_group::{Point, PublicPoints, PublicScalar, Scalar};
use heli_vector::Keystream;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use crate::kdf::derive;

/// Of a share, and of a commitment.
pub(crate) const BYTES: usize = 32;

pub(crate) struct Polynomial(Zeroizing<Vec<Scalar>>);

impl Polynomial {
    pub(crate) fn random(threshold: usize, rng: &mut impl CryptoRngCore) -> Self {
        Self(scalars(&mut Keystream::random(rng), threshold))
    }

    pub(crate) fn derived(from: Canonical, threshold: usize) -> Self {
        Self(expand(from, threshold))
    }

    pub(crate) fn secret(&self) -> &Scalar {
        &self.0[0]
    }

    pub(crate) fn shares(&self) -> impl Iterator<Item = [u8; BYTES]> + use<> {
        let mut differences = self.0.clone();
        iter::repeat_with(move || {
            for k in 1..differences.len() {
                differences[k - 1] = differences[k - 1] + differences[k];
            }
            differences[0].to_bytes()
        })
    }

    pub(crate) fn commitments(&self) -> Vec<u8> {
        self.0.iter().flat_map(commit).collect()
    }
}

pub(crate) fn commit(scalar: &Scalar) -> [u8; BYTES] {
    Point::mul_base(scalar).encode()
}

pub(crate) fn expand(from: Canonical, count: usize) -> Zeroizing<Vec<Scalar>> {
    scalars(&mut Keystream::new(&derive(from)), count)
}

pub(crate) fn scalars(stream: &mut Keystream, count: usize) -> Zeroizing<Vec<Scalar>> {
    let mut bytes = Zeroizing::new(vec![[0; 64]; count]);
    stream.fill_bytes(bytes.as_flattened_mut());
    Zeroizing::new(bytes.iter().map(Scalar::from_bytes_mod_order_wide).collect())
}

/// The scalar at `index` of a list whose length has been checked.
pub(crate) fn scalar_at(list: &[u8], index: usize) -> Scalar {
    Scalar::from_bytes_mod_order(list.as_chunks().0[index])
}

/// Whether `shares`, which commit to each position's share, are what the `coefficients` commit to.
///
/// With `S_x` for `f(x) * G`, `C_k` for `c_k * G` and a random `z`, it checks that
/// `sum binomial(n, x) * z^x * S_x = sum binomial(n, k) * z^k * (1 + z)^(n - k) * C_k`.
/// The terms for `x = 0` and `k = 0` are both multiples of `C_0`.
pub(crate) fn commitments_fit(
    coefficients: &[u8],
    shares: &[u8],
    rng: &mut impl CryptoRngCore,
) -> bool {
    let holders = shares.len() / BYTES;
    let threshold = coefficients.len() / BYTES;
    let Some(points) = PublicPoints::decode([shares, coefficients].concat().as_chunks().0) else {
        return false;
    };
    let z = Scalar::random(rng);
    let mut inverses = Vec::from_iter((0..holders).map(point));
    Scalar::batch_invert(&mut inverses);
    let mut weights = vec![Scalar::ONE];
    for (x, inverse) in inverses.iter().enumerate() {
        weights.push(weights[x] * z * Scalar::from((holders - x) as u64) * inverse);
    }
    let powers = iter::successors(Some(Scalar::ONE), |power| Some(power * (Scalar::ONE + z)));
    let powers = Vec::from_iter(powers.take(holders + 1));
    let of_coefficients = iter::zip(&weights, powers.iter().rev()).take(threshold);

    let mut factors = weights[1..].to_vec();
    factors.extend(of_coefficients.map(|(weight, power)| -(weight * power)));
    factors[holders] += Scalar::ONE;
    let factors = Vec::from_iter(factors.into_iter().map(PublicScalar::from));
    PublicPoints::vartime_sum_of_products(&factors, &[&points]).is_identity()
}

/// Recovers many secrets from one group of holders.
pub(crate) struct Recovery {
    holders: Vec<usize>,
    threshold: usize,
    /// The holders whose shares it uses, each with its weight in Lagrange's interpolation.
    ///
    /// It uses more than the threshold if it can, so that a wrong share shows whoever gives it.
    weights: Vec<(usize, Scalar)>,
    /// The holders who have given a share that misses its dealer's commitments.
    pub(crate) wrong: BTreeSet<usize>,
}

impl Recovery {
    pub(crate) fn new(holders: Vec<usize>, threshold: usize) -> Option<Self> {
        if holders.len() < threshold {
            return None;
        }
        Some(Self { weights: weights(&holders), holders, threshold, wrong: BTreeSet::new() })
    }

    /// Shares are checked one by one only if together they miss the secret's commitment.
    pub(crate) fn secret(
        &mut self,
        commitments: &[u8],
        share_of: impl Fn(usize) -> Scalar,
        rng: &mut impl CryptoRngCore,
    ) -> Option<Scalar> {
        let secret = self.interpolate(&share_of);
        if commitments.starts_with(&commit(&secret)) {
            return Some(secret);
        }
        let wrong = Commitments::decode(commitments)?.wrong_holders(&self.holders, &share_of, rng);
        self.wrong.extend(&wrong);
        let mut right = self.holders.clone();
        right.retain(|holder| !self.wrong.contains(holder));
        // A holder that was wrong about another secret may still be needed for this one.
        if right.len() < self.threshold {
            right.clone_from(&self.holders);
            right.retain(|holder| !wrong.contains(holder));
        }
        if right.len() < self.threshold {
            return None;
        }
        self.weights = weights(&right);
        Some(self.interpolate(&share_of))
    }

    fn interpolate(&self, share_of: impl Fn(usize) -> Scalar) -> Scalar {
        self.weights.iter().map(|(holder, weight)| share_of(*holder) * weight).sum()
    }
}

/// Each holder with its weight in the interpolation of the value at zero.
fn weights(holders: &[usize]) -> Vec<(usize, Scalar)> {
    let points = Vec::from_iter(holders.iter().map(|holder| point(*holder)));
    let denominator = |own: &Scalar| {
        let others = points.iter().filter(|other| other.as_bytes() != own.as_bytes());
        others.fold(*own, |product, other| product * (other - own))
    };
    let mut inverses = Vec::from_iter(points.iter().map(denominator));
    Scalar::batch_invert(&mut inverses);
    let all: Scalar = points.iter().product();
    iter::zip(holders, inverses).map(|(holder, inverse)| (*holder, inverse * all)).collect()
}

struct Commitments {
    points: Vec<Point>,
    /// Of 1, 2, 3 and so on.
    inverses: Vec<Scalar>,
}

impl Commitments {
    fn decode(bytes: &[u8]) -> Option<Self> {
        let points = Point::decode_batch(bytes.as_chunks().0)?;
        let mut inverses = Vec::from_iter((0..points.len()).map(point));
        Scalar::batch_invert(&mut inverses);
        Some(Self { points, inverses })
    }

    /// Checks a random combination of the shares, and bisects if that fails.
    fn wrong_holders(
        &self,
        holders: &[usize],
        share_of: &impl Fn(usize) -> Scalar,
        rng: &mut impl CryptoRngCore,
    ) -> Vec<usize> {
        let mut share = Scalar::ZERO;
        let mut factors = vec![Scalar::ZERO; self.points.len()];
        for holder in holders {
            let mut term = Scalar::random(rng);
            let mut falling = point(*holder);
            share += term * share_of(*holder);
            for (factor, inverse) in iter::zip(&mut factors, &self.inverses) {
                *factor += term;
                term *= falling * inverse;
                falling -= Scalar::ONE;
            }
        }
        let expected = Point::vartime_sum_of_products(factors, &self.points);
        match holders.split_at(holders.len() / 2) {
            _ if Point::mul_base(&share) == expected => Vec::new(),
            ([], only) => only.into(),
            (left, right) => {
                [left, right].map(|half| self.wrong_holders(half, share_of, rng)).concat()
            }
        }
    }
}

fn point(position: usize) -> Scalar {
    Scalar::from(position as u64 + 1)
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha20Rng;
    use rand_core::SeedableRng;

    use super::*;

    #[test]
    fn commitments_fit_only_if_every_share_is_on_the_polynomial() {
        let rng = &mut ChaCha20Rng::seed_from_u64(2);
        for (threshold, holders) in [(2, 2), (4, 9), (9, 9)] {
            let polynomial = Polynomial::random(threshold, rng);
            let shares = polynomial.shares().take(holders);
            let mut all = polynomial.commitments();
            all.extend(shares.flat_map(|share| commit(&scalar_at(&share, 0))));
            let mut fit = |all: &[u8]| {
                let (coefficients, shares) = all.split_at(threshold * BYTES);
                commitments_fit(coefficients, shares, rng)
            };
            assert!(fit(&all));
            for index in 0..threshold + holders {
                let mut changed = all.clone();
                changed[index * BYTES..][..BYTES].copy_from_slice(&commit(&Scalar::ONE));
                assert!(!fit(&changed), "{index}");
            }
        }
    }

    #[test]
    fn a_secret_survives_wrong_shares_while_a_threshold_is_right() {
        let rng = &mut ChaCha20Rng::seed_from_u64(1);
        let polynomial = Polynomial::random(4, rng);
        let shares = Vec::from_iter(polynomial.shares().take(9).flatten());
        for (wrong, is_recovered) in
            [(&[][..], true), (&[8], true), (&[1, 3], true), (&[1, 3, 7], false)]
        {
            let share_of = |holder| {
                scalar_at(&shares, holder) + Scalar::from(u8::from(wrong.contains(&holder)))
            };
            let mut recovery = Recovery::new(vec![1, 2, 3, 5, 7, 8], 4).unwrap();
            let secret = recovery.secret(&polynomial.commitments(), share_of, rng);
            assert_eq!(secret.as_ref(), is_recovered.then_some(polynomial.secret()), "{wrong:?}");
            assert_eq!(Vec::from_iter(recovery.wrong), wrong);
        }
        let one_short = Recovery::new(vec![0, 1, 2], 3).unwrap();
        assert_ne!(
            &one_short.interpolate(|holder| scalar_at(&shares, holder)),
            polynomial.secret()
        );
    }
}

//! Checks many Ed25519 signatures with one multiscalar multiplication.
//!
//! A signature `(R, s)` of the key `A` holds if `8*(R + h*A - s*B)` is the identity, where `h` is the
//! hash of `R`, `A` and the message. That is the equation of RFC 8032, section 5.1.7. The factor 8 makes
//! a signature hold in a batch exactly when it holds alone.
//!
//! `A` and `R` must be canonical, and not of small order. Anyone could sign for a key of small order.

use std::collections::HashMap;
use std::sync::LazyLock;

use curve25519_dalek::constants::{ED25519_BASEPOINT_COMPRESSED, EIGHT_TORSION};
use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::traits::VartimeMultiscalarMul;
use curve25519_dalek::{EdwardsPoint, Scalar};
use rand_core::CryptoRngCore;
use sha2::{Digest, Sha512};

use crate::wide::limbs;
use crate::{Backend, PublicScalar, WideSum};

/// A sum in lanes has a fixed cost, which fewer points than this do not repay.
const FEWEST_IN_LANES: usize = 32;

/// A large batch that fails is cut into parts of this size, and such a part into single signatures.
const SIGNATURES_IN_A_PART: usize = 24;

/// A message with a signature that has not been checked.
#[derive(Clone, Debug)]
pub struct Signed {
    /// The Ed25519 key that is said to have signed.
    pub key: [u8; 32],
    /// The bytes that were signed.
    pub message: Vec<u8>,
    /// It has 64 bytes, if it is a signature at all.
    pub signature: Vec<u8>,
}

impl Backend {
    /// Says for each signature whether it holds, in variable time. The signers must not be able to predict `rng`.
    ///
    /// A batch that fails is checked again in parts. So a few forgeries leave most signatures in a batch.
    pub fn check_signatures(self, batch: &[Signed], rng: &mut impl CryptoRngCore) -> Vec<bool> {
        if self.all_hold(batch, rng) {
            return vec![true; batch.len()];
        }
        let part = match batch.len() {
            1 => return vec![false],
            ..=SIGNATURES_IN_A_PART => 1,
            _ => SIGNATURES_IN_A_PART,
        };
        batch.chunks(part).flat_map(|part| self.check_signatures(part, rng)).collect()
    }

    /// Whether every signature holds. The signers must not be able to predict `rng`.
    pub fn all_hold(self, batch: &[Signed], rng: &mut impl CryptoRngCore) -> bool {
        let Some(Terms { scalars, points }) = weighted_terms(batch, rng) else { return false };
        match self {
            Self::Lanes(lanes) if points.len() >= FEWEST_IN_LANES => {
                let Some(points) = lanes.decode_ed25519(&points) else { return false };
                let scalars = Vec::from_iter(scalars.into_iter().map(PublicScalar::encode));
                lanes.has_small_order(&lanes.sum_of_products(&scalars, &[&points]))
            }
            _ => {
                let scalars = scalars.into_iter().map(Scalar::from);
                let points = points.into_iter().map(|point| CompressedEdwardsY(point).decompress());
                let sum = EdwardsPoint::optional_multiscalar_mul(scalars, points);
                sum.is_some_and(|sum| sum.is_small_order())
            }
        }
    }
}

/// A sum of products whose points are not yet decoded.
#[derive(Default)]
struct Terms {
    scalars: Vec<PublicScalar>,
    points: Vec<[u8; 32]>,
}

/// The sum of `z*(R + h*A - s*B)` with a random `z` for each signature, or `None` if one is malformed.
///
/// Signatures of one key share its term, and all share that of `B`.
fn weighted_terms(batch: &[Signed], rng: &mut impl CryptoRngCore) -> Option<Terms> {
    let mut terms = Terms::default();
    let mut shared = HashMap::<[u8; 32], WideSum<PublicScalar>>::new();
    for Signed { key, message, signature } in batch {
        let ([r, s], []) = signature.as_chunks() else { return None };
        let s = PublicScalar::decode(s)?;
        if !is_acceptable(key) || !is_acceptable(r) {
            return None;
        }
        let hash = Sha512::new().chain_update(r).chain_update(key).chain_update(message).finalize();
        let h = PublicScalar::from_uniform_bytes(&hash.into());
        let z = PublicScalar::random_weight(rng);

        terms.scalars.push(z);
        terms.points.push(*r);
        shared.entry(*key).or_default().add_product(z, h);
        shared.entry(ED25519_BASEPOINT_COMPRESSED.0).or_default().add_product(z, -s);
    }
    for (point, sum) in shared {
        terms.scalars.push(sum.reduce());
        terms.points.push(point);
    }
    Some(terms)
}

/// Whether the encoding's `y` is below `p`, and is not that of a point of small order.
fn is_acceptable(encoding: &[u8; 32]) -> bool {
    static SMALL_ORDER: LazyLock<[[u64; 4]; 8]> =
        LazyLock::new(|| EIGHT_TORSION.map(|point| y_of(point.compress().as_bytes())));
    let y = y_of(encoding);
    let is_past_p = matches!(y, [lowest, u64::MAX, u64::MAX, TOP_OF_P] if lowest >= BOTTOM_OF_P);
    !is_past_p && !SMALL_ORDER.contains(&y)
}

/// The lowest and the highest word of `p = 2^255 - 19`.
const BOTTOM_OF_P: u64 = u64::MAX - 18;
const TOP_OF_P: u64 = u64::MAX >> 1;

/// An encoding without the sign of `x`, which is its top bit.
fn y_of(encoding: &[u8; 32]) -> [u64; 4] {
    let mut words = limbs(encoding);
    words[3] &= u64::MAX >> 1;
    words
}

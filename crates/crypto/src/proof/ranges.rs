//! Bounds wires with one Bulletproof, for circuits that ask for it.
//!
//! Each such wire has a commitment `W_i = w_i*G + s_i*Q`. The Bulletproof shows that `W_i` and
//! `max*G - W_i` both hold `n`-bit values, and a third equation ties `W_i` to its wire:
//!
//! ```text
//! (3)  x * sum d_i*W_i + T = (sum d_i*f_i)*G + z_s*Q
//! ```
//!
//! It is not folded into (2), where `z_s` would let a client hide a multiple of `Q` in an element.
//!
//! On the wire, after the Sigma proof: `W_1 .. W_r, T, z_s`, and the Bulletproof.

use std::iter;

use heli_group::{Point, PublicScalar, RangeProof, Scalar, inner_product};
use merlin::Transcript;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use super::challenges::Messages;
use super::transcript::{Combiners, Nonces, StatementBound, WiresBound};
use crate::circuit::Ranges;
use crate::group::{G, Q, decode_point, decode_points, decode_public_scalar, encode_points};
use crate::{DecodeError, InvalidProof};

/// Computes the Pedersen commitment `value*G + blinding*Q`.
fn commit(value: Scalar, blinding: Scalar) -> Point {
    Point::sum_of_products([value, blinding], [*G, *Q])
}

pub(super) struct RangeProver<'a> {
    ranges: &'a Ranges,
    /// `s_1 .. s_r`
    blindings: Zeroizing<Vec<Scalar>>,
    r_s: Zeroizing<Scalar>,
    /// `W_1 .. W_r`, and then `T`.
    points: Vec<u8>,
    bulletproof: RangeProof,
}

impl<'a> RangeProver<'a> {
    /// Absorbs each `W_i`, and makes the Bulletproof, unless there are no ranges.
    pub(super) fn commit(
        ranges: &'a Ranges,
        wires: &[u64],
        transcript: &mut StatementBound,
        nonces: &mut Nonces,
    ) -> Option<Self> {
        if ranges.wires.is_empty() {
            return None;
        }
        let values = Zeroizing::new(Vec::from_iter(ranges.wires.iter().map(|wire| wires[*wire])));
        let blindings = nonces.draw(values.len());
        let r_s = Zeroizing::new(nonces.draw(1)[0]);
        let commit_to = |(value, s): (&u64, &Scalar)| commit(Scalar::from(*value), *s);
        let points =
            encode_points(&Vec::from_iter(iter::zip(&*values, &*blindings).map(commit_to)));
        let bulletproof = ranges.generators().vartime_prove(
            &mut transcript.commit_values(&points),
            &Zeroizing::new(ranges.sides(&values, u64::wrapping_sub)),
            &Zeroizing::new(ranges.sides(&blindings, |_, s| -s)),
            &mut nonces.0,
        );
        Some(Self { ranges, blindings, r_s, points, bulletproof })
    }

    /// Absorbs `T = (sum d_i*a_i)*G + r_s*Q`.
    pub(super) fn link(&mut self, d: &[Scalar], a: &[Scalar], transcript: &mut WiresBound) {
        let t = commit(self.ranges.fold(d, a), *self.r_s).encode();
        transcript.commit_values_link(&t);
        self.points.extend(t);
    }

    pub(super) fn respond(self, d: &[Scalar], x: &Scalar) -> Vec<u8> {
        let z_s = x * inner_product(iter::zip(d, self.blindings.iter().copied())) + *self.r_s;
        [&self.points[..], z_s.as_bytes(), &self.bulletproof.encode()].concat()
    }
}

/// The decoded end of a report whose circuit has ranges.
pub(super) struct RangeClaim {
    /// `W_1 .. W_r`
    commitments: Vec<Point>,
    t: Point,
    z_s: PublicScalar,
    bulletproof: RangeProof,
    transcript: Transcript,
}

impl RangeClaim {
    /// Reads the words of a proof's ranges, if it has any.
    pub(super) fn decode(
        ranges: &Ranges,
        messages: &Messages,
    ) -> Result<Option<Box<Self>>, DecodeError> {
        let words = messages.ranges.split_at(ranges.wires.len());
        let (commitments, [t, z_s, bulletproof @ ..]) = words else {
            return Ok(None);
        };
        Ok(Some(Box::new(Self {
            commitments: decode_points(commitments)?,
            t: decode_point(t)?,
            z_s: decode_public_scalar(z_s)?,
            bulletproof: RangeProof::decode(bulletproof.as_flattened())
                .ok_or(DecodeError::Scalar)?,
            transcript: messages.fork(),
        })))
    }

    /// Checks equation (3) and the Bulletproof.
    ///
    /// The library cannot verify in batches, so this is most of what such a report costs.
    pub(super) fn vartime_verify(
        &self,
        ranges: &Ranges,
        f: &[PublicScalar],
        c: &Combiners<PublicScalar>,
        x: PublicScalar,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(), InvalidProof> {
        let on_commitments = c.values.iter().map(|d| x * *d);
        let error = Point::vartime_sum_of_products(
            on_commitments.chain([-ranges.fold(&c.values, f), -self.z_s]).map(Scalar::from),
            self.commitments.iter().chain([&*G, &*Q]),
        );
        if !(error + self.t).is_identity() {
            return Err(InvalidProof);
        }
        let sides = ranges.sides(&self.commitments, |max, lower| {
            Point::vartime_sum_of_products([Scalar::from(max)], [*G]) - lower
        });
        let transcript = &mut self.transcript.clone();
        let holds = ranges.generators().vartime_verify(&self.bulletproof, transcript, &sides, rng);
        if holds { Ok(()) } else { Err(InvalidProof) }
    }
}

#[cfg(test)]
#[path = "ranges_tests.rs"]
mod tests;

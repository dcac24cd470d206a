//! One more equation, for a report of a committed record or for a release to a collector.
//!
//! A record is `D = sum w_i*U_i + s*Q`, and (4) shows that it holds the report's wires.
//!
//! A re-encrypted release has `s_j*Y` added to each element, and comes with `E_j = s_j*P`. (5) shows
//! that `z*Y`, which the verifier takes off `R`, is what the collector will take off the elements.
//!
//! ```text
//! (4)  x*D + T = sum f_i*U_i + z*Q
//! (5)  x * sum c_j*E_j + T = z*P
//! ```
//!
//! On the wire, at the very end: `D` or `E_1 .. E_n`, then `T` and `z`.

use std::iter;

use heli_group::{Point, PublicScalar, Scalar, inner_product};
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use super::Statement;
use super::transcript::{Combiners, StatementBound, WiresBound};
use crate::circuit::ProofExtension;
use crate::group::{
    HALF, P, Q, WORD, decode_point, decode_points, decode_public_scalar, encode_points,
};
use crate::{Canonical, Circuit, DecodeError, Key, Round};

/// `D`, and its `s`. That follows from the key, so a client need not keep it.
pub(crate) fn record(round: &Round, key: &Key, wires: &[u64]) -> (Point, Zeroizing<Scalar>) {
    let seed =
        Canonical::new("record blinding").bytes(round.task).bytes(&round.id).bytes(key.encode());
    let s = Zeroizing::new(Zeroizing::new(seed).to_scalar());
    let wires = Zeroizing::new(Vec::from_iter(wires.iter().map(|wire| Scalar::from(*wire))));
    (commit(&round.circuit, &wires, &s), s)
}

fn commit(circuit: &Circuit, wires: &[Scalar], blinding: &Scalar) -> Point {
    let bases = circuit.generators().wires.iter().chain([&*Q]);
    Point::sum_of_products(wires.iter().chain([blinding]), bases)
}

pub(super) struct ExtensionProver {
    extension: ProofExtension,
    /// `s`, or `s_1 .. s_n`
    blindings: Zeroizing<Vec<Scalar>>,
    /// `D` or each `E_j`, and later `T`.
    points: Vec<u8>,
}

impl ExtensionProver {
    /// Re-encrypts the elements, given as their `halves`, if that is what the circuit adds.
    pub(super) fn begin(
        statement: &Statement,
        key: &Key,
        wires: &[u64],
        halves: &mut [Point],
        rng: &mut impl CryptoRngCore,
    ) -> Option<Self> {
        let extension = statement.circuit.extension?;
        let (points, blindings) = match extension {
            ProofExtension::Record => {
                let (record, s) = record(statement.round, key, wires);
                (vec![record], Zeroizing::new(vec![*s]))
            }
            ProofExtension::Reencryption(collector) => {
                let s = Zeroizing::new(Vec::from_iter(halves.iter().map(|_| Scalar::random(rng))));
                iter::zip(halves, &*s).for_each(|(half, s)| *half += *HALF * s * collector.0);
                (s.iter().map(|s| s * *P).collect(), s)
            }
        };
        Some(Self { extension, blindings, points: encode_points(&points) })
    }

    pub(super) fn bind(&self, transcript: &mut StatementBound) {
        transcript.commit_extension(&self.points);
    }

    /// Absorbs `T` for the nonce `r`, and returns what to add to `R`.
    pub(super) fn link(
        &mut self,
        circuit: &Circuit,
        a: &[Scalar],
        r: &Scalar,
        transcript: &mut WiresBound,
    ) -> Point {
        let (t, shift) = match self.extension {
            ProofExtension::Record => (commit(circuit, a, r), Point::default()),
            ProofExtension::Reencryption(collector) => (r * *P, r * collector.0),
        };
        let t = t.encode();
        transcript.commit_extension_link(&t);
        self.points.extend(t);
        shift
    }

    pub(super) fn respond(self, c: &Combiners, r: &Scalar, x: &Scalar) -> Vec<u8> {
        let s = match self.extension {
            ProofExtension::Record => self.blindings[0],
            ProofExtension::Reencryption(_) => {
                inner_product(iter::zip(&c.elements, self.blindings.iter().copied()))
            }
        };
        [&self.points[..], (x * s + r).as_bytes()].concat()
    }
}

pub(crate) struct ExtensionClaim {
    pub(super) extension: ProofExtension,
    /// `D`, or `E_1 .. E_n`
    pub(crate) points: Vec<Point>,
    pub(super) t: Point,
    pub(super) z: PublicScalar,
}

impl ExtensionClaim {
    /// Takes [`ProofExtension::word_count`] words.
    pub(super) fn decode(
        circuit: &Circuit,
        words: &[[u8; WORD]],
    ) -> Result<Option<Box<Self>>, DecodeError> {
        let (Some(extension), [points @ .., t, z]) = (circuit.extension, words) else {
            return Ok(None);
        };
        let points = decode_points(points)?;
        Ok(Some(Box::new(Self {
            extension,
            points,
            t: decode_point(t)?,
            z: decode_public_scalar(z)?,
        })))
    }
}

#[cfg(test)]
#[path = "extension_tests.rs"]
mod tests;

//! From a proof's bytes to its points, its scalars and its challenges.

use std::iter;

use heli_group::{Backend, PublicPoints, PublicScalar};

use super::Statement;
use super::challenges::{Challenges, Messages};
use super::extension::ExtensionClaim;
use super::ranges::RangeClaim;
use super::transcript::{Combiners, PROTOCOL};
use crate::group::decode_public_scalar;
use crate::{Circuit, DecodeError, EncodedCommitment};

/// This many proofs fill the lanes. One bad point has them all decoded again, so there are no more.
const DECODED_TOGETHER: usize = 8;

/// A ciphertext and its proof as they arrived, with what they are about.
pub(crate) struct EncodedClaim<'a> {
    pub(crate) statement: &'a Statement<'a>,
    pub(crate) commitment: &'a EncodedCommitment,
    pub(crate) bytes: &'a [u8],
}

/// A decoded ciphertext and proof, with the challenges that its statement gives.
pub(crate) struct Claim {
    /// `K, C_1 .. C_n, B, A, R_0 .. R_(d-1)`. A sum of reports takes those before `B`.
    pub(crate) points: PublicPoints,
    /// The encoding of `C_1 .. C_n`.
    pub(crate) ciphertext: Vec<u8>,
    pub(super) f: Vec<PublicScalar>,
    pub(super) z_b: PublicScalar,
    pub(super) z_k: PublicScalar,
    pub(super) ranges: Option<Box<RangeClaim>>,
    pub(crate) extension: Option<Box<ExtensionClaim>>,
    /// The weight of each folded gate.
    pub(super) y: Vec<PublicScalar>,
    pub(super) c: Combiners<PublicScalar>,
    pub(super) x: PublicScalar,
}

impl Claim {
    pub(crate) fn decode(
        statement: &Statement,
        commitment: &EncodedCommitment,
        bytes: &[u8],
    ) -> Result<Self, DecodeError> {
        Self::decode_batch(&[EncodedClaim { statement, commitment, bytes }]).remove(0)
    }

    /// Answers for each claim, in order. If there are several, they must be reports of one round.
    pub(crate) fn decode_batch(batch: &[EncodedClaim]) -> Vec<Result<Self, DecodeError>> {
        let check_length = |claim: &EncodedClaim| {
            DecodeError::check_length(claim.bytes, claim.statement.circuit.report_len())
        };
        let whole = Vec::from_iter(batch.iter().filter(|claim| check_length(claim).is_ok()));
        let mut decoded = whole.chunks(DECODED_TOGETHER).flat_map(Self::decode_together);
        let answer = |claim| {
            check_length(claim)?;
            decoded.next().expect("each claim of the right length has an answer")
        };
        batch.iter().map(answer).collect()
    }

    fn decode_together(batch: &[&EncodedClaim]) -> Vec<Result<Self, DecodeError>> {
        let circuit = batch[0].statement.circuit;
        let messages = Vec::from_iter(
            batch.iter().map(|claim| Messages::new(claim.statement, claim.commitment, claim.bytes)),
        );
        let scripts = Vec::from_iter(messages.iter().map(Messages::script));
        let challenges = Backend::current().challenges(PROTOCOL, &scripts);
        let encodings = Vec::from_iter(messages.iter().map(Messages::key_and_points));
        let points = PublicPoints::decode_each(&encodings);

        let assemble = |(messages, (challenges, points)): (&Messages, (Vec<u8>, _))| {
            Self::assemble(circuit, messages, Challenges::read(circuit, &challenges), points)
        };
        iter::zip(&messages, iter::zip(challenges, points)).map(assemble).collect()
    }

    fn assemble(
        circuit: &Circuit,
        messages: &Messages,
        Challenges { y, c, x }: Challenges,
        points: Option<PublicPoints>,
    ) -> Result<Self, DecodeError> {
        let [f @ .., z_b, z_k] = messages.scalars else {
            unreachable!("report_len counts these words");
        };
        Ok(Self {
            extension: ExtensionClaim::decode(circuit, messages.extension)?,
            ranges: RangeClaim::decode(&circuit.ranges, messages)?,
            f: f.iter().map(decode_public_scalar).collect::<Result<_, _>>()?,
            z_b: decode_public_scalar(z_b)?,
            z_k: decode_public_scalar(z_k)?,
            points: points.ok_or(DecodeError::Point)?,
            ciphertext: messages.ciphertext().to_vec(),
            y,
            c,
            x,
        })
    }
}

#[cfg(test)]
impl Claim {
    /// Adds `shift` to one of its points, and leaves the challenges as they are.
    pub(super) fn shift(&mut self, place: usize, shift: heli_group::Point) {
        let mut points = self.points.to_points();
        points[place] += shift;
        self.points = points.iter().collect();
    }
}

use curve25519_dalek::{RistrettoPoint, Scalar};

use super::Statement;
use super::transcript::{Combiners, StatementBound};
use crate::group::{WORD, decode_point, decode_scalar};
use crate::{DecodeError, EncodedCommitment, KeyCommitment};

/// A decoded ciphertext and proof, with the challenges that its statement gives.
pub(crate) struct Claim {
    /// `K`
    pub(crate) commitment: KeyCommitment,
    /// `C_1 .. C_n`
    pub(crate) elements: Vec<RistrettoPoint>,
    /// The encoding of `elements`.
    pub(crate) ciphertext: Vec<u8>,
    pub(super) b: RistrettoPoint,
    pub(super) a: RistrettoPoint,
    pub(super) r: RistrettoPoint,
    pub(super) f: Vec<Scalar>,
    pub(super) z_b: Scalar,
    pub(super) z_k: Scalar,
    pub(super) c: Combiners,
    pub(super) x: Scalar,
}

impl Claim {
    pub(crate) fn decode(
        statement: &Statement,
        commitment: &EncodedCommitment,
        bytes: &[u8],
    ) -> Result<Self, DecodeError> {
        DecodeError::check_length(bytes, statement.circuit.report_len())?;
        let (words, _) = bytes.as_chunks::<WORD>();
        let (elements, proof) = words.split_at(statement.circuit.element_count());
        let [b, a, r, f @ .., z_b, z_k] = proof else {
            unreachable!("report_len counts these five words");
        };

        let ciphertext = elements.as_flattened();
        let (c, transcript) = StatementBound::new(statement, commitment, ciphertext).commit(b, a);
        Ok(Self {
            f: f.iter().map(decode_scalar).collect::<Result<_, _>>()?,
            z_b: decode_scalar(z_b)?,
            z_k: decode_scalar(z_k)?,
            commitment: commitment.decode()?,
            elements: elements.iter().map(decode_point).collect::<Result<_, _>>()?,
            ciphertext: ciphertext.to_vec(),
            b: decode_point(b)?,
            a: decode_point(a)?,
            r: decode_point(r)?,
            c,
            x: transcript.challenge(r),
        })
    }
}

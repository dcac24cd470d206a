use curve25519_dalek::RistrettoPoint;

use crate::group::{WORD, decode_point, encode_points};
use crate::{DecodeError, KeyCommitment, Mask, Round, TotalsNotFound, VerifiedReport, dlog};

/// The sum of some reports' ciphertexts, and of their key commitments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregate {
    commitment: KeyCommitment,
    elements: Vec<RistrettoPoint>,
}

impl Aggregate {
    pub fn empty(round: &Round) -> Self {
        Self {
            commitment: KeyCommitment::default(),
            elements: vec![RistrettoPoint::default(); round.bases.len()],
        }
    }

    pub fn add(&mut self, report: &VerifiedReport) {
        let claim = report.claim();
        self.add_points(claim.commitment, &claim.elements);
    }

    pub fn merge(&mut self, other: &Self) {
        self.add_points(other.commitment, &other.elements);
    }

    fn add_points(&mut self, commitment: KeyCommitment, elements: &[RistrettoPoint]) {
        self.commitment = self.commitment + commitment;
        for (sum, element) in self.elements.iter_mut().zip(elements) {
            *sum += element;
        }
    }

    /// The commitment to the sum of the participants' whole keys.
    pub fn commitment(&self) -> KeyCommitment {
        self.commitment
    }

    /// Removes every key holder's mask, and finds the total of each of the circuit's outputs.
    pub fn open(
        mut self,
        round: &Round,
        masks: &[Mask],
        participants: u64,
    ) -> Result<Vec<u64>, TotalsNotFound> {
        for Mask(mask) in masks {
            for (element, mask) in self.elements.iter_mut().zip(mask) {
                *element -= mask;
            }
        }
        dlog::vartime_totals(&round.circuit, &self.elements, participants)
    }

    pub fn encode(&self) -> Vec<u8> {
        encode_points([&self.commitment.0].into_iter().chain(&self.elements))
    }

    pub fn decode(round: &Round, bytes: &[u8]) -> Result<Self, DecodeError> {
        DecodeError::check_length(bytes, (1 + round.bases.len()) * WORD)?;
        let (points, _) = bytes.as_chunks();
        Ok(Self {
            commitment: KeyCommitment(decode_point(&points[0])?),
            elements: points[1..].iter().map(decode_point).collect::<Result<_, _>>()?,
        })
    }
}

//! A client's ciphertext and proof, from encryption to verification.

use std::iter;

use rand_core::CryptoRngCore;

use crate::proof::{self, Claim, EncodedClaim, Statement, Subject};
use crate::{DecodeError, EncodedCommitment, InvalidProof, Key, Round, Slot, Witness};

impl Round {
    /// Encrypts `witness` and proves it valid, in constant time.
    ///
    /// Two reports under one key for one round reveal the difference of their values, so the
    /// caller must save the result and never call this again for the round.
    ///
    /// # Panics
    /// If another circuit assigned `witness`.
    pub fn encrypt(
        &self,
        key: &Key,
        slot: Slot,
        witness: &Witness,
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        assert_eq!(witness.0.len(), self.circuit.wire_count());
        proof::prove(&self.statement(slot), key, &witness.0, rng)
    }

    /// The hiding commitment that this round's report of `witness` would carry.
    ///
    /// Two of them for one round would show the difference of their values.
    pub fn record(&self, key: &Key, witness: &Witness) -> [u8; 32] {
        proof::record(self, key, &witness.0).0.encode()
    }

    pub(crate) fn statement(&self, slot: Slot) -> Statement<'_> {
        Statement { round: self, circuit: &self.circuit, subject: Subject::Report(slot) }
    }
}

/// A report as it arrived, with what the verifier knows of its client.
pub struct EncodedReport<'a> {
    /// The client's slot.
    pub slot: Slot,
    /// It must come from the verifier's own record of `slot`.
    pub commitment: EncodedCommitment,
    /// The ciphertext and its proof.
    pub bytes: &'a [u8],
}

/// A report that is well-formed, and not yet known to be valid.
pub struct Report {
    slot: Slot,
    claim: Claim,
}

impl Report {
    /// `commitment` must come from the verifier's own record of `slot`.
    pub fn decode(
        round: &Round,
        slot: Slot,
        commitment: &EncodedCommitment,
        bytes: &[u8],
    ) -> Result<Self, DecodeError> {
        let claim = Claim::decode(&round.statement(slot), commitment, bytes)?;
        Ok(Self { slot, claim })
    }

    /// Answers for each report as [`Self::decode`] would, and sooner, because they share their hashing.
    pub fn decode_batch(round: &Round, batch: &[EncodedReport]) -> Vec<Result<Self, DecodeError>> {
        let statements = Vec::from_iter(batch.iter().map(|report| round.statement(report.slot)));
        let mut claims = Vec::with_capacity(batch.len());
        for (EncodedReport { commitment, bytes, .. }, statement) in iter::zip(batch, &statements) {
            claims.push(EncodedClaim { statement, commitment, bytes });
        }
        let answers = iter::zip(batch, Claim::decode_batch(&claims));
        answers.map(|(report, claim)| Ok(Self { slot: report.slot, claim: claim? })).collect()
    }

    /// The [record](Round::record) in the `bytes` of a report whose circuit is tied to one.
    pub fn record_in(bytes: &[u8]) -> Option<&[u8; 32]> {
        bytes.as_chunks().0.iter().nth_back(2)
    }
}

/// Checks reports decoded for `round`, in variable time, and answers for each in order.
///
/// `rng` weights the equations, so the provers must not be able to predict it.
pub fn verify_batch(
    round: &Round,
    reports: Vec<Report>,
    rng: &mut impl CryptoRngCore,
) -> Vec<Result<VerifiedReport, InvalidProof>> {
    let claims = reports.iter().map(|report| &report.claim);
    let verdicts = proof::vartime_verify(round, &round.circuit, claims, rng);
    let answers = verdicts.into_iter().zip(reports);
    answers.map(|(verdict, report)| verdict.map(|()| VerifiedReport(report))).collect()
}

/// A report whose proof holds. Nothing else can be added to an [`Aggregate`](crate::Aggregate).
pub struct VerifiedReport(Report);

impl VerifiedReport {
    /// The slot of the client that made it.
    pub fn slot(&self) -> Slot {
        self.0.slot
    }

    /// The encoded elements, without the proof.
    pub fn ciphertext(&self) -> &[u8] {
        &self.0.claim.ciphertext
    }

    pub(crate) fn claim(&self) -> &Claim {
        &self.0.claim
    }
}

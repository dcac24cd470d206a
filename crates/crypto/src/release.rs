//! A key holder's mask for one round and one set of slots.

use curve25519_dalek::RistrettoPoint;
use rand_core::CryptoRngCore;

use crate::proof::{self, Claim, Statement, Subject};
use crate::{Circuit, Key, KeyCommitment, ReleaseError, Round, SlotSet};

impl Round {
    /// Encodes the mask of `key_sum`, a holder's shares summed over `set`, with its proof.
    ///
    /// Releases for two sets in one round reveal the sum over their difference, so the caller
    /// must save the result and never release the round again.
    pub fn release(&self, key_sum: &Key, set: &SlotSet, rng: &mut impl CryptoRngCore) -> Vec<u8> {
        let circuit = self.circuit.for_release();
        proof::prove(&statement(self, &circuit, set), key_sum, &[], rng)
    }
}

/// `M_j = k_S*H_j`, known to be right.
pub struct Mask(pub(crate) Vec<RistrettoPoint>);

impl Mask {
    /// The caller's own mask, which needs no proof.
    pub fn own(round: &Round, key_sum: &Key) -> Self {
        Self(round.bases.iter().map(|base| key_sum.0 * base).collect())
    }

    /// Checks another holder's release against the sum of its share commitments over `set`.
    pub fn verify(
        round: &Round,
        commitment: &KeyCommitment,
        set: &SlotSet,
        release: &[u8],
        rng: &mut impl CryptoRngCore,
    ) -> Result<Self, ReleaseError> {
        let circuit = round.circuit.for_release();
        let claim = Claim::decode(&statement(round, &circuit, set), &commitment.encode(), release)?;
        for verdict in proof::vartime_verify(round, &circuit, [&claim], rng) {
            verdict?;
        }
        Ok(Self(claim.elements))
    }
}

fn statement<'a>(round: &'a Round, circuit: &'a Circuit, set: &SlotSet) -> Statement<'a> {
    Statement { round, circuit, subject: Subject::Release(set.digest()) }
}

//! A key holder's mask for one round and one set of slots.

use std::{fmt, iter};

use heli_group::Point;
use rand_core::CryptoRngCore;
use subtle::{Choice, ConstantTimeGreater};
use zeroize::Zeroizing;

use crate::group::decode_points;
use crate::proof::{self, Claim};
use crate::{Circuit, DecodeError, InvalidInput, Key, KeyCommitment, ReleaseError, Round, SlotSet};

/// What one key holder adds to each total.
///
/// A mask is subtracted, so this holds each sample negated, and shifted by its bound to be at least zero.
pub struct Noise(pub(crate) Zeroizing<Vec<u64>>);

impl Noise {
    /// The noise of a circuit whose totals are exact.
    pub fn none() -> Self {
        Self(Zeroizing::default())
    }

    /// Makes the noise from one sample for each output that has noise. Each must be within its
    /// bound.
    pub fn new(circuit: &Circuit, samples: &[i64]) -> Result<Self, InvalidInput> {
        let mut samples = samples.iter();
        let mut shifted = Zeroizing::new(vec![0; circuit.output_count()]);
        let mut is_past_bound = Choice::from(0);
        for (shifted, bound) in iter::zip(&mut *shifted, &circuit.noise_bounds) {
            if *bound > 0 {
                *shifted = bound.wrapping_sub(samples.next().ok_or(InvalidInput)?.cast_unsigned());
                is_past_bound |= shifted.ct_gt(&(2 * bound));
            }
        }
        if samples.next().is_some() || is_past_bound.into() {
            return Err(InvalidInput);
        }
        Ok(Self(shifted))
    }
}

impl fmt::Debug for Noise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Noise(..)")
    }
}

impl Round {
    /// Encodes the mask of `key_sum`, a holder's shares summed over `set`, with its proof.
    ///
    /// Releases for two sets in one round reveal the sum over their difference, so the caller
    /// must save the result and never release the round again.
    pub fn release(
        &self,
        key_sum: &Key,
        set: &SlotSet,
        noise: &Noise,
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        let mut release = Vec::with_capacity(self.circuit.release_len());
        for piece in self.pieces() {
            let witness = piece.witness(noise);
            release.extend(proof::prove(&piece.statement(set), key_sum, &witness.0, rng));
        }
        release
    }
}

/// `M_j = k_S*H_j` with a key holder's noise, known to be right.
pub struct Mask {
    pub(crate) elements: Vec<Point>,
    /// Each `E_j`, if it is re-encrypted.
    pub(crate) ephemerals: Vec<Point>,
}

impl Mask {
    /// The caller's own mask, which needs no proof. It is never re-encrypted.
    pub fn own(round: &Round, key_sum: &Key, noise: &Noise) -> Self {
        let mut elements = Vec::with_capacity(round.element_count());
        for piece in round.unproved_pieces() {
            elements.extend(proof::encrypt(&piece.round, key_sum, &piece.witness(noise).0));
        }
        Self { elements, ephemerals: Vec::new() }
    }

    /// Checks another holder's release against the sum of its share commitments over `set`.
    pub fn verify(
        round: &Round,
        commitment: &KeyCommitment,
        set: &SlotSet,
        release: &[u8],
        rng: &mut impl CryptoRngCore,
    ) -> Result<Self, ReleaseError> {
        DecodeError::check_length(release, round.circuit.release_len())?;
        let commitment = commitment.encode();
        let mut mask = Self { elements: Vec::new(), ephemerals: Vec::new() };
        let mut rest = release;
        for piece in round.pieces() {
            let circuit = &piece.round.circuit;
            let bytes = rest.split_off(..circuit.report_len()).expect("release_len counts it");
            let claim = Claim::decode(&piece.statement(set), &commitment, bytes)?;
            for verdict in proof::vartime_verify(&piece.round, circuit, [&claim], rng) {
                verdict?;
            }
            mask.elements.extend(decode_points(claim.ciphertext.as_chunks().0)?);
            if let Some(extension) = claim.extension {
                mask.ephemerals.extend(extension.points);
            }
        }
        Ok(mask)
    }
}

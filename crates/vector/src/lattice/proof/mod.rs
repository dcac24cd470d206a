//! The proof that an upload's plaintext is short. `docs/vector-protocol.md` has the argument.
//!
//! The plaintext is `v = c - A*s`. The ciphertext and the key holders' seeds fix it, so a client needs
//! no commitment to it. The proof has three parts:
//!
//! - `projection` shrinks `v` to 256 numbers `y = R*v`, which are short only if `v` is.
//! - `link` ties a commitment to `y` to the ciphertext, with one small answer from each decryptor.
//! - `relations` lists what the committed numbers must satisfy. `prover` and `verifier` are a Sigma
//!   protocol for that list.

mod link;
mod message;
mod projection;
mod prover;
mod relations;
mod transcript;
mod verifier;

use std::iter;

use heli_crypto::Slot;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

pub use self::link::answer_query;
use self::message::PROOF_LEN;
pub use self::prover::Seeds;
use self::relations::Limits;
use self::transcript::Transcript;
pub use self::verifier::{InvalidProof, Unconfirmed};
use super::gaussian;
use super::key::{Secret, Seed};
use super::parameters::Parameters;
use super::ring::DEGREE;
use super::round::Round;
use crate::keystream::Keystream;
use crate::{Encoding, NormEncoding};

impl Parameters {
    /// The size in bytes of each part of an upload: the ciphertext's chunks, and then any proof.
    pub fn part_lens(&self) -> impl Iterator<Item = usize> {
        let proof = matches!(self.encoding, Encoding::Norm(_)).then_some(PROOF_LEN);
        (0..self.chunk_count()).map(|chunk| self.chunk_len(chunk)).chain(proof)
    }
}

/// A round of a task with a norm, in which every upload has a proof.
#[derive(Clone, Copy)]
pub struct NormRound {
    round: Round,
    encoding: NormEncoding,
}

impl Round {
    /// The same round, if its task has a norm.
    pub fn with_norm(self) -> Option<NormRound> {
        match self.parameters.encoding {
            Encoding::Levels(_) => None,
            Encoding::Norm(encoding) => Some(NormRound { round: self, encoding }),
        }
    }
}

impl NormRound {
    /// How a client's values become words.
    pub fn encoding(&self) -> NormEncoding {
        self.encoding
    }

    /// The parts of a client's upload, for the `words` of its vector.
    pub fn encrypt_and_prove(
        &self,
        slot: Slot,
        seeds: Seeds,
        words: &[i64],
        rng: &mut impl CryptoRngCore,
    ) -> Vec<Vec<u8>> {
        let plaintext = self.plaintext(words, rng);
        let mut parts = self.encrypt(seeds, &plaintext);
        parts.push(self.prove(slot, seeds, &parts, &plaintext, rng));
        parts
    }

    /// `v = m + e`, for the padding and then the `words`.
    pub fn plaintext(&self, words: &[i64], rng: &mut impl CryptoRngCore) -> Zeroizing<Vec<i64>> {
        let mut plaintext = Zeroizing::new(vec![0; self.round.parameters.words()]);
        plaintext[self.round.parameters.padding..].copy_from_slice(words);
        let mut stream = Keystream::random(rng);
        let mut errors = Zeroizing::new([0; DEGREE]);
        for block in plaintext.chunks_mut(DEGREE) {
            gaussian::sample(&mut stream, &mut errors);
            for (word, error) in iter::zip(block, &*errors) {
                *word = word.wrapping_add(error.cast_signed());
            }
        }
        plaintext
    }

    /// The chunks of `c = A*s + v`. Only a [`Self::plaintext`] has the errors that make this safe.
    pub fn encrypt(&self, seeds: Seeds, plaintext: &[i64]) -> Vec<Vec<u8>> {
        let secret = Secret::derive(self.round.id(), seeds.all().cloned());
        let plaintext: &[u64] = bytemuck::cast_slice(plaintext);
        let fill = |start, out: &mut [u64]| out.copy_from_slice(&plaintext[start..][..out.len()]);
        self.round.hide(&secret, fill).collect()
    }

    /// The proof that `chunks` hide a short plaintext. It holds only if they hide `plaintext`, and that is short.
    pub fn prove(
        &self,
        slot: Slot,
        seeds: Seeds,
        chunks: &[Vec<u8>],
        plaintext: &[i64],
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        let chunks = Vec::from_iter(chunks.iter().map(Vec::as_slice));
        let statement = self.statement(slot, &chunks);
        let first = statement.limits.first_wires(&statement.projection.apply(plaintext));
        prover::prove(statement, seeds, &first, rng).encode()
    }

    /// Checks all of an upload that the aggregator can check alone. `own` is its seed for the `slot`.
    ///
    /// `parts` must have the task's [lengths](Parameters::part_lens).
    pub fn verify(
        &self,
        slot: Slot,
        own: &Seed,
        parts: &[&[u8]],
    ) -> Result<Unconfirmed, InvalidProof> {
        if !parts.iter().map(|part| part.len()).eq(self.round.parameters.part_lens()) {
            return Err(InvalidProof::Malformed);
        }
        let (proof, chunks) = parts.split_last().ok_or(InvalidProof::Malformed)?;
        let proof = message::Proof::decode(proof).ok_or(InvalidProof::Malformed)?;
        verifier::verify(self.statement(slot, chunks), own, &proof)
    }

    fn statement<'a>(&self, slot: Slot, chunks: &'a [&'a [u8]]) -> link::Statement<'a> {
        let transcript = Transcript::new(self.round.id(), slot, chunks);
        let columns = self.round.parameters.padding + self.encoding.length();
        link::Statement {
            round: self.round,
            chunks,
            limits: Limits::new(&self.encoding, columns),
            projection: projection::Projection::new(transcript.key(), columns),
            transcript,
        }
    }
}

#[cfg(test)]
mod tests;

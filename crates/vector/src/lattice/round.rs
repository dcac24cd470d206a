//! A round's public polynomials, and encryption under them.

use std::iter;

use heli_crypto::{Canonical, Digest};
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use super::gaussian;
use super::key::Secret;
use super::packing::{GROUP, pack};
use super::parameters::{BLOCKS_PER_CHUNK, CHUNK_WORDS, Parameters};
use super::ring::{self, Coefficients, DEGREE, Factor};
use crate::keystream::Keystream;
use crate::{Words, vectorized};

/// One round of one task. A secret must encrypt once in it: two ciphertexts show their difference.
#[derive(Clone, Copy)]
pub struct Round {
    pub(super) parameters: Parameters,
    id: Digest,
}

impl Parameters {
    /// The round with this name, of the task with this digest.
    pub fn round(self, task: Digest, name: &[u8]) -> Round {
        Round {
            parameters: self,
            id: Canonical::new("vector round").bytes(task).bytes(name).digest(),
        }
    }
}

impl Round {
    /// The hash of its task and its name, from which its secrets and polynomials are derived.
    pub fn id(&self) -> Digest {
        self.id
    }

    /// Gives the ciphertext chunk by chunk. `words` are from the task's [`LevelEncoding`](crate::LevelEncoding).
    pub fn encrypt<W: Words, R: CryptoRngCore>(
        self,
        secret: &Secret,
        mut words: W,
        rng: &mut R,
    ) -> impl Iterator<Item = Vec<u8>> + use<W, R> {
        let Parameters { padding, t, .. } = self.parameters;
        let mut stream = Keystream::random(rng);
        let mut errors = Box::new(Zeroizing::new([0; DEGREE]));
        self.hide(secret, move |start, plain| {
            match start.checked_sub(padding) {
                Some(start) => words.fill(start, plain),
                None => plain.fill(0),
            }
            gaussian::sample(&mut stream, &mut errors);
            vectorized(
                #[inline(always)]
                || add_errors(plain, &errors, t),
            );
        })
    }

    /// Adds `a_b * s` to each block of a plaintext, and gives the result chunk by chunk.
    ///
    /// `fill` writes the block that starts at a word, in two's complement and with its errors.
    pub(super) fn hide<F: FnMut(usize, &mut [u64])>(
        self,
        secret: &Secret,
        mut fill: F,
    ) -> impl Iterator<Item = Vec<u8>> + use<F> {
        let count = self.parameters.words();
        let secret = Factor::new(&secret.0);
        let mut block = Box::new(Zeroizing::new([0; DEGREE]));
        let mut plain = Box::new(Zeroizing::new([0; DEGREE]));
        (0..self.parameters.chunk_count()).map(move |chunk| {
            let mut packed = Vec::with_capacity(self.parameters.chunk_len(chunk));
            for start in (chunk * CHUNK_WORDS..count).step_by(DEGREE).take(BLOCKS_PER_CHUNK) {
                let length = DEGREE.min(count - start);
                fill(start, &mut plain[..length]);
                self.mask(&secret, start / DEGREE, &mut block);
                vectorized(
                    #[inline(always)]
                    || add_signed(&mut block, &plain),
                );
                block[length..].fill(0);
                pack(&block[..length.next_multiple_of(GROUP)], &mut packed);
            }
            packed
        })
    }

    /// `a_b * s`
    pub(super) fn mask(&self, secret: &Factor, block: usize, out: &mut Coefficients) {
        self.base(block, out);
        secret.multiply(out);
    }

    /// The values of `a_b` at the roots. They are as uniform as its coefficients.
    pub(super) fn base(&self, block: usize, out: &mut Coefficients) {
        let key = Canonical::new("vector base").bytes(self.id).number(block as u64).digest();
        ring::uniform(&key.0, out);
    }
}

#[inline(always)]
fn add_errors(plain: &mut [u64], errors: &Coefficients, t: u64) {
    for (word, error) in iter::zip(plain, errors) {
        *word = error.wrapping_mul(t).wrapping_add(*word);
    }
}

#[inline(always)]
fn add_signed(block: &mut Coefficients, plain: &Coefficients) {
    for (masked, word) in iter::zip(block, plain) {
        *masked = ring::add(*masked, ring::lift(*word as i64));
    }
}

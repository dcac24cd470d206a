//! The sizes of a task's ciphertexts, and the bounds that their sums keep to.

use thiserror::Error;

use super::gaussian::{MAX_ERROR, SIGMA};
use super::packing::packed_len;
use super::ring::{BITS, DEGREE, Q};
use crate::{Encoding, LevelEncoding, NormEncoding};

pub(super) const BLOCKS_PER_CHUNK: usize = 4;
pub(super) const CHUNK_WORDS: usize = BLOCKS_PER_CHUNK * DEGREE;
/// A sum of errors passes this many of its standard deviations with a probability below 2^-86.
pub(super) const TAIL: f64 = 11.0;
/// An upload that passes the norm proof is at most this many times as long as an honest one can be.
pub(super) const PROOF_SLACK: u64 = 3;
/// Honest totals in the padding of a task with `bits` are so few that two blocks pin the key down.
const LEVEL_PADDING_BLOCKS: usize = 2;

/// The sizes of one task's ciphertexts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameters {
    pub(super) encoding: Encoding,
    /// How many words of zero come before the vector's. They are whole blocks.
    pub(super) padding: usize,
    /// The factor of each error. With `bits`, it is the modulus of the totals.
    pub(super) t: u64,
}

/// Whether ciphertexts have the padding that shows up a wrong release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseCheck {
    /// They have.
    Padded,
    /// They are in the form of the first release, which stored tasks keep.
    Unpadded,
}

/// The error for a task whose sum could overflow. It has the most clients that would fit.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Overflow {
    #[error(
        "a sum could overflow: these bits and this max_weight allow a max_clients of at most {0}"
    )]
    Values(u64),
    #[error("an exact total weight needs a lower max_weight, or a max_clients of at most {0}")]
    Weights(u64),
}

impl Parameters {
    /// Picks a modulus that holds the sum of `max_clients` vectors, with room for their errors.
    pub fn for_levels(
        encoding: LevelEncoding,
        max_clients: u64,
        check: ReleaseCheck,
    ) -> Result<Self, Overflow> {
        let modulus = |clients: u64| {
            let t = encoding.max_word().checked_mul(clients)?.checked_add(1)?;
            (t.checked_mul(reach(clients))? <= Q / 2).then_some(t)
        };
        let Some(t) = modulus(max_clients) else {
            return Err(Overflow::Values(most_clients(|clients| modulus(clients).is_some())));
        };
        let padding = match check {
            ReleaseCheck::Padded => LEVEL_PADDING_BLOCKS * DEGREE,
            ReleaseCheck::Unpadded => 0,
        };
        Ok(Self { encoding: Encoding::Levels(encoding), padding, t })
    }

    /// Sizes the ciphertexts of a task with a norm, and with at most a million clients.
    pub fn for_norm(encoding: NormEncoding, max_clients: u64) -> Result<Self, Overflow> {
        let unpadded = Self { encoding: Encoding::Norm(encoding), padding: 0, t: 1 };
        // A key holder chooses its noise, so no padding could keep it from shifting a noisy total.
        if encoding.noise().is_some() {
            return Ok(unpadded);
        }
        let has_exact_weight = |clients| reach(clients) <= encoding.half_weight_step();
        if encoding.max_weight().is_some() && !has_exact_weight(max_clients) {
            return Err(Overflow::Weights(most_clients(has_exact_weight)));
        }
        let blocks = blocks_that_pin_the_key(&encoding, max_clients);
        let padding = blocks.saturating_sub(encoding.length() / DEGREE) * DEGREE;
        Ok(Self { padding, ..unpadded })
    }

    /// How a client's values become words.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// How many chunks a ciphertext is cut into.
    pub fn chunk_count(&self) -> usize {
        self.words().div_ceil(CHUNK_WORDS)
    }

    /// The size of one chunk, in bytes. Only the last is shorter than the first.
    pub fn chunk_len(&self, chunk: usize) -> usize {
        packed_len(self.words_in(chunk))
    }

    /// The size of a whole ciphertext, in bytes.
    pub fn ciphertext_len(&self) -> usize {
        packed_len(self.words())
    }

    /// The words of a ciphertext, with its padding.
    pub(super) fn words(&self) -> usize {
        self.padding + self.encoding.word_count()
    }

    pub(super) fn words_in(&self, chunk: usize) -> usize {
        self.words().saturating_sub(chunk * CHUNK_WORDS).min(CHUNK_WORDS)
    }
}

/// How many times `t` a total and the errors of so many clients stay within.
pub(super) fn reach(clients: u64) -> u64 {
    (TAIL * SIGMA * (clients as f64).sqrt()).ceil() as u64 + 1
}

/// The most that so many words of an honest client measure in the L2 norm, with their errors.
///
/// A proof's bound follows the weight's word, so this also has room for that word's error each way.
pub(super) fn honest_norm(encoding: &NormEncoding, words: usize) -> u64 {
    encoding.scale() + MAX_ERROR * (words.isqrt() as u64 + 3)
}

/// The most that an honest client's word for its weight is from zero, with its error.
pub(super) fn honest_weight_word(encoding: &NormEncoding) -> u64 {
    encoding.max_weight_word() + MAX_ERROR
}

/// How many whole blocks a sum needs for no second key to open it to short totals.
///
/// Two totals that pass differ by at most some `distance`. A wrong key gives so small a difference in
/// one block with a chance of `(3 * distance / q)^4096`, and there are `q^4096` keys.
fn blocks_that_pin_the_key(encoding: &NormEncoding, max_clients: u64) -> usize {
    let distance = 2 * PROOF_SLACK * max_clients * honest_norm(encoding, crate::MAX_LENGTH);
    let bits_per_block = BITS - (3 * distance).next_power_of_two().ilog2() as usize;
    (BITS + 1).div_ceil(bits_per_block)
}

/// The largest number of clients that `fits`, given that all smaller ones do.
fn most_clients(fits: impl Fn(u64) -> bool) -> u64 {
    let with_bit = |most: u64, bit: u32| if fits(most | 1 << bit) { most | 1 << bit } else { most };
    (0..u64::BITS).rev().fold(0, with_bit)
}

//! The sum of ciphertexts, chunk by chunk.

use super::packing::{GROUP, WrongLength, add_packed, pack};
use super::parameters::Parameters;
use super::ring::{BITS, Q};

/// This many words of 55 bits fit in 64.
const ADDED_BEFORE_REDUCING: u32 = 1 << (64 - BITS);

/// One chunk of a sum.
pub struct ChunkSum {
    words: Vec<u64>,
    terms: u32,
}

impl ChunkSum {
    /// The sum of no ciphertexts, for one chunk.
    pub fn zero(parameters: &Parameters, chunk: usize) -> Self {
        let words = parameters.words_in(chunk);
        Self { words: vec![0; words.next_multiple_of(GROUP)], terms: 0 }
    }

    /// Adds a chunk of a ciphertext, or of another sum. Any bytes of the right length are one.
    pub fn add(&mut self, packed: &[u8]) -> Result<(), WrongLength> {
        let expected = self.words.len() / GROUP * BITS;
        if packed.len() != expected {
            return Err(WrongLength(expected));
        }
        if self.terms == ADDED_BEFORE_REDUCING {
            self.reduced();
        }
        add_packed(&mut self.words, packed);
        self.terms += 1;
        Ok(())
    }

    /// The sum as bytes, in the form of a ciphertext's chunk.
    pub fn encode(mut self) -> Vec<u8> {
        let mut packed = Vec::with_capacity(self.words.len() / GROUP * BITS);
        pack(self.reduced(), &mut packed);
        packed
    }

    pub(super) fn reduced(&mut self) -> &[u64] {
        self.words.iter_mut().for_each(|word| *word %= Q);
        self.terms = 1;
        &self.words
    }
}

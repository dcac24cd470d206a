//! One server's key for one stream.
//!
//! ```text
//! label step | tag seed | root of each tree | flips and corrections of each tree | payloads | check (4)
//! ```
//!
//! A server has a step only if it builds a counter, and only the decryptor has the seed. Otherwise
//! those words are zero. All that follows the roots is the same in both keys.

use std::fmt;

use zeroize::Zeroizing;

use crate::tag::TagKey;
use crate::tree::Tree;
use crate::words::{self, WORD};
use crate::{Function, Malformed, Readings, Release};

pub(crate) const CHECK_WORDS: usize = 4;
const ROOTS: usize = 2;

/// One server's share of one stream's function.
#[derive(Clone)]
pub struct Key {
    pub(crate) function: Function,
    pub(crate) words: Zeroizing<Vec<u128>>,
}

impl Function {
    /// The size of one server's key, in bytes.
    pub fn key_len(&self) -> usize {
        WORD * (ROOTS + self.tree_count() * (2 + self.depth) + self.payloads_len() + CHECK_WORDS)
    }
}

impl Key {
    /// Reads a key, and refuses one that does not have the function's length.
    pub fn decode(function: Function, bytes: &[u8]) -> Result<Self, Malformed> {
        let words = words::decode(bytes, function.key_len() / WORD);
        Ok(Self {
            function,
            words: words.ok_or(Malformed("the key does not have this task's length"))?.into(),
        })
    }

    /// The key as bytes.
    pub fn encode(&self) -> Zeroizing<Vec<u8>> {
        let mut bytes = Zeroizing::new(Vec::new());
        words::encode(&self.words, &mut bytes);
        bytes
    }

    /// Whether these are the device's own ciphertexts, of these very ticks. Only the decryptor's
    /// key can tell.
    pub fn authenticates(&self, readings: &Readings) -> bool {
        TagKey { seed: self.tag_seed(), modulus: self.function.tag_modulus }.authenticates(readings)
    }

    /// How much greater the other server's label is, if the stream is in a group. It is odd, so the
    /// lowest bits of the two labels differ just then.
    pub fn label_step(&self) -> u128 {
        if self.function.release == Release::Noise { 1 } else { self.words[0] | 1 }
    }

    pub(crate) fn tag_seed(&self) -> u128 {
        self.words[1]
    }

    pub(crate) fn tree(&self, index: usize) -> Tree<'_> {
        let length = 1 + self.function.depth;
        let words = &self.common()[index * length..][..length];
        Tree { root: self.words[ROOTS + index], flips: words[0], corrections: &words[1..] }
    }

    pub(crate) fn payloads(&self) -> &[u128] {
        &self.common()[self.function.tree_count() * (1 + self.function.depth)..]
            [..self.function.payloads_len()]
    }

    pub(crate) fn check(&self) -> [u128; CHECK_WORDS] {
        *self.words.last_chunk().expect("its length was checked")
    }

    /// The words that both servers' keys have.
    pub(crate) fn common(&self) -> &[u128] {
        &self.words[ROOTS + self.function.tree_count()..]
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

//! Keys and messages are runs of 128-bit words, little-endian.

use sha2::{Digest, Sha256};

pub(crate) const WORD: usize = size_of::<u128>();

pub(crate) fn encode(words: &[u128], out: &mut Vec<u8>) {
    out.reserve(size_of_val(words));
    words.iter().for_each(|word| out.extend(word.to_le_bytes()));
}

/// `None` unless there are exactly `count`.
pub(crate) fn decode(bytes: &[u8], count: usize) -> Option<Vec<u128>> {
    (bytes.len() == count * WORD)
        .then(|| bytes.as_chunks().0.iter().copied().map(u128::from_le_bytes).collect())
}

pub(crate) fn hash(parts: &[&[u8]]) -> u128 {
    let digest = parts.iter().fold(Sha256::new(), Digest::chain_update).finalize();
    u128::from_le_bytes(*digest.first_chunk().expect("32 bytes"))
}

/// All ones if the lowest bit is set, and otherwise zero.
pub(crate) fn low_bit_mask(word: u128) -> u128 {
    (word & 1).wrapping_neg()
}

/// One if the lowest bit is set, and otherwise minus one.
pub(crate) fn low_bit_sign(word: u128) -> u128 {
    ((word & 1) << 1).wrapping_sub(1)
}

//! `AES(x) ^ x` under a fixed key. With no key schedule for each seed, the blocks of many streams share one pipeline.

use std::sync::LazyLock;
use std::{array, iter};

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Block};

const BLOCKS_AT_ONCE: usize = 64;

/// Where [`Hash::of_each`] works on `N` words of one stream.
pub(crate) type Scratch<const N: usize> = [[u8; 16]; N];

/// Each use has its own key.
#[derive(Clone, Copy)]
pub(crate) enum Hash {
    Child,
    Payload,
    Pad,
    Tag,
    Seed,
    Base,
    Column,
}

static CIPHERS: LazyLock<[Aes128; 7]> = LazyLock::new(|| {
    let key = |index| {
        let mut key = *b"heli/1 stream  0";
        key[15] += index as u8;
        Aes128::new(&key.into())
    };
    array::from_fn(key)
});

impl Hash {
    pub(crate) fn in_place(self, words: &mut [u128]) {
        let cipher = &CIPHERS[self as usize];
        let mut blocks = [[0; 16]; BLOCKS_AT_ONCE];
        for words in words.chunks_mut(BLOCKS_AT_ONCE) {
            let blocks = &mut blocks[..words.len()];
            iter::zip(&mut *blocks, &*words).for_each(|(block, word)| *block = word.to_le_bytes());
            cipher.encrypt_blocks(Block::cast_slice_from_core_mut(blocks));
            iter::zip(words, blocks).for_each(|(word, block)| *word ^= u128::from_le_bytes(*block));
        }
    }

    /// The hashes of `inputs`, for each of which `scratch` has an entry.
    ///
    /// It goes through the inputs twice, which is faster than storing both them and their hashes.
    pub(crate) fn of_each<const N: usize>(
        self,
        inputs: impl Iterator<Item = [u128; N]> + Clone,
        scratch: &mut [Scratch<N>],
    ) -> impl Iterator<Item = [u128; N]> {
        for (blocks, words) in iter::zip(&mut *scratch, inputs.clone()) {
            *blocks = words.map(u128::to_le_bytes);
        }
        let blocks = Block::cast_slice_from_core_mut(scratch.as_flattened_mut());
        CIPHERS[self as usize].encrypt_blocks(blocks);
        iter::zip(&*scratch, inputs).map(|(blocks, words)| {
            array::from_fn(|index| words[index] ^ u128::from_le_bytes(blocks[index]))
        })
    }

    pub(crate) fn of<const N: usize>(self, mut words: [u128; N]) -> [u128; N] {
        self.in_place(&mut words);
        words
    }

    /// Word `i` is the hash of [`tweak`]`(seed, i)`.
    pub(crate) fn expand(self, seed: u128, out: &mut [u128]) {
        iter::zip(0.., &mut *out).for_each(|(index, word)| *word = tweak(seed, index));
        self.in_place(out);
    }
}

/// It leaves the lowest bit alone, which is a node's control bit.
pub(crate) fn tweak(seed: u128, index: u64) -> u128 {
    seed ^ u128::from(index) << 1
}

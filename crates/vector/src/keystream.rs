//! Random words in bulk, from AES-256 in counter mode.

use aes::Aes256;
use ctr::Ctr64LE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

pub struct Keystream(Ctr64LE<Aes256>);

impl Keystream {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(Ctr64LE::new(key.into(), &[0; 16].into()))
    }

    pub fn random(rng: &mut impl CryptoRngCore) -> Self {
        let mut key = Zeroizing::new([0; 32]);
        rng.fill_bytes(&mut *key);
        Self::new(&key)
    }

    pub fn fill_bytes(&mut self, bytes: &mut [u8]) {
        self.0.write_keystream(bytes);
    }

    pub fn fill(&mut self, words: &mut [u64]) {
        self.fill_bytes(bytemuck::cast_slice_mut(words));
        words.iter_mut().for_each(|word| *word = u64::from_le(*word));
    }
}

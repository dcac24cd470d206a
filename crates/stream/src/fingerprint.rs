//! The check that a device gave the two servers keys that belong together: a verifiable DPF.

use std::{array, iter};

use heli_crypto::{Canonical, Digest};
use sha2::{Digest as _, Sha256, Sha512};

use crate::hash::{Hash, tweak};
use crate::key::CHECK_WORDS;
use crate::tree::{Walk, output};
use crate::words::{self, low_bit_mask};
use crate::{Cell, Key, Shape};

impl Key {
    /// A hash of the aggregator's key for the decryptor to check. It says nothing of the function.
    pub fn fingerprint(&self) -> Digest {
        self.fingerprint_with([0, 0, self.label_step()])
    }

    /// Whether the aggregator's key is the mate of this one, which is the decryptor's. For a point
    /// function that also shows one point, of weight 1, whose labels differ by the steps that the
    /// servers have. It takes time in proportion to the cells.
    pub fn matches(&self, fingerprint: Digest) -> bool {
        self.fingerprint_with([self.label_step(), 1, 0]) == fingerprint
    }

    /// `lead` is how far the other server's outputs should be ahead of this one's, in each word.
    fn fingerprint_with(&self, lead: [u128; 3]) -> Digest {
        let mut common = Vec::new();
        words::encode(self.common(), &mut common);
        let print = Canonical::new("stream key").bytes(common);
        match self.function.shape {
            Shape::Point => print.bytes(hash_of_leaves(self, lead)).digest(),
            _ => print.digest(),
        }
    }
}

/// A hash of every leaf, and of the sum of their outputs plus `lead`.
///
/// The key's check words can reconcile the two servers' hashes of only one leaf (de Castro and
/// Polychroniadou, 2022). So equal fingerprints show at most one point, and the sums its payload.
fn hash_of_leaves(key: &Key, lead: [u128; 3]) -> [u8; 32] {
    let mut sums = lead;
    let sums = &mut sums[..key.function.payload_len()];
    let mut print = Sha256::new();
    let mut walk = Walk::new([key.tree(0)], key.function.depth);
    for cell in (0..key.function.cells).map(|cell| cell as Cell) {
        let leaf = walk.go_to(cell)[0];
        for (hash, check) in iter::zip(leaf_hash(cell, leaf), key.check()) {
            print.update((hash ^ check & low_bit_mask(leaf)).to_le_bytes());
        }
        let pads = Hash::Payload.of([0, 1, 2].map(|word| tweak(leaf, word)));
        for (word, sum) in sums.iter_mut().enumerate() {
            *sum = sum.wrapping_add(output(leaf, pads[word], key.payloads()[word]));
        }
    }
    sums.iter().for_each(|word| print.update(word.to_le_bytes()));
    print.finalize().into()
}

/// The hash of one leaf. It has 512 bits, so that no one finds four hashes whose exclusive or is zero.
pub(crate) fn leaf_hash(cell: Cell, leaf: u128) -> [u128; CHECK_WORDS] {
    let hash = Sha512::new_with_prefix(b"heli/1 stream leaf").chain_update(cell.to_le_bytes());
    let hash = hash.chain_update(leaf.to_le_bytes()).finalize();
    array::from_fn(|word| u128::from_le_bytes(hash.as_chunks().0[word]))
}

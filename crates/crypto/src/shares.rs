//! A key holder's shares, derived on demand, and their sum over a set of slots.

use std::fmt;
use std::ops::RangeInclusive;

use aes::Aes256;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use curve25519_dalek::Scalar;
use roaring::RoaringBitmap;
use zeroize::{Zeroize, Zeroizing};

use crate::wide::WideSum;
use crate::{Key, Slot, SlotSet};

/// Slots encrypted per call, enough to fill the processor's AES pipeline.
const PIPELINE: usize = 64;

/// The secret from which one key holder derives its share of every client's key.
pub struct ShareSecret(Aes256);

impl ShareSecret {
    pub fn new(secret: &[u8; 32]) -> Self {
        Self(Aes256::new(secret.into()))
    }

    pub fn share(&self, slot: Slot) -> Key {
        self.sum([slot])
    }

    /// The sum over every slot of `block`, assigned or not, so it never changes once stored.
    pub fn block_sum(&self, block: Block) -> Key {
        self.sum(block.slots())
    }

    /// The sum of the shares of `set`.
    ///
    /// In a block whose [`block_sum`](Self::block_sum) is `stored`, it evaluates the absent or
    /// the present slots, whichever are fewer. Its time depends on the set, which is public.
    pub fn sum_over<'a>(&self, set: &SlotSet, stored: impl Fn(Block) -> Option<&'a Key>) -> Key {
        let set = set.slots();
        let mut total = Key(Scalar::ZERO);
        let mut next = set.min();
        while let Some(slot) = next {
            let block = Block::of(slot);
            total.0 += match stored(block) {
                Some(whole) if set.range_cardinality(block.slots()) > Block::SLOTS / 2 => {
                    whole.0 - self.sum(absent(set, block)).0
                }
                _ => self.sum(set.range(block.slots())).0,
            };
            next = block.slots().end().checked_add(1).and_then(|from| set.range(from..).next());
        }
        total
    }

    fn sum(&self, slots: impl IntoIterator<Item = Slot>) -> Key {
        let mut slots = slots.into_iter();
        let mut sum = Zeroizing::new(WideSum::default());
        let mut shares = [[[0; 16]; 2]; PIPELINE];
        loop {
            let mut filled = 0;
            for (share, slot) in shares.iter_mut().zip(&mut slots) {
                *share = [0, 1].map(|half| (u128::from(slot) | half << 64).to_le_bytes());
                filled += 1;
            }
            let halves = shares[..filled].as_flattened_mut();
            self.0.encrypt_blocks(aes::Block::cast_slice_from_core_mut(halves));
            for share in halves.as_flattened().as_chunks().0 {
                sum.add(share);
            }
            if filled < PIPELINE {
                shares.zeroize();
                return Key(sum.reduce());
            }
        }
    }
}

impl fmt::Debug for ShareSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ShareSecret(..)")
    }
}

fn absent(set: &RoaringBitmap, block: Block) -> RoaringBitmap {
    let mut absent = RoaringBitmap::new();
    absent.insert_range(block.slots());
    absent - set
}

/// A run of 65,536 slots, which is also one container of a Roaring bitmap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(pub u16);

impl Block {
    pub const SLOTS: u64 = 1 << 16;

    pub fn of(slot: Slot) -> Self {
        Self((slot >> 16) as u16)
    }

    fn slots(self) -> RangeInclusive<Slot> {
        let first = Slot::from(self.0) << 16;
        first..=first | 0xffff
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn a_share_is_two_aes_blocks_reduced() {
        let cipher = Aes256::new(&[7; 32].into());
        let mut halves = [[0; 16]; 2];
        halves[0][0] = 5;
        halves[1][0] = 5;
        halves[1][8] = 1;
        cipher.encrypt_blocks(aes::Block::cast_slice_from_core_mut(&mut halves));
        let expected = Scalar::from_bytes_mod_order(halves.as_flattened().try_into().unwrap());
        assert_eq!(ShareSecret::new(&[7; 32]).share(5).0, expected);
    }

    #[test]
    fn block_sums_do_not_change_a_sum() {
        let secret = ShareSecret::new(&[7; 32]);
        let dense = (0..65_536).filter(|slot| slot % 10 != 3);
        let sparse = (65_536..131_072).step_by(1024);
        let whole = Slot::MAX - 65_535..=Slot::MAX;
        let set: SlotSet = dense.chain(sparse).chain(whole).collect();
        let stored: HashMap<_, _> =
            [0, 1, u16::MAX].map(|block| (Block(block), secret.block_sum(Block(block)))).into();

        let expected: Scalar = set.slots().iter().map(|slot| secret.share(slot).0).sum();
        assert_eq!(secret.sum_over(&set, |block| stored.get(&block)).0, expected);
        assert_eq!(secret.sum_over(&set, |_| None).0, expected);
    }
}

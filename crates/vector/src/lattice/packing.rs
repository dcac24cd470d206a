//! Eight words of 55 bits in 55 bytes, little-endian.

use std::{array, iter};

use thiserror::Error;

use super::ring::{BITS, MASK, Q};

pub(super) const GROUP: usize = 8;

/// The error for bytes of the wrong length. It has the right one.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("it is not {0} bytes long")]
pub struct WrongLength(pub usize);

pub(super) const fn packed_len(words: usize) -> usize {
    words.div_ceil(GROUP) * BITS
}

/// Takes whole groups.
pub(super) fn pack(words: &[u64], out: &mut Vec<u8>) {
    for group in words.as_chunks::<GROUP>().0 {
        // Limb `i` starts `9 * i` bits into word `i`.
        let limbs: [_; GROUP - 1] = array::from_fn(|i| {
            (group[i] >> (9 * i) | group[i + 1] << (BITS - 9 * i)).to_le_bytes()
        });
        out.extend_from_slice(&limbs.as_flattened()[..BITS]);
    }
}

/// Adds each packed word to its sum, and does not reduce.
pub(super) fn add_packed(sums: &mut [u64], packed: &[u8]) {
    for (sums, group) in iter::zip(sums.as_chunks_mut::<GROUP>().0, packed.as_chunks::<BITS>().0) {
        for (i, sum) in sums.iter_mut().enumerate() {
            let byte = (BITS * i / 8).min(BITS - 8);
            let window = u64::from_le_bytes(*group[byte..].first_chunk().expect("eight bytes"));
            *sum = sum.wrapping_add(window >> (BITS * i - 8 * byte) & MASK);
        }
    }
}

/// Overwrites `words` with the packed ones, modulo `q`, and with zeros past their end.
pub(super) fn unpack(words: &mut [u64], packed: &[u8]) {
    words.fill(0);
    add_packed(words, packed);
    words.iter_mut().for_each(|word| *word %= Q);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bit_has_its_own_place() {
        for bit in 0..GROUP * BITS {
            let mut words = [0; GROUP];
            let mut expected = [0; BITS];
            (words[bit / BITS], expected[bit / 8]) = (1 << (bit % BITS), 1 << (bit % 8));
            let mut packed = Vec::new();
            let mut unpacked = [0; GROUP];
            pack(&words, &mut packed);
            add_packed(&mut unpacked, &packed);
            assert_eq!((&packed[..], unpacked), (&expected[..], words), "{bit}");
        }
    }
}

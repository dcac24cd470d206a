//! Shortens the set of a large release request for its way to a decryptor.
//!
//! A bitmap takes a bit for each slot, however few have dropped out. A Huffman code over its bytes
//! comes close to the set's entropy, and Zstandard's is the quickest to read.
//! Signatures and digests cover the bytes as they were.

use std::{io, mem};

use zstd::bulk::{Compressor, decompress};
use zstd::zstd_safe::CParameter;

use crate::limits::MAX_RELEASE_BYTES;
use crate::{Refusal, proto};

/// A shorter set costs less to send than the connection that carries it.
const LEAST_PACKED_BYTES: usize = 4096;
/// A Huffman code spends at least a bit on a byte. The limit keeps a short request from taking much memory.
const MOST_GROWTH: usize = 8;

impl proto::ReleaseRequest {
    /// Moves `slots` to `packed_slots`, if that saves a tenth or more.
    pub fn pack(&mut self) {
        if self.slots.len() < LEAST_PACKED_BYTES {
            return;
        }
        let Ok(packed) = huffman_code(&self.slots) else { return };
        let allowed = self.slots.len().div_ceil(MOST_GROWTH)..=self.slots.len() / 10 * 9;
        if allowed.contains(&packed.len()) {
            self.packed_slots = packed;
            self.slots = Vec::new();
        }
    }

    /// Undoes [`Self::pack`].
    pub fn unpack(&mut self) -> Result<(), Refusal> {
        let packed = mem::take(&mut self.packed_slots);
        if packed.is_empty() {
            return Ok(());
        }
        if !self.slots.is_empty() {
            return Err(Refusal::invalid("a request has slots or packed_slots, and not both"));
        }
        let limit = (MOST_GROWTH * packed.len()).min(MAX_RELEASE_BYTES);
        self.slots = decompress(&packed, limit).map_err(|_| {
            Refusal::invalid(format!("packed_slots is not Zstandard of at most {limit} bytes"))
        })?;
        Ok(())
    }
}

/// Compresses with hardly any search for repeats. In a random bitmap they cost more bits than they save.
fn huffman_code(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = Compressor::new(1)?;
    compressor.set_parameter(CParameter::MinMatch(7))?;
    compressor.set_parameter(CParameter::HashLog(6))?;
    compressor.compress(bytes)
}

#[cfg(test)]
mod tests {
    use heli_crypto::{Canonical, SlotSet};

    use super::*;

    fn request(slots: &[u8]) -> proto::ReleaseRequest {
        proto::ReleaseRequest { slots: slots.into(), ..Default::default() }
    }

    /// The Roaring bytes of 65,536 slots, of which about `dropouts` in 256 are absent.
    fn set(dropouts: u8) -> Vec<u8> {
        let dice = (0..2048).flat_map(|index| Canonical::new("test").number(index).digest().0);
        let present = (0..).zip(dice).filter(|(_, die)| *die >= dropouts);
        SlotSet::from_iter(present.map(|(slot, _)| slot)).encoded().into()
    }

    #[test]
    fn a_tenth_of_dropouts_take_under_half_a_bit_a_slot() {
        let mut message = request(&set(25));
        message.pack();
        assert!(message.slots.is_empty() && message.packed_slots.len() < 65_536 / 16);
    }

    #[test]
    fn every_set_comes_back_as_it_was() {
        let sets = [0, 1, 8, 25, 128, 250, 255].map(set);
        for slots in sets.into_iter().chain([vec![0xff; 1 << 20]]) {
            let mut message = request(&slots);
            message.pack();
            assert!(message.slots.len() + message.packed_slots.len() <= slots.len());
            message.unpack().unwrap();
            assert_eq!(message, request(&slots));
        }
    }

    #[test]
    fn a_bomb_a_cut_stream_and_two_sets_are_refused() {
        let mut honest = request(&set(25));
        honest.pack();
        for (slots, packed_slots, cause) in [
            (vec![], huffman_code(&vec![0; 1 << 20]).unwrap(), "at most"),
            (vec![], honest.packed_slots[..1000].to_vec(), "not Zstandard"),
            (vec![1], honest.packed_slots, "not both"),
        ] {
            let mut message = proto::ReleaseRequest { slots, packed_slots, ..Default::default() };
            assert!(message.unpack().unwrap_err().message.contains(cause));
        }
    }
}

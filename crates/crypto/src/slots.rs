use roaring::RoaringBitmap;

use crate::{Canonical, DecodeError, Digest};

/// A client's index in its population.
pub type Slot = u32;

/// The slots that took part in a round, with the bytes that name them.
///
/// A set has more than one Roaring encoding. Its digest covers the bytes, so the aggregator stores
/// them when it freezes a round and sends the same ones on every retry.
#[derive(Clone, Debug)]
pub struct SlotSet {
    slots: RoaringBitmap,
    encoded: Vec<u8>,
}

impl SlotSet {
    pub fn new(mut slots: RoaringBitmap) -> Self {
        slots.optimize();
        let mut encoded = Vec::with_capacity(slots.serialized_size());
        slots.serialize_into(&mut encoded).expect("writing to a Vec cannot fail");
        Self { slots, encoded }
    }

    pub fn decode(encoded: Vec<u8>) -> Result<Self, DecodeError> {
        let mut rest = encoded.as_slice();
        match RoaringBitmap::deserialize_from(&mut rest) {
            Ok(slots) if rest.is_empty() => Ok(Self { slots, encoded }),
            _ => Err(DecodeError::SlotSet),
        }
    }

    pub fn slots(&self) -> &RoaringBitmap {
        &self.slots
    }

    pub fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    pub fn digest(&self) -> Digest {
        Self::digest_of(&self.encoded)
    }

    /// The digest that `encoded` will have, without decoding it.
    pub fn digest_of(encoded: &[u8]) -> Digest {
        Canonical::new("slot set").bytes(encoded).digest()
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        Self::new(slots.into_iter().collect())
    }
}

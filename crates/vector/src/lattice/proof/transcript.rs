//! The running hash from which a proof's challenges come.

use heli_crypto::{Canonical, Digest, Slot};
use heli_group::{Point, Scalar};
use sha2::{Digest as _, Sha256};

use crate::keystream::Keystream;

/// The hash of a statement, and of all the prover's messages so far.
#[derive(Clone, Copy)]
pub(super) struct Transcript(Digest);

impl Transcript {
    /// The round's id covers the task, and so the length of each chunk.
    pub(super) fn new(round: Digest, slot: Slot, chunks: &[&[u8]]) -> Self {
        let ciphertext = chunks.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
        let statement = Canonical::new("norm statement").bytes(round).number(slot.into());
        Self(statement.bytes(ciphertext).digest())
    }

    /// Adds the prover's next message.
    pub(super) fn absorb(&mut self, message: &[u8]) {
        self.0 = Canonical::new("norm message").bytes(self.0).bytes(message).digest();
    }

    pub(super) fn absorb_points(&mut self, points: impl IntoIterator<Item = Point>) {
        self.absorb(&Vec::from_iter(points.into_iter().flat_map(|point| point.encode())));
    }

    /// The key of the challenge that answers the last message.
    pub(super) fn key(&self) -> [u8; 32] {
        self.0.0
    }

    /// That challenge, as any number of scalars.
    pub(super) fn scalars(&self) -> impl FnMut() -> Scalar + use<> {
        let mut stream = Keystream::new(&self.key());
        move || {
            let mut bytes = [0; 64];
            stream.fill_bytes(&mut bytes);
            Scalar::from_bytes_mod_order_wide(&bytes)
        }
    }
}

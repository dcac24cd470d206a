//! What a circuit's proofs show beside its gates.

use crate::CollectorKey;

/// One more equation in a proof. `proof/extension.rs` states both.
#[derive(Clone, Copy)]
pub(crate) enum ProofExtension {
    /// The report shows that its wires are those of a committed record.
    Record,
    /// The release shows that it is re-encrypted to this key.
    Reencryption(CollectorKey),
}

impl ProofExtension {
    /// How many words of 32 bytes it adds to the proof of so many elements.
    pub(crate) fn word_count(self, elements: usize) -> usize {
        match self {
            Self::Record => 3,
            Self::Reencryption(_) => elements + 2,
        }
    }
}

//! The Sigma protocol behind reports and releases. Names follow `docs/protocol.md`.
//!
//! On the wire, in words of 32 bytes: `C_1 .. C_n, B, A, R_0 .. R_(d-1), f_1 .. f_m, z_B, z_k`,
//! and then what [`ranges`] and [`extension`] add, if anything.

mod bases;
mod batch;
mod challenges;
mod claim;
#[cfg(test)]
mod compact_tests;
mod extension;
#[cfg(test)]
mod folding_tests;
mod prover;
mod ranges;
#[cfg(test)]
mod tests;
mod transcript;

pub(crate) use bases::{Base, Bases};
pub(crate) use batch::vartime_verify;
pub(crate) use claim::{Claim, EncodedClaim};
pub(crate) use extension::record;
#[cfg(feature = "simulation")]
pub(crate) use prover::prove_with;
pub(crate) use prover::{encrypt, prove};

use crate::{Circuit, Digest, Round, Slot};

/// What a proof is about, apart from the key commitment and the ciphertext.
pub(crate) struct Statement<'a> {
    pub(crate) round: &'a Round,
    pub(crate) circuit: &'a Circuit,
    pub(crate) subject: Subject,
}

#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Report(Slot),
    /// One piece of a release, for the slot set with this digest.
    Release {
        set: Digest,
        piece: u32,
    },
}

impl Subject {
    /// The prover's role, and what its proof is for, as the transcript takes them.
    fn encode(self) -> (&'static [u8], Vec<u8>) {
        match self {
            Self::Report(slot) => (b"report", slot.to_le_bytes().into()),
            Self::Release { set, piece: 0 } => (b"release", set.0.into()),
            Self::Release { set, piece } => {
                (b"release", [&set.0[..], &piece.to_le_bytes()].concat())
            }
        }
    }
}

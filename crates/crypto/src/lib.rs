//! Heli's cryptography, with no I/O. `docs/protocol.md` has the derivations.
//!
//! A round, from one end to the other:
//!
//! 1. Each key holder derives a client's [`Key`] share from its [`ShareSecret`].
//! 2. The client calls [`Round::encrypt`] on a [`Witness`] of the task's [`Circuit`].
//! 3. The aggregator decodes [`Report`]s, calls [`verify_batch`], and adds each
//!    [`VerifiedReport`] to an [`Aggregate`].
//! 4. Each key holder makes its [`Mask`] for the [`SlotSet`] that reported, with its own
//!    [`Noise`], and [`Aggregate::open`] finds the totals.
//!
//! This crate is internal to Heli and has no stable API.

mod aggregate;
mod canonical;
mod circuit;
mod collector;
mod collector_key;
mod dlog;
mod error;
mod form;
mod group;
mod keys;
#[cfg(feature = "simulation")]
mod lies;
mod merkle;
mod pieces;
mod proof;
mod release;
mod report;
mod round;
mod shares;
#[cfg(feature = "simulation")]
mod simulation;
mod slots;
mod weights;

pub use aggregate::Aggregate;
pub use canonical::{Canonical, Digest};
pub use circuit::{Bounded, Circuit, CircuitBuilder, MAX_TOTAL, RangeProofs, Witness};
pub use collector::CollectorSecret;
pub use collector_key::CollectorKey;
pub use dlog::{BabySteps, Search};
pub use error::{DecodeError, InvalidInput, InvalidProof, ReleaseError, TotalsNotFound};
pub use heli_group::{Backend, Signed};
pub use keys::{EncodedCommitment, Key, KeyCommitment};
pub use merkle::{MissingHashes, Tree, TreeHead};
pub use release::{Mask, Noise};
pub use report::{EncodedReport, Report, VerifiedReport, verify_batch};
pub use round::Round;
pub use shares::{Block, ShareSecret};
#[cfg(feature = "simulation")]
pub use simulation::Simulator;
pub use slots::{EncodedSlots, Slot, SlotSet};
pub use weights::{Weight, Weights};

//! Streaming function secret sharing, with no I/O. `docs/stream-protocol.md` has the derivations.
//!
//! 1. A device's [`Secret`] hides a function from cells to weights, and gives each server a [`Key`].
//! 2. Its [`Writer`] encrypts a [`Reading`] for each tick, which the aggregator adds to its [`Readings`].
//! 3. Each server's [`Evaluation`] gives it a [`Share`] of the total of each of some [`Groups`].
//! 4. The [`AggregatorGate`] and the [`DecryptorGate`] open the exact totals that enough streams are in.
//!    Or else each server adds noise to its shares, and needs no gate.
//!
//! A device that is not trusted sends [`ProvedReadings`], which the servers check before step 3.
//!
//! This crate is internal to Heli and has no stable API.

mod evaluation;
mod fingerprint;
mod function;
mod gate;
mod groups;
mod hash;
mod key;
mod limits;
mod lwr;
mod point;
mod predicate;
mod purposes;
mod range;
mod readings;
mod rounding;
mod secret;
mod tag;
mod tag_modulus;
mod tree;
mod words;

pub use evaluation::Evaluation;
pub use function::{Function, Release, Shape};
pub use gate::{
    AggregatorGate, AggregatorTokens, Builder, Confirmation, DecryptorGate, DecryptorTokens,
    Member, OneWayOpening, Proposal,
};
pub use groups::{Groups, Share};
pub use key::Key;
pub use limits::{RUNS_WITH_ROOM, TooLarge};
pub use point::{plain_shares, whole_shares};
pub use purposes::Purposes;
pub use range::{Commitment, Offset, ProvedReadings};
pub use readings::{Reading, Readings};
pub use secret::{Secret, Writer};
pub use tag_modulus::TagModulus;

/// A combination of attributes, a purpose, or a consent policy.
pub type Cell = u32;

/// The number of a moment at which a device takes a reading.
pub type Tick = u64;

/// Another party's message cannot be used.
#[derive(Clone, Copy, Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0}")]
pub struct Malformed(&'static str);

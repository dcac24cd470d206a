//! Vector sums in which a cohort of clients protect one another, with no I/O.
//! `docs/cohorts.md` has both schemes and their limits.
//!
//! 1. A [`Candidate`] asks each server once for its [`MemberState`] in a task, and they [`provide`] it.
//! 2. In a round, that state answers each turn that the aggregator gives it, or refuses.
//! 3. The aggregator judges each answer as a [`Referee`], and bars whoever is at [`Fault`].
//! 4. It adds the answers to an [`Opening`], which gives the totals.
//!
//! This crate is internal to Heli and has no stable API.

mod answers;
mod blom;
mod certificates;
mod dealing;
mod envelope;
mod error;
mod joining;
mod joye_libert;
mod kdf;
mod masks;
mod member;
mod opening;
mod peers;
mod referee;
mod responder;
mod roster;
mod round;
mod saved;
mod schnorr;
mod shamir;
mod shape;
mod stages;

pub use answers::{Lengths, Reply};
pub use certificates::{
    CERTIFICATE_RENEWAL, certificate_use, certified_at, certified_population,
    recently_certified_population,
};
pub use error::{Fault, Misconduct, Unopened};
pub use joining::{Candidate, check_request, provide};
pub use member::MemberState;
pub use opening::{Opened, Opening};
pub use referee::{Finding, Hearing, Referee};
pub use roster::{check_certificates, roster_digest};
pub use round::{PIECE_BYTES, RosterSummary, Round};
pub use stages::{stage_after, stage_before, stages};

//! What the aggregator and the decryptor share: populations, credentials, rosters, tokens, secrets,
//! and running as a gRPC server on PostgreSQL.
//!
//! This crate is internal to Heli and has no stable API.

mod access;
mod admin;
mod background;
mod bars;
mod batcher;
mod binding;
mod capacity;
mod certificate;
mod changes;
mod claims;
mod clock;
mod cohort_keys;
mod config;
mod database;
mod error;
mod identity;
mod issuer_keys;
pub mod journal;
mod key_rotation;
mod ledger;
mod metrics;
mod node;
mod noise;
mod population;
mod population_change;
mod probe;
mod program;
mod report_keys;
pub mod retirement;
mod roster;
mod secrets;
mod serving;
mod shares;
mod sign_in;
mod signatures;
mod store;
pub mod streams;
mod vault;
mod vector_seeds;
mod websites;
mod weights;

pub use access::{Grant, token_hash};
pub use background::Background;
pub use bars::{check_not_barred, check_releasable, released_before_restore};
pub use batcher::{BatchHandler, BatchLimits, Batcher, ExtraWait, QueuePermit, overloaded};
pub use certificate::certificate_state;
pub use claims::Holder;
pub use clock::{CLOCK_SKEW, Clock, TimeSources};
pub use cohort_keys::CohortKeyIssuer;
pub use config::{Config, Link};
pub use database::Database;
pub use error::Error;
pub use identity::{Applicant, HandOver, Route};
pub use issuer_keys::IssuerKeys;
pub use ledger::{Ledger, Opening, Permit};
pub use metrics::Metrics;
pub use node::Node;
pub use population::Population;
pub use population_change::PopulationChange;
pub use program::{Invocation, Service};
pub use report_keys::ReportKeys;
pub use roster::{Claim, Roster};
pub use secrets::Secrets;
pub use serving::{Loopback, Origin, Server, Services, Shedder, watch_client_certificate};
pub use shares::Shares;
pub use sign_in::SignIn;
pub use signatures::Signatures;
pub use store::roster::SlotBinding;
pub use store::{StoredWeight, roster_sets};
pub use weights::weight_in;

/// A call makes dozens of small allocations, on which the system's allocator spent a quarter of an
/// overloaded server's time. It is set here so that every program that runs a service has it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

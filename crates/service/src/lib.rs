//! What the aggregator and the decryptor share: populations, credentials, rosters, and running as
//! a gRPC server on PostgreSQL.
//!
//! This crate is internal to Heli and has no stable API.

mod access;
mod admin;
mod batcher;
mod clock;
mod config;
mod database;
mod error;
mod issuer;
mod node;
mod population;
mod roster;
mod secrets;
mod server;

pub use batcher::{BatchHandler, BatchLimits, Batcher};
pub use clock::Clock;
pub use config::Config;
pub use error::Error;
pub use node::Node;
pub use population::Population;
pub use roster::{Applicant, Claim, Roster};
pub use secrets::Secrets;
pub use server::{Background, Server};

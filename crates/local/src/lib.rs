//! A Heli cluster on one machine, for `heli demo`, `heli dev` and the tests.
//!
//! This crate is internal to Heli and has no stable API.

mod cluster;
mod databases;
mod postgres;
mod process;
mod rogue;

pub use cluster::Cluster;
pub use databases::Databases;
pub use postgres::Postgres;
pub use process::Process;
pub use rogue::Rogue;

/// 256 random bits, in hex.
pub fn random_token() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// The last lines of a server's log, to explain why it did not start.
fn log_tail(log: &std::path::Path) -> String {
    let log = std::fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(10)..].join("\n")
}

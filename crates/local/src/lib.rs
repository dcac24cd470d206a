//! A Heli cluster on one machine, for `heli demo`, `heli dev` and the tests.
//!
//! This crate is internal to Heli and has no stable API.

mod authority;
mod cluster;
mod databases;
mod example;
mod forgery;
mod interruption;
mod malicious_client;
mod malicious_meter;
mod postgres;
mod process;
mod proxy;
mod replica;
mod simulated;
mod site;
mod trial;

use std::ffi::OsString;

use heli_service::Invocation;

pub use authority::Authority;
pub use cluster::Cluster;
pub use databases::Databases;
pub use example::add_examples;
pub use forgery::Forgery;
pub use interruption::interruption;
pub use malicious_client::MaliciousClient;
pub use malicious_meter::{MaliciousMeter, StreamForgery};
pub use postgres::Postgres;
pub use process::Process;
pub use proxy::{Proxy, Tripwire};
pub use replica::{Program, Replica};
pub use simulated::{Simulated, Wiretap};
pub use site::Site;
pub use trial::{TRIAL_NOTICE, populate_for_trial};

/// What a program that starts a [`Replica`] must do with the arguments after `serve`.
pub async fn serve(arguments: Vec<OsString>) -> anyhow::Result<()> {
    match arguments.first().and_then(|role| role.to_str()) {
        Some("aggregator") => Invocation::<heli_aggregator::Settings>::main(arguments).await,
        Some("decryptor") => Invocation::<heli_decryptor::Settings>::main(arguments).await,
        _ => anyhow::bail!("a service is `aggregator` or `decryptor`"),
    }
}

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

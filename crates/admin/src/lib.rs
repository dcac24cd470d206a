//! An operator's client for Heli's servers, behind the CLI and the tests.
//!
//! This crate is internal to Heli and has no stable API.

mod calendar;
mod collector;
mod comparisons;
mod connection;
mod diagnosis;
mod doctor;
mod gaps;
mod issuer;
mod new_population;
mod populations;
mod profile;
mod remedies;
mod results;
mod roll_ups;
mod round_choice;
mod sign_up;
mod sql_role;
mod starter;
mod stream_results;
mod streams;
mod tasks;
mod transcripts;

pub use calendar::{CalendarUnit, Day};
pub use collector::{Collector, read_result};
pub use connection::Admin;
pub use diagnosis::{Diagnosis, diagnose, takes_new_clients};
pub use doctor::{Finding, Verdict};
pub use gaps::with_missed;
pub use issuer::TrialIssuer;
pub use new_population::NewPopulation;
pub use populations::server_of;
pub use profile::{Profile, ServerAccess, write_private};
pub use results::totals_in_a_round;
pub use roll_ups::rolled_up;
pub use round_choice::RoundChoice;
pub use sign_up::Offer;
pub use sql_role::sql_role;
pub use starter::starter_task;
pub use stream_results::{GroupResult, StreamResult, SumNoise, WindowResult};
pub use streams::Selection;
pub use tasks::{Unpublished, round_json};

//! An operator's client for Heli's servers, behind the CLI and the tests.
//!
//! This crate is internal to Heli and has no stable API.

mod calendar;
mod collector;
mod comparisons;
mod connection;
mod gaps;
mod issuer;
mod new_population;
mod populations;
mod profile;
mod results;
mod roll_ups;
mod round_choice;
mod streams;
mod tasks;
mod transcripts;

pub use calendar::{CalendarUnit, Day};
pub use collector::{Collector, read_result};
pub use connection::Admin;
pub use issuer::TrialIssuer;
pub use new_population::NewPopulation;
pub use profile::{Profile, ServerAccess, write_private};
pub use round_choice::RoundChoice;
pub use streams::{GroupResult, Selection, StreamResult, WindowResult};
pub use tasks::{Unpublished, round_json};

//! What both servers do for streams: keep keys, evaluate them, and enforce a query's rules.

pub mod activity;
mod evaluation;
mod keys;
mod members;
mod noise;
mod overlap;
mod query;
mod starting;
mod store;
mod ticks;

use heli_api::{Reason, Refusal, Role};

pub use self::evaluation::StreamKeyInfo;
pub use self::members::{Identities, Members, repeats_a_tick};
pub use self::query::Query;
pub use self::starting::StreamHandler;
pub use self::store::QueriedGroup;
use crate::Population;

/// A decryptor works on every stream, so its operator must ask for that.
pub fn check_served(population: &Population) -> Result<(), Refusal> {
    if population.role == Role::Aggregator || population.settings.max_streams > 0 {
        return Ok(());
    }
    let message =
        "the decryptor serves no streams for this population; its operator can set --max-streams";
    Err(Refusal::new(Reason::StreamsNotServed, message))
}

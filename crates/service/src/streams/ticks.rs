//! Holds each tick of an exact total to the task's `max_dropout`.
//!
//! Otherwise one reading at night would make a stream a participant. An aggregator whose own devices
//! fill a group's minimum could then total them with one victim's reading at noon.

use std::collections::BTreeMap;

use heli_api::streams::Streams;
use heli_api::{Reason, Refusal};
use heli_stream::{Readings, Release, Tick};
use sqlx::PgExecutor;

use super::{Query, store};
use crate::Error;

/// What changes at one tick.
#[derive(Default)]
struct Change {
    /// In the number of streams that have a reading.
    readings: i64,
    /// In the number of identities on the roster.
    roster: u64,
}

impl Query {
    /// The refusal for the first tick that some of `streams` have, and too few. No identity has a tick twice.
    pub async fn thin_tick(
        &self,
        db: impl PgExecutor<'_>,
        streams: &Streams,
    ) -> Result<Option<Refusal>, Error> {
        // Noise needs no such rule, and the streams of version 1 have too many gaps for it.
        if self.plan.function.release() != Release::TwoWayGate {
            return Ok(None);
        }
        let mut changes = BTreeMap::<Tick, Change>::new();
        for (tick, joined) in store::joins(db, self.task.digest(), self.windows.ticks()).await? {
            changes.entry(tick).or_default().roster += joined;
        }
        for run in streams.values().flat_map(Readings::runs) {
            changes.entry(run.start).or_default().readings += 1;
            changes.entry(run.end).or_default().readings -= 1;
        }

        let mut readings = 0u64;
        let mut roster = 0;
        for (tick, change) in changes {
            readings = readings.wrapping_add_signed(change.readings);
            roster += change.roster;
            let required = self.task.definition().policy().required(roster);
            if (1..required).contains(&readings) {
                let message = format!(
                    "{readings} of {roster} streams have a reading for tick {tick}, and {required} must"
                );
                return Ok(Some(Refusal::new(Reason::TooFewParticipants, message)));
            }
        }
        Ok(None)
    }
}

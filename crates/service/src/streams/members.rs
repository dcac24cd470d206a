//! Which of a query's streams count towards a group's minimum.

use std::collections::{BTreeMap, HashMap, HashSet};

use heli_api::streams::{StreamId, Streams};
use heli_stream::{Member, Readings};
use heli_task::{Fraction, StreamPlan};

use super::evaluation::StreamKeyInfo;

/// The identity of each stream's device.
pub type Identities = HashMap<StreamId, [u8; 16]>;

/// The identities that have a stream in a query.
///
/// A meter that moves or is reinstalled starts a new stream, so an identity can have several. All of them
/// are summed, and only the longest can count, so that no one makes up a group alone.
pub struct Members {
    /// Each identity's longest stream: how many readings it has, and its id.
    longest: BTreeMap<[u8; 16], (u64, StreamId)>,
}

impl Members {
    /// `identities` has every id of `streams`.
    pub fn of(streams: &Streams, identities: &Identities) -> Self {
        let mut longest = BTreeMap::new();
        for (id, readings) in streams {
            let stream = (readings.count(), *id);
            let own = longest.entry(identities[id]).or_insert(stream);
            *own = stream.max(*own);
        }
        Self { longest }
    }

    /// How many identities there are.
    pub fn count(&self) -> usize {
        self.longest.len()
    }

    /// How many readings each identity's longest stream has.
    pub fn lengths(&self) -> impl Iterator<Item = u64> {
        self.longest.values().map(|(length, _)| *length)
    }

    /// The streams that count: those with `min_coverage` of the readings of the longest of all.
    ///
    /// Otherwise one stream's readings could hide behind a single reading of each other's.
    pub fn counting(&self, min_coverage: Fraction) -> HashSet<StreamId> {
        let least = min_coverage.of(self.lengths().max().unwrap_or(0));
        self.longest.values().filter(|(length, _)| *length >= least).map(|(_, id)| *id).collect()
    }

    /// What this server's counters need of each of its `keys`.
    pub fn of_keys(&self, plan: &StreamPlan, keys: &[StreamKeyInfo]) -> Vec<Member> {
        let counting = self.counting(plan.min_coverage);
        let member = |key: &StreamKeyInfo| Member {
            label_step: key.label_step,
            counts: counting.contains(&key.id),
        };
        keys.iter().map(member).collect()
    }
}

/// Whether an identity has two readings for one tick.
pub fn repeats_a_tick(streams: &Streams, identities: &Identities) -> bool {
    let mut by_identity = HashMap::<_, Vec<&Readings>>::new();
    streams.iter().any(|(id, readings)| {
        let earlier = by_identity.entry(identities[id]).or_default();
        let overlaps = earlier.iter().any(|other| other.overlaps(readings));
        earlier.push(readings);
        overlaps
    })
}

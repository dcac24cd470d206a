//! Which of a query's streams count towards a group's minimum.

use std::collections::{BTreeMap, HashMap, HashSet};

use heli_api::streams::{StreamId, Streams};
use heli_stream::{Member, Readings, Release};
use heli_task::StreamPlan;

use super::evaluation::StreamKeyInfo;

/// The identity of each stream's device.
pub type Identities = HashMap<StreamId, [u8; 16]>;

/// The identities that have a stream in a query.
///
/// A meter that moves or is reinstalled starts a new stream, so an identity can have several. All of them
/// are summed, and only the longest can count, so that no one makes up a group alone.
pub struct Members<'a> {
    streams: &'a Streams,
    /// Each identity's longest stream: how many readings it has, and its id.
    longest: BTreeMap<[u8; 16], (u64, StreamId)>,
}

impl<'a> Members<'a> {
    /// `identities` has every id of `streams`.
    pub fn of(streams: &'a Streams, identities: &Identities) -> Self {
        let mut longest = BTreeMap::new();
        for (id, readings) in streams {
            let stream = (readings.count(), *id);
            let own = longest.entry(identities[id]).or_insert(stream);
            *own = stream.max(*own);
        }
        Self { streams, longest }
    }

    /// How many identities there are.
    pub fn count(&self) -> usize {
        self.longest.len()
    }

    /// The streams that count towards the minimum of the group that they are in.
    ///
    /// For an exact total, they are those that have every tick that any stream has. So whichever ticks
    /// the aggregator picks, each reading in a total has `min_participants` of its own group at its own tick.
    pub fn counting(&self, plan: &StreamPlan) -> HashSet<StreamId> {
        let lengths = self.longest.values().map(|(length, _)| *length);
        let least = match plan.function.release() {
            Release::TwoWayGate => self.tick_count().max(plan.least_ticks()),
            // The streams of version 1 have gaps, so that few would have every tick.
            Release::OneWayGate => plan.min_coverage.of(lengths.max().unwrap_or(0)),
            Release::Noise => 0,
        };
        self.longest.values().filter(|(length, _)| *length >= least).map(|(_, id)| *id).collect()
    }

    /// How many ticks have a reading in any stream.
    fn tick_count(&self) -> u64 {
        let mut runs = Vec::from_iter(self.streams.values().flat_map(Readings::runs));
        runs.sort_unstable_by_key(|run| run.start);
        let mut count = 0;
        let mut counted_to = 0;
        for run in runs {
            count += run.end.saturating_sub(run.start.max(counted_to));
            counted_to = counted_to.max(run.end);
        }
        count
    }

    /// What this server's counters need of each of its `keys`.
    pub fn of_keys(&self, plan: &StreamPlan, keys: &[StreamKeyInfo]) -> Vec<Member> {
        let counting = self.counting(plan);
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

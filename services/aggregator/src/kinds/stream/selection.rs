//! Reads the readings that a query evaluates, and leaves out those that must not count.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use futures::TryStreamExt;
use heli_api::proto::{LeftOut, StreamReadings};
use heli_api::streams::{StreamId, Streams};
use heli_service::Error;
use heli_service::streams::{Identities, Members, Query};
use heli_stream::Readings;
use sqlx::PgPool;

use super::store;
use crate::store::tasks::StoredTask;

/// The readings that a query evaluates.
pub(super) struct Selected {
    pub(super) streams: Streams,
    /// For every stream of the task.
    pub(super) identities: Identities,
    /// The same for their keys.
    fingerprints: HashMap<StreamId, Vec<u8>>,
    pub(super) left_out: LeftOut,
}

impl Selected {
    pub(super) fn members(&self) -> Members {
        Members::of(&self.streams, &self.identities)
    }

    /// Each stream's sum, as the decryptor gets it.
    pub(super) fn messages(&self) -> impl Iterator<Item = StreamReadings> {
        self.streams.iter().map(|(id, readings)| StreamReadings {
            fingerprint: self.fingerprints[id].clone(),
            ..StreamReadings::new(*id, readings)
        })
    }

    /// Takes out some streams, and returns how many readings they had.
    pub(super) fn remove(&mut self, is_unwanted: impl Fn(StreamId, &Readings) -> bool) -> u64 {
        let removed = self.streams.extract_if(.., |id, readings| is_unwanted(*id, readings));
        removed.map(|(_, readings)| readings.count()).sum()
    }

    /// Adds one window's sums. Where two devices of one identity share a tick, the one with more
    /// readings in this window stays, or else the newer.
    fn add_window(&mut self, query: &Query, window: &mut Vec<(StreamId, Readings)>) {
        window.sort_by_cached_key(|(id, readings)| Reverse((readings.count(), *id)));
        let mut kept = HashMap::<_, Vec<&Readings>>::new();
        for (id, readings) in &*window {
            let of_identity = kept.entry(self.identities[id]).or_default();
            if of_identity.iter().any(|other| other.overlaps(readings)) {
                self.left_out.overlapping += readings.count();
                continue;
            }
            of_identity.push(readings);
            self.streams.entry(*id).or_default().append(&query.plan.function, readings);
        }
        window.clear();
    }
}

/// Each stream's sum over the query's windows.
pub(super) async fn of_query(
    pool: &PgPool,
    task: &StoredTask,
    query: &Query,
) -> Result<Selected, Error> {
    let started = store::started(pool, task).await?;
    let revoked = started.iter().filter(|stream| stream.is_revoked);
    let revoked = HashSet::<StreamId>::from_iter(revoked.map(|stream| stream.id));
    let mut selected = Selected {
        streams: Streams::new(),
        identities: started.iter().map(|stream| (stream.id, stream.identity)).collect(),
        fingerprints: started.into_iter().map(|stream| (stream.id, stream.fingerprint)).collect(),
        left_out: LeftOut::default(),
    };

    let mut sums = store::sums_between(pool, task.row, query.bounds());
    let mut window = Vec::new();
    let mut current = *query.windows.indices().start();
    while let Some(((index, id), readings)) = sums.try_next().await? {
        if index != current {
            selected.add_window(query, &mut window);
            current = index;
        }
        // A stream that began just now can only be in an open window, which will be read again.
        if selected.identities.contains_key(&id) {
            window.push((id, readings));
        }
    }
    selected.add_window(query, &mut window);
    selected.left_out.revoked = selected.remove(|id, _| revoked.contains(&id));
    Ok(selected)
}

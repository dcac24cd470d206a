//! Reads the readings that a query evaluates, and leaves out those that must not count.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::iter;
use std::sync::Arc;

use futures::TryStreamExt;
use heli_api::proto::{Fault, LeftOut, StreamReadings};
use heli_api::streams::{StreamId, Streams};
use heli_crypto::Slot;
use heli_service::Error;
use heli_service::streams::{Identities, Members, Query};
use heli_stream::{Commitment, Readings};
use sqlx::PgPool;

use super::coverage;
use super::store::sums::{self, Sum};
use super::store::{self, Started};
use crate::store::tasks::StoredTask;

/// The readings that a query evaluates.
#[derive(Default)]
pub(super) struct Selected {
    /// Each evaluation shares them while it runs.
    pub(super) streams: Arc<Streams>,
    /// In a checked task, the commitment to each stream's sum. The decryptor must never see one.
    pub(super) commitments: HashMap<StreamId, Commitment>,
    pub(super) left_out: LeftOut,
    /// The devices that are at fault for readings that were left out.
    pub(super) faults: BTreeMap<Slot, Fault>,
    /// Every stream of the task.
    started: HashMap<StreamId, Started>,
    identities: Identities,
}

/// Which of a window's ticks a query takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ticks {
    All,
    /// Only those that enough streams have.
    Shared,
}

impl Selected {
    /// Each stream's sum over the query's windows.
    pub(super) async fn read(
        pool: &PgPool,
        task: &StoredTask,
        query: &Query,
        ticks: Ticks,
    ) -> Result<Self, Error> {
        let started = store::started(pool, task).await?;
        let mut selected = Self {
            identities: started.iter().map(|stream| (stream.id, stream.identity)).collect(),
            started: started.into_iter().map(|stream| (stream.id, stream)).collect(),
            ..Self::default()
        };
        let mut sums = sums::between(pool, task.row, query.bounds());
        let mut window = Vec::new();
        let mut current = *query.windows.indices().start();
        while let Some(((index, id), sum)) = sums.try_next().await? {
            if index != current {
                selected.add_window(query, std::mem::take(&mut window), ticks);
                current = index;
            }
            if selected.admits(query, id, &sum) {
                window.push((id, sum));
            }
        }
        selected.add_window(query, window, ticks);
        Ok(selected)
    }

    pub(super) fn members(&self) -> Members<'_> {
        Members::of(&self.streams, &self.identities)
    }

    /// Each stream's sum, as the decryptor gets it.
    pub(super) fn messages(&self) -> impl Iterator<Item = StreamReadings> {
        self.streams.iter().map(|(id, readings)| StreamReadings {
            fingerprint: self.started[id].fingerprint.clone(),
            ..StreamReadings::new(*id, readings)
        })
    }

    /// Takes out some streams, and returns how many readings they had.
    pub(super) fn remove(&mut self, is_unwanted: impl Fn(&Readings) -> bool) -> u64 {
        let removed =
            Arc::make_mut(&mut self.streams).extract_if(.., |_, readings| is_unwanted(readings));
        removed.map(|(_, readings)| readings.count()).sum()
    }

    /// Takes out a stream, if it is here, and names its device.
    pub(super) fn blame(&mut self, id: StreamId, fault: Fault) {
        if let Some(readings) = Arc::make_mut(&mut self.streams).remove(&id) {
            self.count_fault(id, fault, &readings);
        }
    }

    fn count_fault(&mut self, id: StreamId, fault: Fault, readings: &Readings) {
        self.faults.insert(id.slot(), fault);
        if fault == Fault::Invalid {
            self.left_out.invalid += readings.count();
        } else {
            self.left_out.rejected += readings.count();
        }
    }

    /// Whether one window's sum can be used at all. It counts what cannot.
    fn admits(&mut self, query: &Query, id: StreamId, sum: &Sum) -> bool {
        // A stream that began just now can only be in an open window, which will be read again.
        let Some(stream) = self.started.get(&id) else { return false };
        if stream.is_revoked {
            self.left_out.revoked += sum.readings.count();
            return false;
        }
        if query.plan.function.has_proofs() && sum.commitment.is_none() {
            self.count_fault(id, Fault::Invalid, &sum.readings);
            return false;
        }
        true
    }

    fn add_window(&mut self, query: &Query, mut window: Vec<(StreamId, Sum)>, ticks: Ticks) {
        let stays = self.without_overlaps(&mut window);
        self.left_out.overlapping += keep(&mut window, stays);
        if ticks == Ticks::Shared {
            let readings = Vec::from_iter(window.iter().map(|(_, sum)| &sum.readings));
            let stays = coverage::can_stay(query, &readings);
            self.left_out.unshared += keep(&mut window, stays);
        }
        let streams = Arc::make_mut(&mut self.streams);
        for (id, Sum { readings, commitment }) in window {
            streams.entry(id).or_default().append(&query.plan.function, &readings);
            if let Some(commitment) = commitment {
                self.commitments.entry(id).or_default().add(&commitment);
            }
        }
    }

    /// Sorts one window's sums, and says which stay. Where two streams of one identity share a tick,
    /// that is the one with more readings in this window, or else the newer.
    fn without_overlaps(&self, window: &mut [(StreamId, Sum)]) -> Vec<bool> {
        window.sort_by_cached_key(|(id, sum)| Reverse((sum.readings.count(), id.slot())));
        let mut kept = HashMap::<_, Vec<&Readings>>::new();
        let mut stays = Vec::new();
        for (id, Sum { readings, .. }) in &*window {
            let of_identity = kept.entry(self.identities[id]).or_default();
            let overlaps = of_identity.iter().any(|other| other.overlaps(readings));
            if !overlaps {
                of_identity.push(readings);
            }
            stays.push(!overlaps);
        }
        stays
    }
}

/// Keeps the sums that `stay`, and returns how many readings the others had.
fn keep(window: &mut Vec<(StreamId, Sum)>, stay: Vec<bool>) -> u64 {
    let mut dropped = 0;
    for ((id, sum), stays) in iter::zip(std::mem::take(window), stay) {
        if stays {
            window.push((id, sum));
        } else {
            dropped += sum.readings.count();
        }
    }
    dropped
}

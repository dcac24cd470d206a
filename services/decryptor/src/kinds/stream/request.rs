//! Checks a query and its readings against the decryptor's own keys and roster.

use std::collections::HashMap;
use std::sync::Arc;

use heli_api::limits::MAX_GATE_TRANSFERS;
use heli_api::proto::{StreamQuery, StreamReadings};
use heli_api::streams::{StreamId, Streams, digest_of};
use heli_api::{Reason, Refusal};
use heli_crypto::Digest;
use heli_service::streams::activity::note_active;
use heli_service::streams::{Identities, Members, Query, StreamKeyInfo, repeats_a_tick};
use heli_service::{Error, Ledger, Node, Population};
use heli_task::{DAY, MAX_GROUPS};
use tokio::task::spawn_blocking;

use super::check_not_stopped;
use crate::store::queried_tasks;

/// A query rewrites a stream's row at most this often.
const ACTIVITY_PAUSE: u64 = 7 * DAY;

/// A query that is well formed and within its limits, of a task that has not stopped.
pub(super) struct Asked {
    pub(super) query: Query,
    pub(super) streams: Arc<Streams>,
    readings: Digest,
    /// The fingerprint of the aggregator's key of each stream.
    fingerprints: HashMap<StreamId, Vec<u8>>,
}

impl Asked {
    pub(super) async fn read(
        node: &Node,
        population: &Arc<Population>,
        query: Option<StreamQuery>,
    ) -> Result<Self, Error> {
        let population = population.clone();
        let query = query.ok_or_else(|| Refusal::invalid("the request has no query"))?;
        let asked = spawn_blocking(move || Self::decode(population, query)).await??;
        check_not_stopped(&node.pool(), asked.query.task.digest()).await?;
        Ok(asked)
    }

    fn decode(population: Arc<Population>, sent: StreamQuery) -> Result<Self, Refusal> {
        let StreamQuery { task_definition, first_window, last_window, groups, streams: sent } =
            sent;
        if groups.len() > MAX_GROUPS || groups.len() * sent.len() > MAX_GATE_TRANSFERS {
            let message = "the call has too many groups for so many streams";
            return Err(Refusal::new(Reason::TooLarge, message));
        }
        let task = population.descriptor.task_from_toml(&task_definition)?;
        let groups = groups.into_iter().map(|group| group.cells).collect();
        let query = Query::new(population, task, [first_window, last_window], groups)?;

        let ticks = query.windows.ticks();
        let is_within = |stream: &StreamReadings| {
            stream.bounds.iter().all(|bound| (ticks.start..=ticks.end).contains(bound))
        };
        if !sent.is_sorted_by(|one, next| one.stream < next.stream) || !sent.iter().all(is_within) {
            let message = "the streams must ascend by id, with ticks in the query's windows";
            return Err(Refusal::invalid(message));
        }
        let mut streams = Streams::new();
        let mut fingerprints = HashMap::new();
        for stream in sent {
            streams.insert(StreamId(stream.stream), stream.readings()?);
            fingerprints.insert(StreamId(stream.stream), stream.fingerprint);
        }
        query.plan.function.check(&query.groups, streams.values(), query.plan.max)?;
        Ok(Self { query, readings: digest_of(&streams), streams: Arc::new(streams), fingerprints })
    }

    /// The ids of the streams that have no key here, or whose keys or readings fail their checks.
    ///
    /// The aggregator must leave those out, and ask again.
    pub(super) fn rejected(&self, keys: &[StreamKeyInfo]) -> Vec<u64> {
        // The first release stored no fingerprints, and its gate has no comparison that could fail.
        let is_old = self.query.task.definition().edition().is_v1();
        // Once one server has lost or expired a key, its device could give that server another.
        let is_sound = |key: &&StreamKeyInfo| {
            key.is_sound && (is_old || self.fingerprints.get(&key.id) == Some(&key.fingerprint))
        };
        let sound = Vec::from_iter(keys.iter().filter(is_sound).map(|key| key.id));
        let unsound = self.streams.keys().filter(|id| sound.binary_search(id).is_err());
        let rejected = Vec::from_iter(unsound.map(|id| id.0));
        if !rejected.is_empty() {
            let Query { population, task, .. } = &self.query;
            tracing::warn!(population = population.name, task = %task.name(), streams = rejected.len(), "rejected streams");
        }
        rejected
    }

    /// The query's identities. It refuses if they are too few, in all or for one tick.
    pub(super) async fn check_members(
        &self,
        node: &Node,
        keys: &[StreamKeyInfo],
    ) -> Result<Members<'_>, Error> {
        let identities = Identities::from_iter(keys.iter().map(|key| (key.id, key.identity)));
        if repeats_a_tick(&self.streams, &identities) {
            let message = "two streams of one identity have a reading for the same tick";
            return Err(Refusal::new(Reason::RepeatedIdentity, message).into());
        }
        let members = Members::of(&self.streams, &identities);
        self.query.check_participants(members.count(), self.query.roster(&node.pool()).await?)?;
        if let Some(refusal) = self.query.thin_tick(&node.pool(), &self.streams).await? {
            return Err(refusal.into());
        }
        Ok(members)
    }

    /// Commits the query's groups to the ledger. Only then may an answer leave the server.
    pub(super) async fn record(&self, node: &Node) -> Result<(), Error> {
        let Query { population, task, windows, .. } = &self.query;
        let mut ledger = Ledger::lock(node, population).await?;
        self.query.record(&mut ledger, &self.readings.0, node.clock.unix_seconds()).await?;
        ledger.commit().await?;
        let ids = Vec::from_iter(self.streams.keys().copied());
        let db = &mut *node.pool().acquire().await?;
        note_active(db, task.digest(), &ids, node.now(), ACTIVITY_PAUSE).await?;
        queried_tasks::set(db, population.row, task.digest(), node.now(), windows.ticks().end)
            .await?;
        tracing::info!(population = population.name, task = %task.name(), windows = ?windows.indices(), "answered a query");
        Ok(())
    }
}

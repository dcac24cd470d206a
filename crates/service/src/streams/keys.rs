//! Stores the keys of streams in batches. A stream has one key, for good.

use std::sync::Arc;

use heli_api::streams::StreamId;
use heli_api::{Reason, Refusal, Role};
use heli_crypto::{Canonical, Digest};
use heli_task::MAX_STREAMS_PER_IDENTITY;
use prometheus::IntCounter;
use sqlx::PgConnection;

use super::activity::note_active;
use super::store::{self, NewKey, Started};
use crate::{BatchHandler, Error, Node, Population};

/// What the seal of a stored key is bound to.
pub(super) fn key_aad(task: Digest, id: StreamId) -> Canonical {
    Canonical::new("stored stream key").bytes(task).number(id.0)
}

pub(super) struct KeyWriter {
    node: Arc<Node>,
    started: IntCounter,
}

impl KeyWriter {
    pub(super) fn new(node: Arc<Node>) -> Self {
        let started =
            node.metrics.counter("heli_streams_started_total", "Keys of streams stored.", &[]);
        Self { started: started.with_label_values::<&str>(&[]), node }
    }
}

impl BatchHandler for KeyWriter {
    const NAME: &str = "streams";
    /// A population and a task.
    type Key = (Digest, Digest);
    type Item = NewKey;
    type Output = ();

    async fn handle(
        &self,
        (population, task): Self::Key,
        keys: Vec<NewKey>,
    ) -> Result<Vec<Result<(), Refusal>>, Error> {
        let population = self.node.populations.by_id(population).await?;
        let mut db = self.node.pool().begin().await?;
        let room = lock_room(&mut db, &population, task, keys[0].task_quota).await?;
        let identities = Vec::from_iter(keys.iter().map(|key| key.identity));
        let mut known = store::started_by(&mut db, task, &identities).await?;

        let mut verdicts = Vec::new();
        let mut new = Vec::new();
        let mut repeated = Vec::new();
        for key in &keys {
            let has_room = (new.len() as u64) < room;
            let is_new = admit(key, &known, has_room);
            if is_new == Ok(true) {
                known.push(Started { id: key.id, identity: key.identity, request: key.request.0 });
                new.push(key);
            }
            if is_new == Ok(false) {
                repeated.push(key.id);
            }
            verdicts.push(is_new.map(drop));
        }
        store::insert_keys(&mut db, population.row, task, &new, self.node.now()).await?;
        // The other server has expired such a stream, and its word on that may still be on its way.
        note_active(&mut db, task, &repeated, self.node.now(), 0).await?;
        db.commit().await?;
        self.started.inc_by(new.len() as u64);
        Ok(verdicts)
    }
}

/// Returns whether `key` is new. It is not if the same request has come before.
fn admit(key: &NewKey, known: &[Started], has_room: bool) -> Result<bool, Refusal> {
    if let Some(earlier) = known.iter().find(|stream| stream.id == key.id) {
        if earlier.request != key.request.0 {
            let message = "the stream has started with another key";
            return Err(Refusal::new(Reason::AlreadyCommitted, message));
        }
        return Ok(false);
    }
    if !has_room {
        let message = "the task or its population has no room for more streams";
        return Err(Refusal::new(Reason::QuotaExceeded, message));
    }
    let streams = known.iter().filter(|stream| stream.identity == key.identity).count();
    if streams >= MAX_STREAMS_PER_IDENTITY {
        let message =
            format!("this identity has {streams} streams in the task, and none has expired");
        return Err(Refusal::new(Reason::QuotaExceeded, message));
    }
    Ok(true)
}

/// Locks the population's counts, and returns how many more streams the task can take.
async fn lock_room(
    db: &mut PgConnection,
    population: &Population,
    task: Digest,
    task_quota: u64,
) -> Result<u64, Error> {
    let counts = store::lock_counts(db, population.row, task).await?;
    let room_in_task = task_quota.saturating_sub(counts.in_task);
    if population.role != Role::Aggregator {
        let quota = u64::from(population.settings.max_streams);
        return Ok(room_in_task.min(quota.saturating_sub(counts.in_population)));
    }
    // The aggregator endorses only its own tasks. That keeps a device from filling the decryptor's
    // quota with tasks that it has made up.
    match store::has_task_ended(db, task).await? {
        None => Err(Refusal::unknown_task(task).into()),
        Some(true) => Err(Refusal::task_ended().into()),
        Some(false) => Ok(room_in_task),
    }
}

//! When a stream was last active, by which each server decides for itself whether its key may be deleted.

use heli_api::streams::StreamId;
use heli_crypto::Digest;
use heli_task::DAY;
use sqlx::PgConnection;

use super::store;
pub use super::store::existing;

/// How long a stream must have been idle at a server before that server deletes its key.
const MAX_IDLE: i64 = 30 * DAY as i64;

/// Notes that some streams are active `now`, unless that has been done within `pause` seconds.
pub async fn note_active(
    db: &mut PgConnection,
    task: Digest,
    ids: &[StreamId],
    now: i64,
    pause: u64,
) -> sqlx::Result<()> {
    store::set_active(db, task, ids, now, now - pause.cast_signed()).await
}

/// The time since which a stream must have been idle, if it is to expire `now`.
pub fn idle_since(now: i64) -> i64 {
    now - MAX_IDLE
}

/// Deletes the keys of a population's task, and returns the ids of those that it deleted.
///
/// It takes those of `ids`, or of all the task's streams, that were last active before `before`.
pub async fn delete_keys(
    db: &mut PgConnection,
    population: i32,
    task: Digest,
    ids: Option<&[StreamId]>,
    before: i64,
) -> sqlx::Result<Vec<StreamId>> {
    // A task of another population has no streams in this one's counts.
    if store::lock_counts(db, population, task).await?.in_task == 0 {
        return Ok(Vec::new());
    }
    store::delete_keys(db, population, task, ids, before).await
}

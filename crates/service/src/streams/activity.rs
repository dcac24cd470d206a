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

/// Which of a task's keys are to go.
pub enum Expired {
    /// All, because the task has ended.
    All,
    /// Those of some streams that have been idle.
    Idle {
        /// The streams that may go.
        ids: Vec<StreamId>,
        /// A stream stays if it was active at this time or later.
        since: i64,
    },
}

/// Deletes the keys of a population's task, and returns the ids of those that it deleted.
pub async fn delete_keys(
    db: &mut PgConnection,
    population: i32,
    task: Digest,
    expired: Expired,
) -> sqlx::Result<Vec<StreamId>> {
    // A task of another population has no streams in this one's counts.
    if store::lock_counts(db, population, task).await?.in_task == 0 {
        return Ok(Vec::new());
    }
    let (ids, before) = match &expired {
        Expired::All => (None, i64::MAX),
        Expired::Idle { ids, since } => (Some(&ids[..]), *since),
    };
    store::delete_keys(db, population, task, ids, before).await
}

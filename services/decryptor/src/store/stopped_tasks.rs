//! The table `stopped_tasks`, which has the stream tasks whose queries are no longer answered.

use heli_crypto::Digest;
use sqlx::{PgConnection, PgExecutor};

/// Why a task is stopped. Each completes "the task has stopped, because".
pub(crate) const CHEATED: &str = "the aggregator's counters did not agree with the decryptor's";
pub(crate) const ENDED: &str = "it has ended, and its keys are deleted";

/// Why the task was stopped, if it was.
pub(crate) async fn cause(db: impl PgExecutor<'_>, task: Digest) -> sqlx::Result<Option<String>> {
    sqlx::query_scalar("SELECT cause FROM stopped_tasks WHERE task = $1")
        .bind(task.0)
        .fetch_optional(db)
        .await
}

/// Stops a task for good. One that has stopped keeps its first cause.
pub(crate) async fn insert(db: &mut PgConnection, task: &[u8], cause: &str) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO stopped_tasks (task, cause) VALUES ($1, $2) ON CONFLICT DO NOTHING")
        .bind(task)
        .bind(cause)
        .execute(db)
        .await?;
    Ok(())
}

//! The SQL of deleting streams' keys, and of remembering to tell the decryptor.

use heli_api::streams::StreamId;
use heli_crypto::Digest;
use sqlx::{FromRow, PgConnection, PgPool};

use crate::store::tasks::StoredTask;

/// A task whose streams are due for a sweep.
#[derive(FromRow)]
pub(crate) struct Due {
    pub(crate) task: [u8; 32],
    /// Whether it has ended, and its retention has passed.
    pub(crate) is_over: bool,
}

/// Claims a task that no replica has swept within `pause` seconds, or since it was over.
///
/// A task is over once it has ended by `ended_by`.
pub(crate) async fn claim(
    pool: &PgPool,
    now: i64,
    pause: i64,
    ended_by: i64,
) -> sqlx::Result<Option<Due>> {
    sqlx::query_as(
        "WITH due AS (
             SELECT task, coalesce(ended_at <= $3, false) AS is_over FROM stream_counts c JOIN tasks ON digest = task
             WHERE abs($1 - swept_at) >= $2 OR ended_at <= $3 AND streams > 0
             LIMIT 1 FOR UPDATE OF c SKIP LOCKED
         )
         UPDATE stream_counts c SET swept_at = $1 FROM due WHERE c.task = due.task RETURNING c.task, is_over",
    )
    .bind(now)
    .bind(pause)
    .bind(ended_by)
    .fetch_optional(pool)
    .await
}

/// The streams that were last active before `before`, and have no readings left that a query could want.
pub(crate) async fn idle(
    db: &mut PgConnection,
    task: &StoredTask,
    before: i64,
) -> sqlx::Result<Vec<StreamId>> {
    let ids: Vec<i64> = sqlx::query_scalar(
        "SELECT id FROM streams WHERE task = $1 AND active_at < $3
             AND NOT EXISTS (SELECT FROM stream_sums WHERE task = $2 AND stream = streams.id)",
    )
    .bind(task.digest().0)
    .bind(task.row)
    .bind(before)
    .fetch_all(db)
    .await?;
    Ok(ids.into_iter().map(StreamId::from).collect())
}

/// Adds `expired` to the streams that the decryptor must be told of, and returns all of those.
///
/// A stream that has started again since is no longer one of them.
pub(crate) async fn add_untold(
    db: &mut PgConnection,
    task: Digest,
    expired: &[StreamId],
) -> sqlx::Result<Vec<u64>> {
    sqlx::query(
        "WITH restarted AS (
             DELETE FROM expired_streams e USING streams s WHERE e.task = $1 AND (s.task, s.id) = (e.task, e.id)
         )
         INSERT INTO expired_streams (task, id) SELECT $1, unnest($2::bigint[]) ON CONFLICT DO NOTHING",
    )
    .bind(task.0)
    .bind(Vec::from_iter(expired.iter().copied().map(i64::from)))
    .execute(&mut *db)
    .await?;
    let untold: Vec<i64> =
        sqlx::query_scalar("SELECT id FROM expired_streams WHERE task = $1 LIMIT 250000")
            .bind(task.0)
            .fetch_all(db)
            .await?;
    Ok(untold.into_iter().map(i64::cast_unsigned).collect())
}

/// Forgets the streams that the decryptor was `told` of, apart from those that it has `kept`.
pub(crate) async fn forget_told(
    pool: &PgPool,
    task: Digest,
    told: &[u64],
    kept: &[u64],
) -> sqlx::Result<()> {
    let signed = |ids: &[u64]| Vec::from_iter(ids.iter().copied().map(u64::cast_signed));
    sqlx::query(
        "DELETE FROM expired_streams WHERE task = $1
             AND id IN (SELECT unnest($2::bigint[]) EXCEPT SELECT unnest($3::bigint[]))",
    )
    .bind(task.0)
    .bind(signed(told))
    .bind(signed(kept))
    .execute(pool)
    .await?;
    Ok(())
}

/// Forgets a task of which neither server has a key.
pub(crate) async fn forget_task(pool: &PgPool, task: Digest) -> sqlx::Result<()> {
    sqlx::query(
        "WITH untold AS (DELETE FROM expired_streams WHERE task = $1) DELETE FROM stream_counts WHERE task = $1",
    )
    .bind(task.0)
    .execute(pool)
    .await?;
    Ok(())
}

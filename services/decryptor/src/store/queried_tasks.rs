//! When each stream task's last query was answered, which is kept beside its count of streams.

use heli_crypto::Digest;
use sqlx::PgConnection;

pub(crate) async fn set(
    db: &mut PgConnection,
    population: i32,
    task: Digest,
    now: i64,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE stream_counts SET queried_at = $3 WHERE population = $1 AND task = $2")
        .bind(population)
        .bind(task.0)
        .bind(now)
        .execute(db)
        .await?;
    Ok(())
}

/// The time, or zero if the task has had no query.
pub(crate) async fn get(db: &mut PgConnection, population: i32, task: Digest) -> sqlx::Result<i64> {
    sqlx::query_scalar("SELECT coalesce(max(queried_at), 0) FROM stream_counts WHERE population = $1 AND task = $2")
        .bind(population)
        .bind(task.0)
        .fetch_one(db)
        .await
}

//! The aggregator's SQL of streams. This file has the streams themselves, and their windows.

pub(super) mod answers;
pub(super) mod expiry;
pub(super) mod gates;
pub(super) mod series;
pub(super) mod sums;

use std::collections::{BTreeMap, HashMap};

use heli_api::streams::StreamId;
use heli_stream::Tick;
use sqlx::{FromRow, PgConnection, PgPool};

use crate::store::tasks::StoredTask;

/// Keeps queries and retention from closing a window until the transaction ends.
///
/// It returns whether the task has ended.
pub(super) async fn hold_windows_open(
    db: &mut PgConnection,
    task: &StoredTask,
) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT ended_at IS NOT NULL FROM tasks WHERE id = $1 FOR SHARE")
        .bind(task.row)
        .fetch_one(db)
        .await
}

/// What intake needs to know of a stream.
#[derive(FromRow)]
pub(super) struct Locked {
    #[sqlx(try_from = "i64")]
    pub(super) id: StreamId,
    #[sqlx(try_from = "i64")]
    pub(super) first_tick: Tick,
    /// About when it last had a reading.
    pub(super) active_at: i64,
    pub(super) is_revoked: bool,
}

/// Keeps other replicas off these streams' sums, and returns those of the streams that exist.
pub(super) async fn lock_streams(
    db: &mut PgConnection,
    task: &StoredTask,
    ids: &[StreamId],
) -> sqlx::Result<HashMap<StreamId, Locked>> {
    let rows: Vec<Locked> = sqlx::query_as(
        "SELECT id, first_tick, active_at, EXISTS (SELECT FROM revocations WHERE identity = streams.identity) AS is_revoked
         FROM streams WHERE task = $1 AND id = ANY($2) ORDER BY id FOR UPDATE",
    )
    .bind(task.digest().0)
    .bind(Vec::from_iter(ids.iter().copied().map(i64::from)))
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(|stream| (stream.id, stream)).collect())
}

/// Creates those of `windows` that are new, and returns those that are closed.
///
/// Each comes with the time from which its retention counts, if it ends by the clock.
pub(super) async fn open_windows(
    db: &mut PgConnection,
    task: &StoredTask,
    windows: &BTreeMap<u64, Option<u64>>,
) -> sqlx::Result<Vec<u64>> {
    let closed: Vec<i64> = sqlx::query_scalar(
        "WITH opened AS (
             INSERT INTO stream_windows (task, index, kept_from) SELECT $1, * FROM unnest($2, $3) ON CONFLICT DO NOTHING
         )
         SELECT index FROM stream_windows WHERE task = $1 AND index = ANY($2) AND is_closed",
    )
    .bind(task.row)
    .bind(Vec::from_iter(windows.keys().map(|window| *window as i64)))
    .bind(Vec::from_iter(windows.values().map(|end| end.map(u64::cast_signed))))
    .fetch_all(db)
    .await?;
    Ok(closed.into_iter().map(i64::cast_unsigned).collect())
}

/// Closes the windows from `first` to `last`, once the batches that hold them open have committed.
pub(super) async fn close_windows(
    db: &mut PgConnection,
    task: &StoredTask,
    [first, last]: [i64; 2],
    now: i64,
) -> sqlx::Result<()> {
    sqlx::query("SELECT FROM tasks WHERE id = $1 FOR NO KEY UPDATE")
        .bind(task.row)
        .execute(&mut *db)
        .await?;
    sqlx::query(
        "INSERT INTO stream_windows AS old (task, index, kept_from, is_closed) SELECT $1, generate_series($2, $3), $4, true
         ON CONFLICT (task, index) DO UPDATE SET is_closed = true, kept_from = coalesce(old.kept_from, $4)",
    )
    .bind(task.row)
    .bind(first)
    .bind(last)
    .bind(now)
    .execute(db)
    .await?;
    Ok(())
}

/// The state of a run of windows.
#[derive(FromRow)]
pub(super) struct WindowStates {
    /// How many are closed.
    pub(super) closed: i64,
    /// The last whose readings retention has dropped.
    pub(super) last_purged: Option<i64>,
}

pub(super) async fn window_states(
    pool: &PgPool,
    task: &StoredTask,
    [first, last]: [i64; 2],
) -> sqlx::Result<WindowStates> {
    sqlx::query_as(
        "SELECT count(*) FILTER (WHERE is_closed) AS closed, max(index) FILTER (WHERE is_purged) AS last_purged
         FROM stream_windows WHERE task = $1 AND index BETWEEN $2 AND $3",
    )
    .bind(task.row)
    .bind(first)
    .bind(last)
    .fetch_one(pool)
    .await
}

/// A stream that has started.
#[derive(FromRow)]
pub(super) struct Started {
    #[sqlx(try_from = "i64")]
    pub(super) id: StreamId,
    pub(super) identity: [u8; 16],
    pub(super) fingerprint: Vec<u8>,
    pub(super) is_revoked: bool,
}

pub(super) async fn started(pool: &PgPool, task: &StoredTask) -> sqlx::Result<Vec<Started>> {
    sqlx::query_as(
        "SELECT id, identity, fingerprint, EXISTS (SELECT FROM revocations WHERE identity = streams.identity) AS is_revoked
         FROM streams WHERE task = $1",
    )
    .bind(task.digest().0)
    .fetch_all(pool)
    .await
}

/// Drops the readings of one window whose retention began by `before`. Returns its task's name and its index.
pub(super) async fn purge_window(
    pool: &PgPool,
    before: i64,
) -> sqlx::Result<Option<(String, i64)>> {
    let mut transaction = pool.begin().await?;
    let old: Option<(i32, String, i64)> = sqlx::query_as(
        "SELECT task, name, index FROM stream_windows JOIN tasks ON id = task
         WHERE NOT is_purged AND least(kept_from, ended_at) <= $1 LIMIT 1 FOR NO KEY UPDATE OF tasks",
    )
    .bind(before)
    .fetch_optional(&mut *transaction)
    .await?;
    let Some((task, name, window)) = old else { return Ok(None) };
    sqlx::query(
        "WITH marked AS (UPDATE stream_windows SET is_closed = true, is_purged = true WHERE task = $1 AND index = $2)
         DELETE FROM stream_sums WHERE task = $1 AND window_index = $2",
    )
    .bind(task)
    .bind(window)
    .execute(&mut *transaction)
    .await?;
    transaction.commit().await?;
    Ok(Some((name, window)))
}

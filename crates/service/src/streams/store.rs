//! The SQL of streams that both servers have: their keys, and the groups that were queried.

use std::ops::Range;

use heli_api::streams::StreamId;
use heli_crypto::Digest;
use heli_stream::Tick;
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool};

use crate::ledger::Permit;

/// With a population's row, the advisory lock on its counts of streams.
const COUNTS_LOCK: i32 = 101;

/// A stream's key, checked and sealed, that is not stored yet.
pub(super) struct NewKey {
    pub(super) id: StreamId,
    pub(super) first_tick: Tick,
    pub(super) identity: [u8; 16],
    /// The digest of the request that gave it, which tells a repeat from another key.
    pub(super) request: Digest,
    pub(super) sealed: Vec<u8>,
    pub(super) fingerprint: Digest,
    /// The most streams that its task can have.
    pub(super) task_quota: u64,
}

/// How many streams have started.
#[derive(FromRow)]
pub(super) struct StreamCounts {
    #[sqlx(try_from = "i64")]
    pub(super) in_population: u64,
    #[sqlx(try_from = "i64")]
    pub(super) in_task: u64,
}

/// Counts a population's streams, and keeps others from adding any until the transaction ends.
pub(super) async fn lock_counts(
    db: &mut PgConnection,
    population: i32,
    task: Digest,
) -> sqlx::Result<StreamCounts> {
    sqlx::query("SELECT pg_advisory_xact_lock($1, $2)")
        .bind(COUNTS_LOCK)
        .bind(population)
        .execute(&mut *db)
        .await?;
    sqlx::query_as(
        "SELECT coalesce(sum(streams), 0)::bigint AS in_population,
             coalesce(sum(streams) FILTER (WHERE task = $2), 0)::bigint AS in_task
         FROM stream_counts WHERE population = $1",
    )
    .bind(population)
    .bind(task.0)
    .fetch_one(db)
    .await
}

/// At the aggregator, whether a task has ended. It is `None` if there is no such task.
pub(super) async fn has_task_ended(
    db: &mut PgConnection,
    task: Digest,
) -> sqlx::Result<Option<bool>> {
    sqlx::query_scalar("SELECT ended_at IS NOT NULL FROM tasks WHERE digest = $1")
        .bind(task.0)
        .fetch_optional(db)
        .await
}

/// A stream that has started, without its key.
#[derive(FromRow)]
pub(super) struct Started {
    #[sqlx(try_from = "i64")]
    pub(super) id: StreamId,
    pub(super) identity: [u8; 16],
    pub(super) request: [u8; 32],
}

/// The streams that `identities` have started in a task.
pub(super) async fn started_by(
    db: &mut PgConnection,
    task: Digest,
    identities: &[[u8; 16]],
) -> sqlx::Result<Vec<Started>> {
    sqlx::query_as(
        "SELECT id, identity, request FROM streams WHERE task = $1 AND identity = ANY($2)",
    )
    .bind(task.0)
    .bind(identities)
    .fetch_all(db)
    .await
}

/// Stores new keys, and adds them to the counts.
pub(super) async fn insert_keys(
    db: &mut PgConnection,
    population: i32,
    task: Digest,
    keys: &[&NewKey],
    now: i64,
) -> sqlx::Result<()> {
    sqlx::query(
        "WITH counted AS (
             INSERT INTO stream_counts AS old (population, task, streams) VALUES ($1, $2, cardinality($3))
             ON CONFLICT (population, task) DO UPDATE SET streams = old.streams + excluded.streams
         )
         INSERT INTO streams (task, id, first_tick, identity, request, key, fingerprint, active_at)
         SELECT $2, *, $9 FROM unnest($3, $4, $5, $6, $7, $8)",
    )
    .bind(population)
    .bind(task.0)
    .bind(Vec::from_iter(keys.iter().map(|key| i64::from(key.id))))
    .bind(Vec::from_iter(keys.iter().map(|key| key.first_tick as i64)))
    .bind(Vec::from_iter(keys.iter().map(|key| key.identity)))
    .bind(Vec::from_iter(keys.iter().map(|key| key.request.0)))
    .bind(Vec::from_iter(keys.iter().map(|key| key.sealed.as_slice())))
    .bind(Vec::from_iter(keys.iter().map(|key| key.fingerprint.0)))
    .bind(now)
    .execute(db)
    .await?;
    Ok(())
}

/// Sets when some streams were last active, for those whose time is before `stale`.
pub(super) async fn set_active(
    db: &mut PgConnection,
    task: Digest,
    ids: &[StreamId],
    now: i64,
    stale: i64,
) -> sqlx::Result<()> {
    // The rows are locked in the order in which intake locks them.
    sqlx::query(
        "UPDATE streams SET active_at = $3 WHERE task = $1 AND id IN (
             SELECT id FROM streams WHERE task = $1 AND id = ANY($2) AND active_at < $4 ORDER BY id FOR UPDATE
         )",
    )
    .bind(task.0)
    .bind(Vec::from_iter(ids.iter().copied().map(i64::from)))
    .bind(now)
    .bind(stale)
    .execute(db)
    .await?;
    Ok(())
}

/// Deletes keys, takes them off the counts, and returns their ids.
pub(super) async fn delete_keys(
    db: &mut PgConnection,
    population: i32,
    task: Digest,
    ids: Option<&[StreamId]>,
    before: i64,
) -> sqlx::Result<Vec<StreamId>> {
    let deleted: Vec<i64> = sqlx::query_scalar(
        "WITH deleted AS (
             DELETE FROM streams WHERE task = $2 AND id IN (
                 SELECT id FROM streams WHERE task = $2 AND ($3::bigint[] IS NULL OR id = ANY($3)) AND active_at < $4
                 ORDER BY id FOR UPDATE
             ) RETURNING id
         ), counted AS (
             UPDATE stream_counts SET streams = streams - (SELECT count(*) FROM deleted) WHERE population = $1 AND task = $2
         )
         SELECT id FROM deleted",
    )
    .bind(population)
    .bind(task.0)
    .bind(ids.map(|ids| Vec::from_iter(ids.iter().copied().map(i64::from))))
    .bind(before)
    .fetch_all(db)
    .await?;
    Ok(deleted.into_iter().map(StreamId::from).collect())
}

/// Those of `ids` whose keys this server has.
pub async fn existing(
    db: &mut PgConnection,
    task: Digest,
    ids: &[StreamId],
) -> sqlx::Result<Vec<StreamId>> {
    let found: Vec<i64> =
        sqlx::query_scalar("SELECT id FROM streams WHERE task = $1 AND id = ANY($2)")
            .bind(task.0)
            .bind(Vec::from_iter(ids.iter().copied().map(i64::from)))
            .fetch_all(db)
            .await?;
    Ok(found.into_iter().map(StreamId::from).collect())
}

/// A stream's row, with its key still sealed.
#[derive(FromRow)]
pub(super) struct StreamRow {
    #[sqlx(try_from = "i64")]
    pub(super) id: StreamId,
    #[sqlx(try_from = "i64")]
    pub(super) first_tick: Tick,
    pub(super) identity: [u8; 16],
    pub(super) key: Vec<u8>,
    pub(super) fingerprint: Vec<u8>,
    pub(super) is_revoked: bool,
}

/// The streams of `ids` that have started, by id.
pub(super) async fn keys(
    pool: &PgPool,
    task: Digest,
    ids: &[StreamId],
) -> sqlx::Result<Vec<StreamRow>> {
    sqlx::query_as(
        "SELECT id, first_tick, identity, key, fingerprint,
             EXISTS (SELECT FROM revocations WHERE identity = streams.identity) AS is_revoked
         FROM streams WHERE task = $1 AND id = ANY($2) ORDER BY id",
    )
    .bind(task.0)
    .bind(Vec::from_iter(ids.iter().copied().map(i64::from)))
    .fetch_all(pool)
    .await
}

/// How many identities that are not revoked have a stream that began before `tick`.
pub(super) async fn roster_size(
    db: impl PgExecutor<'_>,
    task: Digest,
    tick: Tick,
) -> sqlx::Result<u64> {
    let size: i64 = sqlx::query_scalar(
        "SELECT count(DISTINCT identity) FROM streams WHERE task = $1 AND first_tick < $2
             AND NOT EXISTS (SELECT FROM revocations WHERE identity = streams.identity)",
    )
    .bind(task.0)
    .bind(tick as i64)
    .fetch_one(db)
    .await?;
    Ok(size as u64)
}

/// How many identities that are not revoked joined the roster at each of `ticks`.
///
/// Those that had joined before count at the first.
pub(super) async fn joins(
    db: impl PgExecutor<'_>,
    task: Digest,
    ticks: Range<Tick>,
) -> sqlx::Result<Vec<(Tick, u64)>> {
    let joins: Vec<(i64, i64)> = sqlx::query_as(
        "SELECT tick, count(*) FROM (
             SELECT greatest(min(first_tick), $2) AS tick FROM streams WHERE task = $1 AND first_tick < $3
                 AND NOT EXISTS (SELECT FROM revocations WHERE identity = streams.identity) GROUP BY identity
         ) AS identities GROUP BY tick",
    )
    .bind(task.0)
    .bind(ticks.start as i64)
    .bind(ticks.end as i64)
    .fetch_all(db)
    .await?;
    Ok(joins.into_iter().map(|(tick, count)| (tick as Tick, count as u64)).collect())
}

/// One group of one query, as the ledger records it.
#[derive(FromRow)]
pub struct QueriedGroup {
    /// The group's row.
    pub id: i64,
    /// The encoded `StreamGroup`, which the aggregator stores once the decryptor has answered.
    pub answer: Option<Vec<u8>>,
    pub(super) first_window: i64,
    pub(super) last_window: i64,
    pub(super) cells: Vec<i32>,
    /// At the decryptor, the digest of the readings that it was evaluated on.
    pub(super) readings: Vec<u8>,
}

/// The groups that were queried over any of the windows from `first` to `last`.
pub(super) async fn queried_groups(
    db: &mut PgConnection,
    task: Digest,
    [first, last]: [i64; 2],
) -> sqlx::Result<Vec<QueriedGroup>> {
    sqlx::query_as(
        "SELECT * FROM stream_ledger WHERE task = $1 AND last_window >= $2 AND first_window <= $3",
    )
    .bind(task.0)
    .bind(first)
    .bind(last)
    .fetch_all(db)
    .await
}

/// Records a group of the query that the ledger has given `permit` for.
pub(super) async fn insert_group(
    db: &mut PgConnection,
    permit: &Permit,
    task: Digest,
    [first, last]: [i64; 2],
    cells: &[i32],
    readings: &[u8],
) -> sqlx::Result<QueriedGroup> {
    sqlx::query_as(
        "INSERT INTO stream_ledger (task, first_window, last_window, cells, readings, journal_entry)
         VALUES ($1, $2, $3, $4, $5, $6) RETURNING *",
    )
    .bind(task.0)
    .bind(first)
    .bind(last)
    .bind(cells)
    .bind(readings)
    .bind(permit.journal_entry())
    .fetch_one(db)
    .await
}

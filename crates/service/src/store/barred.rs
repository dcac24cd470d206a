//! The openings that a restore has lost, and the lock on a population's ledger.

use heli_crypto::Digest;
use sqlx::PgConnection;

/// With a population's row, the advisory lock on its ledger.
const LEDGER_LOCK: i32 = 102;

/// Locks a population's ledger until the transaction ends.
pub(crate) async fn lock_ledger(db: &mut PgConnection, population: i32) -> sqlx::Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock($1, $2)")
        .bind(LEDGER_LOCK)
        .bind(population)
        .execute(db)
        .await?;
    Ok(())
}

/// Whether a restore has lost the release of the round that has this `round_key`.
pub(crate) async fn has_round(db: &mut PgConnection, round_key: &[u8]) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT EXISTS (SELECT FROM barred_rounds WHERE round = $1)")
        .bind(round_key)
        .fetch_one(db)
        .await
}

/// Whether a restore has lost a query over any of the windows from `first` to `last`.
pub(crate) async fn has_window(
    db: &mut PgConnection,
    task: Digest,
    [first, last]: [i64; 2],
) -> sqlx::Result<bool> {
    sqlx::query_scalar(
        "SELECT EXISTS (SELECT FROM barred_windows WHERE task = $1 AND last_window >= $2 AND first_window <= $3)",
    )
    .bind(task.0)
    .bind(first)
    .bind(last)
    .fetch_one(db)
    .await
}

/// The time of the last recovery that could not tell which openings were lost, or zero.
pub(crate) async fn barred_at(db: &mut PgConnection, population: i32) -> sqlx::Result<u64> {
    let time: i64 = sqlx::query_scalar("SELECT barred_at FROM rosters WHERE population = $1")
        .bind(population)
        .fetch_one(db)
        .await?;
    Ok(time as u64)
}

/// Bars every opening that could have been made until `now`.
pub(crate) async fn bar_until(
    db: &mut PgConnection,
    population: i32,
    now: i64,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE rosters SET barred_at = greatest(barred_at, $2) WHERE population = $1")
        .bind(population)
        .bind(now)
        .execute(db)
        .await?;
    Ok(())
}

/// Bars the round that has this `round_key`. With its `task`'s digest, it counts among that task's rounds.
pub(crate) async fn bar_round(
    db: &mut PgConnection,
    round_key: &[u8],
    task: Option<&[u8]>,
) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO barred_rounds (round, task) VALUES ($1, $2) ON CONFLICT DO NOTHING")
        .bind(round_key)
        .bind(task)
        .execute(db)
        .await?;
    Ok(())
}

/// Bars a task's windows from `first` to `last`.
pub(crate) async fn bar_windows(
    db: &mut PgConnection,
    task: &[u8],
    [first, last]: [i64; 2],
) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO barred_windows (task, first_window, last_window) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
    )
    .bind(task)
    .bind(first)
    .bind(last)
    .execute(db)
    .await?;
    Ok(())
}

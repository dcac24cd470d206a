//! The table `releases`, as the operator reads it.

use heli_api::Quotas;
use heli_api::proto::LedgerEntry;
use sqlx::{FromRow, PgPool};

use super::DAY;

const PAGE: i64 = 100;

#[derive(FromRow)]
struct Row {
    task: Vec<u8>,
    round: Vec<u8>,
    participants: i64,
    released_at: i64,
    is_noisy: bool,
}

/// A page of a population's releases, newest first.
pub(crate) async fn list(
    pool: &PgPool,
    population: i32,
    skip: u32,
) -> sqlx::Result<Vec<LedgerEntry>> {
    let rows: Vec<Row> = sqlx::query_as(
        "SELECT task, round, participants, released_at, kind = 'noisy' AS is_noisy FROM releases
         WHERE population = $1 ORDER BY released_at DESC, task, round DESC OFFSET $2 LIMIT $3",
    )
    .bind(population)
    .bind(i64::from(skip))
    .bind(PAGE)
    .fetch_all(pool)
    .await?;
    let entries =
        rows.into_iter().map(|Row { task, round, participants, released_at, is_noisy }| {
            LedgerEntry {
                task,
                round: String::from_utf8_lossy(&round).into(),
                participants: participants as u64,
                released_at: released_at as u64,
                is_noisy,
            }
        });
    Ok(entries.collect())
}

/// How much of its quota a population's releases of the last day take.
pub(crate) async fn used_today(pool: &PgPool, population: i32, now: i64) -> sqlx::Result<i64> {
    sqlx::query_scalar(
        "SELECT coalesce(sum(1 + octet_length(release) / $3), 0) FROM releases
         WHERE population = $1 AND released_at > $2",
    )
    .bind(population)
    .bind(now - DAY)
    .bind(Quotas::RELEASE_BYTES as i32)
    .fetch_one(pool)
    .await
}

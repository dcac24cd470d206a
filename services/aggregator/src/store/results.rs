//! The results of published rounds.

use heli_crypto::Digest;
use heli_service::Error;
use heli_task::{Name, Outcome};
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool};

use super::tasks::StoredTask;

#[derive(FromRow)]
struct OutcomeRow {
    name: String,
    participants: i64,
    late_participants: i64,
    dropouts: i64,
    weight: i64,
    totals: Option<Vec<i64>>,
    late_totals: Option<Vec<i64>>,
    sealed_totals: Option<Vec<u8>>,
}

/// A task's outcomes, newest first: `only` that of one round, or up to `limit` from `before` a round.
///
/// A round's late part is added to it once that is published, and has no outcome of its own.
pub(crate) async fn outcomes(
    db: impl PgExecutor<'_>,
    task: &StoredTask,
    only: Option<&Name>,
    before: Option<&Name>,
    limit: usize,
) -> Result<Vec<Outcome>, Error> {
    let rows = sqlx::query_as(
        "SELECT r.name, r.participants + coalesce(l.participants, 0) AS participants,
             coalesce(l.participants, 0) AS late_participants, r.weight + coalesce(l.weight, 0) AS weight,
             r.roster - (r.participants - r.off_roster) - coalesce(l.participants - l.off_roster, 0) AS dropouts,
             r.totals, l.totals AS late_totals, r.sealed_totals
         FROM rounds r LEFT JOIN rounds l ON $5 AND l.task = $1 AND l.name = r.name || '.late' AND l.state = 'published'
         WHERE r.task = $1 AND r.state = 'published' AND NOT ($5 AND r.name LIKE '%.late')
             AND ($2::text IS NULL OR r.name = $2) AND r.id < ALL (SELECT id FROM rounds WHERE task = $1 AND name = $3)
         ORDER BY r.id DESC LIMIT $4",
    )
    .bind(task.row)
    .bind(only.map(Name::as_str))
    .bind(before.map(Name::as_str))
    .bind(limit as i64)
    .bind(task.definition().schedule().late() > 0)
    .fetch_all(db)
    .await?;
    let outcome = |row: OutcomeRow| {
        let mut totals = row.totals.unwrap_or_default();
        for (total, late) in totals.iter_mut().zip(row.late_totals.unwrap_or_default()) {
            *total += late;
        }
        Ok(Outcome {
            round: row.name.parse().map_err(Error::corrupt("round name"))?,
            participants: row.participants as u64,
            late_participants: row.late_participants as u64,
            dropouts: row.dropouts.max(0) as u64,
            weight: row.weight as u64,
            totals,
            sealed_totals: row.sealed_totals.unwrap_or_default(),
            decryptors: task.decryptors,
        })
    };
    rows.into_iter().map(outcome).collect()
}

/// The digest of the task's newest version that has a published round, or one from `before` a round.
pub(crate) async fn newest_version(
    pool: &PgPool,
    task: &StoredTask,
    before: Option<&Name>,
) -> sqlx::Result<Option<Digest>> {
    let digest = sqlx::query_scalar(
        "SELECT digest FROM task_rounds WHERE task = $1 AND state = 'published'
             AND ($2::text IS NULL OR (version, round) < (SELECT version, round FROM task_rounds WHERE task = $1 AND name = $2 LIMIT 1))
         ORDER BY version DESC LIMIT 1",
    )
    .bind(task.row)
    .bind(before.map(Name::as_str))
    .fetch_optional(pool)
    .await?;
    Ok(digest.map(Digest))
}

/// The outcome of the round named, or of the newest that has one.
pub(crate) async fn outcome(
    db: impl PgExecutor<'_>,
    task: &StoredTask,
    round: Option<&Name>,
) -> Result<Option<Outcome>, Error> {
    Ok(outcomes(db, task, round, None, 1).await?.pop())
}

/// Stores one page of a vector's totals, as an encoded `GetVectorTotalsResponse`.
pub(crate) async fn insert_vector_page(
    db: &mut PgConnection,
    round: i64,
    page: i32,
    totals: &[u8],
) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO vector_totals (round, page, totals) VALUES ($1, $2, $3)")
        .bind(round)
        .bind(page)
        .bind(totals)
        .execute(db)
        .await?;
    Ok(())
}

/// One page of a round's vector, if the round is published. A page past the end is empty.
pub(crate) async fn vector_page(
    pool: &PgPool,
    task: &StoredTask,
    round: &Name,
    page: u32,
) -> sqlx::Result<Option<Vec<u8>>> {
    sqlx::query_scalar(
        "SELECT coalesce(v.totals, '') FROM rounds r LEFT JOIN vector_totals v ON v.round = r.id AND page = $3
         WHERE task = $1 AND name = $2 AND state = 'published'",
    )
    .bind(task.row)
    .bind(round.as_str())
    .bind(i64::from(page))
    .fetch_optional(pool)
    .await
}

/// Ends a task that has published so many `rounds`, so that devices spend no budget on any more.
pub(crate) async fn end_task_after(
    db: &mut PgConnection,
    task: i32,
    rounds: u32,
    now: i64,
) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE tasks SET ended_at = coalesce(ended_at, $3)
         WHERE id = $1 AND (SELECT count(*) FROM rounds WHERE task = $1 AND state = 'published') >= $2",
    )
    .bind(task)
    .bind(i64::from(rounds))
    .bind(now)
    .execute(db)
    .await?;
    Ok(())
}

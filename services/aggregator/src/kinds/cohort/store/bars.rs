//! The table `cohort_bars`, which has the identities that a task's cohorts no longer take.

use heli_cohort::Fault;
use heli_crypto::Slot;
use sqlx::{PgConnection, PgExecutor};

use super::stages::StageRow;

/// Bars the identity of a member of the round's cohort, unless it is barred already.
pub(crate) async fn insert(
    db: &mut PgConnection,
    task: i32,
    row: &StageRow,
    slot: Slot,
    fault: Fault,
) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO cohort_bars (task, identity, slot, round, fault)
         SELECT $1, identity, slot, $3, $4 FROM tasks JOIN slots USING (population) WHERE id = $1 AND slot = $2
         ON CONFLICT DO NOTHING",
    )
    .bind(task)
    .bind(i64::from(slot))
    .bind(row.round)
    .bind(fault.to_string())
    .execute(db)
    .await?;
    Ok(())
}

/// Why a slot's identity is barred from the task, if it is.
pub(crate) async fn fault(
    db: impl PgExecutor<'_>,
    task: i32,
    slot: Slot,
) -> sqlx::Result<Option<String>> {
    sqlx::query_scalar("SELECT fault FROM tasks t JOIN slots s USING (population) JOIN cohort_bars b ON (b.task, b.identity) = (t.id, s.identity)
         WHERE t.id = $1 AND s.slot = $2")
        .bind(task)
        .bind(i64::from(slot))
        .fetch_optional(db)
        .await
}

/// How many of the identities on the population's roster are barred from the task.
pub(crate) async fn count(db: &mut PgConnection, task: i32) -> sqlx::Result<usize> {
    let count: i64 = sqlx::query_scalar(
        "SELECT count(*) FROM cohort_bars b JOIN tasks t ON t.id = b.task
         WHERE b.task = $1 AND EXISTS (SELECT FROM slots WHERE population = t.population AND identity = b.identity)
             AND NOT EXISTS (SELECT FROM revocations WHERE identity = b.identity)",
    )
    .bind(task)
    .fetch_one(db)
    .await?;
    Ok(count as usize)
}

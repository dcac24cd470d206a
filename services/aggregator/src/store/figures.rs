//! The table `figures`, behind the SQL views.

use heli_task::Name;
use sqlx::{FromRow, PgConnection};

/// A published round whose figures have not been worked out.
#[derive(FromRow)]
pub(crate) struct Untabulated {
    pub(crate) task_digest: [u8; 32],
    pub(crate) name: String,
}

/// Takes one such round, and marks it as done from the commit of the caller's transaction on.
pub(crate) async fn take_round(db: &mut PgConnection) -> sqlx::Result<Option<Untabulated>> {
    sqlx::query_as(
        "UPDATE rounds r SET is_tabulated = true WHERE id = (
             SELECT id FROM rounds WHERE state = 'published' AND NOT is_tabulated
             ORDER BY id DESC LIMIT 1 FOR UPDATE SKIP LOCKED
         ) RETURNING (SELECT digest FROM tasks WHERE id = r.task) AS task_digest, name",
    )
    .fetch_optional(db)
    .await
}

/// Returns a round's id, and keeps other replicas from writing its figures until the transaction ends.
pub(crate) async fn lock_round(
    db: &mut PgConnection,
    task: i32,
    name: &Name,
) -> sqlx::Result<Option<i64>> {
    sqlx::query_scalar("SELECT id FROM rounds WHERE task = $1 AND name = $2 FOR UPDATE")
        .bind(task)
        .bind(name.as_str())
        .fetch_optional(db)
        .await
}

/// Replaces a round's figures by those of `rows`, which is a JSON array of `ResultRow`.
pub(crate) async fn replace(db: &mut PgConnection, round: i64, rows: &str) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM figures WHERE round = $1").bind(round).execute(&mut *db).await?;
    sqlx::query(
        "INSERT INTO figures (round, position, metric, group_1, group_2, group_3, field, label, value, noise_stddev, low, high, undefined)
         SELECT $1, ordinality, metric, \"group\", group_2, group_3, field, label, value, noise_stddev, low, high, undefined
         FROM ROWS FROM (json_to_recordset($2::json) AS (
             metric text, \"group\" text, group_2 text, group_3 text, field text, label text,
             value numeric, noise_stddev float8, low float8, high float8, undefined text
         )) WITH ORDINALITY WHERE metric <> ''",
    )
    .bind(round)
    .bind(rows)
    .execute(db)
    .await?;
    Ok(())
}

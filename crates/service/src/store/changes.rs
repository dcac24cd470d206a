//! The table `changes`.

use heli_api::proto::Change;
use sqlx::{FromRow, PgPool};

const PAGE: i64 = 100;

/// Records a change that is about to be tried, and returns its id.
pub(crate) async fn insert(pool: &PgPool, change: &Change) -> sqlx::Result<i64> {
    sqlx::query_scalar(
        "INSERT INTO changes (made_at, population, who, address, is_from_console, what)
         VALUES ($1, $2, $3, $4, $5, $6) RETURNING id",
    )
    .bind(change.time as i64)
    .bind(&change.population)
    .bind(&change.who)
    .bind(&change.address)
    .bind(change.is_from_console)
    .bind(&change.what)
    .fetch_one(pool)
    .await
}

pub(crate) async fn mark_done(pool: &PgPool, id: i64) -> sqlx::Result<()> {
    sqlx::query("UPDATE changes SET is_done = true WHERE id = $1").bind(id).execute(pool).await?;
    Ok(())
}

pub(crate) async fn delete(pool: &PgPool, id: i64) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM changes WHERE id = $1").bind(id).execute(pool).await?;
    Ok(())
}

#[derive(FromRow)]
struct Row {
    id: i64,
    #[sqlx(try_from = "i64")]
    made_at: u64,
    population: String,
    who: String,
    address: String,
    is_from_console: bool,
    what: String,
    is_done: bool,
}

/// A page of changes from `before` an id, newest first. An empty `population` takes in all.
pub(crate) async fn list(
    pool: &PgPool,
    population: &str,
    before: i64,
) -> sqlx::Result<Vec<Change>> {
    let rows: Vec<Row> = sqlx::query_as(
        "SELECT id, made_at, population, who, address, is_from_console, what, is_done FROM changes
         WHERE ($1 = '' OR population = $1) AND id < $2 ORDER BY id DESC LIMIT $3",
    )
    .bind(population)
    .bind(before)
    .bind(PAGE)
    .fetch_all(pool)
    .await?;
    let change = |Row { id, made_at, population, who, address, is_from_console, what, is_done }| {
        Change { id, time: made_at, population, who, address, is_from_console, what, is_done }
    };
    Ok(rows.into_iter().map(change).collect())
}

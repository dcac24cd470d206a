//! The table `vector_sums`, which has each chunk of each batch's sum, and the table `excluded_slots`.

use futures::Stream;
use heli_crypto::Slot;
use sqlx::{PgConnection, PgPool};

/// Stores a batch's encoded sum of one chunk.
///
/// A statement with many chunks costs PostgreSQL more, since it copies each of its arrays several times.
pub(super) async fn insert_sum(
    db: &mut PgConnection,
    round: i64,
    chunk: usize,
    sum: &[u8],
) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO vector_sums (round, chunk, sum) VALUES ($1, $2, $3)")
        .bind(round)
        .bind(chunk as i32)
        .bind(sum)
        .execute(db)
        .await?;
    Ok(())
}

/// All of a round's encoded sums, each with its chunk's index.
pub(super) fn sums(pool: &PgPool, round: i64) -> impl Stream<Item = sqlx::Result<(i32, Vec<u8>)>> {
    sqlx::query_as("SELECT chunk, sum FROM vector_sums WHERE round = $1").bind(round).fetch(pool)
}

pub(super) async fn delete_sums(db: &mut PgConnection, round: i64) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM vector_sums WHERE round = $1").bind(round).execute(db).await?;
    Ok(())
}

pub(super) async fn insert_excluded(
    db: &mut PgConnection,
    round: i64,
    slot: Slot,
) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO excluded_slots (round, slot) VALUES ($1, $2)")
        .bind(round)
        .bind(i64::from(slot))
        .execute(db)
        .await?;
    Ok(())
}

pub(super) async fn delete_excluded(db: &mut PgConnection, round: i64) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM excluded_slots WHERE round = $1").bind(round).execute(db).await?;
    Ok(())
}

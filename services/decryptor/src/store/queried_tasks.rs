//! Each stream task's last query that was answered, which is kept beside its count of streams.

use heli_api::streams::StreamId;
use heli_crypto::Digest;
use heli_stream::Tick;
use sqlx::PgConnection;

/// Notes a query that was answered `now`, whose ticks are before `end`.
pub(crate) async fn set(
    db: &mut PgConnection,
    population: i32,
    task: Digest,
    now: i64,
    end: Tick,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE stream_counts SET queried_at = $3, queried_end = $4 WHERE population = $1 AND task = $2")
        .bind(population)
        .bind(task.0)
        .bind(now)
        .bind(end.cast_signed())
        .execute(db)
        .await?;
    Ok(())
}

/// The time of the last query, and those of `ids` that were on its roster. With no query, there are none.
pub(crate) async fn last_roster(
    db: &mut PgConnection,
    task: Digest,
    ids: &[StreamId],
) -> sqlx::Result<(i64, Vec<StreamId>)> {
    let (time, on_roster): (i64, Vec<i64>) = sqlx::query_as(
        "SELECT coalesce(max(queried_at), 0), coalesce(array_agg(id), '{}') FROM streams JOIN stream_counts USING (task)
         WHERE task = $1 AND id = ANY($2) AND first_tick < queried_end",
    )
    .bind(task.0)
    .bind(Vec::from_iter(ids.iter().copied().map(i64::from)))
    .fetch_one(db)
    .await?;
    Ok((time, on_roster.into_iter().map(StreamId::from).collect()))
}

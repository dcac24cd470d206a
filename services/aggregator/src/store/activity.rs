//! Which devices have reported lately, from the sets of their rounds. No report writes to a device's row.

use futures::TryStreamExt;
use heli_api::streams::StreamId;
use heli_crypto::{Digest, SlotSet};
use heli_service::Error;
use heli_task::DAY;
use roaring::RoaringBitmap;
use sqlx::{PgConnection, PgPool};

use super::reports;

/// Claims one population with a `max_silence` that no replica has swept within `pause` seconds.
///
/// A transcript needs its participants' rows for good, so a population with an audited task is never picked.
pub(crate) async fn claim_sweep(
    pool: &PgPool,
    now: i64,
    pause: i64,
) -> sqlx::Result<Option<Digest>> {
    let id = sqlx::query_scalar(
        "UPDATE rosters SET swept_at = $1 WHERE population = (
             SELECT population FROM rosters r WHERE max_silence IS NOT NULL AND abs($1 - swept_at) >= $2
                 AND NOT EXISTS (SELECT FROM logs WHERE population = r.population)
             LIMIT 1 FOR UPDATE SKIP LOCKED
         ) RETURNING (SELECT digest FROM populations WHERE id = population)",
    )
    .bind(now)
    .bind(pause)
    .fetch_optional(pool)
    .await?;
    Ok(id.map(Digest))
}

/// The slots that are in a round which is unfinished, or which finished at `since` or later, and
/// those with a stream that has been active since then.
pub(crate) async fn active_slots(
    db: &mut PgConnection,
    population: i32,
    since: u64,
) -> Result<RoaringBitmap, Error> {
    let rounds: Vec<i64> = sqlx::query_scalar(
        "SELECT r.id FROM rounds r JOIN tasks t ON t.id = task WHERE population = $1 AND NOT is_purged
             AND (changed_at >= $2 OR state NOT IN ('published', 'abandoned'))",
    )
    .bind(population)
    .bind(since as i64)
    .fetch_all(&mut *db)
    .await?;
    let mut active = RoaringBitmap::new();
    for round in rounds {
        active |= participants(db, round).await?;
    }
    // A stream's time may be up to a day old.
    let streams: Vec<i64> = sqlx::query_scalar(
        "SELECT s.id FROM streams s JOIN tasks t ON t.digest = s.task WHERE population = $1 AND active_at >= $2",
    )
    .bind(population)
    .bind(since as i64 - DAY as i64)
    .fetch_all(&mut *db)
    .await?;
    active.extend(streams.into_iter().map(|id| StreamId::from(id).slot()));
    // After the rounds, so that one that is purged meanwhile is found here.
    let mut past = sqlx::query_scalar(
        "WITH old AS (DELETE FROM past_participants WHERE population = $1 AND finished_at < $2)
         SELECT slots FROM past_participants WHERE population = $1 AND finished_at >= $2",
    )
    .bind(population)
    .bind(since as i64)
    .fetch(db);
    while let Some(slots) = past.try_next().await? {
        active |= decode(slots)?.slots();
    }
    Ok(active)
}

/// Keeps the participants of a round that is about to be purged, if its population has a `max_silence`.
pub(crate) async fn remember_participants(db: &mut PgConnection, round: i64) -> Result<(), Error> {
    let wanted: Option<(i32, i64)> = sqlx::query_as(
        "SELECT population, changed_at FROM rounds r JOIN tasks t ON t.id = task JOIN rosters USING (population)
         WHERE r.id = $1 AND max_silence IS NOT NULL AND NOT EXISTS (SELECT FROM logs WHERE population = t.population)",
    )
    .bind(round)
    .fetch_optional(&mut *db)
    .await?;
    let Some((population, finished_at)) = wanted else { return Ok(()) };
    let slots = SlotSet::new(participants(db, round).await?);
    sqlx::query(
        "INSERT INTO past_participants (population, finished_at, slots) VALUES ($1, $2, $3)",
    )
    .bind(population)
    .bind(finished_at)
    .bind(slots.encoded())
    .execute(db)
    .await?;
    Ok(())
}

/// Notes that `slots` have just taken part in a round of `task` that keeps no set of its own.
pub(crate) async fn note_participants(
    db: &mut PgConnection,
    task: i32,
    slots: RoaringBitmap,
    now: i64,
) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO past_participants (population, finished_at, slots)
         SELECT population, $2, $3 FROM tasks t JOIN rosters USING (population)
         WHERE t.id = $1 AND max_silence IS NOT NULL AND NOT EXISTS (SELECT FROM logs WHERE population = t.population)",
    )
    .bind(task)
    .bind(now)
    .bind(SlotSet::new(slots).encoded())
    .execute(db)
    .await?;
    Ok(())
}

/// A round's merged set, or else the union of its batches.
async fn participants(db: &mut PgConnection, round: i64) -> Result<RoaringBitmap, Error> {
    let merged: Option<Vec<u8>> = sqlx::query_scalar("SELECT slot_set FROM rounds WHERE id = $1")
        .bind(round)
        .fetch_one(&mut *db)
        .await?;
    if let Some(merged) = merged {
        return Ok(decode(merged)?.slots().clone());
    }
    let mut slots = RoaringBitmap::new();
    let mut batches = reports::batch_slots(db, round);
    while let Some(batch) = batches.try_next().await? {
        slots |= decode(batch)?.slots();
    }
    Ok(slots)
}

fn decode(slots: Vec<u8>) -> Result<SlotSet, Error> {
    SlotSet::decode(slots).map_err(Error::corrupt("set"))
}

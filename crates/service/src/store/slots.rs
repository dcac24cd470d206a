//! Reads of the table `slots`, which has a row for each device that has joined.
//!
//! Look-ups of many slots are lateral, because a plan for `slot = ANY` may read the whole population.

use std::collections::HashMap;

use futures::{Stream, TryStreamExt};
use heli_crypto::{Slot, Weight};
use roaring::RoaringBitmap;
use sqlx::{FromRow, PgConnection, PgPool};

use super::StoredWeight;
use super::roster::Identity;

/// The device that holds a slot.
#[derive(FromRow)]
pub(crate) struct SlotHolder {
    pub(crate) device_key: [u8; 32],
    /// The first slot of its identity, which serves as that identity's number.
    #[sqlx(try_from = "i64")]
    pub(crate) first_slot: Slot,
    pub(crate) identity: [u8; 16],
    pub(crate) is_revoked: bool,
}

pub(crate) async fn holder(
    pool: &PgPool,
    population: i32,
    slot: Slot,
) -> sqlx::Result<Option<SlotHolder>> {
    sqlx::query_as(
        "SELECT device_key, first_slot, identity,
             EXISTS (SELECT FROM revocations WHERE identity = slots.identity) AS is_revoked
         FROM slots WHERE population = $1 AND slot = $2",
    )
    .bind(population)
    .bind(i64::from(slot))
    .fetch_optional(pool)
    .await
}

/// The epoch of the report key of each of `slots` that is bound.
pub(crate) async fn key_epochs(
    pool: &PgPool,
    population: i32,
    slots: &[Slot],
) -> sqlx::Result<HashMap<Slot, u64>> {
    let rows: Vec<(i64, i64)> = sqlx::query_as(
        "SELECT slot, CASE WHEN has_epoch_key THEN epoch ELSE 0 END FROM unnest($2) AS wanted,
             LATERAL (SELECT * FROM slots WHERE population = $1 AND slot = wanted LIMIT 1) AS found",
    )
    .bind(population)
    .bind(Vec::from_iter(slots.iter().copied().map(i64::from)))
    .fetch_all(pool)
    .await?;
    Ok(rows.into_iter().map(|(slot, epoch)| (slot as Slot, epoch as u64)).collect())
}

/// The epoch of a slot's share, if the slot is bound.
pub(crate) async fn share_epoch(
    pool: &PgPool,
    population: i32,
    slot: Slot,
) -> sqlx::Result<Option<u64>> {
    let epoch = sqlx::query_scalar("SELECT epoch FROM slots WHERE population = $1 AND slot = $2")
        .bind(population)
        .bind(i64::from(slot))
        .fetch_optional(pool)
        .await?;
    Ok(epoch.map(i64::cast_unsigned))
}

/// The identity that a slot is bound to, if it is.
pub(crate) async fn identity(
    pool: &PgPool,
    population: i32,
    slot: Slot,
) -> sqlx::Result<Option<Identity>> {
    sqlx::query_scalar("SELECT identity FROM slots WHERE population = $1 AND slot = $2")
        .bind(population)
        .bind(i64::from(slot))
        .fetch_optional(pool)
        .await
}

/// The slots that were bound after each recovery, by the epoch of their shares.
pub(crate) async fn later_epochs(
    db: &mut PgConnection,
    population: i32,
) -> sqlx::Result<HashMap<u64, RoaringBitmap>> {
    let mut rows =
        sqlx::query_as("SELECT epoch, slot FROM slots WHERE population = $1 AND epoch <> 0")
            .bind(population)
            .fetch(db);
    let mut by_epoch = HashMap::<_, RoaringBitmap>::new();
    while let Some::<(i64, i64)>((epoch, slot)) = rows.try_next().await? {
        by_epoch.entry(epoch as u64).or_default().insert(slot as Slot);
    }
    Ok(by_epoch)
}

/// The slots whose weight is above 1, with their weights.
pub(crate) fn heavy(
    db: &mut PgConnection,
    population: i32,
) -> impl Stream<Item = sqlx::Result<(Slot, Weight)>> {
    sqlx::query_as("SELECT slot, weight FROM slots WHERE population = $1 AND weight <> 1")
        .bind(population)
        .fetch(db)
        .map_ok(|(slot, weight): (i64, StoredWeight)| (slot as Slot, weight.into()))
}

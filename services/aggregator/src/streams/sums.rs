//! The stored sums of readings, one for each stream in each window.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::TryStreamExt;
use heli_api::proto::StreamReadings;
use heli_api::streams::Streams;
use heli_crypto::Slot;
use heli_service::Error;
use heli_service::streams::Query;
use heli_stream::Readings;
use prost::Message;
use sqlx::{PgConnection, PgPool};

use crate::tasks::StoredTask;

/// A window and a slot.
type Place = (u64, Slot);

/// A place that has none gets an empty one.
pub(super) async fn load(
    db: &mut PgConnection,
    task: &StoredTask,
    places: BTreeSet<Place>,
) -> Result<BTreeMap<Place, Readings>, Error> {
    let stored: Vec<(i64, Vec<u8>)> = sqlx::query_as(
        "SELECT place.index, readings FROM unnest($2, $3) AS place (index, slot),
             LATERAL (SELECT readings FROM stream_sums WHERE task = $1 AND window_index = place.index AND slot = place.slot LIMIT 1) AS found",
    )
    .bind(task.row)
    .bind(Vec::from_iter(places.iter().map(|(window, _)| *window as i64)))
    .bind(Vec::from_iter(places.iter().map(|(_, slot)| i64::from(*slot))))
    .fetch_all(db)
    .await?;
    let mut sums =
        BTreeMap::from_iter(places.into_iter().map(|place| (place, Readings::default())));
    for (window, bytes) in stored {
        let (slot, readings) = decode(&bytes)?;
        sums.insert((window as u64, slot), readings);
    }
    Ok(sums)
}

pub(super) async fn store(
    db: &mut PgConnection,
    task: &StoredTask,
    sums: &BTreeMap<Place, Readings>,
) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO stream_sums (task, window_index, slot, readings) SELECT $1, * FROM unnest($2, $3, $4)
         ON CONFLICT (task, window_index, slot) DO UPDATE SET readings = excluded.readings",
    )
    .bind(task.row)
    .bind(Vec::from_iter(sums.keys().map(|(window, _)| *window as i64)))
    .bind(Vec::from_iter(sums.keys().map(|(_, slot)| i64::from(*slot))))
    .bind(Vec::from_iter(sums.iter().map(|((_, slot), sum)| StreamReadings::new(*slot, sum).encode_to_vec())))
    .execute(db)
    .await
    .map(drop)
}

/// Each stream's sum over the query's windows. An identity counts once, by its newest device that has a reading, unless it is revoked.
pub(super) async fn of_query(
    pool: &PgPool,
    task: &StoredTask,
    query: &Query,
) -> Result<Streams, Error> {
    let ([first, last], mut streams) = (query.bounds(), Streams::new());
    let sums = sqlx::query_scalar(
        "SELECT readings FROM stream_sums WHERE task = $1 AND window_index BETWEEN $2 AND $3 ORDER BY window_index",
    );
    let mut sums = sums.bind(task.row).bind(first).bind(last).fetch(pool);
    while let Some::<Vec<u8>>(bytes) = sums.try_next().await? {
        let (slot, readings) = decode(&bytes)?;
        streams.entry(slot).or_default().append(&readings);
    }
    drop(sums);

    let devices =
        sqlx::query_as("SELECT slot, identity FROM streams WHERE task = $1
             AND NOT EXISTS (SELECT FROM revocations WHERE identity = streams.identity) ORDER BY slot DESC");
    let devices: Vec<(i64, [u8; 16])> = devices.bind(task.task.digest().0).fetch_all(pool).await?;
    let mut identities = HashSet::new();
    let counted = |(slot, identity)| {
        streams.remove_entry(&(slot as Slot)).filter(|_| identities.insert(identity))
    };
    Ok(devices.into_iter().filter_map(counted).collect())
}

fn decode(bytes: &[u8]) -> Result<(Slot, Readings), Error> {
    let stored = StreamReadings::decode(bytes).map_err(Error::corrupt("sum of readings"))?;
    Ok((stored.slot, stored.readings().map_err(Error::corrupt("sum of readings"))?))
}

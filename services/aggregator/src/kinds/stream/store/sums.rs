//! The table `stream_sums`, which has each stream's sum in each window.

use std::collections::{BTreeMap, BTreeSet};

use futures::{Stream, StreamExt};
use heli_api::proto::StreamReadings;
use heli_api::streams::StreamId;
use heli_service::Error;
use heli_stream::{Commitment, Readings, Tick};
use prost::Message;
use sqlx::{PgConnection, PgPool};

use crate::store::tasks::StoredTask;

/// A window and a stream, which have one sum of readings.
pub(crate) type SumKey = (u64, StreamId);

/// One stream's readings in one window.
#[derive(Default)]
pub(crate) struct Sum {
    pub(crate) readings: Readings,
    /// In a checked task, the commitment to them all. There is none once a proof has failed.
    pub(crate) commitment: Option<Commitment>,
}

/// A window's index, the encoded readings, and the encoded commitment.
type Row = (i64, Vec<u8>, Option<[u8; 32]>);

/// The sum of each of `keys`. One that has no row gets an empty sum.
pub(crate) async fn load(
    db: &mut PgConnection,
    task: &StoredTask,
    keys: BTreeSet<SumKey>,
) -> Result<BTreeMap<SumKey, Sum>, Error> {
    let stored: Vec<Row> = sqlx::query_as(
        "SELECT wanted.index, readings, commitment FROM unnest($2, $3) AS wanted (index, stream), LATERAL (
             SELECT readings, commitment FROM stream_sums
             WHERE task = $1 AND window_index = wanted.index AND stream = wanted.stream LIMIT 1
         ) AS found",
    )
    .bind(task.row)
    .bind(Vec::from_iter(keys.iter().map(|(window, _)| *window as i64)))
    .bind(Vec::from_iter(keys.iter().map(|(_, id)| i64::from(*id))))
    .fetch_all(db)
    .await?;
    let mut sums = BTreeMap::from_iter(keys.into_iter().map(|key| (key, Sum::default())));
    for row in stored {
        let (key, sum) = decode(row)?;
        sums.insert(key, sum);
    }
    Ok(sums)
}

pub(crate) async fn store(
    db: &mut PgConnection,
    task: &StoredTask,
    sums: &BTreeMap<SumKey, Sum>,
) -> sqlx::Result<()> {
    let readings =
        sums.iter().map(|((_, id), sum)| StreamReadings::new(*id, &sum.readings).encode_to_vec());
    let commitments = sums.values().map(|sum| sum.commitment.as_ref().map(Commitment::encode));
    sqlx::query(
        "INSERT INTO stream_sums (task, window_index, stream, readings, commitment)
         SELECT $1, * FROM unnest($2, $3, $4, $5::bytea[])
         ON CONFLICT (task, window_index, stream)
         DO UPDATE SET readings = excluded.readings, commitment = excluded.commitment",
    )
    .bind(task.row)
    .bind(Vec::from_iter(sums.keys().map(|(window, _)| *window as i64)))
    .bind(Vec::from_iter(sums.keys().map(|(_, id)| i64::from(*id))))
    .bind(Vec::from_iter(readings))
    .bind(Vec::from_iter(commitments))
    .execute(db)
    .await?;
    Ok(())
}

/// Those of `streams` whose given tick is in another stream of the same identity.
pub(crate) async fn sent_in_another_stream(
    db: &mut PgConnection,
    task: &StoredTask,
    window: u64,
    streams: &BTreeMap<StreamId, Tick>,
) -> Result<BTreeSet<StreamId>, Error> {
    let others: Vec<(i64, Vec<u8>)> = sqlx::query_as(
        "SELECT new.id, readings FROM unnest($3, $4) AS given (id, tick)
         JOIN streams new ON (new.task, new.id) = ($1, given.id)
         JOIN streams old ON (old.task, old.identity) = ($1, new.identity) AND old.id <> new.id
         JOIN stream_sums s ON (s.task, s.window_index, s.stream) = ($2, given.tick / $5, old.id)",
    )
    .bind(task.digest().0)
    .bind(task.row)
    .bind(Vec::from_iter(streams.keys().copied().map(i64::from)))
    .bind(Vec::from_iter(streams.values().copied().map(u64::cast_signed)))
    .bind(window.cast_signed())
    .fetch_all(db)
    .await?;
    let mut repeats = BTreeSet::new();
    for (id, readings) in others {
        let (_, other) = decode((0, readings, None))?;
        if other.readings.runs().iter().any(|run| run.contains(&streams[&id.into()])) {
            repeats.insert(id.into());
        }
    }
    Ok(repeats)
}

/// All sums of the windows from `first` to `last`, by window.
pub(crate) fn between(
    pool: &PgPool,
    task: i32,
    [first, last]: [i64; 2],
) -> impl Stream<Item = Result<(SumKey, Sum), Error>> {
    sqlx::query_as(
        "SELECT window_index, readings, commitment FROM stream_sums
         WHERE task = $1 AND window_index BETWEEN $2 AND $3 ORDER BY window_index",
    )
    .bind(task)
    .bind(first)
    .bind(last)
    .fetch(pool)
    .map(|row| decode(row?))
}

fn decode((window, readings, commitment): Row) -> Result<(SumKey, Sum), Error> {
    let stored = StreamReadings::decode(&*readings).map_err(Error::corrupt("sum of readings"))?;
    let readings = stored.readings().map_err(Error::corrupt("sum of readings"))?;
    let commitment = commitment.map(|bytes| Commitment::decode(&bytes).ok_or("it is no point"));
    let commitment = commitment.transpose().map_err(Error::corrupt("commitment to readings"))?;
    Ok(((window as u64, StreamId(stored.stream)), Sum { readings, commitment }))
}

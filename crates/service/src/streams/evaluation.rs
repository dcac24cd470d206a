//! A query's evaluation on the stored keys.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use heli_api::streams::{StreamId, Streams};
use heli_stream::{Evaluation, Groups, Key, Offset, Readings, Share, whole_shares};
use sqlx::PgPool;
use tokio::task::spawn_blocking;

use super::Query;
use super::keys::key_aad;
use super::store::{self, StreamRow};
use crate::Error;

const PAGE_BYTES: usize = 4 << 20;
const PAGE_KEYS: usize = 2048;

/// A stream whose key this server has.
pub struct StreamKeyInfo {
    /// The stream's id.
    pub id: StreamId,
    /// The identity that it belongs to.
    pub identity: [u8; 16],
    /// Whether the decryptor finds the readings to be the device's own and from its first tick on,
    /// and the identity not revoked.
    pub is_sound: bool,
    /// The fingerprint of its key, which is empty if the first release stored it.
    pub fingerprint: Vec<u8>,
    /// The step of its label in this server's counters.
    pub label_step: u128,
}

impl Query {
    /// This server's shares over those of `streams` whose keys it has.
    pub async fn evaluate(
        &self,
        pool: &PgPool,
        groups: &Groups,
        streams: &Arc<Streams>,
    ) -> Result<(Vec<Share>, Vec<StreamKeyInfo>), Error> {
        let evaluation = Evaluation::new(self.plan.function, groups.clone());
        let (evaluation, keys) = self.fold_keys(pool, streams, evaluation, Evaluation::add).await?;
        Ok((evaluation.finish(), keys))
    }

    /// At the aggregator, its share over all cells of each of `streams` whose key it has.
    pub async fn whole_shares(
        &self,
        pool: &PgPool,
        streams: &Arc<Streams>,
    ) -> Result<HashMap<StreamId, u64>, Error> {
        let add =
            |shares: &mut Vec<u64>, page: &[(&Key, &Readings)]| shares.extend(whole_shares(page));
        let (shares, keys) = self.fold_keys(pool, streams, Vec::new(), add).await?;
        Ok(keys.iter().map(|key| key.id).zip(shares).collect())
    }

    /// At the decryptor, the link of each of `streams` whose key it has.
    pub async fn links(
        &self,
        pool: &PgPool,
        streams: &Arc<Streams>,
        offset: Offset,
    ) -> Result<(Vec<[u8; 32]>, Vec<StreamKeyInfo>), Error> {
        let add = move |links: &mut Vec<[u8; 32]>, page: &[(&Key, &Readings)]| {
            let shares = iter::zip(page, whole_shares(page));
            links.extend(shares.map(|((key, readings), share)| key.link(readings, share, offset)));
        };
        self.fold_keys(pool, streams, Vec::new(), add).await
    }

    /// Has `add` work on the keys of `streams`, by ascending id. They pass through memory a page at a time.
    async fn fold_keys<T: Send + 'static>(
        &self,
        pool: &PgPool,
        streams: &Arc<Streams>,
        mut result: T,
        add: impl Fn(&mut T, &[(&Key, &Readings)]) + Copy + Send + 'static,
    ) -> Result<(T, Vec<StreamKeyInfo>), Error> {
        let function = self.plan.function;
        let task = self.task.digest();
        let mut infos = Vec::new();
        let ids = Vec::from_iter(streams.keys().copied());
        for ids in ids.chunks((PAGE_BYTES / function.key_len()).min(PAGE_KEYS)) {
            let rows = store::keys(pool, task, ids).await?;
            let population = self.population.clone();
            let streams = streams.clone();
            let add_page = move || -> Result<_, Error> {
                let mut page = Vec::new();
                for row in rows {
                    let key = population.secrets.open(&key_aad(task, row.id), &row.key)?;
                    let key = Key::decode(function, &key).map_err(Error::corrupt("stream key"))?;
                    let readings = &streams[&row.id];
                    infos.push(StreamKeyInfo::new(row, &key, readings));
                    page.push((key, readings));
                }
                add(
                    &mut result,
                    &Vec::from_iter(page.iter().map(|(key, readings)| (key, *readings))),
                );
                Ok((result, infos))
            };
            (result, infos) = spawn_blocking(add_page).await??;
        }
        Ok((result, infos))
    }
}

impl StreamKeyInfo {
    fn new(row: StreamRow, key: &Key, readings: &Readings) -> Self {
        // A stream is on the roster from its first tick. With earlier readings, it could make up
        // for a dropout in windows whose roster it is not on.
        let is_on_roster = readings.runs().iter().all(|run| run.start >= row.first_tick);
        Self {
            id: row.id,
            identity: row.identity,
            is_sound: is_on_roster && !row.is_revoked && key.authenticates(readings),
            fingerprint: row.fingerprint,
            label_step: key.label_step(),
        }
    }
}

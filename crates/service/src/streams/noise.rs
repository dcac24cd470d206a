//! What each server does to its shares of a noisy task's groups.
//!
//! A group's count is of its readings in one window, and not of its streams. A device can have several
//! streams, which the servers may not both know to be one device's. But it has one reading for a tick.

use std::iter;
use std::ops::Range;

use heli_api::streams::{Streams, digest_of};
use heli_stream::{Groups, Readings, Share, Tick};
use tokio::task::spawn_blocking;

use super::Query;
use crate::Error;

impl Query {
    /// What each of `streams` adds to its group's count: its readings in the window that has the most.
    pub fn count_weights(&self, streams: &Streams) -> Vec<u64> {
        let length = self.plan.window;
        let first = *self.windows.indices().start();
        let ticks = |window: u64| window * length..(window + 1) * length;
        let mut readings = vec![0; self.windows.count() as usize];
        for run in streams.values().flat_map(Readings::runs) {
            for window in run.start / length..run.end.div_ceil(length) {
                readings[(window - first) as usize] += overlap(run, &ticks(window));
            }
        }
        let busiest =
            iter::zip(readings, self.windows.indices()).max().map_or(first, |(_, window)| window);
        let weight =
            |stream: &Readings| stream.runs().iter().map(|run| overlap(run, &ticks(busiest))).sum();
        streams.values().map(weight).collect()
    }

    /// This server's share of the sum and of the count of each of `groups`, with its noise added.
    ///
    /// The `shares` are of all of `streams`.
    pub async fn noisy_shares(
        &self,
        groups: &Groups,
        shares: Vec<Share>,
        streams: &Streams,
    ) -> Result<Vec<[u64; 2]>, Error> {
        let population = self.population.clone();
        let task = self.task.clone();
        let windows = self.windows;
        let cells = groups.cells().to_vec();
        let readings = digest_of(streams);
        let weights = self.count_weights(streams);
        let add_noise = move || {
            let noise = population.secrets.stream_noise(&task, windows, &cells, readings);
            let noisy = |(share, noise): (&Share, &[i64; 2])| {
                let [sum, count] = share.sum_and_count(&weights);
                [sum.wrapping_add_signed(noise[0]), count.wrapping_add_signed(noise[1])]
            };
            iter::zip(&shares, &*noise).map(noisy).collect()
        };
        Ok(spawn_blocking(add_noise).await?)
    }
}

/// How many ticks are in both.
fn overlap(one: &Range<Tick>, other: &Range<Tick>) -> u64 {
    one.end.min(other.end).saturating_sub(one.start.max(other.start))
}

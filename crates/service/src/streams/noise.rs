//! What each server does to its shares of a noisy task's groups.

use std::iter;

use heli_crypto::Digest;
use heli_stream::{Groups, Member, Share};
use tokio::task::spawn_blocking;

use super::Query;
use crate::Error;

impl Query {
    /// This server's share of the sum and of the count of each of `groups`, with its noise added.
    ///
    /// `readings` is the digest of what was evaluated.
    pub async fn noisy_shares(
        &self,
        groups: &Groups,
        shares: Vec<Share>,
        members: Vec<Member>,
        readings: Digest,
    ) -> Result<Vec<[u64; 2]>, Error> {
        let population = self.population.clone();
        let task = self.task.clone();
        let windows = self.windows;
        let cells = groups.cells().to_vec();
        let add_noise = move || {
            let noise = population.secrets.stream_noise(&task, windows, &cells, readings);
            let noisy = |(share, noise): (&Share, &[i64; 2])| {
                let [sum, count] = share.sum_and_count(members.iter().map(|member| member.counts));
                [sum.wrapping_add_signed(noise[0]), count.wrapping_add_signed(noise[1])]
            };
            iter::zip(&shares, &*noise).map(noisy).collect()
        };
        Ok(spawn_blocking(add_noise).await?)
    }
}

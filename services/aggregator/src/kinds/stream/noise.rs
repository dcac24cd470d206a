//! Opens a noisy task's groups, and withholds those whose noisy count is small.

use std::iter;

use heli_api::proto::{GroupOutcome, ReleaseStreamsRequest, ReleaseStreamsResponse, StreamGroup};
use heli_service::Error;
use heli_task::GroupNoise;

use super::opening::{Attempt, Decryptor, Opening, refused, wrong};

impl Opening<'_> {
    /// Each group's answer, with the `noise` of both servers in it.
    pub(super) async fn open_with_noise(
        &self,
        decryptor: &mut Decryptor,
        noise: GroupNoise,
    ) -> Result<Attempt, Error> {
        let request = ReleaseStreamsRequest {
            population_id: self.population_id(),
            query: Some(self.message()),
        };
        let (theirs, own) =
            tokio::join!(decryptor.release_streams(request), self.own_noisy_shares());
        let ReleaseStreamsResponse { rejected, shares: theirs } =
            theirs.map_err(refused)?.into_inner();
        if !rejected.is_empty() {
            return Ok(Attempt::Rejected(rejected));
        }
        let own = own?;
        if theirs.len() != 2 * own.len() {
            return Err(wrong("it does not have two shares for each group"));
        }

        // Each server's noise is within its bound, so only a dishonest party takes a sum further.
        let slack = 2 * noise.sum.bound().cast_signed();
        let possible = -slack..=self.largest_total().cast_signed() + slack;
        // A count of readings becomes one of devices, by the readings that a stream has on average.
        let weights = self.query.count_weights(&self.selected.streams);
        let streams = weights.iter().filter(|weight| **weight > 0).count();
        let usual_weight = weights.iter().sum::<u64>() as f64 / streams as f64;
        let answer = |(own, theirs): (&[u64; 2], &[u64; 2])| {
            let [sum, count] =
                [0, 1].map(|part| own[part].wrapping_sub(theirs[part]).cast_signed());
            let count = (count as f64 / usual_weight).round() as i64;
            let mut group = StreamGroup::default();
            if count < self.query.minimum() as i64 {
                group.set_outcome(GroupOutcome::TooSmall);
            } else if !possible.contains(&sum) {
                group.set_outcome(GroupOutcome::Spoiled);
            } else {
                group.set_outcome(GroupOutcome::Opened);
                group.raw_sum = sum;
                group.sum = sum.max(0).cast_unsigned();
                group.count = count.cast_unsigned();
            }
            group
        };
        Ok(Attempt::Done(iter::zip(&own, theirs.as_chunks().0).map(answer).collect()))
    }

    async fn own_noisy_shares(&self) -> Result<Vec<[u64; 2]>, Error> {
        let (shares, _) = self.evaluate().await?;
        self.query.noisy_shares(&self.groups, shares, &self.selected.streams).await
    }
}

//! The gate of version 1 tasks, in which only the decryptor builds counters.
//!
//! Only the counts from the minimum up have a token, which unlocks the decryptor's share. So an
//! aggregator that cheats opens nothing more, but nothing checks the decryptor.
//!
//! ```text
//! answer, for each group = counter | two offers of the share, one of which fits its rounding
//! ```

use std::iter;

use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use super::counter::{Builder, Group, Member, Runner, pad};
use super::ot_extension;
use crate::rounding::Scale;
use crate::{Function, Malformed, Share, words};

impl Builder {
    /// Answers the aggregator's `request`, so that it opens each group with `minimum` streams.
    pub fn answer_one_way(
        self,
        request: &[u8],
        function: &Function,
        shares: &[Share],
        members: &[Member],
        minimum: usize,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Vec<u8>, Malformed> {
        // A group has one transfer for each stream, and one more for the rounding of its total.
        let streams = members.len();
        let rows = self.0.rows(request, shares.len() * (streams + 1))?;
        let mut answer = Vec::new();
        for (index, (share, rows)) in iter::zip(shares, rows.chunks(streams + 1)).enumerate() {
            let lock = rng.next_u64();
            let group = Group { index, labels: &share.labels, members, rows };
            let mut words = self.counter(&group, |count| (count >= minimum).then_some(lock), rng);

            // Each offer is under the lock, and under one row of the last transfer.
            let offers = function.scale().offers(share.rounded());
            let hide =
                |offer: u64, row| u128::from(offer ^ lock ^ pad(index, streams, row, 0) as u64);
            let first = hide(offers[0], rows[streams]);
            let second = hide(offers[1], rows[streams] ^ *self.0.delta);
            words.push(first | second << 64);
            words::encode(&words, &mut answer);
        }
        Ok(answer)
    }
}

/// The aggregator's side of the gate of a version 1 task.
pub struct OneWayOpening {
    scale: Scale,
    shares: Vec<Share>,
    rows: Zeroizing<Vec<u128>>,
}

impl OneWayOpening {
    /// Takes the decryptor's offer, and returns the opening with the request for the decryptor.
    pub fn new(
        offer: &[u8],
        function: &Function,
        shares: Vec<Share>,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(Self, Vec<u8>), Malformed> {
        let scale = function.scale();
        let choices = shares.iter().flat_map(|share| {
            share.labels.iter().map(Runner::choice).chain([scale.choice(share.rounded())])
        });
        let (rows, request) = ot_extension::choose(offer, &Vec::from_iter(choices), rng)?;
        Ok((Self { scale, shares, rows }, request))
    }

    /// The total of each group that has at least `minimum` streams.
    pub fn totals(self, answer: &[u8], minimum: usize) -> Result<Vec<Option<u64>>, Malformed> {
        let streams = self.shares.first().map_or(0, |share| share.labels.len());
        let length = streams + (streams + 1).saturating_sub(minimum) + 1;
        let answer = words::decode(answer, self.shares.len() * length);
        let answer = answer.ok_or(Malformed("the answer does not have the query's length"))?;
        let total = |group| self.total(group, &answer[group * length..][..length]);
        Ok((0..self.shares.len()).map(total).collect())
    }

    /// Opens one group's part of the answer, if it has an entry for the group's count.
    fn total(&self, group: usize, words: &[u128]) -> Option<u64> {
        let share = &self.shares[group];
        let streams = share.labels.len();
        let rows = &self.rows[group * (streams + 1)..];
        let (corrections, rest) = words.split_at(streams);
        let (offers, entries) = rest.split_last()?;
        let runner = Runner::new(group, &share.labels, rows);
        let (lock, is_found) = runner.run(group, corrections, entries);

        let choice = u32::from(self.scale.choice(share.rounded()));
        let hidden = (offers >> (64 * choice)) as u64;
        let offer = hidden ^ lock ^ pad(group, streams, rows[streams], 0) as u64;
        bool::from(is_found).then(|| self.scale.total(share.rounded(), offer))
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::Shape;

    /// Two of five streams are in the group, and three are needed. `cheat` gets the aggregator's labels and their steps.
    fn total_after(cheat: impl Fn(&mut [u128], &[u128])) -> Option<u64> {
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        let function = Function::new(Shape::Point, 1);
        let theirs = rng.r#gen::<[u128; 5]>();
        let steps = rng.r#gen::<[u128; 5]>().map(|step| step | 1);
        let mut labels = theirs.to_vec();
        (0..2).for_each(|stream| labels[stream] = labels[stream].wrapping_add(steps[stream]));
        cheat(&mut labels, &steps);
        let gate = Builder::new(&rng.r#gen());
        let own = Share { sum: 49 << 64, labels, ..Share::default() };
        let (opening, request) =
            OneWayOpening::new(&gate.offer(), &function, vec![own], &mut rng).unwrap();
        let theirs = Share { sum: 7 << 64, labels: theirs.into(), ..Share::default() };
        opening
            .totals(
                &gate
                    .answer_one_way(
                        &request,
                        &function,
                        &[theirs],
                        &steps.map(|label_step| Member { label_step, counts: true }),
                        3,
                        &mut rng,
                    )
                    .unwrap(),
                3,
            )
            .unwrap()[0]
    }

    #[test]
    fn an_aggregator_can_add_to_the_count_only_a_stream_whose_secret_it_has() {
        assert_eq!(total_after(|_, _| ()), None);
        for stream in 0..5 {
            assert_eq!(
                total_after(|labels, _| labels[stream] = labels[stream].wrapping_add(1)),
                None
            );
        }
        let add = |times: u128| {
            total_after(|labels, steps| {
                labels[4] = labels[4].wrapping_add(steps[4].wrapping_mul(times))
            })
        };
        assert_eq!([1, 2, 3].map(add), [Some(42), None, None]);
    }
}

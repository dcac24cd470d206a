//! A garbled counter of the streams in a group. One server is its builder, and the other its runner.
//!
//! The runner's label of a stream is the builder's, plus an odd step if the stream is in the group.
//! That label and one oblivious transfer give the runner a word `r`, or `r + step` if the stream is in.
//! The sum of its words decrypts one entry, which holds the token for that count.
//!
//! ```text
//! counter = a correction for each stream | an entry for each count that has a token
//! ```

use std::iter;

use rand_core::CryptoRngCore;
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};

use super::ot_extension::Sender;
use crate::words::{self, low_bit_mask, low_bit_sign};

/// What a builder knows of a stream that was evaluated.
#[derive(Clone, Copy)]
pub struct Member {
    /// How much greater the runner's label is, if the stream is in the group.
    pub label_step: u128,
    /// Whether it adds to its group's count. It adds to the total either way.
    pub counts: bool,
}

/// The secrets from which a server builds the counters of one request.
pub struct Builder(pub(super) Sender);

/// One group, as its builder has it. Each list has an item for each stream.
pub(super) struct Group<'a> {
    pub(super) index: usize,
    pub(super) labels: &'a [u128],
    pub(super) members: &'a [Member],
    /// The first row of each stream's transfer.
    pub(super) rows: &'a [u128],
}

impl Builder {
    /// Derives the secrets from `seed`, which must serve one request.
    pub fn new(seed: &[u8; 32]) -> Self {
        Self(Sender::new(seed))
    }

    /// The first message, which starts the oblivious transfers.
    pub fn offer(&self) -> Vec<u8> {
        self.0.offer()
    }

    /// Builds a group's counter, with an entry for each count that `token_for` gives a token.
    pub(super) fn counter(
        &self,
        group: &Group,
        token_for: impl Fn(usize) -> Option<u64>,
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u128> {
        // An odd step gives every count a sum of its own.
        let step = u128::from(rng.next_u64()) << 64 | u128::from(rng.next_u64()) | 1;
        let (base, mut words) = self.corrections(group, step);

        // entry(count) = H(base + count * step) ^ token
        let streams = group.members.len();
        words.extend((0..=streams).filter_map(|count| {
            let token = token_for(count)?;
            let sum = base.wrapping_add(step.wrapping_mul(count as u128));
            Some(entry(group.index, sum) ^ u128::from(token))
        }));
        // The place of an entry would show its count.
        words[streams..].sort_unstable();
        words
    }

    /// Makes each stream's correction, by which the runner's word for it is `r` if the stream is out
    /// of the group, and `r + step` if it is in and counts. Also returns the sum of all the `r`.
    fn corrections(&self, group: &Group, step: u128) -> (u128, Vec<u128>) {
        let mut base = 0u128;
        let mut corrections = Vec::with_capacity(2 * group.members.len() + 2);
        for (stream, (label, member)) in iter::zip(group.labels, group.members).enumerate() {
            let step = if member.counts { step } else { 0 };
            // The runner's label is this one, plus the odd `label_step` if the stream is in.
            // It chooses by its label's lowest bit, so an even one means "in" if this one is odd.
            let even_is_in = low_bit_mask(*label);
            let even_label = label.wrapping_add(member.label_step & even_is_in);
            let odd_label = label.wrapping_add(member.label_step & !even_is_in);
            let row = group.rows[stream];
            let even = pad(group.index, stream, row, even_label);
            let odd = pad(group.index, stream, row ^ *self.0.delta, odd_label);

            // The runner's word is `even`, or `odd + correction`. So r = even - step if an even
            // label means "in", and otherwise r = even.
            base = base.wrapping_add(even).wrapping_sub(step & even_is_in);
            // correction = even - odd - step if an even label means "in", and otherwise + step.
            let signed_step = step.wrapping_mul(low_bit_sign(*label));
            corrections.push(even.wrapping_sub(odd).wrapping_sub(signed_step));
        }
        (base, corrections)
    }
}

/// All that the runner must keep of one group until its counter arrives.
pub(super) struct Runner {
    /// The sum of its streams' words, before their corrections.
    pub(super) uncorrected: u128,
    /// Its choice in each stream's transfer, packed from the lowest bit up.
    pub(super) choices: Vec<u128>,
}

impl Runner {
    /// The choice for a stream's transfer.
    pub(super) fn choice(label: &u128) -> bool {
        label & 1 == 1
    }

    /// Takes its label of each stream, and the row that it chose with that label.
    pub(super) fn new(group: usize, labels: &[u128], rows: &[u128]) -> Self {
        let pads = iter::zip(labels, rows)
            .enumerate()
            .map(|(stream, (label, row))| pad(group, stream, *row, *label));
        let pack = |labels: &[u128]| labels.iter().rfold(0, |word, label| word << 1 | label & 1);
        Self {
            uncorrected: pads.fold(0, u128::wrapping_add),
            choices: labels.chunks(u128::BITS as usize).map(pack).collect(),
        }
    }

    /// Runs a counter, and returns the token and whether there was one.
    ///
    /// Its time shows neither, nor which entry it was. A builder could put the entries in the order
    /// of their counts.
    pub(super) fn run(
        &self,
        group: usize,
        corrections: &[u128],
        entries: &[u128],
    ) -> (u64, Choice) {
        // sum = base + count * step
        let mut sum = self.uncorrected;
        for (corrections, choices) in corrections.chunks(u128::BITS as usize).zip(&self.choices) {
            for (bit, correction) in corrections.iter().enumerate() {
                sum = sum.wrapping_add(correction & low_bit_mask(choices >> bit));
            }
        }
        // The right entry is the one whose top 64 bits cancel.
        let own = entry(group, sum);
        let mut token = 0;
        let mut is_found = Choice::from(0);
        for opened in entries.iter().map(|entry| entry ^ own) {
            let is_right = ((opened >> 64) as u64).ct_eq(&0);
            token.conditional_assign(&(opened as u64), is_right);
            is_found |= is_right;
        }
        (token, is_found)
    }
}

/// The hash of a transfer's row with a label. Whoever lacks either cannot guess it.
pub(super) fn pad(group: usize, stream: usize, row: u128, label: u128) -> u128 {
    let position = (group as u128) << 64 | stream as u128;
    words::hash(&[b"pad", [position, row, label].map(u128::to_le_bytes).as_flattened()])
}

/// The hash that hides the token in one count's entry.
fn entry(group: usize, sum: u128) -> u128 {
    words::hash(&[b"entry", [group as u128, sum].map(u128::to_le_bytes).as_flattened()])
}

//! The streaming distributed point function (DPF).
//!
//! The two leaves at the point key the pads, and equal leaves cancel.

use std::{array, iter};

use crate::hash::{Hash, Scratch, tweak};
use crate::tree::{STREAMS_AT_ONCE, Walk, output};
use crate::{Cell, Groups, Key, Readings, Share, Tick};

pub(crate) fn pad([a, d]: [u128; 2], tick: Tick) -> u64 {
    let [a, d] = Hash::Pad.of([tweak(a, tick), tweak(d, tick)]);
    a.wrapping_sub(d) as u64
}

/// The words of a point's payload.
const LABEL: usize = 0;
const WEIGHT: usize = 1;
const REVERSE_LABEL: usize = 2;

/// Adds the streams to `shares`, each of which already ends in labels of zero for each stream.
///
/// A payload has `WORDS` words.
pub(crate) fn evaluate<const WORDS: usize>(
    groups: &Groups,
    streams: &[(&Key, &Readings)],
    depth: usize,
    shares: &mut [Share],
) {
    let mut walk = Walk::new(streams.iter().map(|(key, _)| key.tree(0)), depth);
    let corrections: Vec<[u128; WORDS]> =
        streams.iter().map(|(key, _)| array::from_fn(|word| key.payloads()[word])).collect();
    let ciphertexts = Vec::from_iter(streams.iter().map(|(_, sum)| sum.ciphertext as u64));
    let mut pads = Pads::new(streams);
    let mut scratch = vec![[[0; 16]; WORDS]; streams.len()];
    for &(cell, group) in groups.by_cell() {
        let leaves = walk.go_to(cell);
        let seeds = leaves.iter().map(|leaf| array::from_fn(|word| tweak(*leaf, word as u64)));
        let hashes = Hash::Payload.of_each(seeds, &mut scratch);

        // share = weight * ciphertext - (pad(start) - pad(end))
        let mut sum = pads.at(leaves).fold(0u64, |sum, (_, pad)| sum.wrapping_sub(pad));
        let share = &mut shares[group];
        let first = share.labels.len() - streams.len();
        let labels = &mut share.labels[first..];
        let reverse_labels = share.reverse_labels.get_mut(first..).unwrap_or_default();
        for (stream, (leaf, hashes)) in iter::zip(leaves, hashes).enumerate() {
            let word = |word: usize| output(*leaf, hashes[word], corrections[stream][word]);
            sum = sum.wrapping_add((word(WEIGHT) as u64).wrapping_mul(ciphertexts[stream]));
            labels[stream] = labels[stream].wrapping_add(word(LABEL));
            if WORDS > REVERSE_LABEL {
                reverse_labels[stream] = reverse_labels[stream].wrapping_add(word(REVERSE_LABEL));
            }
        }
        share.sum = share.sum.wrapping_add(u128::from(sum) << 64);
    }
}

/// Each stream's share over all cells together. The keys are of one point function.
///
/// The aggregator's less the decryptor's is the sum of the stream's readings, so neither may be shown.
pub fn whole_shares(streams: &[(&Key, &Readings)]) -> Vec<u64> {
    let mut shares = vec![0u64; streams.len()];
    for (streams, shares) in streams.chunks(STREAMS_AT_ONCE).zip(shares.chunks_mut(STREAMS_AT_ONCE))
    {
        let function = streams[0].0.function;
        let mut walk = Walk::new(streams.iter().map(|(key, _)| key.tree(0)), function.depth);
        let corrections = Vec::from_iter(streams.iter().map(|(key, _)| key.payloads()[WEIGHT]));
        let mut pads = Pads::new(streams);
        let mut weights = vec![0; streams.len()];
        for cell in 0..function.cells {
            let leaves = walk.go_to(cell as Cell);
            for (weight, leaf) in iter::zip(&mut weights, leaves) {
                *weight = tweak(*leaf, WEIGHT as u64);
            }
            Hash::Payload.in_place(&mut weights);
            for (stream, leaf) in leaves.iter().enumerate() {
                let weight = output(*leaf, weights[stream], corrections[stream]) as u64;
                let padded = weight.wrapping_mul(streams[stream].1.ciphertext as u64);
                shares[stream] = shares[stream].wrapping_add(padded);
            }
            for (stream, pad) in pads.at(leaves) {
                shares[stream] = shares[stream].wrapping_sub(pad);
            }
        }
    }
    shares
}

/// Works out one server's part of the pads of some streams' runs.
struct Pads {
    /// Each run's stream, its first tick, and the tick after its last.
    runs: Vec<(usize, [Tick; 2])>,
    scratch: Vec<Scratch<2>>,
}

impl Pads {
    fn new(streams: &[(&Key, &Readings)]) -> Self {
        let mut runs = Vec::new();
        for (stream, (_, readings)) in streams.iter().enumerate() {
            runs.extend(readings.runs().iter().map(|run| (stream, [run.start, run.end])));
        }
        Self { scratch: vec![Scratch::default(); runs.len()], runs }
    }

    /// Each run's stream, with `pad(start) - pad(end)` under that stream's leaf.
    fn at(&mut self, leaves: &[u128]) -> impl Iterator<Item = (usize, u64)> {
        let seeds =
            self.runs.iter().map(|(stream, ends)| ends.map(|end| tweak(leaves[*stream], end)));
        iter::zip(&self.runs, Hash::Pad.of_each(seeds, &mut self.scratch))
            .map(|((stream, _), [start, end])| (*stream, start.wrapping_sub(end) as u64))
    }
}

/// The sum of these point keys' shares of their weights at `cell`: a plain point function, to compare speeds with.
pub fn plain_shares(keys: &[Key], cell: Cell) -> u64 {
    let depth = keys.first().map_or(0, |key| key.function.depth);
    let mut walk = Walk::new(keys.iter().map(|key| key.tree(0)), depth);
    let leaves = walk.go_to(cell);
    let mut pads = Vec::from_iter(leaves.iter().map(|leaf| tweak(*leaf, WEIGHT as u64)));
    Hash::Payload.in_place(&mut pads);
    let shares = iter::zip(leaves, pads)
        .zip(keys)
        .map(|((leaf, pad), key)| output(*leaf, pad, key.payloads()[WEIGHT]));
    shares.fold(0, u128::wrapping_add) as u64
}

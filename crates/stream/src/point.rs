//! The streaming point function. The two leaves at the point key the pads, and equal leaves cancel.

use std::{array, iter};

use sha2::{Digest, Sha256, Sha512};

use crate::hash::{Hash, tweak};
use crate::key::CHECK_WORDS;
use crate::tree::{Walk, output};
use crate::words::low_bit_mask;
use crate::{Cell, Groups, Key, Readings, Share, Tick};

pub(crate) fn pad([a, d]: [u128; 2], tick: Tick) -> u64 {
    let [a, d] = Hash::Pad.of([tweak(a, tick), tweak(d, tick)]);
    a.wrapping_sub(d) as u64
}

/// Adds the streams to `shares`, each of which already ends in a label of zero for each stream.
pub(crate) fn evaluate(
    groups: &Groups,
    streams: &[(&Key, &Readings)],
    depth: usize,
    shares: &mut [Share],
) {
    let mut walk = Walk::new(streams.iter().map(|(key, _)| key.tree(0)), depth);
    let payloads = Vec::from_iter(
        streams.iter().map(|(key, readings)| (key.payloads(), readings.ciphertext as u64)),
    );
    let runs = streams
        .iter()
        .enumerate()
        .flat_map(|(index, (_, readings))| readings.runs().iter().map(move |run| (index, run)));
    let runs = Vec::from_iter(runs.map(|(index, run)| (index, [run.start, run.end])));
    let (mut outputs, mut pads) = (vec![[0; 2]; streams.len()], vec![[0; 2]; runs.len()]);
    for &(cell, group) in groups.by_cell() {
        let (leaves, share) = (walk.go_to(cell), &mut shares[group]);
        iter::zip(&mut outputs, leaves).for_each(|(words, leaf)| *words = [*leaf, tweak(*leaf, 1)]);
        Hash::Payload.in_place(outputs.as_flattened_mut());
        iter::zip(&mut pads, &runs)
            .for_each(|(pads, (index, ends))| *pads = ends.map(|end| tweak(leaves[*index], end)));
        Hash::Pad.in_place(pads.as_flattened_mut());

        let mut sum = pads
            .iter()
            .fold(0u64, |sum, [start, end]| sum.wrapping_add(end.wrapping_sub(*start) as u64));
        let first = share.labels.len() - streams.len();
        let streams = iter::zip(leaves, &outputs).zip(&payloads).zip(&mut share.labels[first..]);
        for (((leaf, pads), (payload, ciphertext)), label) in streams {
            *label = label.wrapping_add(output(*leaf, pads[0], payload[0]));
            sum = sum.wrapping_add(
                (output(*leaf, pads[1], payload[1]) as u64).wrapping_mul(*ciphertext),
            );
        }
        share.sum = share.sum.wrapping_add(u128::from(sum) << 64);
    }
}

/// The sum of these point keys' shares of their weights at `cell`: a plain point function, to compare speeds with.
pub fn plain_shares(keys: &[Key], cell: Cell) -> u64 {
    let depth = keys.first().map_or(0, |key| key.function.depth);
    let mut walk = Walk::new(keys.iter().map(|key| key.tree(0)), depth);
    let leaves = walk.go_to(cell);
    let mut pads = Vec::from_iter(leaves.iter().map(|leaf| tweak(*leaf, 1)));
    Hash::Payload.in_place(&mut pads);
    let shares = iter::zip(leaves, pads)
        .zip(keys)
        .map(|((leaf, pad), key)| output(*leaf, pad, key.payloads()[1]));
    shares.fold(0, u128::wrapping_add) as u64
}

/// A hash of every leaf, and of the sum of their outputs plus `payload`.
///
/// The key's check words can reconcile the two servers' hashes of only one leaf (de Castro and
/// Polychroniadou, 2022). So equal fingerprints show at most one point, and the sums its payload.
pub(crate) fn fingerprint(key: &Key, mut payload: [u128; 2]) -> [u8; 32] {
    let (mut print, mut walk) = (Sha256::new(), Walk::new([key.tree(0)], key.function.depth));
    for cell in (0..key.function.cells).map(|cell| cell as Cell) {
        let leaf = walk.go_to(cell)[0];
        for (hash, check) in iter::zip(leaf_hash(cell, leaf), key.check()) {
            print.update((hash ^ check & low_bit_mask(leaf)).to_le_bytes());
        }
        let pads = Hash::Payload.of([leaf, tweak(leaf, 1)]);
        payload = array::from_fn(|word| {
            payload[word].wrapping_add(output(leaf, pads[word], key.payloads()[word]))
        });
    }
    payload.iter().for_each(|word| print.update(word.to_le_bytes()));
    print.finalize().into()
}

/// It has 512 bits, so that no one finds four hashes whose exclusive or is zero.
pub(crate) fn leaf_hash(cell: Cell, leaf: u128) -> [u128; CHECK_WORDS] {
    let hash = Sha512::new_with_prefix(b"heli/1 stream leaf").chain_update(cell.to_le_bytes());
    let hash = hash.chain_update(leaf.to_le_bytes()).finalize();
    array::from_fn(|word| u128::from_le_bytes(hash.as_chunks().0[word]))
}

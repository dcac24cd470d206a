//! A device's side. All follows from one seed, so a device saves little and can give the same keys again.

use std::iter;

use zeroize::Zeroizing;

use crate::fingerprint::leaf_hash;
use crate::hash::Hash;
use crate::key::CHECK_WORDS;
use crate::tag::TagKey;
use crate::tree::{grow, hide, side};
use crate::{Cell, Function, Key, Reading, Release, Shape, Tick, lwr, point, predicate};

/// A device's function, with the seeds of all its keys.
pub struct Secret {
    function: Function,
    /// One for each tree.
    points: Zeroizing<Vec<(Cell, u16)>>,
    /// The label's step, the tag's seed, the reverse label's step or the LWR key's seed, and then two roots for each tree.
    seeds: Zeroizing<Vec<u128>>,
}

impl Secret {
    /// Hides a point, a set's members or a bound, each with its weight. It gives `None` if they do
    /// not fit `function`.
    pub fn new(function: Function, points: &[(Cell, u16)], seed: &[u8; 16]) -> Option<Self> {
        let cells = function.cells + u64::from(function.shape == Shape::Below);
        let fits = |(index, (cell, weight)): (usize, &(Cell, u16))| {
            u64::from(*cell) < cells
                && (1..=function.max_weight).contains(weight)
                && points[..index].iter().all(|(other, _)| other != cell)
        };
        let least = usize::from(!matches!(function.shape, Shape::Set(_)));
        if !(least..=function.tree_count()).contains(&points.len())
            || !points.iter().enumerate().all(fits)
        {
            return None;
        }
        let mut seeds = Zeroizing::new(vec![0; 3 + 2 * function.tree_count()]);
        Hash::Seed.expand(u128::from_le_bytes(*seed), &mut seeds);
        // Points of no weight hide the size of a set.
        let points = points.iter().copied().chain(iter::repeat((0, 0))).take(function.tree_count());
        Some(Self { function, points: Vec::from_iter(points).into(), seeds })
    }

    /// Makes the aggregator's key, and the decryptor's.
    pub fn keys(&self) -> [Key; 2] {
        let function = self.function;
        let lwr_key = self.lwr_key();
        let mut trees = Vec::new();
        let mut check = [0; CHECK_WORDS];
        let mut payloads = Zeroizing::new(Vec::with_capacity(function.payloads_len()));
        for (tree, &(cell, weight)) in self.points.iter().enumerate() {
            let path = Zeroizing::new(grow(self.roots(tree), cell, function.depth, &mut trees));
            let mut add = |nodes, weight| {
                let start = payloads.len();
                match function.shape {
                    Shape::Point => {
                        let payload = [self.label_step(), 1, self.reverse_step().wrapping_neg()];
                        payloads.extend(&payload[..function.payload_len()]);
                    }
                    _ => predicate::payload(
                        &function,
                        weight,
                        self.label_step(),
                        &lwr_key,
                        &mut payloads,
                    ),
                }
                hide(nodes, &mut payloads[start..]);
            };
            match function.shape {
                Shape::Below => (0..function.depth).for_each(|level| {
                    add(path[level], weight * side(cell, level, function.depth) as u16)
                }),
                _ => add(path[function.depth], weight),
            }
            if function.shape == Shape::Point {
                let [a, d] = path[function.depth].map(|leaf| leaf_hash(cell, leaf));
                check = std::array::from_fn(|word| a[word] ^ d[word]);
            }
        }
        let aggregators = [self.reverse_step(), 0];
        let decryptors = [self.label_step(), self.seeds[1]];
        [(0, aggregators), (1, decryptors)].map(|(server, own)| {
            let roots = Zeroizing::new(Vec::from_iter(
                (0..self.points.len()).map(|tree| self.roots(tree)[server]),
            ));
            Key { function, words: [&own[..], &roots, &trees, &payloads, &check].concat().into() }
        })
    }

    /// Derives what the device needs to encrypt readings.
    pub fn writer(&self) -> Writer {
        let pads = match self.function.shape {
            Shape::Point => {
                let (cell, weight) = self.points[0];
                let depth = self.function.depth;
                let path = Zeroizing::new(grow(self.roots(0), cell, depth, &mut Vec::new()));
                Pads::Point { leaves: path[depth].into(), weight }
            }
            _ => Pads::Predicate(self.lwr_key()),
        };
        Writer { function: self.function, pads, tag_seed: self.seeds[1].into() }
    }

    /// It is odd, so the lowest bits of the two labels differ just if the stream is in the group.
    fn label_step(&self) -> u128 {
        if self.function.release == Release::Noise { 1 } else { self.seeds[0] | 1 }
    }

    /// The same for the aggregator's counter, or zero if it builds none.
    fn reverse_step(&self) -> u128 {
        if self.function.release == Release::TwoWayGate { self.seeds[2] | 1 } else { 0 }
    }

    fn lwr_key(&self) -> Zeroizing<Vec<u128>> {
        let length = if self.function.shape == Shape::Point { 0 } else { lwr::DIMENSION };
        let mut key = Zeroizing::new(vec![0; length]);
        Hash::Seed.expand(self.seeds[2], &mut key);
        key
    }

    fn roots(&self, tree: usize) -> [u128; 2] {
        [self.seeds[3 + 2 * tree] & !1, self.seeds[4 + 2 * tree] | 1]
    }
}

/// Encrypts one stream's readings.
pub struct Writer {
    function: Function,
    pads: Pads,
    tag_seed: Zeroizing<u128>,
}

enum Pads {
    /// The weight goes into each reading, so that every point key has a weight of 1 and can be checked.
    Point {
        leaves: Zeroizing<[u128; 2]>,
        weight: u16,
    },
    Predicate(Zeroizing<Vec<u128>>),
}

impl Writer {
    /// A tick must be used once: two ciphertexts for it show their difference. It is below `Tick::MAX`.
    pub fn encrypt(&self, tick: Tick, value: u64) -> Reading {
        let [start, end] = [tick, tick + 1].map(|tick| match &self.pads {
            Pads::Point { leaves, .. } => point::pad(**leaves, tick),
            Pads::Predicate(key) => lwr::evaluate(key, tick),
        });
        let scaled = self.function.scale().apply(self.weighted(value));
        let ciphertext = scaled.wrapping_add(start).wrapping_sub(end);
        let key = TagKey { seed: *self.tag_seed, modulus: self.function.tag_modulus };
        let tag = key.tag(std::slice::from_ref(&(tick..tick + 1)), ciphertext.into());
        Reading { tick, ciphertext, tag }
    }

    /// What a ciphertext holds for `value`.
    pub(crate) fn weighted(&self, value: u64) -> u64 {
        match self.pads {
            Pads::Point { weight, .. } => value.wrapping_mul(weight.into()),
            Pads::Predicate(_) => value,
        }
    }

    pub(crate) fn function(&self) -> &Function {
        &self.function
    }

    pub(crate) fn tag_seed(&self) -> u128 {
        *self.tag_seed
    }
}

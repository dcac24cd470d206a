//! The tree of a distributed point function (Boyle, Gilboa and Ishai, 2016).
//!
//! A node is a seed whose lowest bit is its control bit. The two servers' nodes are equal off one
//! path. On it they are independent, and their control bits differ.

use std::iter;

use crate::Cell;
use crate::hash::{Hash, Scratch};
use crate::words::{low_bit_mask, low_bit_sign};

/// How many streams' trees are walked together. Their keys stay in the first-level cache.
pub(crate) const STREAMS_AT_ONCE: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Tree<'a> {
    pub(crate) root: u128,
    /// Bit `i` says whether a right child's control bit is corrected otherwise than a left one's, at level `i`.
    pub(crate) flips: u128,
    /// For the left child at each level.
    pub(crate) corrections: &'a [u128],
}

/// Appends the flips and corrections of a tree whose path ends at `cell`, with no branch on it.
/// Returns both servers' nodes on that path, from the roots down.
pub(crate) fn grow(
    roots: [u128; 2],
    cell: Cell,
    depth: usize,
    out: &mut Vec<u128>,
) -> Vec<[u128; 2]> {
    let flips = out.len();
    let mut path = Vec::with_capacity(depth + 1);
    out.push(0);
    path.push(roots);
    for level in 0..depth {
        let side = side(cell, level, depth);
        let [a, d] = path[level];
        let [keep_a, keep_d, lose_a, lose_d] =
            Hash::Child.of([a & !1 | side, d & !1 | side, a & !1 | side ^ 1, d & !1 | side ^ 1]);
        let for_lose = lose_a ^ lose_d;
        let flip = (keep_a ^ keep_d ^ lose_a ^ lose_d ^ 1) & 1;
        let for_keep = for_lose ^ flip;
        out[flips] |= flip << level;
        out.push(for_keep ^ flip & side);
        path.push([keep_a ^ for_keep & low_bit_mask(a), keep_d ^ for_keep & low_bit_mask(d)]);
    }
    path
}

/// Turns `payload` into the correction under which the outputs of `nodes` differ by it.
pub(crate) fn hide([a, d]: [u128; 2], payload: &mut [u128]) {
    let mut pads = zeroize::Zeroizing::new(vec![0; payload.len()]);
    for (node, sign) in [(a, u128::MAX), (d, 1)] {
        Hash::Payload.expand(node, &mut pads);
        iter::zip(&mut *payload, &*pads)
            .for_each(|(word, pad)| *word = word.wrapping_add(pad.wrapping_mul(sign)));
    }
    payload.iter_mut().for_each(|word| *word = word.wrapping_mul(low_bit_sign(a)));
}

/// One word of a node's output, from that word of its expansion.
pub(crate) fn output(node: u128, pad: u128, correction: u128) -> u128 {
    pad.wrapping_add(correction & low_bit_mask(node))
}

/// 1 if the path to `cell` goes right at `level`.
pub(crate) fn side(cell: Cell, level: usize, depth: usize) -> u128 {
    (cell >> (depth - 1 - level) & 1).into()
}

/// Several trees' nodes on the way to one cell. The trees go down together, which fills the AES pipeline.
pub(crate) struct Walk {
    /// Each tree's flips, and then its corrections.
    trees: Vec<u128>,
    /// For each level, a node of each tree.
    nodes: Vec<u128>,
    scratch: Vec<Scratch<1>>,
    cell: Option<Cell>,
    /// How many trees there are.
    width: usize,
    depth: usize,
}

impl Walk {
    pub(crate) fn new<'a>(trees: impl IntoIterator<Item = Tree<'a>>, depth: usize) -> Self {
        let trees = Vec::from_iter(trees);
        let width = trees.len();
        let mut nodes = Vec::from_iter(trees.iter().map(|tree| tree.root));
        nodes.resize((depth + 1) * width, 0);
        // Each key is copied in one piece. A word from each in turn would wait for memory at every level.
        let mut words = Vec::with_capacity((1 + depth) * width);
        for tree in trees {
            words.push(tree.flips);
            words.extend_from_slice(tree.corrections);
        }
        let scratch = vec![Scratch::default(); width];
        Self { trees: words, nodes, scratch, cell: None, width, depth }
    }

    /// Returns the leaves. It keeps the part of the path that `cell` shares with the last one.
    pub(crate) fn go_to(&mut self, cell: Cell) -> &[u128] {
        let differing = self
            .cell
            .replace(cell)
            .map_or(Cell::BITS, |last| Cell::BITS - (last ^ cell).leading_zeros());
        let width = self.width;
        for level in self.depth.saturating_sub(differing as usize)..self.depth {
            let side = side(cell, level, self.depth);
            let (parents, children) = self.nodes[level * width..][..2 * width].split_at_mut(width);
            let seeds = parents.iter().map(|parent| [parent & !1 | side]);
            let hashes = Hash::Child.of_each(seeds, &mut self.scratch);
            let branches = iter::zip(&*parents, self.trees.chunks_exact(1 + self.depth));
            for ((child, [hash]), (parent, tree)) in iter::zip(children, hashes).zip(branches) {
                let flip = u128::from(tree[0] as u64 >> level) & side;
                *child = hash ^ (tree[1 + level] ^ flip) & low_bit_mask(*parent);
            }
        }
        self.level(self.depth)
    }

    pub(crate) fn level(&self, level: usize) -> &[u128] {
        &self.nodes[level * self.width..][..self.width]
    }
}

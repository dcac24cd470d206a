//! Merkle trees, hashed as in RFC 9162.

use std::cell::Cell;
use std::collections::HashMap;

use thiserror::Error;
use tlog_tiles::tlog::{self, Hash, HashReader};

use crate::Digest;

/// An append-only tree, of which only some hashes need be in memory.
#[derive(Default)]
pub struct Tree {
    size: u64,
    /// Of complete subtrees. Positions count them in the order in which they were completed.
    hashes: HashMap<u64, Hash>,
}

/// The positions to [`Tree::load`] before asking again.
#[derive(Debug, Error)]
#[error("the tree lacks {} of its hashes", .0.len())]
pub struct MissingHashes(pub Vec<u64>);

impl Tree {
    /// With none of its hashes loaded.
    pub fn stored(size: u64) -> Self {
        Self { size, hashes: HashMap::new() }
    }

    pub fn load(&mut self, hashes: impl IntoIterator<Item = (u64, Digest)>) {
        self.hashes.extend(hashes.into_iter().map(|(position, hash)| (position, Hash(hash.0))));
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Returns the new hashes by position. It needs no others than [`Self::root`] does.
    pub fn push(&mut self, leaf: &[u8]) -> Result<Vec<(u64, Digest)>, MissingHashes> {
        let hashes = self.read(|reader| tlog::stored_hashes(self.size, leaf, reader))?;
        let new = Vec::from_iter((tlog::stored_hash_count(self.size)..).zip(digests(hashes)));
        self.load(new.iter().copied());
        self.size += 1;
        Ok(new)
    }

    /// Keeps only the few hashes that [`Self::push`] and [`Self::root`] need.
    pub fn prune(&mut self) {
        let edge = tlog::sub_tree_index(0, self.size, Vec::new());
        self.hashes.retain(|position, _| edge.contains(position));
    }

    pub fn root(&self) -> Result<Digest, MissingHashes> {
        self.read(|reader| tlog::tree_hash(self.size, reader)).map(|root| Digest(root.0))
    }

    /// # Panics
    /// Unless the tree has a leaf at `index`.
    pub fn inclusion(&self, index: u64) -> Result<Vec<Digest>, MissingHashes> {
        assert!(index < self.size);
        self.read(|reader| tlog::prove_record(self.size, index, reader)).map(digests)
    }

    /// # Panics
    /// If the tree is smaller than `old_size`.
    pub fn consistency(&self, old_size: u64) -> Result<Vec<Digest>, MissingHashes> {
        assert!(old_size <= self.size);
        match old_size {
            0 => Ok(Vec::new()),
            _ => self.read(|reader| tlog::prove_tree(self.size, old_size, reader)).map(digests),
        }
    }

    fn read<T>(
        &self,
        work: impl FnOnce(&Reader) -> Result<T, tlog::Error>,
    ) -> Result<T, MissingHashes> {
        let reader = Reader { tree: self, missing: Cell::default() };
        work(&reader).map_err(|_| MissingHashes(reader.missing.take()))
    }
}

impl<L: AsRef<[u8]>> FromIterator<L> for Tree {
    fn from_iter<I: IntoIterator<Item = L>>(leaves: I) -> Self {
        leaves.into_iter().fold(Self::default(), |mut tree, leaf| {
            tree.push(leaf.as_ref()).expect("it has every hash");
            tree
        })
    }
}

struct Reader<'a> {
    tree: &'a Tree,
    missing: Cell<Vec<u64>>,
}

impl HashReader for Reader<'_> {
    fn read_hashes(&self, positions: &[u64]) -> Result<Vec<Hash>, tlog::Error> {
        let hashes = positions.iter().map(|position| self.tree.hashes.get(position).copied());
        hashes.collect::<Option<_>>().ok_or_else(|| {
            self.missing.set(positions.into());
            tlog::Error::InvalidInput("missing hashes".into())
        })
    }
}

/// A tree, as someone knows it who has none of its leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TreeHead {
    pub size: u64,
    pub root: Digest,
}

impl TreeHead {
    pub fn includes(&self, index: u64, leaf: &[u8], path: &[Digest]) -> bool {
        let (root, leaf) = (Hash(self.root.0), tlog::record_hash(leaf));
        tlog::check_record(&hashes(path), self.size, root, index, leaf).is_ok()
    }

    /// Whether its first leaves are those of `old`.
    pub fn extends(&self, old: &Self, proof: &[Digest]) -> bool {
        let (root, old_root) = (Hash(self.root.0), Hash(old.root.0));
        old.size == 0
            || tlog::check_tree(&hashes(proof), self.size, root, old.size, old_root).is_ok()
    }
}

fn digests(hashes: Vec<Hash>) -> Vec<Digest> {
    hashes.into_iter().map(|hash| Digest(hash.0)).collect()
}

fn hashes(digests: &[Digest]) -> Vec<Hash> {
    digests.iter().map(|digest| Hash(digest.0)).collect()
}

#[cfg(test)]
mod tests {
    use sha2::{Digest as _, Sha256};

    use super::*;

    /// As RFC 9162 defines it.
    fn plain_root(leaves: &[[u8; 1]]) -> [u8; 32] {
        if let [leaf] = leaves {
            return Sha256::digest([0, leaf[0]]).into();
        }
        let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
        Sha256::digest([&[1][..], &plain_root(left), &plain_root(right)].concat()).into()
    }

    #[test]
    fn proofs_hold_for_the_tree_of_the_standard_and_for_no_other() {
        let leaves = Vec::from_iter((0..20).map(|leaf| [leaf]));
        let head =
            |size: u64| TreeHead { size, root: Digest(plain_root(&leaves[..size as usize])) };
        let mut pruned = Tree::default();
        for size in 1..=20 {
            let tree = Tree::from_iter(&leaves[..size as usize]);
            pruned.push(&[size as u8 - 1]).unwrap();
            pruned.prune();
            assert_eq!([tree.root().unwrap(), pruned.root().unwrap()], [head(size).root; 2]);
            assert_eq!(pruned.hashes.len() as u32, size.count_ones());
            for index in 0..size {
                let (path, proof) =
                    (tree.inclusion(index).unwrap(), tree.consistency(index + 1).unwrap());
                assert!(head(size).includes(index, &[index as u8], &path));
                assert!(!head(size).includes(index, &[99], &path));
                assert!(head(size).extends(&head(index + 1), &proof));
                let fork = TreeHead { size: index + 1, root: Digest([0; 32]) };
                assert!(!head(size).extends(&fork, &proof));
            }
        }
    }
}

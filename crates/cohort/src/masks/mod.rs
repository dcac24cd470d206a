//! Pairwise masks that cancel in the sum, under a mask of each member's own.

mod dropouts;
mod edge;
mod graph;

use std::collections::BTreeSet;
use std::iter;

use heli_api::proto::Stage;
use heli_crypto::{Canonical, Digest};
use heli_group::Scalar;
use heli_vector::Keystream;
use zeroize::Zeroizing;

use self::dropouts::EdgeOpener;
use self::edge::Edge;
pub(crate) use self::edge::pad as edge_pad;
use self::graph::Graph;
use crate::answers::Bodies;
use crate::kdf::derive;
use crate::saved::Peers;
use crate::shamir::{BYTES, expand, scalar_at};
use crate::shape::Shape;
use crate::{Lengths, Unopened};

/// So many words of a mask stay in the processor's first cache.
const WORDS_AT_ONCE: usize = 2048;

pub(crate) struct Masks {
    shape: Shape,
    graph: Graph,
    /// How many values share 64 bits. No total carries into the next.
    lanes: usize,
}

impl Masks {
    pub(crate) fn new(shape: Shape, colluders: usize) -> Self {
        let graph = Graph::new(shape.members, shape.members - shape.threshold + colluders);
        Self { shape, graph, lanes: 64 / shape.width }
    }

    pub(crate) fn lengths(&self, stage: Stage, common: Lengths) -> Lengths {
        let edges = self.graph.degree;
        match stage {
            Stage::Share | Stage::Reveal => Lengths { body: common.body + edges * BYTES, ..common },
            Stage::Upload => Lengths {
                body: common.body + edges * self.edge_len(),
                bulk: self.packed_len() * 8,
                ..common
            },
            Stage::Sign => Lengths { body: ed25519_dalek::SIGNATURE_LENGTH, ..common },
            _ => common,
        }
    }

    /// Puts every edge in escrow, under a `key` that the cohort recovers only if the member does not upload.
    ///
    /// With checks that is the edge's key, which needs nothing from the other end. Otherwise it is its share.
    pub(crate) fn escrow(&self, peers: &Peers, key: &Scalar) -> Vec<u8> {
        let escrowed = |edge: Edge| {
            if self.shape.has_checks { *edge.key() } else { scalar_at(&edge.own_share(), 0) }
        };
        iter::zip(self.edges(peers), &*self.escrow_pads(key))
            .flat_map(|((_, edge), pad)| (escrowed(edge) + pad).to_bytes())
            .collect()
    }

    /// Returns the public part of each edge, and the hidden vector.
    pub(crate) fn upload(
        &self,
        peers: &Peers,
        sharers: &[bool],
        seed: &Scalar,
        words: &[u64],
    ) -> (Vec<u8>, Vec<u8>) {
        let pack = |lanes: &[u64]| {
            lanes.iter().rev().fold(0u64, |packed, word| packed << self.shape.width | word)
        };
        let mut packed = Vec::from_iter(words.chunks(self.lanes).map(pack));
        let mut public = Vec::new();
        apply(&mut packed, seed, true);
        for (peer, edge) in self.edges(peers) {
            public.extend(edge.public_part());
            if self.shape.has_checks {
                // A neighbour who has not shared has no escrow key, and its edge is not used.
                let padded =
                    || scalar_at(&edge.own_share(), 0) + scalar_at(&peers.edge_pads[peer], 0);
                public.extend(sharers[peer].then(padded).unwrap_or_default().to_bytes());
            }
            if sharers[peer] {
                apply(&mut packed, edge.key(), peers.own() < peer);
            }
        }
        (public, packed.into_iter().flat_map(u64::to_le_bytes).collect())
    }

    /// For each neighbour, its share of their edge if that neighbour is a dropout, and otherwise zeros.
    pub(crate) fn edge_shares(&self, peers: &Peers, dropouts: &[usize]) -> Vec<u8> {
        let share = |(peer, edge): (usize, Edge)| {
            if dropouts.contains(&peer) { edge.own_share() } else { [0; BYTES] }
        };
        self.edges(peers).flat_map(share).collect()
    }

    pub(crate) fn add(&self, sum: &mut Vec<u64>, upload: &[u8]) {
        sum.resize(self.packed_len(), 0);
        for (sum, word) in iter::zip(sum, upload.as_chunks().0) {
            *sum = sum.wrapping_add(u64::from_le_bytes(*word));
        }
    }

    /// Takes off the seeds' masks and those of the edges to dropouts. It adds to `wrong` each
    /// uploader who gave a wrong share of an edge.
    pub(crate) fn open(
        &self,
        mut sum: Vec<u64>,
        seeds: &[Scalar],
        bodies: &Bodies,
        recover: impl FnMut(usize, &[u8]) -> Option<Scalar>,
        wrong: &mut BTreeSet<usize>,
    ) -> Result<Vec<u64>, Unopened> {
        seeds.iter().for_each(|seed| apply(&mut sum, seed, false));
        let Shape { width, words, .. } = self.shape;
        let is_dropout =
            |peer: &usize| bodies.shares.contains_key(peer) && !bodies.uploads.contains_key(peer);
        let mut opener = EdgeOpener::new(self, bodies, recover);
        for &uploader in bodies.uploads.keys() {
            for dropout in self.graph.neighbours(uploader).filter(is_dropout) {
                let key = opener.key(uploader, dropout);
                wrong.append(&mut opener.wrong);
                apply(&mut sum, &key.ok_or(Unopened::Shares(uploader))?, uploader > dropout);
            }
        }
        let unpack = |packed: u64| {
            (0..self.lanes).map(move |lane| packed >> (lane * width) & ((1 << width) - 1))
        };
        Ok(sum.into_iter().flat_map(unpack).take(words).collect())
    }

    fn edges(&self, peers: &Peers) -> impl Iterator<Item = (usize, Edge)> {
        self.graph.neighbours(peers.own()).map(|peer| (peer, Edge::new(peers, peer, self.shape.id)))
    }

    fn escrow_pads(&self, key: &Scalar) -> Zeroizing<Vec<Scalar>> {
        expand(Canonical::new("escrow pads").bytes(key.as_bytes()), self.graph.degree)
    }

    pub(crate) fn escrow_purpose(&self) -> Digest {
        Canonical::new("escrow share").bytes(self.shape.id).digest()
    }

    /// The size of what an upload has for one edge: its public part, and with checks the padded share.
    fn edge_len(&self) -> usize {
        edge::PUBLIC_BYTES + if self.shape.has_checks { BYTES } else { 0 }
    }

    fn packed_len(&self) -> usize {
        self.shape.words.div_ceil(self.lanes)
    }
}

/// Adds or subtracts the mask of `key`.
fn apply(packed: &mut [u64], key: &Scalar, is_added: bool) {
    let mut stream = Keystream::new(&derive(Canonical::new("mask").bytes(key.as_bytes())));
    let mut buffer = Zeroizing::new([0; WORDS_AT_ONCE]);
    for words in packed.chunks_mut(WORDS_AT_ONCE) {
        let mask = &mut buffer[..words.len()];
        stream.fill(mask);
        for (word, mask) in iter::zip(words, mask) {
            *word = word.wrapping_add(if is_added { *mask } else { mask.wrapping_neg() });
        }
    }
}

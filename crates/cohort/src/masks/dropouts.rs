//! The aggregator's recovery of the edges between uploaders and dropouts.

use std::collections::{BTreeSet, HashMap};

use heli_group::Scalar;
use zeroize::Zeroizing;

use super::{Masks, edge};
use crate::answers::Bodies;
use crate::envelope::point_of;
use crate::shamir::{BYTES, scalar_at};

/// A dropout's escrow key, with the pads that it gives.
struct Escrow {
    key: Scalar,
    pads: Zeroizing<Vec<Scalar>>,
}

/// Finds the key of each edge from an uploader to a dropout.
pub(super) struct EdgeOpener<'a, R> {
    masks: &'a Masks,
    bodies: &'a Bodies,
    /// Recovers a dealer's secret, given its position and its answer's body.
    recover: R,
    escrows: HashMap<usize, Option<Escrow>>,
    half: Scalar,
    /// The uploaders who gave a share of an edge that misses their own commitment.
    pub(super) wrong: BTreeSet<usize>,
}

impl<'a, R: FnMut(usize, &[u8]) -> Option<Scalar>> EdgeOpener<'a, R> {
    pub(super) fn new(masks: &'a Masks, bodies: &'a Bodies, recover: R) -> Self {
        let half = Scalar::from(2u8).invert();
        Self { masks, bodies, recover, escrows: HashMap::new(), half, wrong: BTreeSet::new() }
    }

    /// The key of an edge. It tries the share that the uploader revealed, then the one that it left
    /// with its upload, and last the dropout's escrow, which no one could check.
    pub(super) fn key(&mut self, uploader: usize, dropout: usize) -> Option<Scalar> {
        let Self { masks, bodies, half, .. } = *self;
        let shape = masks.shape;
        let index = masks.graph.index(uploader, dropout);
        let start = shape.threshold * BYTES + index * masks.edge_len();
        let public = &bodies.uploads[&uploader][start..][..masks.edge_len()];
        let from_uploader = |share| edge::recover(public, share, uploader < dropout, &half);
        if let Some(body) = bodies.reveals.get(&uploader) {
            if let Some(key) = from_uploader(scalar_at(body, shape.members + index)) {
                return Some(key);
            }
            self.wrong.insert(uploader);
        }

        let body = &bodies.shares[&dropout];
        let escrow = self.escrows.entry(dropout).or_insert_with(|| {
            let key = (self.recover)(dropout, body)?;
            Some(Escrow { key, pads: masks.escrow_pads(&key) })
        });
        let escrow = escrow.as_ref()?;
        let index = masks.graph.index(dropout, uploader);
        let escrowed = scalar_at(body, shape.threshold + index) - escrow.pads[index];
        if !shape.has_checks {
            return edge::recover(public, escrowed, dropout < uploader, &half);
        }
        let pad = edge::pad(&(point_of(bodies.exchange_keys.get(uploader)?) * escrow.key));
        let key = from_uploader(scalar_at(public, edge::PUBLIC_BYTES / BYTES) - *pad);
        if key.is_none() {
            self.wrong.insert(uploader);
        }
        key.or(Some(escrowed))
    }
}

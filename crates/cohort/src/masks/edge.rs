//! The one-time key of two neighbours, shared 2-of-3 among them and the aggregator.
//!
//! Both derive the same line from their pair's secret, so dealing it takes no message.

use heli_crypto::{Canonical, Digest};
use heli_group::{Point, Scalar};
use zeroize::Zeroizing;

use crate::saved::Peers;
use crate::shamir::{self, Polynomial, commit, expand, scalar_at};

/// The aggregator's share, and the commitment to the key.
pub(super) const PUBLIC_BYTES: usize = 2 * shamir::BYTES;

pub(super) struct Edge {
    line: Polynomial,
    is_lower: bool,
}

impl Edge {
    pub(super) fn new(peers: &Peers, peer: usize, round: Digest) -> Self {
        Self {
            line: Polynomial::derived(peers.with(peer, "edge").bytes(round), 2),
            is_lower: peers.own() < peer,
        }
    }

    pub(super) fn key(&self) -> &Scalar {
        self.line.secret()
    }

    pub(super) fn own_share(&self) -> [u8; shamir::BYTES] {
        self.share_at(if self.is_lower { 1 } else { 2 })
    }

    pub(super) fn public_part(&self) -> Vec<u8> {
        [self.share_at(3), commit(self.key())].concat()
    }

    fn share_at(&self, x: usize) -> [u8; shamir::BYTES] {
        self.line.shares().nth(x - 1).expect("shares never run out")
    }
}

/// The key, if the `share` of the lower or the higher end fits the public part.
pub(super) fn recover(
    public_part: &[u8],
    share: Scalar,
    is_lower: bool,
    half: &Scalar,
) -> Option<Scalar> {
    let third = scalar_at(public_part, 0);
    let slope = if is_lower { (third - share) * half } else { third - share };
    let key = third - slope * Scalar::from(3u8);
    public_part[shamir::BYTES..].starts_with(&commit(&key)).then_some(key)
}

/// The pad under which an uploader leaves its share of an edge, for the case that its neighbour drops out.
///
/// `shared` is the Diffie-Hellman secret of that neighbour's escrow key and the uploader's exchange key.
pub(crate) fn pad(shared: &Point) -> Zeroizing<Scalar> {
    let from = Canonical::new("edge pad").bytes(Zeroizing::new(shared.encode()));
    Zeroizing::new(expand(from, 1)[0])
}

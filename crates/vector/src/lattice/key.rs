//! From a key holder's share of a client's key to its share of that client's secret in one round.

use std::{fmt, iter};

use heli_crypto::{Canonical, Digest, Key};
use zeroize::Zeroizing;

use super::packing::{pack, packed_len, unpack};
use super::ring::{self, DEGREE};

/// What one key holder and one client have in common, for vectors alone.
#[derive(Clone)]
pub struct Seed(pub Zeroizing<[u8; 32]>);

impl Seed {
    /// Derives the seed from one key holder's share of a client's key.
    pub fn of_share(share: &Key) -> Self {
        Self(hash(Canonical::new("vector seed").bytes(share.encode())))
    }
}

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seed(..)")
    }
}

/// A uniform element of the ring, for one round: a client's whole secret, or any sum of shares.
pub struct Secret(pub(super) Zeroizing<Vec<u64>>);

impl Secret {
    pub(super) const ENCODED_LEN: usize = packed_len(DEGREE);

    /// The sum of the shares that these seeds give in the round with this id.
    pub fn derive(round: Digest, seeds: impl IntoIterator<Item = Seed>) -> Self {
        let mut sum = Self::zero();
        let mut share = Zeroizing::new([0; DEGREE]);
        for seed in seeds {
            ring::uniform(
                &hash(Canonical::new("vector share").bytes(&seed.0).bytes(round)),
                &mut share,
            );
            sum.add_words(&*share);
        }
        sum
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.add_words(&other.0);
    }

    /// Only a sum over a round's participants may ever leave its holder.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut packed = Vec::with_capacity(Self::ENCODED_LEN);
        pack(&self.0, &mut packed);
        packed
    }

    pub(super) fn decode(packed: &[u8]) -> Self {
        let mut secret = Self::zero();
        unpack(&mut secret.0, packed);
        secret
    }

    pub(super) fn zero() -> Self {
        Self(Zeroizing::new(vec![0; DEGREE]))
    }

    fn add_words(&mut self, words: &[u64]) {
        iter::zip(&mut *self.0, words).for_each(|(sum, word)| *sum = ring::add(*sum, *word));
    }
}

pub(super) fn hash(secret: Canonical) -> Zeroizing<[u8; 32]> {
    Zeroizing::new(Zeroizing::new(secret).digest().0)
}

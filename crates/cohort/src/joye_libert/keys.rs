//! A member's long-term key, its shares, and the commitments by which both are checked.
//!
//! Each envelope commits to the recipient's share, and to the number of the pair that it goes
//! between. The pairs' commitments give one to the key. So a member cannot share another key than
//! the one that cancels with its peers'.

use std::iter;

use crypto_bigint::BoxedUint;
use heli_crypto::{Canonical, Digest};
use heli_vector::Keystream;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use super::JoyeLibert;
use super::commitments::{Quotient, lie_on_polynomial_vartime};
use super::group::{Element, draw, encode};
use crate::envelope::Format;
use crate::kdf::derive;
use crate::saved::Peers;

impl JoyeLibert {
    /// Each pair's number is added by one and subtracted by the other. A public offset keeps the key's sign from showing in its timing.
    pub(super) fn key(&self, peers: &Peers) -> Zeroizing<BoxedUint> {
        let mut key = Zeroizing::new(self.offset());
        for peer in (0..peers.count()).filter(|peer| *peer != peers.own()) {
            let pair = self.pair_number(peers.pair_secret(peer));
            if peers.own() < peer {
                key.wrapping_add_assign(&*pair)
            } else {
                key.wrapping_sub_assign(&*pair)
            }
        }
        key
    }

    pub(super) fn offset(&self) -> BoxedUint {
        BoxedUint::one_with_precision(self.key_bits).shl(self.key_bits - 1)
    }

    fn pair_number(&self, pair_secret: &[u8]) -> Zeroizing<BoxedUint> {
        let seed = Canonical::new("joye-libert key").bytes(pair_secret).bytes(self.shape.roster);
        draw(&mut Keystream::new(&derive(seed)), 2 * self.group.bits())
    }

    /// A share of the member's key for each position.
    pub(crate) fn key_shares(
        &self,
        peers: &Peers,
        rng: &mut impl CryptoRngCore,
    ) -> Vec<Zeroizing<Vec<u8>>> {
        let shares = self.sharing.deal(&self.key(peers), &mut Keystream::random(rng));
        shares.map(|share| Zeroizing::new(share.to_vec())).collect()
    }

    pub(crate) fn key_purpose(&self) -> Digest {
        Canonical::new("key share").bytes(self.shape.roster).digest()
    }

    pub(crate) fn key_format(&self) -> Format {
        Format { commitment: 2 * self.commitments.len(), share: self.sharing.share_len() }
    }

    /// What an envelope commits to: `g^share`, and then `g` to the pair's number.
    pub(crate) fn key_commitment(&self, share: &[u8], pair_secret: &[u8]) -> Vec<u8> {
        let pair = Zeroizing::new(self.pair_number(pair_secret).to_le_bytes());
        [share, &pair].map(|number| encode(&self.commitments.commit(number))).concat()
    }

    /// The part of an envelope's commitment that is for its share.
    pub(super) fn share_commitment(&self, commitment: &[u8]) -> Element {
        self.commitments.decode(&commitment[..self.commitments.len()])
    }

    /// The part of an envelope's commitment that is for the pair's number.
    pub(crate) fn pair_commitment<'a>(&self, commitment: &'a [u8]) -> &'a [u8] {
        &commitment[self.commitments.len()..]
    }

    /// Whether a dealer's commitments, one for each position, are to shares of its own key.
    pub(crate) fn key_commitments_fit(&self, dealer: usize, commitments: &[&[u8]]) -> bool {
        let mut key = Quotient {
            above: self.commitments.generator.pow(&self.offset()),
            below: self.commitments.one(),
        };
        for (peer, commitment) in commitments.iter().enumerate() {
            let pair = self.commitments.decode(self.pair_commitment(commitment));
            if dealer < peer {
                key.above *= pair;
            } else if peer < dealer {
                key.below *= pair;
            }
        }
        let delta = self.sharing.delta();
        let at_zero = Quotient { above: key.above.pow(delta), below: key.below.pow(delta) };
        let shares = commitments.iter().map(|commitment| Quotient {
            above: self.share_commitment(commitment),
            below: self.commitments.one(),
        });
        lie_on_polynomial_vartime(iter::once(at_zero).chain(shares).collect(), self.shape.threshold)
    }
}

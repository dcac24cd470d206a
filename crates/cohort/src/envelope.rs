//! An envelope that its recipient can check, and can open for the aggregator if it is wrong.
//!
//! Its bytes are `dealing key | commitment | ciphertext | signature`. The ciphertext is under the
//! Diffie-Hellman secret of the dealing key and the recipient's exchange key.
//!
//! A complaint discloses that secret. So the signature is under the dealing key as well as the
//! dealer's exchange key: whoever made the envelope then knew the secret already. Without that, a
//! colluder could copy an honest dealer's key into a wrong envelope, and have the honest one opened.

use std::iter;

use heli_crypto::{Canonical, Digest};
use heli_group::{Point, Scalar};
use heli_vector::Keystream;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use crate::kdf::derive;
use crate::saved::Peers;
use crate::schnorr::{self, PROOF_BYTES};
use crate::shamir::{BYTES, commit};

/// The sizes of an envelope's contents.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(crate) commitment: usize,
    pub(crate) share: usize,
}

impl Format {
    /// The format for a share among ristretto255's scalars.
    pub(crate) const SCALAR: Self = Self { commitment: BYTES, share: BYTES };

    pub(crate) fn envelope_len(self) -> usize {
        BYTES + self.commitment + self.share + PROOF_BYTES
    }
}

/// What a dealer has for one recipient.
pub(crate) struct Contents {
    /// It is public, and the aggregator checks that all of a dealer's commitments fit together.
    pub(crate) commitment: Vec<u8>,
    pub(crate) share: Zeroizing<Vec<u8>>,
}

/// What an envelope is for, and between which positions it goes.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) purpose: Digest,
    pub(crate) dealer: usize,
    pub(crate) recipient: usize,
}

impl Address {
    pub(crate) fn under(self, label: &'static str) -> Canonical {
        let out = Canonical::new(label).bytes(self.purpose);
        out.number(self.dealer as u64).number(self.recipient as u64)
    }

    fn statement(self, dealer_key: &[u8; BYTES], signed: &[u8]) -> Canonical {
        self.under("envelope signature").bytes(dealer_key).bytes(signed)
    }

    /// Encrypts or decrypts `text` under the Diffie-Hellman secret `shared`.
    fn apply_pad(self, shared: &Point, text: &[u8]) -> Zeroizing<Vec<u8>> {
        let key = derive(self.under("envelope pad").bytes(Zeroizing::new(shared.encode())));
        let mut out = Zeroizing::new(vec![0; text.len()]);
        Keystream::new(&key).fill_bytes(&mut out);
        iter::zip(out.iter_mut(), text).for_each(|(out, byte)| *out ^= byte);
        out
    }
}

/// Makes an envelope for each position, in order. `dealing_secret` must serve for no other dealing.
pub(crate) fn seal_all(
    peers: &Peers,
    exchange_secret: &Scalar,
    dealing_secret: &Scalar,
    purpose: Digest,
    all_contents: impl Iterator<Item = Contents>,
    rng: &mut impl CryptoRngCore,
) -> Vec<u8> {
    let dealing_key = commit(dealing_secret);
    let own_key = peers.exchange_key(peers.own());
    let mut envelopes = Vec::new();
    for (recipient, Contents { commitment, share }) in all_contents.enumerate() {
        let address = Address { purpose, dealer: peers.own(), recipient };
        let shared = Zeroizing::new(point_of(peers.exchange_key(recipient)) * *dealing_secret);
        let signed = [&dealing_key[..], &commitment, &address.apply_pad(&shared, &share)].concat();
        let statement = address.statement(own_key, &signed);
        envelopes.extend(signed);
        envelopes.extend(schnorr::sign([exchange_secret, dealing_secret], statement, rng));
    }
    envelopes
}

/// The point of an exchange key. No honest member has a key that is no point, so such a member has
/// no secret to lose, and gets the identity.
pub(crate) fn point_of(exchange_key: &[u8; BYTES]) -> Point {
    Point::decode(exchange_key).unwrap_or_default()
}

/// An envelope that has the right length.
#[derive(Clone, Copy)]
pub(crate) struct Envelope<'a> {
    pub(crate) dealing_key: &'a [u8; BYTES],
    pub(crate) commitment: &'a [u8],
    ciphertext: &'a [u8],
    signed: &'a [u8],
    signature: &'a [u8],
}

impl<'a> Envelope<'a> {
    pub(crate) fn parse(bytes: &'a [u8], format: Format) -> Option<Self> {
        if bytes.len() != format.envelope_len() {
            return None;
        }
        let (signed, signature) = bytes.split_at(bytes.len() - PROOF_BYTES);
        let (dealing_key, contents) = signed.split_first_chunk()?;
        let (commitment, ciphertext) = contents.split_at(format.commitment);
        Some(Self { dealing_key, commitment, ciphertext, signed, signature })
    }

    /// The dealing key, if the dealer has signed this envelope for `address` and knows that key's secret.
    pub(crate) fn signed_key(&self, address: Address, dealer_key: &[u8; BYTES]) -> Option<Point> {
        let dealing_key = Point::decode(self.dealing_key)?;
        let keys = [point_of(dealer_key), dealing_key];
        let statement = address.statement(dealer_key, self.signed);
        schnorr::is_signed_vartime(keys, statement, self.signature).then_some(dealing_key)
    }

    /// The share, given the dealing key times the recipient's exchange secret.
    pub(crate) fn open(&self, address: Address, shared: &Point) -> Zeroizing<Vec<u8>> {
        address.apply_pad(shared, self.ciphertext)
    }
}

//! The rule by which an envelope is right or wrong. Its recipient and the aggregator apply the same one.

use heli_api::proto::Stage;
use heli_crypto::{Canonical, Digest};
use heli_group::Point;

use crate::envelope::{Address, Envelope, Format, point_of};
use crate::joye_libert::JoyeLibert;
use crate::round::{Round, Scheme};
use crate::shamir::{self, BYTES};

/// The shares that members deal in one stage of a round.
pub(crate) struct Dealing<'a> {
    purpose: Digest,
    /// The scheme, if the shares are of Joye-Libert's long-term keys. All others are scalars.
    pub(crate) keys_of: Option<&'a JoyeLibert>,
}

impl<'a> Dealing<'a> {
    /// The dealing of [`Stage::Share`], or else that of [`Stage::Upload`] after these `sharers`.
    pub(crate) fn new(round: &'a Round, stage: Stage, sharers: &[bool]) -> Self {
        match (stage, &round.scheme) {
            (Stage::Share, Scheme::Masks(masks)) => {
                Self { purpose: masks.escrow_purpose(), keys_of: None }
            }
            (Stage::Share, Scheme::JoyeLibert(scheme)) => {
                Self { purpose: scheme.key_purpose(), keys_of: Some(scheme) }
            }
            _ => Self { purpose: round.shape.seed_purpose(sharers), keys_of: None },
        }
    }

    pub(crate) fn purpose(&self) -> Digest {
        self.purpose
    }

    pub(crate) fn address(&self, dealer: usize, recipient: usize) -> Address {
        Address { purpose: self.purpose, dealer, recipient }
    }

    pub(crate) fn format(&self) -> Format {
        self.keys_of.map_or(Format::SCALAR, JoyeLibert::key_format)
    }

    /// Whether `share` is the one that its envelope commits to.
    ///
    /// A long-term key's envelope also commits to the pair's number, which comes from `pair_secret`.
    pub(crate) fn is_right(&self, envelope: &Envelope, share: &[u8], pair_secret: &[u8]) -> bool {
        match self.keys_of {
            Some(scheme) => scheme.key_commitment(share, pair_secret) == envelope.commitment,
            None => shamir::commit(&shamir::scalar_at(share, 0)) == envelope.commitment,
        }
    }

    /// What a complaint discloses, each times the recipient's exchange secret: the dealing key and,
    /// if the rule needs the pair's secret, the dealer's exchange key.
    pub(crate) fn disclosed_bases(
        &self,
        dealing_key: Point,
        dealer_key: &[u8; BYTES],
    ) -> Vec<Point> {
        let mut bases = vec![dealing_key];
        bases.extend(self.keys_of.map(|_| point_of(dealer_key)));
        bases
    }
}

/// What a complaint's proof is bound to.
pub(crate) fn complaint_context(address: Address) -> Canonical {
    address.under("complaint")
}

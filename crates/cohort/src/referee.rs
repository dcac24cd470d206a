//! The aggregator's judgement of each answer, in a task whose members check their shares.
//!
//! It decides only who is barred. No member's privacy rests on it: to the others, a barred member
//! is one that has dropped out.

use std::iter;

use heli_api::proto::{Answer, Complaint, Member, Stage};
use heli_group::Scalar;
use rand_core::CryptoRngCore;

use crate::dealing::{Dealing, complaint_context};
use crate::envelope::{Envelope, point_of};
use crate::joye_libert::JoyeLibert;
use crate::peers::pair_secret;
use crate::roster::exchange_key;
use crate::round::Scheme;
use crate::shamir::{self, BYTES};
use crate::{Fault, Round, schnorr};

/// A member who must be barred.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Its position in the roster.
    pub position: usize,
    /// What it did.
    pub fault: Fault,
}

/// What the aggregator has stored that bears on one member's answer to a check.
pub struct Hearing {
    /// The roster's members.
    pub members: Vec<Member>,
    /// By position, who has shared.
    pub sharers: Vec<bool>,
    /// By position, each dealer's envelope for the member. A dealer that is barred has none.
    pub received: Vec<Vec<u8>>,
    /// All the envelopes that the member itself sent in the checked stage.
    pub dealt: Vec<u8>,
}

/// Judges the answers of one member in one round. Their lengths must be the round's.
pub struct Referee<'a> {
    /// The round.
    pub round: &'a Round,
    /// The member's position.
    pub position: usize,
}

impl Referee<'_> {
    /// Checks that the commitments in an answer to [`Stage::Share`] or [`Stage::Upload`] lie on one
    /// polynomial. Each recipient then has only its own share to check.
    pub fn check_dealing(
        &self,
        answer: &Answer,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(), Fault> {
        let dealing = Dealing::new(self.round, answer.stage(), &[]);
        let envelopes = split(&dealing, &answer.envelopes).ok_or(Fault::Commitments)?;
        let commitments = Vec::from_iter(envelopes.iter().map(|envelope| envelope.commitment));
        let fit = match dealing.keys_of {
            Some(scheme) => scheme.key_commitments_fit(self.position, &commitments),
            None => {
                let coefficients = answer.body.get(..self.round.shape.threshold * BYTES);
                let coefficients = coefficients.ok_or(Fault::Commitments)?;
                // The secret is its dealing's key too, so that recovering it opens the edges' pads.
                envelopes.iter().all(|envelope| coefficients.starts_with(envelope.dealing_key))
                    && shamir::commitments_fit(coefficients, &commitments.concat(), rng)
            }
        };
        if fit { Ok(()) } else { Err(Fault::Commitments) }
    }

    /// Whether an answer to a check needs a [hearing](Self::hear).
    pub fn needs_hearing(&self, answer: &Answer) -> bool {
        let is_joye_libert = matches!(self.round.scheme, Scheme::JoyeLibert(_));
        !answer.complaints.is_empty() || (is_joye_libert && answer.stage() == Stage::CheckShares)
    }

    /// Judges an answer to a check. It stops at the member's first fault, which bounds its work.
    pub fn hear(&self, answer: &Answer, hearing: &Hearing) -> Vec<Finding> {
        let Some(stage) = answer.stage().checked_stage() else { return Vec::new() };
        let dealing = Dealing::new(self.round, stage, &hearing.sharers);
        let mut unchallenged = Vec::from_iter(
            hearing.received.iter().map(|bytes| Envelope::parse(bytes, dealing.format())),
        );
        let own = |fault| Finding { position: self.position, fault };
        let mut findings = Vec::new();
        for complaint in &answer.complaints {
            let dealer = complaint.dealer as usize;
            // With no envelope, the dealer has been barred since the member got its turn.
            let Some(envelope) = unchallenged.get_mut(dealer).and_then(Option::take) else {
                continue;
            };
            if !self.is_upheld(&dealing, &envelope, complaint, &hearing.members) {
                findings.push(own(Fault::FalseComplaint));
                return findings;
            }
            findings.push(Finding { position: dealer, fault: Fault::Envelope });
        }
        if let Some(scheme) = dealing.keys_of
            && !pairs_agree(scheme, &dealing, &unchallenged, &hearing.dealt)
        {
            findings.push(own(Fault::Pair));
        }
        findings
    }

    /// Whether the envelope has a wrong signature, or is shown to hold a wrong share.
    fn is_upheld(
        &self,
        dealing: &Dealing,
        envelope: &Envelope,
        complaint: &Complaint,
        members: &[Member],
    ) -> bool {
        let address = dealing.address(complaint.dealer as usize, self.position);
        let dealer = &members[address.dealer];
        let recipient = &members[address.recipient];
        let dealer_key = exchange_key(dealer);
        let Some(dealing_key) = envelope.signed_key(address, &dealer_key) else { return true };
        let Some(products) = schnorr::disclosed(
            point_of(&exchange_key(recipient)),
            &dealing.disclosed_bases(dealing_key, &dealer_key),
            complaint_context(address),
            &complaint.disclosure,
        ) else {
            return false;
        };
        // Only Joye-Libert reads the pair's secret, and it has no rows of keys.
        let task = self.round.shape.task;
        let secret = |exchanged| pair_secret(task, [dealer, recipient], &Scalar::ZERO, exchanged);
        let secret = products.get(1).map(secret).unwrap_or_default();
        !dealing.is_right(envelope, &envelope.open(address, &products[0]), &*secret)
    }

    /// Checks the proof that comes with a Joye-Libert stand-in, in an answer to [`Stage::Reveal`].
    ///
    /// `of_dropouts` has each dropout's envelope for the member from [`Stage::Share`].
    pub fn check_stand_in(
        &self,
        answer: &Answer,
        stand_in: &[u8],
        of_dropouts: &[Vec<u8>],
    ) -> Result<(), Fault> {
        let Scheme::JoyeLibert(scheme) = &self.round.scheme else { return Ok(()) };
        let commitment_in =
            |bytes| Envelope::parse(bytes, scheme.key_format()).map(|envelope| envelope.commitment);
        let commitments: Option<Vec<_>> =
            of_dropouts.iter().map(|bytes| commitment_in(bytes)).collect();
        let proof = answer.body.get(self.round.shape.members * BYTES..);
        let holds = commitments.zip(proof).is_some_and(|(commitments, proof)| {
            scheme.is_stand_in_proved(self.position, &commitments, stand_in, proof)
        });
        if holds { Ok(()) } else { Err(Fault::StandIn) }
    }
}

/// Whether a member committed to the same number for each pair as the pair's other member did.
///
/// The keys cancel only then. An honest member has complained of any that differs from its own.
fn pairs_agree(
    scheme: &JoyeLibert,
    dealing: &Dealing,
    unchallenged: &[Option<Envelope>],
    dealt: &[u8],
) -> bool {
    let Some(dealt) = split(dealing, dealt) else { return false };
    iter::zip(unchallenged, dealt).all(|(received, sent)| {
        received.is_none_or(|received| {
            scheme.pair_commitment(received.commitment) == scheme.pair_commitment(sent.commitment)
        })
    })
}

/// A dealer's envelopes, by their recipients' positions.
fn split<'a>(dealing: &Dealing, envelopes: &'a [u8]) -> Option<Vec<Envelope<'a>>> {
    let format = dealing.format();
    envelopes.chunks(format.envelope_len()).map(|bytes| Envelope::parse(bytes, format)).collect()
}

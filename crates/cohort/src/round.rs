//! What the members and the aggregator all know of one round.

use heli_api::is_signed_by;
use heli_api::proto::Stage;
use heli_crypto::{Canonical, Digest};
use heli_task::{CohortScheme, Name, Task};

use crate::answers::Lengths;
use crate::envelope::Format;
use crate::joye_libert::JoyeLibert;
use crate::masks::Masks;
use crate::peers::ENVELOPE_OVERHEAD;
use crate::shamir;
use crate::shape::{Shape, bits, plan};

/// The most bytes of a long answer that travel in one message.
pub const PIECE_BYTES: usize = 1 << 20;

/// What a round's parameters need of its roster.
#[derive(Clone, Copy)]
pub struct RosterSummary {
    /// The roster's digest.
    pub digest: Digest,
    /// How many members it has.
    pub members: usize,
    /// The size of the population that it states.
    pub population: u64,
}

/// One round of a cohort, with the parameters of its scheme.
pub struct Round {
    pub(crate) scheme: Scheme,
    pub(crate) shape: Shape,
}

pub(crate) enum Scheme {
    Masks(Masks),
    JoyeLibert(JoyeLibert),
}

impl Round {
    /// The round with this name and number.
    ///
    /// # Panics
    /// Unless `task` has a cohort, and a population has accepted it.
    pub fn new(task: &Task, roster: RosterSummary, name: &Name, number: u64) -> Self {
        let RosterSummary { digest: roster, members, population } = roster;
        let plan = plan(task);
        let id = Canonical::new("cohort round").bytes(task.digest()).bytes(roster);
        let encoding = plan.member_encoding(members);
        let shape = Shape {
            id: id.bytes(name.as_str()).number(number).digest(),
            task: task.digest(),
            roster,
            number,
            members,
            threshold: plan.threshold(members, population),
            words: plan.encoding.word_count(),
            encoding,
            width: bits(encoding.max_word() * members as u64),
            has_checks: plan.has_checks,
        };
        let scheme = match &plan.scheme {
            CohortScheme::Masks { .. } => Scheme::Masks(Masks::new(shape, plan.colluders)),
            CohortScheme::JoyeLibert { modulus } => {
                Scheme::JoyeLibert(JoyeLibert::new(shape, modulus))
            }
        };
        Self { scheme, shape }
    }

    /// The sizes of an answer to `stage`. `uploaders` matters only for [`Stage::Reveal`].
    pub fn lengths(&self, stage: Stage, uploaders: usize) -> Lengths {
        let Shape { members, threshold, has_checks, .. } = self.shape;
        let envelope = if has_checks {
            Format::SCALAR.envelope_len()
        } else {
            shamir::BYTES + ENVELOPE_OVERHEAD
        };
        let dealing = Lengths { envelope, body: threshold * shamir::BYTES, bulk: 0 };
        let common = match stage {
            Stage::Share | Stage::Upload => dealing,
            Stage::Reveal => Lengths { body: members * shamir::BYTES, ..Lengths::default() },
            _ => Lengths::default(),
        };
        match &self.scheme {
            Scheme::Masks(masks) => masks.lengths(stage, common),
            Scheme::JoyeLibert(scheme) => scheme.lengths(stage, common, uploaders < members),
        }
    }

    /// Members would refuse a list with a wrong signature, so the aggregator checks each.
    pub fn is_view_signed(&self, view: [&[bool]; 2], device_key: &[u8], signature: &[u8]) -> bool {
        let key = device_key.try_into();
        key.is_ok_and(|key| is_signed_by(key, &self.shape.view(view), signature))
    }
}

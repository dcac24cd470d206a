//! The aggregator's side: from the members' answers to the totals.

use std::collections::BTreeSet;

use heli_api::proto::{Roster, Stage};
use heli_group::Scalar;
use rand_core::CryptoRngCore;

use crate::answers::Bodies;
use crate::roster::exchange_key;
use crate::round::Scheme;
use crate::shamir::{self, Recovery, scalar_at};
use crate::{Fault, Finding, Round, Unopened, joye_libert};

/// The aggregator's work of opening one round.
///
/// It adds up the hidden vectors as they come, and keeps only what is short.
pub struct Opening {
    round: Round,
    bodies: Bodies,
    masked: Vec<u64>,
    product: joye_libert::Product,
}

/// What came of opening a round.
pub struct Opened {
    /// The sum of the uploaders' words, with their noise. With a `norm` it is in two's complement.
    pub totals: Result<Vec<u64>, Unopened>,
    /// The members who revealed a wrong share. Their own vectors are in the sum all the same.
    pub findings: Vec<Finding>,
}

impl Opening {
    /// Starts an opening that has no answer yet.
    pub fn new(round: Round, roster: &Roster) -> Self {
        let exchange_keys = roster.members.iter().map(exchange_key).collect();
        let bodies = Bodies { exchange_keys, ..Bodies::default() };
        Self { round, bodies, masked: Vec::new(), product: Default::default() }
    }

    /// Adds one member's answer. It takes each answer once, stage after stage.
    pub fn add(
        &mut self,
        stage: Stage,
        position: usize,
        body: Vec<u8>,
        bulk: Vec<u8>,
    ) -> Result<(), Unopened> {
        let lengths = self.round.lengths(stage, self.bodies.uploads.len());
        if (lengths.body, lengths.bulk) != (body.len(), bulk.len())
            || position >= self.round.shape.members
        {
            return Err(Unopened::Spoiled);
        }
        match (stage, &self.round.scheme) {
            (Stage::Upload, Scheme::Masks(masks)) => masks.add(&mut self.masked, &bulk),
            (Stage::Upload, Scheme::JoyeLibert(scheme)) => {
                scheme.multiply(&mut self.product, &bulk)
            }
            (Stage::Reveal, Scheme::JoyeLibert(scheme)) => {
                scheme.keep(&mut self.product, position, bulk)
            }
            _ => {}
        }
        match stage {
            Stage::Share => self.bodies.shares.insert(position, body),
            Stage::Upload => self.bodies.uploads.insert(position, body),
            Stage::Reveal => self.bodies.reveals.insert(position, body),
            _ => None,
        };
        Ok(())
    }

    /// Recovers the secrets that the sum needs, and takes off its masks.
    pub fn finish(self, rng: &mut impl CryptoRngCore) -> Opened {
        let shape = self.round.shape;
        let holders = self.bodies.reveals.keys().copied().collect();
        let Some(mut recovery) = Recovery::new(holders, shape.threshold) else {
            return Opened { totals: Err(Unopened::Spoiled), findings: Vec::new() };
        };
        let mut wrong = BTreeSet::new();
        let uploaders = self.bodies.uploads.len() as u64;
        let totals = self.totals(&mut recovery, &mut wrong, rng).and_then(|totals| {
            shape.encoding.without_offsets(totals, uploaders).map_err(|_| Unopened::Spoiled)
        });
        wrong.append(&mut recovery.wrong);
        // Without checks, a wrong share may be its dealer's fault.
        let guilty = wrong.into_iter().filter(|_| shape.has_checks);
        let findings = guilty.map(|position| Finding { position, fault: Fault::RevealedShare });
        Opened { totals, findings: findings.collect() }
    }

    fn totals(
        self,
        recovery: &mut Recovery,
        wrong: &mut BTreeSet<usize>,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Vec<u64>, Unopened> {
        let Bodies { uploads, reveals, .. } = &self.bodies;
        let threshold = self.round.shape.threshold;
        let mut recover = |dealer: usize, body: &[u8]| -> Option<Scalar> {
            let share_of = |holder| scalar_at(&reveals[&holder], dealer);
            recovery.secret(&body[..threshold * shamir::BYTES], share_of, rng)
        };
        let seeds = uploads
            .iter()
            .map(|(dealer, body)| recover(*dealer, body).ok_or(Unopened::Shares(*dealer)));
        let seeds: Vec<_> = seeds.collect::<Result<_, _>>()?;
        match &self.round.scheme {
            Scheme::Masks(masks) => masks.open(self.masked, &seeds, &self.bodies, recover, wrong),
            Scheme::JoyeLibert(scheme) => scheme.open(self.product, &seeds),
        }
    }
}

//! A member as a state machine. Its wrapper saves it before sending anything that it returns.

use std::slice;

use crate::blom::Row;
use crate::certificates::{LIFETIME, certified_at, certified_population, self_signed};
use crate::joining::degree;
use crate::roster::check_certificates;
use ed25519_dalek::Signer;
use heli_api::proto::{Hello, JoinTaskResponse, Member, Stage, Turn};
use heli_crypto::Digest;
use heli_task::{CohortPlan, Name, Task};
use prost::{DecodeError, Message};
use rand_core::CryptoRngCore;
use zeroize::{Zeroize, Zeroizing};

use crate::responder::{Kept, StageResponder};
use crate::round::Scheme;
use crate::saved::{self, Peers, UnsentReply};
use crate::shape::plan;
use crate::{Candidate, Misconduct, Reply, RosterSummary, Round, roster_digest, stage_after};

/// One device's keys in a task with cohorts, and how far it has got in its latest round.
///
/// The saved message is private, so that no caller can print its secrets or rewind its round.
#[derive(Clone)]
pub struct MemberState(saved::MemberState);

impl MemberState {
    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        saved::MemberState::decode(bytes).map(Self)
    }

    /// The state as it is saved, with its secrets.
    pub fn encode(&self) -> Zeroizing<Vec<u8>> {
        Zeroizing::new(self.0.encode_to_vec())
    }

    pub(crate) fn new(task: &Task, member: Member, row: Vec<u8>) -> Self {
        let mut state = Self(saved::MemberState::default());
        state.0.task = task.digest().0.into();
        state.0.member = Some(member);
        state.0.row = row;
        state
    }

    /// Takes the keys of `new`, for a device that has registered again. It still remembers its rounds.
    pub fn replace_keys(&mut self, new: &Self) {
        self.0.member.clone_from(&new.0.member);
        self.0.row.clone_from(&new.0.row);
    }

    /// When the oldest of its certificates was issued, in seconds since 1970.
    pub fn certified_at(&self) -> u64 {
        certified_at(self.0.member.as_slice())
    }

    /// Checks and takes the new certificates in each decryptor's answer to a [renewal](Candidate::renewal).
    pub fn renew(
        &mut self,
        own: &Candidate,
        responses: &[JoinTaskResponse],
        rng: &mut impl CryptoRngCore,
    ) -> Result<(), Misconduct> {
        self.0.member = Some(own.certified_member(responses, rng)?);
        Ok(())
    }

    /// Whether it is the state for this task.
    pub fn is_in(&self, task: Digest) -> bool {
        self.0.task == task.0
    }

    /// The member's line in a roster.
    pub fn member(&self) -> Member {
        self.0.member.clone().unwrap_or_default()
    }

    /// The last stage that it has answered, if `round` is its latest.
    pub fn progress(&self, round: &Name) -> Option<Stage> {
        (self.0.round == round.as_str()).then(|| self.0.answered())
    }

    /// The message with which the member asks for a place in a round.
    pub fn hello(&self) -> Hello {
        let roster_digest = self.0.peers.as_ref().map(|peers| peers.roster.clone());
        Hello { member: self.0.member.clone(), roster_digest: roster_digest.unwrap_or_default() }
    }

    /// The aggregator has the answer to `stage`.
    pub fn delivered(&mut self, round: &Name, stage: Stage) {
        if self.progress(round) == Some(stage) {
            self.0.unsent = None;
        }
    }

    /// Does the slow part of the next Joye-Libert upload ahead of time.
    pub fn prepare(&mut self, task: &Task) {
        let (Some(peers), Ok(name), Some(next)) =
            (&self.0.peers, self.0.round.parse(), self.0.number.checked_add(1))
        else {
            return;
        };
        if let Scheme::JoyeLibert(scheme) = &round_of(task, peers, &name, next).scheme
            && self.0.prepared.is_empty()
        {
            self.0.prepared = scheme.masks(peers).to_vec();
        }
    }

    /// Answers a turn in the round `name`, or refuses. `now` is in seconds since 1970.
    ///
    /// `words` are from the task's encoding. Only [`Stage::Upload`] reads them, and adds any noise.
    pub fn answer(
        &mut self,
        own: &Candidate,
        name: &Name,
        turn: &Turn,
        words: &[u64],
        now: u64,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Reply, Misconduct> {
        let answered = self.check_round(name, turn.number)?;
        let known = self.0.peers.as_ref().map(|peers| &peers.roster[..]);
        let new_roster =
            turn.roster.as_ref().filter(|roster| known != Some(&roster_digest(own.task, roster).0));
        if let (Some(unsent), None, true) = (&self.0.unsent, new_roster, answered == turn.stage()) {
            let UnsentReply { answer, bulk } = unsent.clone();
            return Ok(Reply { answer: answer.unwrap_or_default(), bulk });
        }
        check_order(plan(own.task), answered, turn.stage(), new_roster.is_some())?;
        let new_peers = new_roster
            .map(|roster| Peers::derive_pair_secrets(own, &self.member(), &self.0.row, roster, rng))
            .transpose()?;
        let peers =
            new_peers.as_ref().or(self.0.peers.as_ref()).ok_or(Misconduct::Roster("is missing"))?;
        // An aggregator could stall a round for weeks, and only then ask for the upload.
        if answered == Stage::Gather || new_peers.is_some() || turn.stage() == Stage::Upload {
            self.check_cohort(own, peers, now)?;
        }
        let round = round_of(own.task, peers, name, turn.number);

        let is_prepared = new_peers.is_none() && self.0.number.checked_add(1) == Some(turn.number);
        let prepared = Some(&self.0.prepared[..]).filter(|masks| is_prepared && !masks.is_empty());
        let responder = StageResponder {
            round: &round,
            peers,
            exchange_secret: &own.exchange_secret(),
            sharers: &self.0.sharers,
            signed: &self.0.uploaders,
        };
        let mut kept = None;
        let mut reply = match turn.stage() {
            Stage::CheckShares | Stage::CheckSeeds => {
                let checked = turn.stage().checked_stage().ok_or(Misconduct::OutOfOrder)?;
                let (reply, shares) = responder.check(checked, &turn.envelopes, rng)?;
                kept = Some(shares);
                reply
            }
            Stage::Share => responder.share(rng),
            Stage::Upload => responder.upload(&turn.sharers, words, prepared, rng)?,
            Stage::Sign => responder.sign(own.device, &turn.uploaders)?,
            _ => responder.reveal(turn, rng)?,
        };
        reply.answer.stage = turn.stage;
        reply.answer.roster_digest = peers.roster.clone();

        if new_peers.is_some() || self.0.number != turn.number {
            self.0.prepared.zeroize();
        }
        match turn.stage() {
            Stage::Upload => self.0.sharers.clone_from(&turn.sharers),
            Stage::Sign => self.0.uploaders.clone_from(&turn.uploaders),
            _ => {}
        }
        self.0.peers = new_peers.or(self.0.peers.take());
        if let Some((peers, kept)) = self.0.peers.as_mut().zip(kept) {
            keep(peers, turn.stage(), kept);
        }
        self.0.round = name.to_string();
        self.0.number = turn.number;
        self.0.answered = turn.stage;
        self.0.unsent =
            Some(UnsentReply { answer: Some(reply.answer.clone()), bulk: reply.bulk.clone() });
        Ok(reply)
    }

    /// Refuses to begin a round, or to upload, with a roster that has expired, or that is too small for the
    /// population as the member's own certificates or its pinned members have it.
    ///
    /// A standing cohort is checked before each round, since the config may have changed too.
    fn check_cohort(&self, own: &Candidate, peers: &Peers, now: u64) -> Result<(), Misconduct> {
        let plan = plan(own.task);
        if !(0..peers.count()).all(|peer| own.allows(&peers.device_key(peer))) {
            return Err(Misconduct::Roster("has a device that the client config no longer pins"));
        }
        if !plan.has_dated_certificates {
            return Ok(());
        }
        // The device's clock may be behind, but the time of its own certificates has come.
        if peers.certified_at.saturating_add(LIFETIME) < now.max(self.certified_at()) {
            return Err(Misconduct::Roster("has a certificate that has expired"));
        }
        let population =
            certified_population(self.0.member.as_slice()).max(own.pinned.len() as u64);
        if plan.threshold(peers.count(), peers.population) < plan.least_members(population) {
            return Err(Misconduct::Roster("is too small for the population"));
        }
        Ok(())
    }

    /// Returns the last stage that it has answered in this round.
    fn check_round(&self, name: &Name, number: u64) -> Result<Stage, Misconduct> {
        match self.progress(name) {
            Some(answered) if number == self.0.number => Ok(answered),
            None if number > self.0.number => Ok(Stage::Gather),
            _ => Err(Misconduct::OldRound),
        }
    }
}

/// Joye-Libert keeps a cohort for many rounds, and forms it again if a member is lost before the upload.
fn check_order(
    plan: &CohortPlan,
    answered: Stage,
    asked: Stage,
    is_new_roster: bool,
) -> Result<(), Misconduct> {
    let is_lasting = !plan.has_masks();
    let is_next = match (answered, asked) {
        (Stage::Gather, Stage::Share) => is_new_roster,
        (Stage::Share | Stage::CheckShares, Stage::Share) => is_lasting && is_new_roster,
        (Stage::Gather, Stage::Upload) => is_lasting,
        _ => stage_after(plan, answered) == Some(asked) && !is_new_roster,
    };
    is_next.then_some(()).ok_or(Misconduct::OutOfOrder)
}

/// Saves the shares that the member has found right in `check`.
fn keep(peers: &mut Peers, check: Stage, Kept { shares, edge_pads }: Kept) {
    if check == Stage::CheckShares {
        peers.first_shares = shares;
        peers.edge_pads = edge_pads;
    } else {
        peers.seed_shares.zeroize();
        peers.seed_shares = shares;
    }
}

fn round_of(task: &Task, peers: &Peers, name: &Name, number: u64) -> Round {
    let digest = Digest(*peers.roster.first_chunk().expect("a saved digest"));
    let roster = RosterSummary { digest, members: peers.count(), population: peers.population };
    Round::new(task, roster, name, number)
}

impl Candidate<'_> {
    /// Checks the answer of each of the population's servers, in order, and makes the member's
    /// state.
    ///
    /// # Panics
    /// Unless the task has a cohort.
    pub fn join(
        &self,
        responses: Vec<JoinTaskResponse>,
        rng: &mut impl CryptoRngCore,
    ) -> Result<MemberState, Misconduct> {
        let member = self.certified_member(responses.get(1..).unwrap_or_default(), rng)?;
        let rows = Vec::from_iter(responses.into_iter().map(|answer| Zeroizing::new(answer.row)));
        let row = match degree(self.task) {
            Some(degree) => Row::sum(&rows, degree)
                .ok_or(Misconduct::Roster("needs a row of keys from every server"))?
                .encode(),
            None => Vec::new(),
        };
        Ok(MemberState::new(self.task, member, row))
    }

    /// Its line in a roster, if the answer of each decryptor certifies its keys.
    fn certified_member(
        &self,
        responses: &[JoinTaskResponse],
        rng: &mut impl CryptoRngCore,
    ) -> Result<Member, Misconduct> {
        let mut member = Member {
            slot: self.slot,
            device_key: self.device.verifying_key().to_bytes().into(),
            exchange_key: self.exchange_key(),
            certificates: responses.iter().flat_map(|answer| answer.certificate.clone()).collect(),
            signature: Vec::new(),
        };
        member.signature = self.device.sign(self_signed(self.task, &member).as_ref()).to_vec();
        check_certificates(self.population, self.task, slice::from_ref(&member), rng)?;
        Ok(member)
    }
}

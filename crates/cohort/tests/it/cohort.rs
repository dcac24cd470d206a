//! Seated members, and an aggregator in memory that a test can bend.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ed25519_dalek::SigningKey;
use heli_api::proto::{Certificate, Member, Roster, Stage, Turn};
use heli_api::{Descriptor, KeyHolder, MemberKey, Role};
use heli_cohort::*;
use heli_task::{CohortPlan, CohortScheme, Definition, Edition, Encoding, Floor, Name, Task};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

pub(crate) const SCHEMES: [&str; 2] = ["masks", "joye-libert"];

#[derive(Clone)]
pub(crate) struct Cohort {
    pub(crate) population: Descriptor,
    pub(crate) task: Task,
    pub(crate) seats: Vec<MemberState>,
    pub(crate) roster: Roster,
    /// The members that every client config pins.
    pub(crate) pinned: Vec<MemberKey>,
    pub(crate) words: Vec<Vec<u64>>,
    pub(crate) replies: BTreeMap<(Stage, usize), Reply>,
    pub(crate) name: Name,
    pub(crate) number: u64,
    /// The members' time. Their certificates are issued at 0.
    pub(crate) now: u64,
    pub(crate) rng: ChaCha20Rng,
}

pub(crate) fn key(of: usize) -> SigningKey {
    SigningKey::from_bytes(&[of as u8; 32])
}

pub(crate) fn server_key(role: Role) -> SigningKey {
    key(if role == Role::Aggregator { 254 } else { 255 })
}

/// The stage in which the envelopes of `stage` are checked.
pub(crate) fn check_of(stage: Stage) -> Stage {
    if stage == Stage::Share { Stage::CheckShares } else { Stage::CheckSeeds }
}

impl Cohort {
    pub(crate) fn new(scheme: &str, members: usize, vector: &str, seed: u64) -> Self {
        let own_key = if scheme == "masks" { "lifetime_colluders = 3" } else { "" };
        let definition = Definition::from_toml(&format!(
            "name = 't'\nschedule = 'manual'\nmax_clients = 30\ntrust_clients = true\nprivacy = {{ min_participants = 4, max_dropout = 0.9, exact = true }}\n\
             [vector]\nscheme = '{scheme}'\ncolluders = 1\n{own_key}\n{vector}"
        ));
        Self::in_task(definition.unwrap(), members, seed)
    }

    /// A cohort in a task that the first release has stored, and that so has no checks.
    pub(crate) fn stored(scheme: &str, members: usize) -> Self {
        let own_key = match &Self::small(scheme).plan().scheme {
            CohortScheme::Masks { .. } => "lifetime_colluders = 3".into(),
            CohortScheme::JoyeLibert { modulus } => {
                let digits = modulus.as_bytes().iter().map(|byte| format!("{byte:02x}"));
                format!("modulus = '{}'", String::from_iter(digits))
            }
        };
        let definition = Definition::from_stored(&format!(
            "name = 't'\nschedule = 'manual'\nmax_clients = 30\nprivacy = {{ min_participants = 4, max_dropout = 0.9 }}\n\
             [vector]\nscheme = '{scheme}'\nlength = 3\nbits = 16\n{own_key}"
        ));
        Self::in_task(definition.unwrap(), members, 0)
    }

    pub(crate) fn in_task(definition: Definition, members: usize, seed: u64) -> Self {
        let floor = match definition.edition() {
            Edition::V1 => Floor { edition: Edition::V1, ..Floor::LOWEST },
            Edition::V2 => Floor::LOWEST,
        };
        let holder = |role: Role| KeyHolder {
            signing_key: server_key(role).verifying_key().to_bytes(),
            audience: role.to_string(),
        };
        let population = Descriptor {
            nonce: [0; 32],
            admission: heli_api::Admission::Independent,
            issuer: "issuer".into(),
            subject_claim: None,
            required_claims: Default::default(),
            budget: None,
            max_silence: None,
            floor,
            aggregator: holder(Role::Aggregator),
            decryptor: holder(Role::Decryptor),
            further_decryptors: Vec::new(),
        };
        let encoding = definition.plan::<CohortPlan>().unwrap().encoding;
        let max_word = match encoding {
            Encoding::Levels(levels) => levels.max_word(),
            Encoding::Norm(_) => 0,
        };
        let mut rng = ChaCha20Rng::seed_from_u64(seed);
        // Every third word is the largest, so that totals reach their limit.
        let mut word = |index| {
            if index % 3 == 0 { max_word } else { rng.gen_range(0..=max_word) }
        };
        let words =
            (0..members).map(|_| (0..encoding.word_count()).map(&mut word).collect()).collect();
        let mut cohort = Self {
            task: population.task(definition).unwrap(),
            population,
            seats: Vec::new(),
            roster: Roster::default(),
            pinned: Vec::new(),
            words,
            replies: BTreeMap::new(),
            name: "1".parse().unwrap(),
            number: 1,
            now: 0,
            rng,
        };
        cohort.seats = (0..members).map(|member| cohort.seat(member, member as u32)).collect();
        cohort.roster.members = cohort.seats.iter().map(|seat| seat.member().clone()).collect();
        cohort
    }

    pub(crate) fn small(scheme: &str) -> Self {
        Self::new(scheme, 7, "length = 3\nbits = 16", 0)
    }

    /// A small cohort in which everyone has shared, and then also checked those shares.
    ///
    /// Joye-Libert takes a second for that, so all tests start from copies of one cohort.
    pub(crate) fn shared_and_checked(scheme: &str) -> [Self; 2] {
        static COHORTS: LazyLock<[[Cohort; 2]; 2]> = LazyLock::new(|| {
            SCHEMES.map(|scheme| {
                let mut cohort = Cohort::small(scheme);
                [Stage::Share, Stage::CheckShares].map(|stage| {
                    cohort.run(stage, 0..7);
                    cohort.clone()
                })
            })
        });
        COHORTS[SCHEMES.iter().position(|own| *own == scheme).unwrap()].clone()
    }

    /// A small cohort that is ready to upload.
    pub(crate) fn ready(scheme: &str) -> Self {
        let [_, checked] = Self::shared_and_checked(scheme);
        checked
    }

    pub(crate) fn seat(&mut self, member: usize, identity: u32) -> MemberState {
        let device = key(member);
        let slot = member as u32;
        let own = Candidate {
            population: &self.population,
            task: &self.task,
            device: &device,
            slot,
            pinned: &[],
        };
        let answer = |role| {
            let device_key = device.verifying_key().to_bytes().into();
            let exchange_key = own.request(role).exchange_key;
            let member = Member { slot, device_key, exchange_key, ..Member::default() };
            let certificate = Certificate { identity: identity.into(), ..Certificate::default() };
            let key = server_key(role);
            provide(&self.task, &member, certificate, &key, Some(key.as_bytes()))
        };
        own.join(self.population.roles().map(answer).collect(), &mut self.rng).unwrap()
    }

    pub(crate) fn size(&self) -> usize {
        self.roster.members.len()
    }

    pub(crate) fn plan(&self) -> &CohortPlan {
        self.task.definition().plan().unwrap()
    }

    pub(crate) fn threshold(&self) -> usize {
        self.plan().threshold(self.size(), self.roster.population)
    }

    pub(crate) fn has_masks(&self) -> bool {
        self.plan().has_masks()
    }

    pub(crate) fn round(&self) -> Round {
        let roster = RosterSummary {
            digest: roster_digest(&self.task, &self.roster),
            members: self.size(),
            population: self.roster.population,
        };
        Round::new(&self.task, roster, &self.name, self.number)
    }

    pub(crate) fn next_round(&mut self) {
        self.number += 1;
        self.name = self.number.to_string().parse().unwrap();
        let has_masks = self.has_masks();
        self.roster.nonce.extend(has_masks.then_some(0));
        self.replies.retain(|(stage, _), _| stage.is_before_upload() && !has_masks);
    }

    pub(crate) fn who(&self, stage: Stage) -> Vec<bool> {
        (0..self.size()).map(|member| self.replies.contains_key(&(stage, member))).collect()
    }

    pub(crate) fn envelope(
        &self,
        stage: Stage,
        sender: usize,
        recipient: usize,
    ) -> Option<Vec<u8>> {
        let all = &self.replies.get(&(stage, sender))?.answer.envelopes;
        all.chunks(all.len() / self.size()).nth(recipient).map(Vec::from)
    }

    /// As an honest aggregator gives it.
    pub(crate) fn turn(&self, stage: Stage, member: usize) -> Turn {
        let envelope = |sender| match stage.checked_stage() {
            Some(checked) => self.envelope(checked, sender, member),
            None if self.plan().has_checks => None,
            None => (self.envelope(Stage::Upload, sender, member)).or(self.envelope(
                Stage::Share,
                sender,
                member,
            )),
        };
        let signature = |signer| {
            self.replies.get(&(Stage::Sign, signer)).map(|reply| reply.answer.body.clone())
        };
        Turn {
            stage: stage.into(),
            number: self.number,
            roster: Some(self.roster.clone()),
            sharers: self.who(Stage::Share),
            uploaders: self.who(Stage::Upload),
            envelopes: (0..self.size())
                .map(|sender| envelope(sender).unwrap_or_default())
                .collect(),
            signatures: (0..self.size())
                .map(|signer| signature(signer).unwrap_or_default())
                .collect(),
        }
    }

    pub(crate) fn ask(&mut self, member: usize, turn: &Turn) -> Result<(), Misconduct> {
        let own = Candidate {
            population: &self.population,
            task: &self.task,
            device: &key(member),
            slot: member as u32,
            pinned: &self.pinned,
        };
        let reply = self.seats[member].answer(
            &own,
            &self.name,
            turn,
            &self.words[member],
            self.now,
            &mut self.rng,
        )?;
        self.seats[member].delivered(&self.name, turn.stage());
        self.replies.insert((turn.stage(), member), reply);
        Ok(())
    }

    /// Asks `member` for `stage` with a turn that `bend` has changed.
    pub(crate) fn bent(
        &mut self,
        stage: Stage,
        member: usize,
        bend: impl FnOnce(&mut Turn),
    ) -> Result<(), Misconduct> {
        let mut turn = self.turn(stage, member);
        bend(&mut turn);
        self.ask(member, &turn)
    }

    /// Has `members` answer `stage`, if the task has that stage. None of them may be found at fault.
    pub(crate) fn run(&mut self, stage: Stage, members: impl IntoIterator<Item = usize>) {
        let has_stage = stages(self.plan()).contains(&stage);
        for member in members.into_iter().filter(|_| has_stage) {
            self.bent(stage, member, |_| {}).unwrap();
            assert_eq!(self.judge(stage, member), []);
        }
    }

    /// Runs a stage in which `members` deal shares, and then its check.
    pub(crate) fn deal(&mut self, stage: Stage, members: impl IntoIterator<Item = usize> + Clone) {
        self.run(stage, members.clone());
        self.run(check_of(stage), members);
    }

    /// Everyone shares, and `members` go on until they are asked to reveal.
    pub(crate) fn up_to_reveal(&mut self, members: impl IntoIterator<Item = usize> + Clone) {
        if !self.who(Stage::Share).contains(&true) {
            self.deal(Stage::Share, 0..self.size());
        }
        self.deal(Stage::Upload, members.clone());
        self.run(Stage::Sign, members);
    }

    /// What an honest aggregator makes of a member's answer.
    pub(crate) fn judge(&mut self, stage: Stage, position: usize) -> Vec<Finding> {
        let round = self.round();
        let referee = Referee { round: &round, position };
        let Reply { answer, bulk } = &self.replies[&(stage, position)];
        let verdict = match (stage, stage.checked_stage()) {
            _ if !self.plan().has_checks => Ok(()),
            (Stage::Share | Stage::Upload, _) => referee.check_dealing(answer, &mut self.rng),
            (_, Some(checked)) => {
                let hearing = Hearing {
                    members: self.roster.members.clone(),
                    sharers: self.who(Stage::Share),
                    received: self.turn(stage, position).envelopes,
                    dealt: self.replies[&(checked, position)].answer.envelopes.clone(),
                };
                return referee.hear(answer, &hearing);
            }
            (Stage::Reveal, _) if !bulk.is_empty() => {
                let uploaders = self.who(Stage::Upload);
                let dropouts = (0..self.size()).filter(|peer| !uploaders[*peer]);
                let envelopes =
                    dropouts.flat_map(|peer| self.envelope(Stage::Share, peer, position));
                referee.check_stand_in(answer, bulk, &Vec::from_iter(envelopes))
            }
            _ => Ok(()),
        };
        Vec::from_iter(verdict.err().map(|fault| Finding { position, fault }))
    }

    pub(crate) fn reply(&mut self, stage: Stage, member: usize) -> &mut Reply {
        self.replies.get_mut(&(stage, member)).unwrap()
    }

    pub(crate) fn opened(&mut self) -> Opened {
        let mut opening = Opening::new(self.round(), &self.roster);
        for ((stage, member), Reply { answer, bulk }) in self.replies.clone() {
            if let Err(unopened) = opening.add(stage, member, answer.body, bulk) {
                return Opened { totals: Err(unopened), findings: Vec::new() };
            }
        }
        opening.finish(&mut self.rng)
    }

    pub(crate) fn open(&mut self) -> Result<Vec<u64>, Unopened> {
        self.opened().totals
    }

    pub(crate) fn plain_sum(&self) -> Vec<u64> {
        let uploaded =
            Vec::from_iter(self.words.iter().zip(self.who(Stage::Upload)).filter(|(_, has)| *has));
        (0..self.words[0].len())
            .map(|index| uploaded.iter().map(|(words, _)| words[index]).sum())
            .collect()
    }
}

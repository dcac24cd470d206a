//! Taking part in a task whose clients protect one another.

use heli_api::proto::member_message::Content;
use heli_api::proto::{JoinTaskRequest, JoinTaskResponse, MemberMessage, Piece, Stage, Turn};
use heli_api::{Header, MemberKey, Reason, Refusal};
use heli_cohort::{
    CERTIFICATE_RENEWAL, Candidate, MemberState, Misconduct, PIECE_BYTES, Reply, certificate_use,
};
use heli_crypto::Digest;
use heli_task::{CohortPlan, Encoding, Task, ValueError, Vector, vector_parts};
use heli_vector::{InvalidVector, Words};
use prost::Message;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use super::{Device, Keys, task_named};
use crate::log::Delivery;
use crate::{Error, Progress, ReportId, RoundChoice};

/// The start of a step in a round.
pub struct StagePoll {
    /// The round.
    pub id: ReportId,
    /// The sealed hello that asks for a turn, unless the device's part is over.
    pub hello: Option<Vec<u8>>,
    /// Whether the aggregator has the device's vector already.
    pub has_uploaded: bool,
    /// How many of the vector's values are past the task's `clip`.
    pub clipped: usize,
}

/// What a member asks of the decryptors before a round, once its certificates have aged.
pub struct Renewal {
    /// The request for each decryptor, in order.
    pub requests: Vec<JoinTaskRequest>,
    /// Whether the old certificates would no longer do.
    pub is_urgent: bool,
}

impl Device {
    /// The public key by which a client config pins this device as a member.
    pub fn member_key(&self) -> MemberKey {
        MemberKey(self.device_key.verifying_key().to_bytes())
    }

    /// Refuses to ask for a place in a cohort whose other members would then refuse the roster.
    fn check_pinned(&self, task: &Task) -> Result<(), Error> {
        let key = self.member_key();
        if self.candidate(task)?.allows(&key.0) {
            return Ok(());
        }
        Err(Error::Config(format!("its `members` do not include this device, whose key is {key}")))
    }

    /// What to ask each of the population's servers, unless it is a member of this task with cohorts already.
    pub fn join_task_requests(&self, task: &Task) -> Result<Option<Vec<JoinTaskRequest>>, Error> {
        task.of_kind::<CohortPlan>().map_err(Error::of_kind)?;
        // With no keys there is no slot to ask for. The next registration asks again.
        let Ok(own) = self.candidate(task) else { return Ok(None) };
        if self.member_state(task.digest()).is_ok_and(|state| state.member().slot == own.slot) {
            return Ok(None);
        }
        Ok(Some(self.config.population.roles().map(|role| own.request(role)).collect()))
    }

    /// Checks and keeps the servers' answers to [`join_task_requests`](Self::join_task_requests).
    pub fn finish_joining_task(
        &mut self,
        task: &Task,
        responses: Vec<JoinTaskResponse>,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(), Error> {
        let new = self.candidate(task)?.join(responses, rng).map_err(misconduct)?;
        match self.find_member(task.digest())? {
            Some((index, mut state)) => {
                state.replace_keys(&new);
                self.members[index] = state.encode();
            }
            None => self.members.push(new.encode()),
        }
        Ok(())
    }

    /// Whether the device has yet to answer in `round`. It fails if the device could not upload to it.
    pub(crate) fn is_new_round(
        &self,
        task: &str,
        round: RoundChoice,
        now: u64,
    ) -> Result<bool, Error> {
        let (task, _) = self.cohort_task(task)?;
        let is_new = self.log.get(&round.of(task)?).is_none();
        if is_new {
            self.check_pinned(task)?;
            self.check_rounds_left(task)?;
            self.check_budget(task, now)?;
        }
        Ok(is_new)
    }

    /// The renewal that is due before `round`, if any. `now` is in seconds since 1970.
    pub fn renewal(
        &self,
        task: &str,
        round: RoundChoice,
        now: u64,
    ) -> Result<Option<Renewal>, Error> {
        let (task, plan) = self.cohort_task(task)?;
        let id = round.of(task)?;
        let age = now.abs_diff(self.member_state(id.task)?.certified_at());
        let has_begun = self.log.get(&id).is_some();
        if !plan.has_dated_certificates || has_begun || age < CERTIFICATE_RENEWAL {
            return Ok(None);
        }
        let own = self.candidate(task)?;
        let requests = self.config.population.decryptors().map(|role| own.renewal(role)).collect();
        Ok(Some(Renewal { requests, is_urgent: age > certificate_use(plan) }))
    }

    /// Checks and keeps the decryptors' answers to a [`renewal`](Self::renewal).
    pub fn finish_renewal(
        &mut self,
        task: &str,
        responses: &[JoinTaskResponse],
        rng: &mut impl CryptoRngCore,
    ) -> Result<(), Error> {
        let (task, _) = self.cohort_task(task)?;
        let mut state = self.member_state(task.digest())?;
        state.renew(&self.candidate(task)?, responses, rng).map_err(misconduct)?;
        self.change_member(task.digest(), |saved| *saved = state)
    }

    /// Makes the hello that asks for a turn in a round.
    ///
    /// It checks the vector first, so that a wrong one does not make this device a dropout.
    pub fn poll_stage(
        &self,
        task: &str,
        round: RoundChoice,
        vector: Option<&Vector>,
        rng: &mut impl CryptoRngCore,
    ) -> Result<StagePoll, Error> {
        let (task, plan) = self.cohort_task(task)?;
        let id = round.of(task)?;
        let mut clipped = 0;
        if let Some((values, weight)) = vector.map(vector_parts) {
            clipped = plan.encoding.check(values, weight).map_err(unfit)?;
        }
        let state = self.member_state(id.task)?;
        let has_uploaded = self.log.get(&id) == Some(Delivery::Accepted);
        let is_latest_round = state.progress(&id.round).is_some();
        if !is_latest_round {
            if has_uploaded {
                return Ok(StagePoll { id, hello: None, has_uploaded, clipped });
            }
            if self.log.get(&id).is_some() {
                let message = "this device has left the round for a later one";
                return Err(Error::refused(Refusal::new(Reason::LeftOut, message)));
            }
            self.log.check_room(&id)?;
        }
        let hello = self.seal(&id, Content::Hello(state.hello()), rng)?;
        Ok(StagePoll { id, hello: Some(hello), has_uploaded, clipped })
    }

    /// The sealed messages that answer `turn`, in order. It gives none if it needs a vector and has none.
    pub fn take_turn(
        &mut self,
        task: &str,
        id: &ReportId,
        turn: &Turn,
        vector: Option<&Vector>,
        now: u64,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Option<Vec<Vec<u8>>>, Error> {
        let (task, plan) = self.cohort_task(task)?;
        let mut state = self.member_state(id.task)?;
        let mut words = Zeroizing::new(Vec::new());
        if state.progress(&id.round).is_none() && self.log.get(id).is_some() {
            return Err(misconduct(Misconduct::OldRound));
        }
        let has_uploaded = state.progress(&id.round).is_some_and(|stage| !stage.is_before_upload());
        let is_first_upload = turn.stage() == Stage::Upload && !has_uploaded;
        if self.log.get(id).is_none() {
            self.check_rounds_left(task)?;
        }
        if is_first_upload {
            let Some(vector) = vector else { return Ok(None) };
            words = words_of(plan.encoding, vector, rng).map_err(unfit)?;
        }
        let Reply { answer, bulk } = state
            .answer(&self.candidate(task)?, &id.round, turn, &words, now, rng)
            .map_err(misconduct)?;
        let piece = |(content, index): (&[u8], _)| {
            Content::Piece(Piece { stage: turn.stage, index, content: content.into() })
        };
        let messages =
            bulk.chunks(PIECE_BYTES).zip(0..).map(piece).chain([Content::Answer(answer)]);
        let messages =
            messages.map(|content| self.seal(id, content, rng)).collect::<Result<_, _>>()?;

        let task = task.clone();
        if is_first_upload {
            self.charge(&task, id, now)?;
        }
        self.change_member(id.task, |saved| *saved = state)?;
        // A round's name is used up from the first answer on.
        if self.log.get(id).is_none() {
            self.log.begin_round(&task, id.clone(), Delivery::Refused(Reason::LeftOut));
        }
        Ok(Some(messages))
    }

    /// Takes an upload's cost from the budget by both clocks at once, since a cohort cannot wait for it.
    fn charge(&mut self, task: &Task, id: &ReportId, now: u64) -> Result<(), Error> {
        self.reserve(task, id, now)?;
        if !self.pay(id) {
            self.spending.cancel(id);
            return Err(Error::OverBudget);
        }
        Ok(())
    }

    /// Records how the answer to `stage` fared or, with no stage, the hello.
    pub fn settle_turn(
        &mut self,
        id: &ReportId,
        stage: Option<Stage>,
        verdict: Result<(), Refusal>,
    ) -> Result<Progress, Error> {
        if let (Some(stage), Ok(())) = (stage, &verdict) {
            self.change_member(id.task, |state| state.delivered(&id.round, stage))?;
            if !stage.is_before_upload() {
                self.log.listed.insert(id.clone(), Delivery::Accepted);
            }
        }
        let Err(refusal) = verdict else {
            return Ok(if stage == Some(Stage::Reveal) {
                Progress::Done
            } else {
                Progress::Waiting
            });
        };
        match refusal.reason {
            Reason::NotEnrolled => Err(self.forget_enrolment()),
            Reason::StageOver => Ok(Progress::Waiting),
            Reason::LeftOut | Reason::RoundClosed
                if self.log.get(id) == Some(Delivery::Accepted) =>
            {
                Ok(Progress::Done)
            }
            _ => Err(Error::of_refusal(refusal)),
        }
    }

    /// Does the slow part of the next Joye-Libert upload ahead of time.
    pub fn prepare(&mut self, task: &str) -> Result<(), Error> {
        let task = self.cohort_task(task)?.0.clone();
        self.change_member(task.digest(), |state| state.prepare(&task))
    }

    fn cohort_task(&self, name: &str) -> Result<(&Task, &CohortPlan), Error> {
        let task = task_named(&self.config, name)?;
        let no_cohorts =
            || ValueError::Vector("the task's scheme is neither masks nor joye-libert".into());
        Ok((task, task.definition().plan().ok().ok_or_else(no_cohorts)?))
    }

    fn candidate<'a>(&'a self, task: &'a Task) -> Result<Candidate<'a>, Error> {
        let slot = self.registered_keys()?.slot;
        Ok(Candidate {
            population: &self.config.population,
            task,
            device: &self.device_key,
            slot,
            pinned: &self.config.members,
        })
    }

    /// Its state in a task, with that state's index in `members`.
    fn find_member(&self, task: Digest) -> Result<Option<(usize, MemberState)>, Error> {
        for (index, encoded) in self.members.iter().enumerate() {
            let state = MemberState::decode(encoded.as_slice())
                .map_err(|error| Error::State(error.into()))?;
            if state.is_in(task) {
                return Ok(Some((index, state)));
            }
        }
        Ok(None)
    }

    fn member_state(&self, task: Digest) -> Result<MemberState, Error> {
        let (_, state) = self.find_member(task)?.ok_or(Error::NotRegistered)?;
        Ok(state)
    }

    fn change_member(
        &mut self,
        task: Digest,
        change: impl FnOnce(&mut MemberState),
    ) -> Result<(), Error> {
        let (index, mut state) = self.find_member(task)?.ok_or(Error::NotRegistered)?;
        change(&mut state);
        self.members[index] = state.encode();
        Ok(())
    }

    fn seal(
        &self,
        id: &ReportId,
        content: Content,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Vec<u8>, Error> {
        let Keys { slot, report_key, .. } = self.registered_keys()?;
        let header = Header { task: id.task, slot: *slot, round: id.round.clone() };
        Ok(header.seal(report_key, &MemberMessage { content: Some(content) }.encode_to_vec(), rng))
    }
}

/// The words of `vector`, before any noise.
fn words_of(
    encoding: Encoding,
    vector: &Vector,
    rng: &mut impl CryptoRngCore,
) -> Result<Zeroizing<Vec<u64>>, InvalidVector> {
    let (values, weight) = vector_parts(vector);
    let mut words = Zeroizing::new(vec![0; encoding.word_count()]);
    match encoding {
        Encoding::Levels(encoding) => encoding.encode(values, weight, rng)?.fill(0, &mut words),
        Encoding::Norm(encoding) => {
            for (word, scaled) in words.iter_mut().zip(&*encoding.encode(values, weight)?.words) {
                *word = scaled.cast_unsigned();
            }
        }
    }
    Ok(words)
}

fn unfit(error: InvalidVector) -> ValueError {
    ValueError::Vector(error.to_string())
}

fn misconduct(cause: Misconduct) -> Error {
    Error::Protocol(cause.to_string())
}

//! Moves a round from stage to stage, in the transaction that holds its lock.

use std::collections::HashSet;
use std::slice;

use heli_api::proto::{Member, Roster, Stage};
use heli_api::{Reason, Refusal};
use heli_cohort::{
    CERTIFICATE_USE, RosterSummary, Round, recently_certified_population, roster_digest,
    stage_after, stage_before,
};
use heli_crypto::{Digest, Slot};
use heli_service::{Error, Node};
use heli_task::{CohortPlan, Name, WrongKind};
use prost::Message;
use roaring::RoaringBitmap;
use sqlx::PgConnection;

use super::store::answers::Answers;
use super::store::cohorts::Lasting;
use super::store::stages::{self, NewStage, StageRow};
use super::store::{bars, cohorts};
use crate::rounds::IfTooSmall;
use crate::store::activity;
use crate::store::clients::Client;
use crate::store::rounds::{self, Lock, State};
use crate::store::tasks::StoredTask;
use crate::store::transitions::{Count, Subject, Transition, transition};

/// The size of a cohort, beside that of its population.
#[derive(Clone, Copy)]
struct Size {
    members: usize,
    population: u64,
}

/// One round of a task with cohorts.
#[derive(Clone, Copy)]
pub(super) struct Stages<'a> {
    pub(super) node: &'a Node,
    pub(super) task: &'a StoredTask,
    pub(super) plan: &'a CohortPlan,
    pub(super) name: &'a Name,
}

impl<'a> Stages<'a> {
    pub(super) fn new(
        node: &'a Node,
        task: &'a StoredTask,
        name: &'a Name,
    ) -> Result<Self, WrongKind> {
        Ok(Self { node, task, plan: task.definition().plan()?, name })
    }

    /// What the members and the aggregator all know of the round, from the end of gathering on.
    pub(super) fn protocol(self, row: &StageRow) -> Round {
        let digest = Digest(row.digest.unwrap_or_default());
        let roster = RosterSummary { digest, members: row.slots.len(), population: row.population };
        Round::new(self.task, roster, self.name, row.number as u64)
    }

    /// Ends the gathering. Later stages go on until all have answered, or to their deadlines.
    pub(super) async fn close(self, if_too_small: IfTooSmall) -> Result<(), Error> {
        self.node.journal.check()?;
        let round = self.id().await?;
        let mut transaction = self.node.pool().begin().await?;
        if rounds::lock(&mut transaction, round, Lock::Exclusive).await?.state != State::Open {
            return Ok(());
        }
        let row = stages::load(&mut transaction, round).await?;
        if row.as_ref().is_some_and(|row| row.stage != Stage::Gather) {
            return Ok(());
        }
        let gathered = row.as_ref().map_or(0, |row| row.answered as u64);
        let least = row.as_ref().map_or(self.plan.min_members as u64, |row| row.required as u64);
        if gathered < least && if_too_small == IfTooSmall::StayOpen {
            return Err(Refusal::too_few(gathered, least, gathered).into());
        }
        match row {
            Some(row) => self.end(&mut transaction, &row).await?,
            None => self.fail(&mut transaction, round, "no client came").await?,
        }
        Ok(transaction.commit().await?)
    }

    /// Ends the current stage if `is_over`, and returns the one that the round is then in.
    ///
    /// Only a gathering that is too small can stay open: no secret is spent, so it starts again.
    pub(super) async fn end_if(
        self,
        if_too_small: IfTooSmall,
        is_over: impl Fn(&StageRow) -> bool,
    ) -> Result<Stage, Error> {
        let round = self.id().await?;
        let mut transaction = self.node.pool().begin().await?;
        rounds::lock(&mut transaction, round, Lock::Exclusive).await?;
        let is_open = |row: &StageRow| row.state == State::Open;
        if let Some(row) =
            stages::load(&mut transaction, round).await?.filter(is_open).filter(is_over)
        {
            // A driver that ends `share` may mean the one before, which a saboteur's eviction has ended.
            let is_meant_for_earlier = stages::swap_shares_again(&mut transaction, round, false)
                .await?
                && (row.stage, row.answered) == (Stage::Share, 0);
            let is_small_gathering = row.stage == Stage::Gather && row.answered < row.required;
            if is_small_gathering && if_too_small == IfTooSmall::StayOpen {
                self.gather_again(&mut transaction, &row).await?;
            } else if !is_meant_for_earlier {
                self.end(&mut transaction, &row).await?;
            }
        }
        let row = stages::load(&mut transaction, round).await?.filter(is_open);
        transaction.commit().await?;
        Ok(row.map_or(Stage::Unspecified, |row| row.stage))
    }

    async fn id(self) -> Result<i64, Error> {
        let id = rounds::look_up(&self.node.pool(), self.task, self.name).await?.id;
        Ok(id.ok_or_else(|| Refusal::unknown_round(self.name))?)
    }

    /// Starts the round for the first client that comes: with the task's lasting cohort, or with a gathering.
    pub(super) async fn begin(
        self,
        db: &mut PgConnection,
        round: i64,
        first: &Member,
    ) -> Result<(), Error> {
        let least = self.plan.least_members(self.population(db, slice::from_ref(first)).await?);
        // Members would refuse a cohort that has expired, or that the population has outgrown.
        let keeps_floor = |lasting: &Lasting| {
            self.is_usable(lasting.certified_at)
                && self.plan.threshold(lasting.members, lasting.population) >= least
        };
        let lasting =
            cohorts::lasting(db, self.task.row, first.slot, self.plan.max_members).await?;
        if let Some(Lasting { id, members, population, .. }) = lasting.filter(keeps_floor) {
            stages::insert(db, round, id).await?;
            stages::assign_number(db, round, self.task.row, 0).await?;
            let size = Size { members, population };
            return self.enter(db, round, Stage::Upload, size, members).await;
        }
        let cohort = cohorts::insert(db).await?;
        stages::insert(db, round, cohort).await?;
        self.start_gathering(db, round).await
    }

    async fn start_gathering(self, db: &mut PgConnection, round: i64) -> Result<(), Error> {
        let members = self.candidates(db).await?;
        let population = self.population(db, &[]).await?;
        self.enter(db, round, Stage::Gather, Size { members, population }, members).await
    }

    /// Whether a round may start with a certificate that was issued at this time.
    pub(super) fn is_usable(self, certified_at: u64) -> bool {
        let expiry = certified_at.saturating_add(CERTIFICATE_USE);
        !self.plan.has_dated_certificates || self.node.clock.unix_seconds() <= expiry
    }

    /// The size of the population, by this server's count or by any recent certificate of `members`.
    async fn population(self, db: &mut PgConnection, members: &[Member]) -> sqlx::Result<u64> {
        if !self.plan.has_dated_certificates {
            return Ok(0);
        }
        Ok(cohorts::enrolled(db, self.task.row).await?.max(recently_certified_population(members)))
    }

    /// How many could come to a gathering.
    async fn candidates(self, db: &mut PgConnection) -> sqlx::Result<usize> {
        let enrolled = cohorts::enrolled(db, self.task.row).await? as usize;
        let barred = bars::count(db, self.task.row).await?;
        Ok(enrolled.saturating_sub(barred).clamp(self.plan.min_members, self.plan.max_members))
    }

    /// Stores a sender's first answer to the current stage, and ends the stage if it was the last.
    pub(super) async fn add_answer(
        self,
        db: &mut PgConnection,
        mut row: StageRow,
        sender: Client,
        envelopes: &[u8],
        body: &[u8],
    ) -> Result<(), Error> {
        if !Answers::to(&row, row.stage).insert(db, sender, envelopes, body).await? {
            let message = "another device of this identity is in the cohort";
            return Err(Refusal::new(Reason::DuplicateReport, message).into());
        }
        row.answered += 1;
        stages::set_answered(db, row.round, row.answered).await?;
        // More may have enrolled since the gathering began.
        if row.stage == Stage::Gather && row.answered >= row.awaited {
            row.awaited = self.candidates(db).await? as i64;
        }
        self.end_if_answered(db, &row).await
    }

    /// Ends the current stage if it awaits no further answer.
    pub(super) async fn end_if_answered(
        self,
        db: &mut PgConnection,
        row: &StageRow,
    ) -> Result<(), Error> {
        if row.answered < row.awaited {
            return Ok(());
        }
        if row.stage == Stage::Share && self.is_short(row) {
            stages::swap_shares_again(db, row.round, true).await?;
        }
        self.end(db, row).await
    }

    /// Whether the stage lacks a member that it needs. Joye-Libert's keys cancel only over a whole roster.
    fn is_short(self, row: &StageRow) -> bool {
        self.needs_whole_roster(row.stage) && (row.answered as usize) < row.slots.len()
    }

    /// Ends the current stage: the round fails, goes on to the next stage, or is frozen after the last.
    async fn end(self, db: &mut PgConnection, row: &StageRow) -> Result<(), Error> {
        let &StageRow { round, stage, answered, required, .. } = row;
        if answered < required {
            let cause =
                format!("the {} stage needs {required} answers, and had {answered}", stage.name());
            return self.fail(db, round, &cause).await;
        }
        // Those who are left of a short roster start again.
        if stage == Stage::Gather || self.is_short(row) {
            return self.form(db, row).await;
        }
        let next = stage_after(self.plan, stage);
        if self.needs_whole_roster(stage) && next == Some(Stage::Upload) {
            cohorts::set_lasting(db, self.task.row, Some(row.cohort)).await?;
        }
        match next {
            Some(next) => {
                let size = Size { members: row.slots.len(), population: row.population };
                self.enter(db, round, next, size, answered as usize).await
            }
            None => self.freeze(db, row).await,
        }
    }

    /// Empties a gathering. Those who are still waiting put themselves back with their next hello.
    async fn gather_again(self, db: &mut PgConnection, row: &StageRow) -> Result<(), Error> {
        Answers::to(row, Stage::Gather).delete(db).await?;
        self.start_gathering(db, row.round).await
    }

    /// Makes a roster of those who have answered the current stage, and has them share.
    async fn form(self, db: &mut PgConnection, row: &StageRow) -> Result<(), Error> {
        let mut members = Vec::new();
        let mut device_keys = HashSet::new();
        for member in Answers::to(row, row.stage).members(db).await? {
            let member = Member::decode(&*member).map_err(Error::corrupt("member"))?;
            // One device can register under two identities.
            if device_keys.insert(member.device_key.clone()) {
                members.push(member);
            }
        }
        if row.stage == Stage::Gather {
            // Members take numbers only upwards, so a round gets its own just before their first
            // answers. Counting on from the clock keeps the numbers rising after a restore.
            stages::assign_number(db, row.round, self.task.row, self.node.now()).await?;
        }
        let population = self.population(db, &members).await?;
        let size = Size { members: members.len(), population };
        let least = self.plan.least_members(population);
        if size.members < least {
            let cause =
                format!("a cohort needs {least} members, and this one has {}", size.members);
            return self.fail(db, row.round, &cause).await;
        }
        let roster = Roster { nonce: rand::random::<[u8; 16]>().into(), members, population };
        Answers::to(row, Stage::Share).delete(db).await?;
        Answers::to(row, Stage::CheckShares).delete(db).await?;
        // A member keeps the shares of its latest roster only, so an earlier cohort cannot go on.
        cohorts::set_lasting(db, self.task.row, None).await?;
        cohorts::set_roster(db, row.cohort, &roster, roster_digest(self.task, &roster)).await?;
        self.enter(db, row.round, Stage::Share, size, size.members).await
    }

    async fn enter(
        self,
        db: &mut PgConnection,
        round: i64,
        stage: Stage,
        Size { members, population }: Size,
        awaited: usize,
    ) -> Result<(), Error> {
        let makes_a_roster = stage == Stage::Gather || self.needs_whole_roster(stage);
        let required = if makes_a_roster {
            self.plan.least_members(population)
        } else {
            self.plan.threshold(members, population)
        };
        let deadline = self.node.now() + self.plan.stage_timeout.0 as i64;
        Ok(stages::enter(db, round, NewStage { stage, deadline, members, awaited, required })
            .await?)
    }

    /// Whether `stage` is one of those in which a Joye-Libert cohort sets up its keys.
    fn needs_whole_roster(self, stage: Stage) -> bool {
        !self.plan.has_masks() && matches!(stage, Stage::Share | Stage::CheckShares)
    }

    async fn freeze(self, db: &mut PgConnection, row: &StageRow) -> Result<(), Error> {
        let has_uploaded = Answers::to(row, Stage::Upload).among(db, &row.slots).await?;
        let positions = (0..row.slots.len()).filter(|position| has_uploaded[*position]);
        let uploaders = RoaringBitmap::from_iter(positions.map(|position| row.slot(position)));
        let count =
            Count { participants: uploaders.len(), roster: row.slots.len() as u64, off_roster: 0 };
        // Otherwise a population with a `max_silence` would take its busiest members for silent.
        activity::note_participants(db, self.task.row, uploaders, self.node.now()).await?;
        tracing::info!(task = %self.task.name(), round = %self.name, "freezing a round");
        transition(db, Subject::Round(row.round), Transition::Freeze(count), self.node.now())
            .await?;
        Ok(())
    }

    async fn fail(self, db: &mut PgConnection, round: i64, cause: &str) -> Result<(), Error> {
        tracing::warn!(task = %self.task.name(), round = %self.name, cause, "abandoning a round");
        let step = Transition::Abandon { cause, count: None };
        transition(db, Subject::Round(round), step, self.node.now()).await?;
        Ok(())
    }

    /// Returns the sender's position, if it has answered the stage before the current one.
    pub(super) async fn check_awaited(
        self,
        db: &mut PgConnection,
        row: &StageRow,
        slot: Slot,
    ) -> Result<usize, Error> {
        let before = stage_before(self.plan, row.stage).unwrap_or(Stage::Gather);
        if let Some(position) = row.position(slot)
            && Answers::to(row, before).has(db, slot).await?
        {
            return Ok(position);
        }
        let message = format!("this device missed the round's {} stage", before.name());
        Err(Refusal::new(Reason::LeftOut, message).into())
    }
}

/// Locks a round, and refuses unless it is open. It is in no stage until a client has come.
pub(super) async fn lock_open(
    db: &mut PgConnection,
    round: i64,
    lock: Lock,
) -> Result<Option<StageRow>, Error> {
    match rounds::lock(db, round, lock).await?.state {
        State::Open => Ok(stages::load(db, round).await?),
        State::Abandoned => {
            let message = format!("the round has failed: {}", stages::failure(db, round).await?);
            Err(Refusal::new(Reason::RoundFailed, message).into())
        }
        State::Frozen | State::Released | State::Published => Err(Refusal::round_over().into()),
    }
}

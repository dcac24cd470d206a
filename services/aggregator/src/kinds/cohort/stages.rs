//! Moves a round from stage to stage, in the transaction that holds its lock.

use heli_api::proto::Stage;
use heli_api::{Reason, Refusal};
use heli_cohort::{RosterSummary, Round, stage_after, stage_before};
use heli_crypto::{Digest, Slot};
use heli_service::{Error, Node};
use heli_task::{CohortPlan, Name, WrongKind};
use roaring::RoaringBitmap;
use sqlx::PgConnection;

use super::store::answers::Answers;
use super::store::cohorts;
use super::store::stages::{self, NewStage, StageRow};
use crate::rounds::IfTooSmall;
use crate::store::activity;
use crate::store::clients::Client;
use crate::store::rounds::{self, Lock, State};
use crate::store::tasks::StoredTask;
use crate::store::transitions::{Count, Subject, Transition, transition};

/// The size of a cohort, beside that of its population.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) members: usize,
    pub(super) population: u64,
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

    /// Ends the gathering of a new cohort. Any other stage goes on until it is answered, or to its deadline.
    pub(super) async fn close(self, if_too_small: IfTooSmall) -> Result<(), Error> {
        self.node.journal.check()?;
        let round = self.id().await?;
        let mut transaction = self.node.pool().begin().await?;
        if rounds::lock(&mut transaction, round, Lock::Exclusive).await?.state != State::Open {
            return Ok(());
        }
        let stays_open = if_too_small == IfTooSmall::StayOpen;
        match stages::load(&mut transaction, round).await? {
            Some(row) if row.stage != Stage::Gather => {}
            Some(row) if stays_open => {
                if let Some(refusal) = self.too_few(&mut transaction, &row).await? {
                    return Err(refusal.into());
                }
                // A standing cohort's members have until the deadline to take their seats.
                let lasting = cohorts::lasting(&mut transaction, self.task.row).await?;
                if self.standing_cohort(&mut transaction, &row, lasting).await?.is_none() {
                    self.end(&mut transaction, &row).await?;
                }
            }
            Some(row) => self.end(&mut transaction, &row).await?,
            None if stays_open => {
                return Err(Refusal::too_few(0, self.plan.min_members as u64, 0).into());
            }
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
            let shares_again = stages::swap_shares_again(&mut transaction, round, false).await?;
            let is_meant_for_earlier = shares_again && row.stage == Stage::Share;
            let can_stay_open = row.stage == Stage::Gather && if_too_small == IfTooSmall::StayOpen;
            if can_stay_open && self.too_few(&mut transaction, &row).await?.is_some() {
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

    /// Stores a sender's first answer to the current stage, and counts it in `row`.
    pub(super) async fn add_answer(
        self,
        db: &mut PgConnection,
        row: &mut StageRow,
        sender: Client,
        envelopes: &[u8],
        body: &[u8],
    ) -> Result<(), Error> {
        if !Answers::to(row, row.stage).insert(db, sender, envelopes, body).await? {
            let message = "another device of this identity is in the cohort";
            return Err(Refusal::new(Reason::DuplicateReport, message).into());
        }
        row.answered += 1;
        Ok(stages::set_answered(db, row.round, row.answered).await?)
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

    /// Begins `stage`, which ends early once it has `awaited` answers.
    pub(super) async fn enter(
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
        let deadline = self.next_deadline();
        Ok(stages::enter(db, round, NewStage { stage, deadline, members, awaited, required })
            .await?)
    }

    /// The deadline of a stage whose clock starts now.
    pub(super) fn next_deadline(self) -> i64 {
        self.node.now() + self.plan.stage_timeout.0 as i64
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

    pub(super) async fn fail(
        self,
        db: &mut PgConnection,
        round: i64,
        cause: &str,
    ) -> Result<(), Error> {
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

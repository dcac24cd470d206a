//! Checks and stores what members send.

use heli_api::proto::{Answer, Member, Piece, Stage};
use heli_api::{Reason, Refusal};
use heli_cohort::{Lengths, PIECE_BYTES};
use heli_crypto::Slot;
use heli_service::Error;
use prost::Message;
use sqlx::PgConnection;
use tokio::task::spawn_blocking;

use super::judging::barred;
use super::stages::{Stages, lock_open};
use super::store::answers::{self, Answers};
use super::store::stages::StageRow;
use crate::store::clients::Client;
use crate::store::rounds::Lock;

impl Stages<'_> {
    /// Stores a piece, which counts for nothing until its answer follows.
    pub(super) async fn store_piece(
        self,
        round: i64,
        slot: Slot,
        piece: Piece,
    ) -> Result<(), Error> {
        let mut transaction = self.node.pool().begin().await?;
        let Some((row, _)) =
            self.lock_if_due(&mut transaction, round, Lock::Shared, slot, piece.stage()).await?
        else {
            return Ok(());
        };
        let bulk = self.lengths(&mut transaction, &row).await?.bulk;
        let expected = bulk.saturating_sub(piece.index as usize * PIECE_BYTES).min(PIECE_BYTES);
        if expected == 0 || piece.content.len() != expected {
            return Err(Refusal::malformed("the piece does not have this stage's length").into());
        }
        answers::insert_piece(&mut transaction, round, slot, piece).await?;
        Ok(transaction.commit().await?)
    }

    /// Judges an answer and stores it, and returns whether the round is now ready to be opened.
    pub(super) async fn store_answer(
        self,
        round: i64,
        sender: Client,
        answer: Answer,
    ) -> Result<bool, Error> {
        let slot = sender.slot;
        let stage = answer.stage();
        let mut transaction = self.node.pool().begin().await?;
        let due = self.lock_if_due(&mut transaction, round, Lock::Shared, slot, stage);
        let Some((row, position)) = due.await? else { return Ok(false) };
        self.check_form(&mut transaction, &row, slot, &answer).await?;
        let case = self.case(&mut transaction, &row, position, &answer).await?;
        // Judging is slow, and the whole cohort queues for the lock.
        transaction.rollback().await?;
        let (findings, answer) = spawn_blocking(move || (case.judge(&answer), answer)).await?;

        let mut transaction = self.node.pool().begin().await?;
        let due = self.lock_if_due(&mut transaction, round, Lock::Exclusive, slot, stage);
        let Some((mut row, _)) = due.await? else { return Ok(false) };
        check_roster(&row, &answer)?;
        self.check_not_barred(&mut *transaction, sender).await?;
        for finding in &findings {
            self.evict(&mut transaction, &mut row, *finding).await?;
        }
        if let Some(own) = findings.iter().find(|finding| finding.position == position) {
            self.end_if_answered(&mut transaction, &row).await?;
            transaction.commit().await?;
            return Err(barred(&own.fault).into());
        }
        let is_last = stage == Stage::Reveal && row.answered + 1 == row.awaited;
        self.add_answer(&mut transaction, &mut row, sender, &answer.envelopes, &answer.body)
            .await?;
        self.end_if_answered(&mut transaction, &row).await?;
        transaction.commit().await?;
        Ok(is_last)
    }

    /// Refuses an answer that does not have the form of the current stage. Its sender may try again.
    async fn check_form(
        self,
        db: &mut PgConnection,
        row: &StageRow,
        slot: Slot,
        answer: &Answer,
    ) -> Result<(), Error> {
        check_roster(row, answer)?;
        let Lengths { envelope, body, bulk } = self.lengths(db, row).await?;
        let pieces = answers::count_pieces(db, row.round, row.stage, slot).await?;
        let most_complaints = row.stage.checked_stage().map_or(0, |_| row.slots.len());
        let is_whole = answer.envelopes.len() == envelope * row.slots.len()
            && answer.body.len() == body
            && answer.complaints.len() <= most_complaints
            && pieces == bulk.div_ceil(PIECE_BYTES);
        if !is_whole {
            let problem = "the answer does not have this stage's length, or lacks a piece";
            return Err(Refusal::malformed(problem).into());
        }
        if row.stage == Stage::Sign {
            self.check_signature(db, row, slot, &answer.body).await?;
        }
        Ok(())
    }

    /// Locks a round that awaits the answer of `slot` to `stage`. It gives the slot's position too, or
    /// `None` if the round has that answer already.
    async fn lock_if_due(
        self,
        db: &mut PgConnection,
        round: i64,
        lock: Lock,
        slot: Slot,
        stage: Stage,
    ) -> Result<Option<(StageRow, usize)>, Error> {
        let over = || {
            Refusal::new(
                Reason::StageOver,
                format!("the round is not in the {} stage", stage.name()),
            )
        };
        // A hello, and not an answer, is what joins a gathering.
        let row =
            lock_open(db, round, lock).await?.filter(|_| stage > Stage::Gather).ok_or_else(over)?;
        if Answers::to(&row, stage).has(db, slot).await? {
            return Ok(None);
        }
        if row.stage != stage {
            return Err(over().into());
        }
        let position = self.check_awaited(db, &row, slot).await?;
        Ok(Some((row, position)))
    }

    /// The sizes that an answer to the current stage must have.
    async fn lengths(self, db: &mut PgConnection, row: &StageRow) -> sqlx::Result<Lengths> {
        let uploaders = Answers::to(row, Stage::Upload).count(db).await?;
        Ok(self.protocol(row).lengths(row.stage, uploaders))
    }

    /// One wrong signature would make every member refuse to reveal, so it is refused here.
    async fn check_signature(
        self,
        db: &mut PgConnection,
        row: &StageRow,
        slot: Slot,
        signature: &[u8],
    ) -> Result<(), Error> {
        let sharers = Answers::to(row, Stage::Share).among(db, &row.slots).await?;
        let uploaders = Answers::to(row, Stage::Upload).among(db, &row.slots).await?;
        let member = Answers::to(row, Stage::Gather).body(db, slot).await?;
        let member = Member::decode(&*member).map_err(Error::corrupt("member"))?;
        if !self.protocol(row).is_view_signed([&sharers, &uploaders], &member.device_key, signature)
        {
            let message = "the signature is not on this round's uploaders";
            return Err(Refusal::new(Reason::InvalidSignature, message).into());
        }
        Ok(())
    }
}

/// Refuses an answer that was made for a roster that the cohort has left behind.
fn check_roster(row: &StageRow, answer: &Answer) -> Result<(), Refusal> {
    if row.digest.is_none_or(|digest| digest != *answer.roster_digest) {
        return Err(Refusal::new(Reason::StageOver, "the cohort has another roster now"));
    }
    Ok(())
}

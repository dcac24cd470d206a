//! Answers a member's hello with what the round needs from it.

use std::slice;

use heli_api::proto::{Hello, Member, Stage, Turn};
use heli_api::{Descriptor, Reason, Refusal, required};
use heli_cohort::{certified_at, check_certificates};
use heli_crypto::Slot;
use heli_service::Error;
use sqlx::PgConnection;

use super::stages::{Stages, lock_open};
use super::store::answers::Answers;
use super::store::stages::StageRow;
use super::store::{cohorts, stages};
use crate::store::clients::Client;
use crate::store::rounds::Lock;

impl Stages<'_> {
    /// Adds the sender to a gathering, or gives it its turn. It gives `None` to one who has to wait.
    pub(super) async fn poll_stage(
        self,
        round: i64,
        sender: Client,
        population: &Descriptor,
        hello: Hello,
    ) -> Result<Option<Turn>, Error> {
        let mut transaction = self.node.pool().begin().await?;
        if let Some(row) = lock_open(&mut transaction, round, Lock::Shared).await? {
            if Answers::to(&row, row.stage).has(&mut transaction, sender.slot).await? {
                return Ok(None);
            }
            if row.stage != Stage::Gather {
                let turn =
                    self.turn(&mut transaction, &row, sender.slot, &hello.roster_digest).await?;
                return Ok(Some(turn));
            }
        }
        // Gathering needs the lock exclusively.
        transaction.rollback().await?;
        let member = self.check_member(sender.slot, population, hello.member)?;
        self.gather(round, sender, member).await?;
        Ok(None)
    }

    /// Checks the decryptors' certificates on a member's keys.
    ///
    /// Every member checks them too, and one wrong certificate would make them all refuse the roster.
    fn check_member(
        self,
        slot: Slot,
        population: &Descriptor,
        member: Option<Member>,
    ) -> Result<Member, Refusal> {
        let member = required("member", member)?;
        let certified = check_certificates(
            population,
            self.task,
            slice::from_ref(&member),
            &mut rand::thread_rng(),
        );
        if certified.is_err() || member.slot != slot {
            let message = "the decryptors and the device have not signed these keys for this slot";
            return Err(Refusal::new(Reason::InvalidTicket, message));
        }
        if !self.is_usable(certified_at(slice::from_ref(&member))) {
            let message =
                "the device's certificates are too old, and the decryptors must renew them";
            return Err(Refusal::new(Reason::InvalidTicket, message));
        }
        Ok(member)
    }

    async fn gather(self, round: i64, sender: Client, member: Member) -> Result<(), Error> {
        let mut transaction = self.node.pool().begin().await?;
        let mut row = lock_open(&mut transaction, round, Lock::Exclusive).await?;
        if row.is_none() {
            self.begin(&mut transaction, round).await?;
            row = stages::load(&mut transaction, round).await?;
        }
        if let Some(row) = row.filter(|row| row.stage == Stage::Gather)
            && !Answers::to(&row, Stage::Gather).has(&mut transaction, sender.slot).await?
        {
            self.add_member(&mut transaction, row, sender, &member).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// What a member needs to answer the current stage.
    async fn turn(
        self,
        db: &mut PgConnection,
        row: &StageRow,
        slot: Slot,
        known_roster: &[u8],
    ) -> Result<Turn, Error> {
        if row.position(slot).is_none() {
            let message = "the round's cohort was formed without this device";
            return Err(Refusal::new(Reason::LeftOut, message).into());
        }
        let position = self.check_awaited(db, row, slot).await?;
        let mut turn =
            Turn { stage: row.stage.into(), number: row.number as u64, ..Turn::default() };
        if row.digest.is_none_or(|digest| digest != known_roster) {
            turn.roster = Some(cohorts::roster(db, row.cohort).await?);
        }
        if row.stage == Stage::Upload {
            turn.sharers = Answers::to(row, Stage::Share).among(db, &row.slots).await?;
        }
        if let Some(checked) = row.stage.checked_stage() {
            turn.envelopes = Answers::to(row, checked).envelopes_for(db, row, position).await?;
        }
        if matches!(row.stage, Stage::Sign | Stage::Reveal) {
            turn.uploaders = Answers::to(row, Stage::Upload).among(db, &row.slots).await?;
        }
        if row.stage == Stage::Reveal {
            turn.signatures = row.by_position(Answers::to(row, Stage::Sign).bodies(db).await?);
        }
        if row.stage == Stage::Reveal && !self.plan.has_checks {
            turn.envelopes = latest_envelopes(db, row, position).await?;
        }
        Ok(turn)
    }
}

/// Each sender's envelope for `position` from its upload, or else from its sharing.
async fn latest_envelopes(
    db: &mut PgConnection,
    row: &StageRow,
    position: usize,
) -> sqlx::Result<Vec<Vec<u8>>> {
    let firsts = Answers::to(row, Stage::Share).envelopes_for(db, row, position).await?;
    let seeds = Answers::to(row, Stage::Upload).envelopes_for(db, row, position).await?;
    let latest = |(first, seed): (_, Vec<u8>)| if seed.is_empty() { first } else { seed };
    Ok(firsts.into_iter().zip(seeds).map(latest).collect())
}

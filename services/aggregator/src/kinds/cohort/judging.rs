//! Finds out whom an answer shows to be dishonest, and bars them.

use std::fmt::Display;
use std::iter;

use heli_api::proto::{Answer, Stage};
use heli_api::{Reason, Refusal};
use heli_cohort::{Finding, Hearing, Referee, Round};
use heli_service::Error;
use sqlx::{PgConnection, PgExecutor};

use super::stages::Stages;
use super::store::answers::{self, Answers};
use super::store::stages::{self, StageRow};
use super::store::{bars, cohorts};
use crate::store::clients::Client;

/// All that the judgement of one answer needs, so that it can be made with no lock held.
pub(super) struct Case {
    round: Round,
    position: usize,
    evidence: Evidence,
}

enum Evidence {
    /// The answer has nothing to judge.
    None,
    /// The answer deals shares, and is all the evidence itself.
    Dealing,
    Hearing(Hearing),
    StandIn {
        blocks: Vec<u8>,
        of_dropouts: Vec<Vec<u8>>,
    },
}

impl Case {
    /// The members whom `answer` shows to be at fault. It can take a second of CPU time.
    pub(super) fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let position = self.position;
        let referee = Referee { round: &self.round, position };
        let verdict = match &self.evidence {
            Evidence::None => Ok(()),
            Evidence::Dealing => referee.check_dealing(answer, &mut rand::thread_rng()),
            Evidence::Hearing(hearing) => return referee.hear(answer, hearing),
            Evidence::StandIn { blocks, of_dropouts } => {
                referee.check_stand_in(answer, blocks, of_dropouts)
            }
        };
        Vec::from_iter(verdict.err().map(|fault| Finding { position, fault }))
    }
}

impl Stages<'_> {
    /// Refuses a sender whose identity is barred from the task.
    pub(super) async fn check_not_barred(
        self,
        db: impl PgExecutor<'_>,
        sender: Client,
    ) -> Result<(), Error> {
        match bars::fault(db, self.task.row, sender.slot).await? {
            Some(fault) => Err(barred(&fault).into()),
            None => Ok(()),
        }
    }

    /// Loads what bears on the answer of the member at `position` to the current stage.
    pub(super) async fn case(
        self,
        db: &mut PgConnection,
        row: &StageRow,
        position: usize,
        answer: &Answer,
    ) -> Result<Case, Error> {
        let round = self.protocol(row);
        let needs_hearing = Referee { round: &round, position }.needs_hearing(answer);
        let evidence = match (row.stage, row.stage.checked_stage()) {
            _ if !self.plan.has_checks => Evidence::None,
            (Stage::Share | Stage::Upload, _) => Evidence::Dealing,
            (_, Some(checked)) if needs_hearing => {
                Evidence::Hearing(hearing(db, row, checked, position).await?)
            }
            (Stage::Reveal, _) if !self.plan.has_masks() => stand_in(db, row, position).await?,
            _ => Evidence::None,
        };
        Ok(Case { round, position, evidence })
    }

    /// Bars a member from the task's later rounds, and from the rest of this one.
    pub(super) async fn bar(
        self,
        db: &mut PgConnection,
        row: &StageRow,
        Finding { position, fault }: Finding,
    ) -> sqlx::Result<()> {
        let slot = row.slot(position);
        tracing::warn!(task = %self.task.name(), round = %self.name, slot, %fault, "barring a member");
        bars::insert(db, self.task.row, row, slot, fault).await
    }

    /// Bars a member, and has the current stage go on without it.
    ///
    /// In a check, the member's dealing goes too: the others may not all have checked it.
    pub(super) async fn evict(
        self,
        db: &mut PgConnection,
        row: &mut StageRow,
        finding: Finding,
    ) -> sqlx::Result<()> {
        let slot = row.slot(finding.position);
        if let Some(checked) = row.stage.checked_stage()
            && !Answers::to(row, checked).delete_of(db, slot).await?
        {
            // Another member's complaint has got there first.
            return Ok(());
        }
        self.bar(db, row, finding).await?;
        if Answers::to(row, row.stage).delete_of(db, slot).await? {
            row.answered -= 1;
            stages::set_answered(db, row.round, row.answered).await?;
        }
        row.awaited -= 1;
        stages::set_awaited(db, row.round, row.awaited).await
    }
}

/// The refusal for a member that is barred for `fault`, which completes "because".
pub(super) fn barred(fault: &impl Display) -> Refusal {
    let message = format!("this identity is barred from the task's cohorts, because {fault}");
    Refusal::new(Reason::MemberBarred, message)
}

async fn hearing(
    db: &mut PgConnection,
    row: &StageRow,
    checked: Stage,
    position: usize,
) -> Result<Hearing, Error> {
    let dealings = Answers::to(row, checked);
    let received = dealings.envelopes_for(db, row, position).await?;
    Ok(Hearing {
        members: cohorts::roster(db, row.cohort).await?.members,
        sharers: Answers::to(row, Stage::Share).among(db, &row.slots).await?,
        received,
        dealt: dealings.envelopes_from(db, row.slot(position)).await?,
    })
}

/// A Joye-Libert member's stand-in, with its envelopes from the dropouts, if there are any.
async fn stand_in(
    db: &mut PgConnection,
    row: &StageRow,
    position: usize,
) -> sqlx::Result<Evidence> {
    let uploaders = Answers::to(row, Stage::Upload).among(db, &row.slots).await?;
    if !uploaders.contains(&false) {
        return Ok(Evidence::None);
    }
    let envelopes = Answers::to(row, Stage::Share).envelopes_for(db, row, position).await?;
    let of_dropouts = iter::zip(envelopes, uploaders).filter(|(_, has_uploaded)| !has_uploaded);
    let pieces = answers::pieces(db, row.round, Stage::Reveal, row.slots[position]).await?;
    Ok(Evidence::StandIn {
        blocks: pieces.concat(),
        of_dropouts: of_dropouts.map(|(envelope, _)| envelope).collect(),
    })
}

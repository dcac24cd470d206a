//! Finds a round its cohort: the task's standing one, or a roster of those who come.

use std::collections::HashSet;

use heli_api::Refusal;
use heli_api::proto::{Member, Roster, Stage};
use heli_cohort::{certificate_use, recently_certified_population, roster_digest};
use heli_crypto::Slot;
use heli_service::Error;
use prost::Message;
use sqlx::PgConnection;

use super::stages::{Size, Stages};
use super::store::answers::Answers;
use super::store::cohorts::Lasting;
use super::store::stages::{self, StageRow};
use super::store::{bars, cohorts};
use crate::store::clients::Client;

/// Each of so many first members starts the gathering's clock anew. Otherwise one member could come
/// early, so that the deadline falls just while the others arrive.
const CLOCK_STARTERS: i64 = 2;

/// A cohort from an earlier round that can serve the one being gathered.
pub(super) struct StandingCohort {
    lasting: Lasting,
    /// Whether enough of its members have come to the gathering to finish the round.
    ///
    /// If fewer could start the upload, one member could spend a round long before the others are due.
    is_present: bool,
}

impl Stages<'_> {
    /// Starts the round for the first client that comes.
    pub(super) async fn begin(self, db: &mut PgConnection, round: i64) -> Result<(), Error> {
        let cohort = cohorts::insert(db).await?;
        stages::set_cohort(db, round, cohort).await?;
        self.start_gathering(db, round).await
    }

    /// Adds a member that is not in the gathering yet, and ends that if it need wait for no other.
    pub(super) async fn add_member(
        self,
        db: &mut PgConnection,
        mut row: StageRow,
        sender: Client,
        member: &Member,
    ) -> Result<(), Error> {
        self.note_outsider(db, row.round, sender.slot).await?;
        // In a full cohort, the device that has a seat goes before a quicker one of the same identity.
        // A cohort with room takes that one for a newcomer, so that a reinstalled app gets back in.
        let lasting = cohorts::lasting(db, self.task.row).await?;
        let has_seat = lasting.as_ref().is_some_and(|own| own.slots.contains(&sender.slot.into()));
        let gathered = Answers::to(&row, Stage::Gather);
        let replaces_another = has_seat && gathered.delete_of_identity(db, sender).await?;
        if replaces_another {
            row.answered -= 1;
        }
        self.add_answer(db, &mut row, sender, &[], &member.encode_to_vec()).await?;
        if row.answered <= CLOCK_STARTERS && !replaces_another {
            stages::set_deadline(db, row.round, self.next_deadline()).await?;
        }

        if let Some(standing) = self.standing_cohort(db, &row, lasting).await? {
            if standing.is_present {
                self.resume(db, &row, standing.lasting).await?;
            }
            return Ok(());
        }
        // More may have enrolled since the gathering began.
        if row.answered >= row.awaited {
            row.awaited = self.candidates(db).await? as i64;
        }
        self.end_if_answered(db, &row).await
    }

    /// Has a cohort that lacks `slot` and has room gathered anew, so that a newcomer gets in.
    pub(super) async fn note_outsider(
        self,
        db: &mut PgConnection,
        round: i64,
        slot: Slot,
    ) -> sqlx::Result<()> {
        cohorts::mark_outgrown(db, self.task.row, round, slot, self.plan.max_members).await
    }

    /// The task's `lasting` cohort from an earlier round, if it can serve another.
    ///
    /// The certificates of its members who have gathered may show a larger population than this server
    /// has. An outsider's does not count, since an outsider has no upload to refuse.
    pub(super) async fn standing_cohort(
        self,
        db: &mut PgConnection,
        row: &StageRow,
        lasting: Option<Lasting>,
    ) -> Result<Option<StandingCohort>, Error> {
        let Some(lasting) = lasting else { return Ok(None) };
        let answers = Answers::to(row, Stage::Gather).bodies_among(db, &lasting.slots).await?;
        let threshold = self.plan.threshold(lasting.slots.len(), lasting.population);
        let is_present = answers.len() >= threshold;
        // A certificate is recent only by comparison with others. So the first to come could bring
        // a stale one, and unseat the rest.
        let members = if is_present { distinct_members(answers)? } else { Vec::new() };
        // Members would refuse a cohort that has expired, or that the population has outgrown.
        let least = self.plan.least_members(self.population(db, &members).await?);
        let keeps_floor = self.is_usable(lasting.certified_at) && threshold >= least;
        Ok(keeps_floor.then_some(StandingCohort { lasting, is_present }))
    }

    /// Gives the round to a standing `cohort`, and has it upload.
    async fn resume(
        self,
        db: &mut PgConnection,
        row: &StageRow,
        cohort: Lasting,
    ) -> Result<(), Error> {
        let Lasting { id, slots, population, .. } = cohort;
        stages::set_cohort(db, row.round, id).await?;
        stages::assign_number(db, row.round, self.task.row, 0).await?;
        let size = Size { members: slots.len(), population };
        self.enter(db, row.round, Stage::Upload, size, size.members).await
    }

    /// Empties a gathering. Those who are still waiting put themselves back with their next hello.
    pub(super) async fn gather_again(
        self,
        db: &mut PgConnection,
        row: &StageRow,
    ) -> Result<(), Error> {
        Answers::to(row, Stage::Gather).delete(db).await?;
        self.start_gathering(db, row.round).await
    }

    async fn start_gathering(self, db: &mut PgConnection, round: i64) -> Result<(), Error> {
        let members = self.candidates(db).await?;
        let population = self.population(db, &[]).await?;
        self.enter(db, round, Stage::Gather, Size { members, population }, members).await
    }

    /// Whether a round may start with a certificate that was issued at this time.
    pub(super) fn is_usable(self, certified_at: u64) -> bool {
        let expiry = certified_at.saturating_add(certificate_use(self.plan));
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

    /// The refusal to end a gathering, if too few have come to it.
    ///
    /// The population may have grown since the gathering began, or be larger by its members' certificates.
    pub(super) async fn too_few(
        self,
        db: &mut PgConnection,
        row: &StageRow,
    ) -> Result<Option<Refusal>, Error> {
        let members = answering_members(db, row).await?;
        let population = self.population(db, &members).await?;
        let least = self.plan.least_members(population).max(row.required as usize) as u64;
        let gathered = members.len() as u64;
        Ok((gathered < least).then(|| Refusal::too_few(gathered, least, gathered)))
    }

    /// Makes a roster of those who have answered the current stage, and has them share.
    pub(super) async fn form(self, db: &mut PgConnection, row: &StageRow) -> Result<(), Error> {
        let mut members = answering_members(db, row).await?;
        // A gathering that has waited for a standing cohort may have more than a roster takes.
        members.truncate(self.plan.max_members);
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
}

/// Those who have answered the current stage, by slot.
async fn answering_members(db: &mut PgConnection, row: &StageRow) -> Result<Vec<Member>, Error> {
    distinct_members(Answers::to(row, row.stage).members(db).await?)
}

/// Decodes members. A device that has two identities is there once.
fn distinct_members(encoded: Vec<Vec<u8>>) -> Result<Vec<Member>, Error> {
    let mut members = Vec::new();
    let mut device_keys = HashSet::new();
    for member in encoded {
        let member = Member::decode(&*member).map_err(Error::corrupt("member"))?;
        if device_keys.insert(member.device_key.clone()) {
            members.push(member);
        }
    }
    Ok(members)
}

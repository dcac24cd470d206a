//! Finds a round its cohort: the task's standing one, or a roster of those who come.

use std::collections::HashSet;
use std::slice;

use heli_api::Refusal;
use heli_api::proto::{Member, Roster, Stage};
use heli_cohort::{certificate_use, recently_certified_population, roster_digest};
use heli_service::Error;
use prost::Message;
use sqlx::PgConnection;

use super::stages::{Size, Stages};
use super::store::answers::{self, Answers};
use super::store::cohorts::Lasting;
use super::store::stages::{self, Origin, StageRow};
use super::store::{bars, cohorts};

impl Stages<'_> {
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
            stages::set_cohort(db, round, id, Origin::Standing).await?;
            stages::assign_number(db, round, self.task.row, 0).await?;
            let size = Size { members, population };
            return self.enter(db, round, Stage::Upload, size, members).await;
        }
        self.gather_new_cohort(db, round, &[]).await
    }

    /// Has a round that lacks uploads from its standing cohort gather a new one, and returns whether it did.
    ///
    /// Any member can start such a round's clock, long before the others are due. Those who have uploaded
    /// cannot do so twice, so they must be few enough to count as dropouts.
    pub(super) async fn replace_standing_cohort(
        self,
        db: &mut PgConnection,
        row: &StageRow,
    ) -> Result<bool, Error> {
        let spare_members = row.slots.len() as i64 - row.required;
        let lacks_uploads = row.stage == Stage::Upload && row.answered < row.required;
        if !row.is_standing || !lacks_uploads || row.answered > spare_members {
            return Ok(false);
        }
        let uploads = Answers::to(row, Stage::Upload);
        let uploaders = uploads.slots(db).await?;
        uploads.delete(db).await?;
        answers::delete_pieces(db, row.round).await?;
        // Its members may have left for good, so later rounds do not wait for them either.
        cohorts::set_lasting(db, self.task.row, None).await?;
        self.gather_new_cohort(db, row.round, &uploaders).await?;
        Ok(true)
    }

    async fn gather_new_cohort(
        self,
        db: &mut PgConnection,
        round: i64,
        early_uploaders: &[i64],
    ) -> Result<(), Error> {
        let cohort = cohorts::insert(db).await?;
        stages::set_cohort(db, round, cohort, Origin::Gathered { early_uploaders }).await?;
        self.start_gathering(db, round).await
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
    pub(super) async fn candidates(self, db: &mut PgConnection) -> sqlx::Result<usize> {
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
        let members = answering_members(db, row).await?;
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

/// Those who have answered the current stage, by slot. A device that has two identities is there once.
async fn answering_members(db: &mut PgConnection, row: &StageRow) -> Result<Vec<Member>, Error> {
    let mut members = Vec::new();
    let mut device_keys = HashSet::new();
    for member in Answers::to(row, row.stage).members(db).await? {
        let member = Member::decode(&*member).map_err(Error::corrupt("member"))?;
        if device_keys.insert(member.device_key.clone()) {
            members.push(member);
        }
    }
    Ok(members)
}

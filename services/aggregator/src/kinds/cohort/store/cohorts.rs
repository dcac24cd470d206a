//! The table `cohorts`, which has the rosters. With Joye-Libert, a task keeps one for many rounds.

use heli_api::proto::Roster;
use heli_cohort::certified_at;
use heli_crypto::{Digest, Slot};
use heli_service::Error;
use prost::Message;
use sqlx::{FromRow, PgConnection, PgPool};

/// A cohort that a task has kept from an earlier round.
#[derive(FromRow)]
pub(crate) struct Lasting {
    pub(crate) id: i64,
    /// Its members' slots.
    pub(crate) slots: Vec<i64>,
    /// The size of the population that its roster states.
    #[sqlx(try_from = "i64")]
    pub(crate) population: u64,
    /// When its oldest certificate was issued.
    #[sqlx(try_from = "i64")]
    pub(crate) certified_at: u64,
}

/// The task's lasting cohort, unless it has failed a round, is outgrown, or has a barred or revoked member.
pub(crate) async fn lasting(db: &mut PgConnection, task: i32) -> sqlx::Result<Option<Lasting>> {
    sqlx::query_as(
        "SELECT c.id, slots, c.population, certified_at
         FROM tasks t JOIN cohorts c ON c.id = t.cohort
         WHERE t.id = $1 AND NOT is_outgrown AND NOT EXISTS (
             SELECT FROM cohort_rounds s JOIN rounds r ON r.id = round WHERE s.cohort = c.id AND state = 'abandoned'
         ) AND NOT EXISTS (SELECT FROM cohort_bars WHERE task = $1 AND slot = ANY(slots)) AND NOT EXISTS (
             SELECT FROM slots s JOIN revocations USING (identity) WHERE s.population = t.population AND s.slot = ANY(c.slots)
         )
         FOR KEY SHARE OF c",
    )
    .bind(task)
    .fetch_optional(db)
    .await
}

/// Sets the cohort that the task's next round takes, or has that round gather one.
pub(crate) async fn set_lasting(
    db: &mut PgConnection,
    task: i32,
    cohort: Option<i64>,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE tasks SET cohort = $2 WHERE id = $1")
        .bind(task)
        .bind(cohort)
        .execute(db)
        .await?;
    Ok(())
}

/// Creates a cohort with no roster yet, and returns its id.
pub(crate) async fn insert(db: &mut PgConnection) -> sqlx::Result<i64> {
    sqlx::query_scalar("INSERT INTO cohorts DEFAULT VALUES RETURNING id").fetch_one(db).await
}

/// How many identities have enrolled in the task's population, and so could join a cohort.
pub(crate) async fn enrolled(db: &mut PgConnection, task: i32) -> sqlx::Result<u64> {
    let size: i64 =
        sqlx::query_scalar("SELECT roster_size(population, NULL) FROM tasks WHERE id = $1")
            .bind(task)
            .fetch_one(db)
            .await?;
    Ok(size as u64)
}

pub(crate) async fn roster(db: &mut PgConnection, cohort: i64) -> Result<Roster, Error> {
    let roster: Vec<u8> = sqlx::query_scalar("SELECT roster FROM cohorts WHERE id = $1")
        .bind(cohort)
        .fetch_one(db)
        .await?;
    Roster::decode(&*roster).map_err(Error::corrupt("roster"))
}

pub(crate) async fn set_roster(
    db: &mut PgConnection,
    cohort: i64,
    roster: &Roster,
    digest: Digest,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE cohorts SET roster = $2, digest = $3, slots = $4, population = $5, certified_at = $6 WHERE id = $1")
        .bind(cohort)
        .bind(roster.encode_to_vec())
        .bind(digest.0)
        .bind(Vec::from_iter(roster.members.iter().map(|member| i64::from(member.slot))))
        .bind(roster.population as i64)
        .bind(certified_at(&roster.members) as i64)
        .execute(db)
        .await?;
    Ok(())
}

/// Marks the task's and the round's cohort as outgrown, if its roster lacks `slot` and has room for it.
pub(crate) async fn mark_outgrown(
    db: &mut PgConnection,
    task: i32,
    round: i64,
    slot: Slot,
    max_members: usize,
) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE cohorts SET is_outgrown = true
         WHERE NOT is_outgrown AND roster IS NOT NULL AND $3 <> ALL(slots) AND cardinality(slots) < $4
         AND id IN (SELECT cohort FROM tasks WHERE id = $1 UNION SELECT cohort FROM cohort_rounds WHERE round = $2)",
    )
    .bind(task)
    .bind(round)
    .bind(i64::from(slot))
    .bind(max_members as i32)
    .execute(db)
    .await?;
    Ok(())
}

/// Deletes the answers of finished rounds, and the cohorts that nothing uses.
///
/// A cohort that has failed a round is not used again.
pub(crate) async fn sweep(pool: &PgPool) -> sqlx::Result<()> {
    sqlx::raw_sql(
        "WITH finished AS (
             DELETE FROM cohort_rounds USING rounds r WHERE r.id = round AND state IN ('published', 'abandoned')
             RETURNING task, state, cohort, number
         ), retired AS (
             UPDATE tasks t SET cohort = NULL FROM finished f WHERE t.id = f.task AND t.cohort = f.cohort AND state = 'abandoned'
         )
         DELETE FROM cohort_answers a USING finished f WHERE (a.cohort, a.number) = (f.cohort, f.number);
         DELETE FROM cohorts WHERE id IN (
             SELECT id FROM cohorts c WHERE NOT EXISTS (SELECT FROM cohort_rounds WHERE cohort = c.id)
                 AND NOT EXISTS (SELECT FROM tasks WHERE cohort = c.id AND ended_at IS NULL) FOR UPDATE SKIP LOCKED
         )",
    )
    .execute(pool)
    .await?;
    Ok(())
}

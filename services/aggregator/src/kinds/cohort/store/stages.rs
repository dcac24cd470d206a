//! The table `cohort_rounds`, which says which stage a round is in. It changes only under the round's lock.

use std::collections::HashMap;

use heli_api::proto::Stage;
use heli_crypto::Slot;
use sqlx::{FromRow, PgConnection, PgPool};

use crate::store::rounds::State;

/// Where a cohort's round stands.
#[derive(FromRow)]
pub(crate) struct StageRow {
    pub(crate) round: i64,
    pub(crate) state: State,
    pub(crate) cohort: i64,
    /// The round's number in its cohort, which members take only upwards.
    pub(crate) number: i64,
    #[sqlx(try_from = "i32")]
    pub(crate) stage: Stage,
    pub(crate) deadline: i64,
    /// How many have answered the stage.
    pub(crate) answered: i64,
    /// The stage ends early once so many have answered.
    pub(crate) awaited: i64,
    /// The round fails if the stage ends with fewer answers.
    pub(crate) required: i64,
    /// The digest of the roster, from the end of gathering on.
    pub(crate) digest: Option<[u8; 32]>,
    /// The members' slots, by position.
    pub(crate) slots: Vec<i64>,
    /// The size of the population that the roster states.
    #[sqlx(try_from = "i64")]
    pub(crate) population: u64,
}

impl StageRow {
    /// The slot at a position of the roster.
    pub(crate) fn slot(&self, position: usize) -> Slot {
        self.slots[position] as Slot
    }

    /// Gives each position its slot's bytes. A member who has sent nothing gets none.
    pub(crate) fn by_position(&self, by_slot: Vec<(i64, Vec<u8>)>) -> Vec<Vec<u8>> {
        let mut by_slot = HashMap::<_, _>::from_iter(by_slot);
        self.slots.iter().map(|slot| by_slot.remove(slot).unwrap_or_default()).collect()
    }

    /// The position of a slot in the roster.
    pub(crate) fn position(&self, slot: Slot) -> Option<usize> {
        self.slots.binary_search(&slot.into()).ok()
    }
}

/// A round has no row until a client has come.
pub(crate) async fn load(db: &mut PgConnection, round: i64) -> sqlx::Result<Option<StageRow>> {
    sqlx::query_as(
        "SELECT s.*, state, coalesce(participants, 0) AS answered, digest, slots, c.population
         FROM cohort_rounds s JOIN rounds r ON r.id = round JOIN cohorts c ON c.id = cohort WHERE round = $1",
    )
    .bind(round)
    .fetch_optional(db)
    .await
}

/// Why a round was abandoned.
pub(crate) async fn failure(db: &mut PgConnection, round: i64) -> sqlx::Result<String> {
    sqlx::query_scalar("SELECT coalesce(last_error, '') FROM rounds WHERE id = $1")
        .bind(round)
        .fetch_one(db)
        .await
}

/// Ties a round to a cohort, in place of any that it had. [`enter`] must follow.
pub(crate) async fn set_cohort(db: &mut PgConnection, round: i64, cohort: i64) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO cohort_rounds (round, cohort, number, stage, deadline, awaited, required)
         VALUES ($1, $2, 0, 0, 0, 0, 0) ON CONFLICT (round) DO UPDATE SET cohort = $2",
    )
    .bind(round)
    .bind(cohort)
    .execute(db)
    .await?;
    Ok(())
}

/// Gives a round its task's next number, and at least `least`.
pub(crate) async fn assign_number(
    db: &mut PgConnection,
    round: i64,
    task: i32,
    least: i64,
) -> sqlx::Result<()> {
    sqlx::query(
        "WITH task AS (
             UPDATE tasks SET last_number = greatest(last_number + 1, $3) WHERE id = $2 RETURNING last_number
         ) UPDATE cohort_rounds SET number = last_number FROM task WHERE round = $1",
    )
    .bind(round)
    .bind(task)
    .bind(least)
    .execute(db)
    .await?;
    Ok(())
}

/// A stage that is about to begin. Its fields are those of a [`StageRow`].
pub(crate) struct NewStage {
    pub(crate) stage: Stage,
    pub(crate) deadline: i64,
    pub(crate) members: usize,
    pub(crate) awaited: usize,
    pub(crate) required: usize,
}

pub(crate) async fn enter(db: &mut PgConnection, round: i64, new: NewStage) -> sqlx::Result<()> {
    sqlx::query(
        "WITH counts AS (UPDATE rounds SET participants = 0, roster = $6 WHERE id = $1)
         UPDATE cohort_rounds SET stage = $2, deadline = $3, awaited = $4, required = $5 WHERE round = $1",
    )
    .bind(round)
    .bind(new.stage as i32)
    .bind(new.deadline)
    .bind(new.awaited as i64)
    .bind(new.required as i64)
    .bind(new.members as i64)
    .execute(db)
    .await?;
    Ok(())
}

pub(crate) async fn set_deadline(
    db: &mut PgConnection,
    round: i64,
    deadline: i64,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE cohort_rounds SET deadline = $2 WHERE round = $1")
        .bind(round)
        .bind(deadline)
        .execute(db)
        .await?;
    Ok(())
}

pub(crate) async fn set_awaited(
    db: &mut PgConnection,
    round: i64,
    awaited: i64,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE cohort_rounds SET awaited = $2 WHERE round = $1")
        .bind(round)
        .bind(awaited)
        .execute(db)
        .await?;
    Ok(())
}

pub(crate) async fn set_answered(
    db: &mut PgConnection,
    round: i64,
    answered: i64,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE rounds SET participants = $2 WHERE id = $1")
        .bind(round)
        .bind(answered)
        .execute(db)
        .await?;
    Ok(())
}

/// The task's digest and the name of each open round whose stage is past its deadline.
pub(crate) async fn overdue(pool: &PgPool, now: i64) -> sqlx::Result<Vec<([u8; 32], String)>> {
    sqlx::query_as(
        "SELECT digest, r.name FROM cohort_rounds JOIN rounds r ON r.id = round JOIN tasks t ON t.id = task
         WHERE state = 'open' AND deadline < $1",
    )
    .bind(now)
    .fetch_all(pool)
    .await
}

/// Sets whether the round's `share` stage has just begun again by itself, and returns whether it had.
pub(crate) async fn swap_shares_again(
    db: &mut PgConnection,
    round: i64,
    shares_again: bool,
) -> sqlx::Result<bool> {
    sqlx::query_scalar(
        "UPDATE cohort_rounds new SET shares_again = $2 FROM cohort_rounds old
         WHERE new.round = $1 AND old.round = $1 RETURNING old.shares_again",
    )
    .bind(round)
    .bind(shares_again)
    .fetch_one(db)
    .await
}

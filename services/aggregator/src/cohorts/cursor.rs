//! Where a cohort's round stands, and what its members have answered.

use heli_api::proto::{Roster, Stage};
use heli_api::{Reason, Refusal};
use heli_cohort::Round;
use heli_crypto::{Digest, Slot};
use heli_service::Error;
use heli_task::{Name, Task};
use prost::Message;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::QueryAs;
use sqlx::{FromRow, PgConnection, Postgres};

use crate::rounds::{self, Lock, State};

#[derive(FromRow)]
pub(super) struct Cursor {
    pub(super) round: i64,
    pub(super) state: State,
    pub(super) cohort: i64,
    pub(super) number: i64,
    #[sqlx(try_from = "i32")]
    pub(super) stage: Stage,
    pub(super) deadline: i64,
    pub(super) answered: i64,
    pub(super) awaited: i64,
    pub(super) required: i64,
    pub(super) digest: Option<[u8; 32]>,
    pub(super) slots: Vec<i64>,
}

impl Cursor {
    /// Locks the round, and refuses unless it is open. It has no cursor until a client has come.
    pub(super) async fn lock(
        db: &mut PgConnection,
        round: i64,
        lock: Lock,
    ) -> Result<Option<Self>, Error> {
        match rounds::lock(db, round, lock).await?.state {
            State::Open => Ok(Self::load(db, round).await?),
            State::Abandoned => {
                let cause =
                    sqlx::query_scalar("SELECT coalesce(last_error, '') FROM rounds WHERE id = $1");
                let cause: String = cause.bind(round).fetch_one(db).await?;
                Err(Refusal::new(Reason::RoundFailed, format!("the round has failed: {cause}"))
                    .into())
            }
            _ => Err(Refusal::new(Reason::RoundClosed, "the round is over").into()),
        }
    }

    pub(super) async fn load(db: &mut PgConnection, round: i64) -> sqlx::Result<Option<Self>> {
        sqlx::query_as(
            "SELECT s.*, state, coalesce(participants, 0) AS answered, digest, slots
             FROM cohort_rounds s JOIN rounds r ON r.id = round JOIN cohorts c ON c.id = cohort WHERE round = $1",
        )
        .bind(round)
        .fetch_optional(db)
        .await
    }

    /// From the end of gathering on.
    pub(super) fn protocol(&self, task: &Task, name: &Name) -> Round {
        Round::new(
            task,
            Digest(self.digest.unwrap_or_default()),
            self.slots.len(),
            name,
            self.number as u64,
        )
    }

    pub(super) fn position(&self, slot: Slot) -> Option<usize> {
        self.slots.binary_search(&slot.into()).ok()
    }

    pub(super) async fn roster(&self, db: &mut PgConnection) -> Result<Roster, Error> {
        let roster = sqlx::query_scalar("SELECT roster FROM cohorts WHERE id = $1");
        let roster: Vec<u8> = roster.bind(self.cohort).fetch_one(db).await?;
        Roster::decode(&*roster).map_err(Error::corrupt("roster"))
    }

    /// Binds `$1`, `$2` and `$3` to the cohort, the number and the stage of `cohort_answers`.
    pub(super) fn query<T>(
        &self,
        stage: Stage,
        statement: &'static str,
    ) -> QueryAs<'static, Postgres, T, PgArguments>
    where
        T: for<'row> FromRow<'row, PgRow>,
    {
        let number = if stage > Stage::Share { self.number } else { 0 };
        sqlx::query_as(statement).bind(self.cohort).bind(number).bind(stage as i32)
    }

    pub(super) async fn has_answered(
        &self,
        db: &mut PgConnection,
        stage: Stage,
        slot: Slot,
    ) -> sqlx::Result<bool> {
        let select = self.query::<()>(
            stage,
            "SELECT FROM cohort_answers WHERE (cohort, number, stage, slot) = ($1, $2, $3, $4)",
        );
        Ok(select.bind(i64::from(slot)).fetch_optional(db).await?.is_some())
    }

    /// By position.
    pub(super) async fn who_answered(
        &self,
        db: &mut PgConnection,
        stage: Stage,
    ) -> sqlx::Result<Vec<bool>> {
        let select = "SELECT slot FROM cohort_answers WHERE (cohort, number, stage) = ($1, $2, $3) ORDER BY slot";
        let slots: Vec<(i64,)> = self.query(stage, select).fetch_all(db).await?;
        Ok(self.slots.iter().map(|slot| slots.binary_search(&(*slot,)).is_ok()).collect())
    }

    /// With their slots, in order.
    pub(super) async fn bodies(
        &self,
        db: &mut PgConnection,
        stage: Stage,
    ) -> sqlx::Result<Vec<(i64, Vec<u8>)>> {
        let select = "SELECT slot, body FROM cohort_answers WHERE (cohort, number, stage) = ($1, $2, $3) ORDER BY slot";
        self.query(stage, select).fetch_all(db).await
    }
}

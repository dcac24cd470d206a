//! A round's life up to its freeze. `closing` takes it from there.

use heli_api::proto::RoundState;
use heli_api::{Reason, Refusal};
use heli_service::Error;
use heli_task::Name;
use sqlx::{AssertSqlSafe, FromRow, PgConnection, PgPool};

use crate::tasks::StoredTask;

/// Any client can name a new round, and each round is a table. The limit is on the client and not
/// on the task, so that one who names junk rounds cannot keep the real one from opening.
const MAX_OPENED_BY_ONE_IDENTITY: i64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "round_state", rename_all = "lowercase")]
pub(crate) enum State {
    Open,
    Frozen,
    Released,
    Published,
}

impl State {
    pub(crate) fn takes_reports(self) -> Result<(), Refusal> {
        match self {
            Self::Open => Ok(()),
            Self::Frozen => Err(Refusal::new(Reason::RoundClosing, "the round is closing")),
            Self::Released | Self::Published => {
                Err(Refusal::new(Reason::RoundClosed, "the round is over"))
            }
        }
    }
}

impl From<State> for RoundState {
    fn from(state: State) -> Self {
        match state {
            State::Open => Self::Open,
            State::Frozen => Self::Frozen,
            State::Released => Self::Released,
            State::Published => Self::Published,
        }
    }
}

#[derive(Clone, Copy, FromRow)]
pub(crate) struct StoredRound {
    pub(crate) id: i64,
    pub(crate) state: State,
}

pub(crate) async fn find(
    pool: &PgPool,
    task: &StoredTask,
    name: &Name,
) -> sqlx::Result<Option<StoredRound>> {
    sqlx::query_as("SELECT id, state FROM rounds WHERE task = $1 AND name = $2")
        .bind(task.row)
        .bind(name.as_str())
        .fetch_optional(pool)
        .await
}

/// Opens the round, if it is new, in the name of one of the `identities` that report to it.
pub(crate) async fn find_or_open(
    pool: &PgPool,
    task: &StoredTask,
    name: &Name,
    identities: &[i64],
) -> Result<StoredRound, Error> {
    if let Some(round) = find(pool, task, name).await? {
        return Ok(round);
    }
    let mut transaction = pool.begin().await?;
    let opened: Option<i64> = sqlx::query_scalar(
        "INSERT INTO rounds (task, name, opened_by)
         SELECT $1, $2, identity FROM unnest($3) AS identity
         WHERE $4 > (SELECT count(*) FROM rounds WHERE task = $1 AND opened_by = identity AND state = 'open')
         LIMIT 1 ON CONFLICT DO NOTHING RETURNING id",
    )
    .bind(task.row)
    .bind(name.as_str())
    .bind(identities)
    .bind(MAX_OPENED_BY_ONE_IDENTITY)
    .fetch_optional(&mut *transaction)
    .await?;
    if let Some(id) = opened {
        // Attaching a table, unlike creating a partition, does not block other rounds' inserts.
        let partition = format!(
            "CREATE TABLE reports_{id} (LIKE reports INCLUDING ALL);
             ALTER TABLE reports ATTACH PARTITION reports_{id} FOR VALUES IN ({id})"
        );
        sqlx::raw_sql(AssertSqlSafe(partition)).execute(&mut *transaction).await?;
    }
    transaction.commit().await?;

    find(pool, task, name).await?.ok_or_else(|| {
        let message = format!(
            "this client has opened {MAX_OPENED_BY_ONE_IDENTITY} rounds that are still open"
        );
        Refusal::new(Reason::TooManyRounds, message).into()
    })
}

/// Checks the task's policy and stops the round's intake. Does nothing to a round that is not open.
pub(crate) async fn freeze(pool: &PgPool, task: &StoredTask, round: i64) -> Result<(), Error> {
    let mut transaction = pool.begin().await?;
    let Locked { state, roster } = lock(&mut transaction, round, Lock::Exclusive).await?;
    if state != State::Open {
        return Ok(());
    }
    let participants = participants(&mut transaction, round).await?;
    let required = task.task.definition().policy().required(roster);
    if participants < required {
        return Err(Refusal::too_few(participants, required, roster).into());
    }
    sqlx::query(
        "UPDATE rounds SET state = 'frozen', attempt = attempt + 1, participants = $2, roster = $3,
             due_at = now(), failures = 0, last_error = NULL
         WHERE id = $1",
    )
    .bind(round)
    .bind(participants as i64)
    .bind(roster as i64)
    .execute(&mut *transaction)
    .await?;
    Ok(transaction.commit().await?)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lock {
    Shared,
    Exclusive,
}

/// What a transaction sees once it holds a round's lock.
#[derive(FromRow)]
pub(crate) struct Locked {
    pub(crate) state: State,
    #[sqlx(try_from = "i64")]
    pub(crate) roster: u64,
}

pub(crate) async fn lock(db: &mut PgConnection, round: i64, lock: Lock) -> sqlx::Result<Locked> {
    let statement = match lock {
        Lock::Shared => "SELECT pg_advisory_xact_lock_shared($1)",
        Lock::Exclusive => "SELECT pg_advisory_xact_lock($1)",
    };
    sqlx::query(statement).bind(round).execute(&mut *db).await?;
    // A statement of its own, so that it sees what was committed during the wait.
    sqlx::query_as(
        "SELECT state, size AS roster FROM rounds r JOIN tasks t ON t.id = task JOIN rosters USING (population)
         WHERE r.id = $1",
    )
    .bind(round)
    .fetch_one(db)
    .await
}

pub(crate) async fn participants(db: &mut PgConnection, round: i64) -> sqlx::Result<u64> {
    let count: i64 = sqlx::query_scalar(
        "SELECT coalesce(sum(participants), 0) FROM partial_sums WHERE round = $1",
    )
    .bind(round)
    .fetch_one(db)
    .await?;
    Ok(count as u64)
}

pub(crate) fn unknown(name: &Name) -> Refusal {
    Refusal::new(Reason::UnknownRound, format!("round {name} has had no report"))
}

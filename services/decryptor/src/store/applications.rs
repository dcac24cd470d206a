//! The table `applications`.

use heli_api::proto::ApplicationState;
use heli_crypto::Digest;
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool};

/// How many of the decided applications are listed.
const DECIDED_LISTED: i64 = 20;

/// One application, with its decision.
#[derive(FromRow)]
pub(crate) struct ApplicationRow {
    pub(crate) id: i64,
    /// The encoded `PopulationApplication`.
    pub(crate) application: Vec<u8>,
    #[sqlx(try_from = "i32")]
    pub(crate) state: ApplicationState,
    pub(crate) reply: String,
    /// Whom its invitation was for, if it had one.
    pub(crate) invitee: Option<String>,
    #[sqlx(try_from = "i64")]
    pub(crate) received_at: u64,
}

/// The application for the population with this id.
pub(crate) async fn of_population(
    db: &mut PgConnection,
    population: Digest,
) -> sqlx::Result<Option<ApplicationRow>> {
    sqlx::query_as(
        "SELECT a.id, application, state, reply, invitee, received_at
         FROM applications a LEFT JOIN invitations i ON i.id = invitation WHERE population = $1",
    )
    .bind(population.0)
    .fetch_optional(db)
    .await
}

/// The encoded application with this id, if it waits.
pub(crate) async fn waiting(db: impl PgExecutor<'_>, id: i64) -> sqlx::Result<Option<Vec<u8>>> {
    sqlx::query_scalar("SELECT application FROM applications WHERE id = $1 AND state = $2")
        .bind(id)
        .bind(i32::from(ApplicationState::Waiting))
        .fetch_optional(db)
        .await
}

/// All that wait, and then the newest that are decided.
pub(crate) async fn list(pool: &PgPool) -> sqlx::Result<Vec<ApplicationRow>> {
    sqlx::query_as(
        "SELECT a.id, application, state, reply, invitee, received_at FROM (
             SELECT * FROM applications WHERE state = $1
             UNION ALL (SELECT * FROM applications WHERE state <> $1 ORDER BY id DESC LIMIT $2)
         ) AS a LEFT JOIN invitations i ON i.id = invitation ORDER BY state <> $1, a.id DESC",
    )
    .bind(i32::from(ApplicationState::Waiting))
    .bind(DECIDED_LISTED)
    .fetch_all(pool)
    .await
}

/// Deletes the applications that were never accepted, and that a new one replaces or that came before a time.
pub(crate) async fn delete_replaced(
    db: &mut PgConnection,
    population: Digest,
    invitation: Option<i64>,
    before: i64,
) -> sqlx::Result<()> {
    sqlx::query(
        "DELETE FROM applications WHERE state <> $4 AND (population = $1 OR invitation = $2 OR received_at < $3)",
    )
    .bind(population.0)
    .bind(invitation)
    .bind(before)
    .bind(i32::from(ApplicationState::Accepted))
    .execute(db)
    .await?;
    Ok(())
}

/// Stores an application that waits, and returns its id.
pub(crate) async fn insert(
    db: &mut PgConnection,
    population: Digest,
    application: &[u8],
    invitation: Option<i64>,
    now: i64,
) -> sqlx::Result<i64> {
    sqlx::query_scalar(
        "INSERT INTO applications (population, application, invitation, state, received_at)
         VALUES ($1, $2, $3, $4, $5) RETURNING id",
    )
    .bind(population.0)
    .bind(application)
    .bind(invitation)
    .bind(i32::from(ApplicationState::Waiting))
    .bind(now)
    .fetch_one(db)
    .await
}

/// How many applications with no invitation are in a state.
pub(crate) async fn count_uninvited(
    db: &mut PgConnection,
    state: ApplicationState,
) -> sqlx::Result<i64> {
    sqlx::query_scalar("SELECT count(*) FROM applications WHERE state = $1 AND invitation IS NULL")
        .bind(i32::from(state))
        .fetch_one(db)
        .await
}

pub(crate) async fn decide(
    db: &mut PgConnection,
    id: i64,
    state: ApplicationState,
    reply: &str,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE applications SET state = $2, reply = $3 WHERE id = $1")
        .bind(id)
        .bind(i32::from(state))
        .bind(reply)
        .execute(db)
        .await?;
    Ok(())
}

//! The releases that were made, the attempts that were refused, and the identities that are spent.

use heli_api::{Quotas, ReleaseRequest};
use heli_crypto::{Digest, SlotSet};
use heli_service::Permit;
use sqlx::{FromRow, PgConnection};

use super::DAY;

/// What a release means for later exact rounds.
#[derive(Clone, Copy, PartialEq, sqlx::Type)]
#[sqlx(type_name = "release_kind", rename_all = "lowercase")]
pub(crate) enum ReleaseKind {
    /// Its totals have noise, so it means nothing for them.
    Noisy,
    /// It is exact, and its identities are spent.
    Spent,
    /// It may have been exact, and only the digest of its set is kept.
    Untracked,
}

/// A round's one release.
#[derive(FromRow)]
pub(crate) struct StoredRelease {
    /// The digest of the set that it is for.
    pub(crate) slot_set: [u8; 32],
    /// The encoded `ReleaseResponse`.
    pub(crate) release: Vec<u8>,
}

/// The release of the request's round, for whichever set.
pub(crate) async fn find(
    db: &mut PgConnection,
    request: &ReleaseRequest,
) -> sqlx::Result<Option<StoredRelease>> {
    sqlx::query_as("SELECT slot_set, release FROM releases WHERE task = $1 AND round = $2")
        .bind(request.task.digest().0)
        .bind(request.round.as_str().as_bytes())
        .fetch_optional(db)
        .await
}

/// Stores a release. The table's primary key keeps out a second one for the round.
pub(crate) async fn insert(
    db: &mut PgConnection,
    permit: Permit,
    population: i32,
    request: &ReleaseRequest,
    release: &[u8],
    kind: ReleaseKind,
    now: i64,
) -> sqlx::Result<()> {
    sqlx::query(
        "WITH settled AS (DELETE FROM refused_attempts WHERE task = $1 AND round = $2)
         INSERT INTO releases (task, round, population, slot_set, participants, release, released_at, kind, journal_entry)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
    )
    .bind(request.task.digest().0)
    .bind(request.round.as_str().as_bytes())
    .bind(population)
    .bind(request.set.digest().0)
    .bind(request.set.slots().len() as i64)
    .bind(release)
    .bind(now)
    .bind(kind)
    .bind(permit.journal_entry())
    .execute(db)
    .await?;
    Ok(())
}

/// How many other rounds of the population were released or refused within a day.
///
/// A release counts once more for each whole MiB, since its size is a measure of its cost.
pub(crate) async fn count_recent(
    db: &mut PgConnection,
    population: i32,
    request: &ReleaseRequest,
    now: i64,
) -> sqlx::Result<i64> {
    sqlx::query_scalar(
        "SELECT (SELECT coalesce(sum(1 + octet_length(release) / $5), 0) FROM releases
                 WHERE population = $3 AND released_at > $4)
             + (SELECT count(*) FROM refused_attempts
                WHERE population = $3 AND refused_at > $4 AND (task, round) <> ($1, $2))",
    )
    .bind(request.task.digest().0)
    .bind(request.round.as_str().as_bytes())
    .bind(population)
    .bind(now - DAY)
    .bind(Quotas::RELEASE_BYTES as i32)
    .fetch_one(db)
    .await
}

/// How many of a task's rounds were released. For one with `rounds`, it counts those that a restore has lost.
pub(crate) async fn count_of_task(db: &mut PgConnection, task: Digest) -> sqlx::Result<i64> {
    let count = "SELECT (SELECT count(*) FROM releases WHERE task = $1)
                      + (SELECT count(*) FROM barred_rounds WHERE task = $1)";
    sqlx::query_scalar(count).bind(task.0).fetch_one(db).await
}

/// Whether this attempt at the round, or a later one, was refused.
pub(crate) async fn was_refused(
    db: &mut PgConnection,
    request: &ReleaseRequest,
) -> sqlx::Result<bool> {
    sqlx::query_scalar(
        "SELECT EXISTS (SELECT FROM refused_attempts WHERE task = $1 AND round = $2 AND attempt >= $3)",
    )
    .bind(request.task.digest().0)
    .bind(request.round.as_str().as_bytes())
    .bind(i64::from(request.attempt))
    .fetch_one(db)
    .await
}

/// Remembers a refused attempt for a day.
pub(crate) async fn insert_refusal(
    db: &mut PgConnection,
    population: i32,
    request: &ReleaseRequest,
    now: i64,
) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM refused_attempts WHERE population = $1 AND refused_at <= $2")
        .bind(population)
        .bind(now - DAY)
        .execute(&mut *db)
        .await?;
    sqlx::query(
        "INSERT INTO refused_attempts AS old (task, round, population, attempt, refused_at) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (task, round) DO UPDATE SET attempt = greatest(old.attempt, $4), refused_at = $5",
    )
    .bind(request.task.digest().0)
    .bind(request.round.as_str().as_bytes())
    .bind(population)
    .bind(i64::from(request.attempt))
    .bind(now)
    .execute(db)
    .await?;
    Ok(())
}

/// A population's earlier exact rounds, as they bear on one set.
#[derive(FromRow)]
pub(crate) struct ExactHistory {
    /// The time of the last recovery that may have lost an exact round.
    pub(crate) lost_at: Option<i64>,
    /// When the last untracked release of another set was made.
    pub(crate) untracked_at: Option<i64>,
    /// Whether this very set has been spent.
    pub(crate) is_repeat: bool,
    /// The encoded set of all spent identities.
    pub(crate) spent: Option<Vec<u8>>,
}

pub(crate) async fn exact_history(
    db: &mut PgConnection,
    population: i32,
    set: &SlotSet,
) -> sqlx::Result<ExactHistory> {
    sqlx::query_as(
        "SELECT nullif(greatest(barred_at, exact_lost_at), 0) AS lost_at,
             (SELECT max(released_at) FROM releases
              WHERE population = $1 AND kind = 'untracked' AND slot_set <> $2) AS untracked_at,
             EXISTS (SELECT FROM releases WHERE population = $1 AND kind = 'spent' AND slot_set = $2) AS is_repeat,
             (SELECT identities FROM spent_identities WHERE population = $1) AS spent
         FROM rosters WHERE population = $1",
    )
    .bind(population)
    .bind(set.digest().0)
    .fetch_one(db)
    .await
}

pub(crate) async fn set_spent(
    db: &mut PgConnection,
    population: i32,
    identities: &SlotSet,
) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO spent_identities (population, identities) VALUES ($1, $2)
         ON CONFLICT (population) DO UPDATE SET identities = $2",
    )
    .bind(population)
    .bind(identities.encoded())
    .execute(db)
    .await?;
    Ok(())
}

//! The table `populations`.

use heli_crypto::Digest;
use heli_task::{Name, Span};
use sqlx::{FromRow, PgConnection, PgPool};

/// The advisory lock on adding populations.
const PUT_LOCK: i32 = 103;

/// A population's row, with its secrets still sealed.
#[derive(FromRow)]
pub(crate) struct PopulationRow {
    pub(crate) id: i32,
    pub(crate) name: String,
    pub(crate) digest: [u8; 32],
    pub(crate) descriptor: Vec<u8>,
    pub(crate) settings: Vec<u8>,
    pub(crate) secret: Vec<u8>,
    pub(crate) release_token: Option<Vec<u8>>,
    pub(crate) found_keys: Option<String>,
    pub(crate) keys_found_at: i64,
    pub(crate) barred_at: i64,
    pub(crate) epoch: i64,
}

pub(crate) async fn by_id(pool: &PgPool, id: Digest) -> sqlx::Result<Option<PopulationRow>> {
    sqlx::query_as(
        "SELECT p.*, barred_at, epoch FROM populations p JOIN rosters ON population = id WHERE digest = $1",
    )
    .bind(id.0)
    .fetch_optional(pool)
    .await
}

pub(crate) async fn id_of(pool: &PgPool, name: &Name) -> sqlx::Result<Option<Digest>> {
    let id = sqlx::query_scalar("SELECT digest FROM populations WHERE name = $1")
        .bind(name.as_str())
        .fetch_optional(pool)
        .await?;
    Ok(id.map(Digest))
}

/// What every population has from its creation on.
#[derive(FromRow)]
pub(crate) struct Founding {
    pub(crate) id: i32,
    pub(crate) name: String,
    pub(crate) digest: [u8; 32],
    pub(crate) descriptor: Vec<u8>,
    pub(crate) secret: Vec<u8>,
}

pub(crate) async fn all(db: &mut PgConnection) -> sqlx::Result<Vec<Founding>> {
    sqlx::query_as("SELECT id, name, digest, descriptor, secret FROM populations")
        .fetch_all(db)
        .await
}

/// A population as the operator's list shows it.
#[derive(FromRow)]
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) digest: Vec<u8>,
    pub(crate) descriptor: Vec<u8>,
    pub(crate) settings: Vec<u8>,
    #[sqlx(try_from = "i64")]
    pub(crate) size: u64,
}

/// Populations by name: `only` one, or those that have `search` in a name that is `after` another.
///
/// A `limit` of zero lists them all.
pub(crate) async fn list(
    pool: &PgPool,
    only: Option<&Name>,
    search: &str,
    after: Option<&Name>,
    limit: u32,
) -> sqlx::Result<Vec<Listed>> {
    sqlx::query_as(
        "SELECT name, digest, descriptor, settings, roster_size(id, NULL) AS size FROM populations
         WHERE ($1::text IS NULL OR name = $1) AND strpos(lower(name), lower($2)) > 0 AND name > $3
         ORDER BY name LIMIT nullif($4, 0)",
    )
    .bind(only.map(Name::as_str))
    .bind(search)
    .bind(after.map_or("", Name::as_str))
    .bind(i64::from(limit))
    .fetch_all(pool)
    .await
}

/// How many identities are on a population's roster.
pub(crate) async fn roster_size(pool: &PgPool, population: i32) -> sqlx::Result<u64> {
    let size: i64 =
        sqlx::query_scalar("SELECT roster_size($1, NULL)").bind(population).fetch_one(pool).await?;
    Ok(size as u64)
}

/// The identities on the rosters that share a label in metrics.
#[derive(FromRow)]
pub(crate) struct RosterSize {
    pub(crate) label: String,
    pub(crate) identities: i64,
    pub(crate) populations: i64,
}

/// The `named` largest rosters under their own names, and the rest as `_other`, which is no name.
pub(crate) async fn roster_sizes(pool: &PgPool, named: i64) -> sqlx::Result<Vec<RosterSize>> {
    sqlx::query_as(
        "SELECT CASE WHEN rank <= $1 THEN name ELSE '_other' END AS label,
             sum(size)::bigint AS identities, count(*) AS populations
         FROM (
             SELECT name, size, row_number() OVER (ORDER BY size DESC, id) AS rank
             FROM populations, roster_size(id, NULL) AS size
         ) AS ranked GROUP BY 1",
    )
    .bind(named)
    .fetch_all(pool)
    .await
}

/// Keeps every other transaction from putting a population until this one ends.
pub(crate) async fn lock_puts(db: &mut PgConnection) -> sqlx::Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock($1, 0)").bind(PUT_LOCK).execute(db).await?;
    Ok(())
}

/// Adds a population and its empty roster, unless its name or id is taken. Returns its row if it did.
pub(crate) async fn insert(
    db: &mut PgConnection,
    name: &Name,
    id: Digest,
    descriptor: &[u8],
    sealed_secret: &[u8],
    is_assigner: bool,
    max_silence: Option<Span>,
) -> sqlx::Result<Option<i32>> {
    sqlx::query_scalar(
        "WITH new AS (
             INSERT INTO populations (name, digest, descriptor, settings, secret)
             VALUES ($1, $2, $3, '', $4) ON CONFLICT DO NOTHING RETURNING id
         )
         INSERT INTO rosters (population, is_assigner, max_silence) SELECT id, $5, $6 FROM new RETURNING population",
    )
    .bind(name.as_str())
    .bind(id.0)
    .bind(descriptor)
    .bind(sealed_secret)
    .bind(is_assigner)
    .bind(max_silence.map(|span| span.0 as i64))
    .fetch_optional(db)
    .await
}

/// The sealed secret of the population that has both this name and this id.
pub(crate) async fn secret(
    db: &mut PgConnection,
    name: &Name,
    id: Digest,
) -> sqlx::Result<Option<Vec<u8>>> {
    sqlx::query_scalar("SELECT secret FROM populations WHERE name = $1 AND digest = $2")
        .bind(name.as_str())
        .bind(id.0)
        .fetch_optional(db)
        .await
}

/// Stores the same secret under another seal.
pub(crate) async fn set_secret(db: &mut PgConnection, row: i32, sealed: &[u8]) -> sqlx::Result<()> {
    sqlx::query("UPDATE populations SET secret = $2 WHERE id = $1")
        .bind(row)
        .bind(sealed)
        .execute(db)
        .await?;
    Ok(())
}

/// Replaces the settings. The release token and the issuer's keys stay, unless new ones are given.
pub(crate) async fn set_settings(
    db: &mut PgConnection,
    id: Digest,
    settings: &[u8],
    sealed_release_token: Option<Vec<u8>>,
    found_keys: Option<&str>,
    now: i64,
) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE populations SET settings = $2, release_token = coalesce($3, release_token),
             found_keys = coalesce($4, found_keys), keys_found_at = coalesce($5, keys_found_at)
         WHERE digest = $1",
    )
    .bind(id.0)
    .bind(settings)
    .bind(sealed_release_token)
    .bind(found_keys)
    .bind(found_keys.map(|_| now))
    .execute(db)
    .await?;
    Ok(())
}

/// Claims the next fetch of the issuer's keys, unless a replica did within `pause` seconds.
pub(crate) async fn claim_key_fetch(
    pool: &PgPool,
    row: i32,
    now: i64,
    pause: i64,
) -> sqlx::Result<bool> {
    let claimed = sqlx::query(
        "UPDATE populations SET keys_sought_at = $2 WHERE id = $1 AND abs($2 - keys_sought_at) >= $3",
    )
    .bind(row)
    .bind(now)
    .bind(pause)
    .execute(pool)
    .await?;
    Ok(claimed.rows_affected() > 0)
}

pub(crate) async fn set_found_keys(
    pool: &PgPool,
    row: i32,
    jwks: &str,
    now: i64,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE populations SET found_keys = $2, keys_found_at = $3 WHERE id = $1")
        .bind(row)
        .bind(jwks)
        .bind(now)
        .execute(pool)
        .await?;
    Ok(())
}

//! The table `tokens`, which holds the hashes of populations' bearer tokens.

use heli_api::proto::{Scope, Token};
use heli_crypto::Digest;
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool};

/// The population and the scope that a token is for.
#[derive(FromRow)]
pub(crate) struct TokenRow {
    pub(crate) digest: [u8; 32],
    pub(crate) name: String,
    pub(crate) scope: i32,
    pub(crate) id: i64,
    pub(crate) holder: String,
}

/// Finds the token with this hash, unless it has expired.
pub(crate) async fn find(
    db: &mut PgConnection,
    hash: Digest,
    now: i64,
) -> sqlx::Result<Option<TokenRow>> {
    sqlx::query_as(
        "SELECT digest, name, scope, t.id, holder FROM tokens t JOIN populations p ON p.id = population
         WHERE hash = $1 AND (expires_at IS NULL OR expires_at > $2)",
    )
    .bind(hash.0)
    .bind(now)
    .fetch_optional(db)
    .await
}

/// Stores a new token, and returns its id.
pub(crate) async fn insert(
    db: impl PgExecutor<'_>,
    population: i32,
    scope: Scope,
    holder: &str,
    hash: Digest,
    now: i64,
) -> sqlx::Result<i64> {
    sqlx::query_scalar(
        "INSERT INTO tokens (population, scope, holder, hash, created_at) VALUES ($1, $2, $3, $4, $5) RETURNING id",
    )
    .bind(population)
    .bind(i32::from(scope))
    .bind(holder)
    .bind(hash.0)
    .bind(now)
    .fetch_one(db)
    .await
}

/// A population's tokens that have not expired, oldest first.
pub(crate) async fn list(pool: &PgPool, population: i32, now: i64) -> sqlx::Result<Vec<Token>> {
    let rows: Vec<(i64, i32, i64, Option<i64>, String)> = sqlx::query_as(
        "SELECT id, scope, created_at, expires_at, holder FROM tokens
         WHERE population = $1 AND (expires_at IS NULL OR expires_at > $2) ORDER BY id",
    )
    .bind(population)
    .bind(now)
    .fetch_all(pool)
    .await?;
    let tokens = rows.into_iter().map(|(id, scope, created_at, expires_at, holder)| Token {
        id,
        holder,
        scope,
        created_at: created_at as u64,
        expires_at: expires_at.unwrap_or(0) as u64,
    });
    Ok(tokens.collect())
}

/// A token that was given an end, and its successor.
#[derive(FromRow)]
pub(crate) struct Rotated {
    pub(crate) old_hash: Vec<u8>,
    pub(crate) old_expires_at: i64,
    pub(crate) new_id: i64,
}

/// Ends the token `id` after `overlap_seconds`, and stores a successor with the same scope and holder.
pub(crate) async fn rotate(
    db: &mut PgConnection,
    population: i32,
    id: i64,
    overlap_seconds: u32,
    new_hash: Digest,
    now: i64,
) -> sqlx::Result<Option<Rotated>> {
    sqlx::query_as(
        "WITH old AS (
             UPDATE tokens SET expires_at = least(expires_at, $3 + $4)
             WHERE population = $1 AND id = $2 RETURNING scope, holder, hash, expires_at
         ), new AS (
             INSERT INTO tokens (population, scope, holder, hash, created_at)
             SELECT $1, scope, holder, $5, $3 FROM old RETURNING id
         )
         SELECT hash AS old_hash, expires_at AS old_expires_at, id AS new_id FROM old, new",
    )
    .bind(population)
    .bind(id)
    .bind(now)
    .bind(i64::from(overlap_seconds))
    .bind(new_hash.0)
    .fetch_optional(db)
    .await
}

/// Deletes a token, and returns its hash if it existed.
pub(crate) async fn delete(
    db: &mut PgConnection,
    population: i32,
    id: i64,
) -> sqlx::Result<Option<Vec<u8>>> {
    sqlx::query_scalar("DELETE FROM tokens WHERE population = $1 AND id = $2 RETURNING hash")
        .bind(population)
        .bind(id)
        .fetch_optional(db)
        .await
}

/// Makes the token with this hash expire by `expires_at`.
pub(crate) async fn end(db: &mut PgConnection, hash: &[u8], expires_at: i64) -> sqlx::Result<()> {
    sqlx::query("UPDATE tokens SET expires_at = least(expires_at, $2) WHERE hash = $1")
        .bind(hash)
        .bind(expires_at)
        .execute(db)
        .await?;
    Ok(())
}

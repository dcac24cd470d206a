//! The table `sign_ins`.

use heli_crypto::Digest;
use sqlx::PgPool;

/// The times before which a sign-in has ended.
#[derive(Clone, Copy)]
pub(crate) struct Cutoffs {
    pub(crate) started_at: i64,
    pub(crate) used_at: i64,
}

/// Stores a sign-in, and deletes those that have ended.
pub(crate) async fn insert(
    pool: &PgPool,
    hash: Digest,
    sealed_tokens: &[u8],
    now: i64,
    cutoffs: Cutoffs,
) -> sqlx::Result<()> {
    sqlx::query(
        "WITH ended AS (DELETE FROM sign_ins WHERE started_at <= $4 OR used_at <= $5)
         INSERT INTO sign_ins (hash, tokens, started_at, used_at) VALUES ($1, $2, $3, $3)",
    )
    .bind(hash.0)
    .bind(sealed_tokens)
    .bind(now)
    .bind(cutoffs.started_at)
    .bind(cutoffs.used_at)
    .execute(pool)
    .await?;
    Ok(())
}

/// Notes a use of a sign-in that has not ended, and returns its sealed tokens.
pub(crate) async fn touch(
    pool: &PgPool,
    hash: Digest,
    now: i64,
    cutoffs: Cutoffs,
) -> sqlx::Result<Option<Vec<u8>>> {
    sqlx::query_scalar(
        "UPDATE sign_ins SET used_at = $2 WHERE hash = $1 AND started_at > $3 AND used_at > $4 RETURNING tokens",
    )
    .bind(hash.0)
    .bind(now)
    .bind(cutoffs.started_at)
    .bind(cutoffs.used_at)
    .fetch_optional(pool)
    .await
}

pub(crate) async fn delete(pool: &PgPool, hash: Digest) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM sign_ins WHERE hash = $1").bind(hash.0).execute(pool).await?;
    Ok(())
}

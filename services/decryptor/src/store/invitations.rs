//! The table `invitations`.

use heli_api::proto::{ApplicationState, OpenInvitation};
use heli_crypto::Digest;
use sqlx::{PgConnection, PgPool};

/// Stores an invitation, and returns its id.
pub(crate) async fn insert(
    pool: &PgPool,
    hash: Digest,
    invitee: &str,
    expires_at: i64,
) -> sqlx::Result<i64> {
    sqlx::query_scalar(
        "INSERT INTO invitations (hash, invitee, expires_at) VALUES ($1, $2, $3) RETURNING id",
    )
    .bind(hash.0)
    .bind(invitee)
    .bind(expires_at)
    .fetch_one(pool)
    .await
}

/// Whether an invitation with this hash has not expired, used or not.
pub(crate) async fn is_current(pool: &PgPool, hash: Digest, now: i64) -> sqlx::Result<bool> {
    sqlx::query_scalar(
        "SELECT EXISTS (SELECT FROM invitations WHERE hash = $1 AND expires_at > $2)",
    )
    .bind(hash.0)
    .bind(now)
    .fetch_one(pool)
    .await
}

/// Ties an invitation to an aggregator, and returns its id.
///
/// It gives `None` if the invitation has expired, is another aggregator's, or has let a population in.
pub(crate) async fn claim(
    db: &mut PgConnection,
    hash: Digest,
    aggregator: &[u8; 32],
    now: i64,
) -> sqlx::Result<Option<i64>> {
    sqlx::query_scalar(
        "UPDATE invitations i SET claimed_by = $2
         WHERE hash = $1 AND expires_at > $3 AND coalesce(claimed_by = $2, true)
             AND NOT EXISTS (SELECT FROM applications WHERE invitation = i.id AND state = $4)
         RETURNING id",
    )
    .bind(hash.0)
    .bind(aggregator)
    .bind(now)
    .bind(i32::from(ApplicationState::Accepted))
    .fetch_optional(db)
    .await
}

/// The invitations that can still let a population in, newest first.
pub(crate) async fn list(pool: &PgPool, now: i64) -> sqlx::Result<Vec<OpenInvitation>> {
    let rows: Vec<(i64, String, i64)> = sqlx::query_as(
        "SELECT id, invitee, expires_at FROM invitations i
         WHERE expires_at > $1 AND NOT EXISTS (SELECT FROM applications WHERE invitation = i.id AND state = $2)
         ORDER BY id DESC",
    )
    .bind(now)
    .bind(i32::from(ApplicationState::Accepted))
    .fetch_all(pool)
    .await?;
    let invitation =
        |(id, invitee, expires_at)| OpenInvitation { id, invitee, expires_at: expires_at as u64 };
    Ok(rows.into_iter().map(invitation).collect())
}

/// Ends an invitation, and returns whether there is one with this id.
pub(crate) async fn revoke(pool: &PgPool, id: i64) -> sqlx::Result<bool> {
    let update = sqlx::query("UPDATE invitations SET expires_at = 0 WHERE id = $1").bind(id);
    Ok(update.execute(pool).await?.rows_affected() > 0)
}

//! The table `terms`.

use sqlx::{PgConnection, PgPool};

/// The encoded terms, if there are any.
pub(crate) async fn get(pool: &PgPool) -> sqlx::Result<Option<Vec<u8>>> {
    sqlx::query_scalar("SELECT terms FROM terms").fetch_optional(pool).await
}

/// The same, and no other transaction can change them or decide an application until this one ends.
pub(crate) async fn lock(db: &mut PgConnection) -> sqlx::Result<Option<Vec<u8>>> {
    sqlx::query_scalar("SELECT terms FROM terms FOR UPDATE").fetch_optional(db).await
}

pub(crate) async fn put(pool: &PgPool, terms: &[u8]) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO terms (terms) VALUES ($1) ON CONFLICT (only_row) DO UPDATE SET terms = $1",
    )
    .bind(terms)
    .execute(pool)
    .await?;
    Ok(())
}

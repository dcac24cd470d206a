//! What the aggregator keeps of a gate under way: its readings, and the request that awaits confirmation.

use heli_api::proto::ConfirmGateRequest;
use heli_crypto::Digest;
use heli_service::Error;
use heli_stream::Confirmation;
use prost::Message;
use sqlx::PgPool;

/// A gate's last request, with the confirmation that an honest decryptor gives.
pub(crate) struct Unconfirmed {
    pub(crate) request: ConfirmGateRequest,
    pub(crate) expected: Confirmation,
}

/// Stores a gate, and returns whether it did. It does not if the task has one.
pub(crate) async fn insert(pool: &PgPool, task: i32, gate: &Unconfirmed) -> sqlx::Result<bool> {
    let inserted = sqlx::query(
        "INSERT INTO unconfirmed_gates (task, request, expected) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
    )
    .bind(task)
    .bind(gate.request.encode_to_vec())
    .bind(gate.expected.0)
    .execute(pool)
    .await?;
    Ok(inserted.rows_affected() > 0)
}

pub(crate) async fn unconfirmed(pool: &PgPool, task: i32) -> Result<Option<Unconfirmed>, Error> {
    let row: Option<(Vec<u8>, [u8; 32])> =
        sqlx::query_as("SELECT request, expected FROM unconfirmed_gates WHERE task = $1")
            .bind(task)
            .fetch_optional(pool)
            .await?;
    let Some((request, expected)) = row else { return Ok(None) };
    let request = ConfirmGateRequest::decode(&*request).map_err(Error::corrupt("gate"))?;
    Ok(Some(Unconfirmed { request, expected: Confirmation(expected) }))
}

/// Forgets the gate that has this confirmation, and no later one.
pub(crate) async fn delete(pool: &PgPool, task: i32, confirmed: Confirmation) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM unconfirmed_gates WHERE task = $1 AND expected = $2")
        .bind(task)
        .bind(confirmed.0)
        .execute(pool)
        .await?;
    Ok(())
}

/// Fixes the `readings` on which these groups of the ledger are counted, and returns whether it has.
///
/// It has not if some group was counted on other readings.
pub(crate) async fn fix_readings(
    pool: &PgPool,
    rows: &[i64],
    readings: Digest,
) -> sqlx::Result<bool> {
    let mut transaction = pool.begin().await?;
    let fixed = sqlx::query(
        "UPDATE stream_ledger SET counted = $2 WHERE id = ANY($1) AND coalesce(counted, $2) = $2",
    )
    .bind(rows)
    .bind(readings.0)
    .execute(&mut *transaction)
    .await?;
    if fixed.rows_affected() < rows.len() as u64 {
        return Ok(false);
    }
    transaction.commit().await?;
    Ok(true)
}

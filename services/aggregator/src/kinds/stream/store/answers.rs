//! What the aggregator keeps of a query that was answered: each group's answer, and who was at fault.

use std::collections::BTreeMap;

use heli_api::proto::{Fault, FaultyDevice, StreamGroup};
use heli_crypto::Slot;
use prost::Message;
use sqlx::{PgConnection, PgPool};

/// Stores the answer of each queried group that has none, by the group's row in the ledger.
pub(crate) async fn set(
    db: &mut PgConnection,
    rows: &[i64],
    answers: &[StreamGroup],
) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE stream_ledger SET answer = new.answer FROM unnest($1, $2) AS new (id, answer)
         WHERE stream_ledger.id = new.id AND stream_ledger.answer IS NULL",
    )
    .bind(rows)
    .bind(Vec::from_iter(answers.iter().map(Message::encode_to_vec)))
    .execute(db)
    .await?;
    Ok(())
}

/// Records the devices that a query of the windows from `first` to `last` has found at fault.
pub(crate) async fn add_faults(
    db: &mut PgConnection,
    task: i32,
    [first, last]: [i64; 2],
    faults: &BTreeMap<Slot, Fault>,
) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO stream_faults (task, first_window, last_window, slot, fault)
         SELECT $1, $2, $3, * FROM unnest($4, $5) ON CONFLICT DO NOTHING",
    )
    .bind(task)
    .bind(first)
    .bind(last)
    .bind(Vec::from_iter(faults.keys().copied().map(i64::from)))
    .bind(Vec::from_iter(faults.values().copied().map(i32::from)))
    .execute(db)
    .await?;
    Ok(())
}

/// The devices that queries of these very windows have found at fault, by slot.
pub(crate) async fn faults(
    pool: &PgPool,
    task: i32,
    [first, last]: [i64; 2],
) -> sqlx::Result<Vec<FaultyDevice>> {
    let rows: Vec<(i64, i32)> = sqlx::query_as(
        "SELECT slot, fault FROM stream_faults WHERE task = $1 AND first_window = $2 AND last_window = $3 ORDER BY slot",
    )
    .bind(task)
    .bind(first)
    .bind(last)
    .fetch_all(pool)
    .await?;
    Ok(rows.into_iter().map(|(slot, fault)| FaultyDevice { slot: slot as Slot, fault }).collect())
}

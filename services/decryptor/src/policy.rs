//! Whether a round may be released, for a set, now.

use std::collections::HashSet;

use heli_api::{Reason, Refusal, ReleaseRequest, Role};
use heli_crypto::Slot;
use heli_service::{Error, Population, check_releasable};
use roaring::{MultiOps, RoaringBitmap};
use sqlx::PgConnection;

pub(crate) async fn check(
    db: &mut PgConnection,
    population: &Population,
    request: &ReleaseRequest,
    now: u64,
) -> Result<(), Error> {
    let (definition, slots) = (request.task.definition(), request.set.slots());
    population.check_task_size(&request.task)?;
    let window = definition
        .schedule()
        .window(&request.round)
        .map_err(|error| Refusal::invalid(error.to_string()))?;

    let (next_slot, devices, recovered_at, roster): (i64, i64, i64, i64) = sqlx::query_as(
        "SELECT next_slot, devices, recovered_at, roster_size($1, $2) FROM rosters WHERE population = $1",
    )
    .bind(population.row)
    .bind(window.roster_at().map(|end| end as i64))
    .fetch_one(&mut *db)
    .await?;
    check_releasable(&window, now, recovered_at as u64)?;
    let mut unvouched = unvouched(db, population).await?;
    let unassigned = match population.role {
        Role::Decryptor => slots.max().filter(|slot| i64::from(*slot) >= next_slot),
        _ => {
            let unbound = slots - bound_slots(db, population).await?;
            unvouched |= &unbound;
            // After a restore, they may be those of clients whom it forgot.
            unbound.min().filter(|_| recovered_at == 0)
        }
    };
    if let Some(slot) = unassigned {
        let message = format!("the set holds slot {slot}, which was never assigned here");
        return Err(Refusal::new(Reason::UnassignedSlot, message).into());
    }
    // Each participant costs work here, and a vector task's limit is low enough for that.
    if definition.vector().is_some() && slots.len() > definition.max_clients() {
        return Err(Refusal::invalid("the set is larger than the task's max_clients").into());
    }
    // Skipped slots have no block sums, so this bounds the work of a release.
    if slots.len() > devices as u64 + u64::from(population.quotas.registrations) {
        return Err(Refusal::new(
            Reason::UnassignedSlot,
            "the set holds more slots than can have been assigned",
        )
        .into());
    }
    check_identities_differ(db, population, slots).await?;

    let participants = slots.difference_len(&unvouched);
    let required = definition.policy().required(roster as u64);
    match participants < required {
        true => Err(Refusal::too_few(participants, required, roster as u64).into()),
        false => Ok(()),
    }
}

async fn check_identities_differ(
    db: &mut PgConnection,
    population: &Population,
    slots: &RoaringBitmap,
) -> Result<(), Error> {
    let later_slots: Vec<(i64, i64)> = sqlx::query_as(
        "SELECT slot, first_slot FROM slots WHERE population = $1 AND slot <> first_slot",
    )
    .bind(population.row)
    .fetch_all(db)
    .await?;
    let mut identities = HashSet::new();
    for (slot, first_slot) in later_slots {
        if slots.contains(slot as Slot)
            && (slots.contains(first_slot as Slot) || !identities.insert(first_slot))
        {
            let message = format!("the set holds slot {slot} and another of the same identity");
            return Err(Refusal::new(Reason::RepeatedIdentity, message).into());
        }
    }
    Ok(())
}

/// The slots of revoked identities, and those that a recovery skipped. A set may hold them, since
/// the aggregator cannot take a report back out of its sum, but they count for nothing.
async fn unvouched(db: &mut PgConnection, population: &Population) -> sqlx::Result<RoaringBitmap> {
    let runs: Vec<(i64, i64)> = sqlx::query_as(
        "SELECT first, count FROM skipped_slots WHERE population = $1
         UNION ALL SELECT slot, 1 FROM slots
         WHERE identity = ANY(ARRAY(SELECT identity FROM revocations WHERE population = $1))",
    )
    .bind(population.row)
    .fetch_all(db)
    .await?;
    let mut slots = RoaringBitmap::new();
    for (first, count) in runs {
        slots.insert_range(first as Slot..=(first + count - 1) as Slot);
    }
    Ok(slots)
}

async fn bound_slots(
    db: &mut PgConnection,
    population: &Population,
) -> sqlx::Result<RoaringBitmap> {
    let blocks: Vec<(i64, Vec<u8>)> = sqlx::query_as(
        "SELECT first, substring(bit_send(bits) FROM 5) FROM bound_slots WHERE population = $1",
    )
    .bind(population.row)
    .fetch_all(db)
    .await?;
    Ok(blocks
        .iter()
        .map(|(first, bits)| RoaringBitmap::from_lsb0_bytes(*first as Slot, bits))
        .union())
}

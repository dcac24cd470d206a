//! The release, on which privacy against the aggregator rests.

use std::collections::HashSet;
use std::sync::Arc;

use heli_api::{Reason, Refusal, ReleaseRequest, fixed, proto};
use heli_crypto::{Digest, Slot};
use heli_service::{Error, Node, Population};
use rand::rngs::OsRng;
use sqlx::PgConnection;
use tokio::task::spawn_blocking;

use crate::block_sums;

/// Returns the round's proved mask, once it is in the ledger.
pub(crate) async fn release(node: &Node, message: proto::ReleaseRequest) -> Result<Vec<u8>, Error> {
    let population =
        node.populations.by_id(Digest(fixed("population_id", &message.population_id)?)).await?;
    let descriptor = population.descriptor.clone();
    let request =
        Arc::new(spawn_blocking(move || ReleaseRequest::verify(message, &descriptor)).await??);

    let mut transaction = node.pool.begin().await?;
    let entry = LedgerEntry::lock(&mut transaction, &request).await?;
    // The ledger comes before the policy: the roster may have grown since the first answer.
    if let Some(release) = entry.earlier_release(&mut transaction).await? {
        return Ok(release);
    }
    check_set(&mut transaction, &population, &request).await?;
    let release = prove(&mut transaction, population.clone(), request.clone()).await?;
    entry.record(&mut transaction, &population, &release).await?;
    transaction.commit().await?;

    let (task, round) = (request.task.name(), &request.round);
    tracing::info!(population = population.name, %task, %round, entry.participants, "released");
    Ok(release)
}

async fn check_set(
    db: &mut PgConnection,
    population: &Population,
    request: &ReleaseRequest,
) -> Result<(), Error> {
    let slots = request.set.slots();
    let (next_slot, roster): (i64, i64) =
        sqlx::query_as("SELECT next_slot, size FROM rosters WHERE population = $1")
            .bind(population.row)
            .fetch_one(&mut *db)
            .await?;
    if let Some(slot) = slots.max().filter(|slot| i64::from(*slot) >= next_slot) {
        let message = format!("the set holds slot {slot}, which was never assigned");
        return Err(Refusal::new(Reason::UnassignedSlot, message).into());
    }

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

    let required = request.task.definition().policy().required(roster as u64);
    match slots.len() < required {
        true => Err(Refusal::too_few(slots.len(), required, roster as u64).into()),
        false => Ok(()),
    }
}

async fn prove(
    db: &mut PgConnection,
    population: Arc<Population>,
    request: Arc<ReleaseRequest>,
) -> Result<Vec<u8>, Error> {
    let block_sums = block_sums::load(db, &population).await?;
    let work = move || {
        let ReleaseRequest { task, round, set } = &*request;
        let key_sum = population.secrets.shares.sum_over(set, |block| block_sums.get(&block));
        task.round(round).release(&key_sum, set, &mut OsRng)
    };
    Ok(spawn_blocking(work).await?)
}

/// One round's place in the ledger, locked until the transaction ends.
struct LedgerEntry<'a> {
    task: Digest,
    round: &'a [u8],
    set: Digest,
    participants: u64,
}

impl<'a> LedgerEntry<'a> {
    /// The primary key alone would keep out a second release. The lock also keeps one replica
    /// from refusing a request, which lets the round reopen, while another is about to grant it.
    async fn lock(db: &mut PgConnection, request: &'a ReleaseRequest) -> sqlx::Result<Self> {
        let ReleaseRequest { task, round, set } = request;
        sqlx::query("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))")
            .bind(format!("{} {round}", task.digest()))
            .execute(db)
            .await?;
        let round = round.as_str().as_bytes();
        Ok(Self { task: task.digest(), round, set: set.digest(), participants: set.slots().len() })
    }

    async fn earlier_release(&self, db: &mut PgConnection) -> Result<Option<Vec<u8>>, Error> {
        let earlier: Option<([u8; 32], Vec<u8>)> =
            sqlx::query_as("SELECT slot_set, release FROM releases WHERE task = $1 AND round = $2")
                .bind(self.task.0)
                .bind(self.round)
                .fetch_optional(db)
                .await?;
        match earlier {
            Some((set, _)) if set != self.set.0 => {
                Err(Refusal::new(Reason::AlreadyReleased, "the round was released for another set")
                    .into())
            }
            earlier => Ok(earlier.map(|(_, release)| release)),
        }
    }

    async fn record(
        &self,
        db: &mut PgConnection,
        population: &Population,
        release: &[u8],
    ) -> sqlx::Result<()> {
        sqlx::query(
            "INSERT INTO releases (task, round, population, slot_set, participants, release)
             VALUES ($1, $2, $3, $4, $5, $6)",
        )
        .bind(self.task.0)
        .bind(self.round)
        .bind(population.row)
        .bind(self.set.0)
        .bind(self.participants as i64)
        .bind(release)
        .execute(db)
        .await
        .map(drop)
    }
}

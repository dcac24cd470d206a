//! The steps from a frozen round to its result.
//!
//! Each step reads the round, works, and commits only if the round is still where it was found.
//! So any replica can take any step, any number of times.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use heli_api::{Reason, ReleaseRequest};
use heli_crypto::{Aggregate, DecodeError, Digest, Mask, ReleaseError, Round, Slot, SlotSet};
use heli_service::{Error, Node, Population, check_not_restored, give_up_after};
use heli_task::Name;
use rand::rngs::OsRng;
use roaring::RoaringBitmap;
use sqlx::FromRow;
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::decryptors::Decryptors;
use crate::rounds::State;
use crate::tasks::{StoredTask, Tasks};

const PARTIAL_SUMS_AT_ONCE: usize = 256;
/// A replica keeps its lease while it waits, so every wait has an end. Only decoding has none.
const QUERY_TIMEOUT: Duration = Duration::from_secs(120);
const MERGE_TIMEOUT: Duration = Duration::from_secs(3600);

pub(crate) struct Closing {
    node: Arc<Node>,
    tasks: Arc<Tasks>,
    decryptors: Decryptors,
    /// Decoding can take 128 MiB, so one round decodes at a time.
    decoder: Semaphore,
}

impl Closing {
    pub(crate) fn new(node: Arc<Node>, tasks: Arc<Tasks>, decryptors: Decryptors) -> Self {
        Self { node, tasks, decryptors, decoder: Semaphore::new(1) }
    }

    pub(crate) async fn finish(&self, id: i64) -> Result<(), Error> {
        loop {
            let (attempt, progress) = give_up_after(QUERY_TIMEOUT, self.load(id)).await?;
            match progress {
                Progress::Frozen => give_up_after(MERGE_TIMEOUT, self.merge(attempt)).await?,
                Progress::Merged(merged) => {
                    give_up_after(QUERY_TIMEOUT, self.obtain_release(attempt, merged)).await?
                }
                Progress::Released(merged, release) => {
                    self.publish(attempt, merged, release).await?
                }
                Progress::Idle => return Ok(()),
            }
        }
    }

    async fn load(&self, id: i64) -> Result<(Arc<Attempt>, Progress), Error> {
        let row: Row = sqlx::query_as(
            "SELECT r.name, digest, state, attempt, slot_set, sum, release, was_restored()
             FROM rounds r JOIN tasks t ON t.id = task WHERE r.id = $1",
        )
        .bind(id)
        .fetch_one(&self.node.pool)
        .await?;
        check_not_restored(row.was_restored)?;
        let task = self.tasks.by_digest(Digest(row.digest)).await?;
        let population = self.node.populations.by_id(task.population).await?;
        let name = row.name.parse().map_err(Error::corrupt("round name"))?;
        let round = task.task.round(&name);

        let merged = row.slot_set.zip(row.sum).map(|(set, sum)| {
            Ok(Merged { set: SlotSet::decode(set)?, sum: Aggregate::decode(&round, &sum)? })
        });
        let merged = merged.transpose().map_err(Error::corrupt::<DecodeError>("sum"))?;
        let progress = match (row.state, merged, row.release) {
            (State::Frozen, None, _) => Progress::Frozen,
            (State::Frozen, Some(merged), _) => Progress::Merged(merged),
            (State::Released, Some(merged), Some(release)) => Progress::Released(merged, release),
            _ => Progress::Idle,
        };
        Ok((Arc::new(Attempt { id, number: row.attempt, name, round, task, population }), progress))
    }

    /// Commits the set and the sum. Every later request to the decryptor is made from these bytes.
    async fn merge(&self, attempt: Arc<Attempt>) -> Result<(), Error> {
        let mut total = (RoaringBitmap::new(), Aggregate::empty(&attempt.round));
        let mut chunks = sqlx::query_as("SELECT slots, sum FROM partial_sums WHERE round = $1")
            .bind(attempt.id)
            .fetch(&self.node.pool)
            .try_chunks(PARTIAL_SUMS_AT_ONCE);
        while let Some(chunk) = chunks.try_next().await.map_err(|error| error.1)? {
            let attempt = attempt.clone();
            total = spawn_blocking(move || add_partial_sums(&attempt.round, total, chunk))
                .await?
                .map_err(Error::corrupt("partial sum"))?;
        }
        drop(chunks);

        let (set, sum) = (SlotSet::new(total.0), total.1);
        let update = attempt.update(
            "UPDATE rounds SET slot_set = $3, sum = $4
             WHERE id = $1 AND attempt = $2 AND state = 'frozen' AND slot_set IS NULL",
        );
        update.bind(set.encoded()).bind(sum.encode()).execute(&self.node.pool).await?;
        Ok(())
    }

    async fn obtain_release(&self, attempt: Arc<Attempt>, merged: Merged) -> Result<(), Error> {
        let Attempt { name, task, population, number, .. } = &*attempt;
        let request = ReleaseRequest {
            task: task.task.clone(),
            round: name.clone(),
            set: merged.set.clone(),
            attempt: *number as u32,
        };
        let release = match self.decryptors.release(population, request).await {
            Ok(release) => release,
            // Only this refusal shows that the round is not used up. After any other failure
            // the decryptor may have released this set, so it is the only one to ask for.
            Err(Error::Refused(refusal)) if refusal.reason == Reason::TooFewParticipants => {
                return self.unfreeze(&attempt, true, refusal.into()).await;
            }
            Err(Error::Refused(refusal)) if refusal.reason == Reason::RoundBarred => {
                return self.unfreeze(&attempt, false, refusal.into()).await;
            }
            Err(error) => return Err(error),
        };
        let (checked, epochs) = (attempt.clone(), self.later_epochs(population).await?);
        let release =
            spawn_blocking(move || checked.masks(&merged, &epochs, &release).map(|_| release))
                .await??;
        let update = attempt.update(
            "UPDATE rounds SET state = 'released', release = $3, changed_at = $4, failures = 0, last_error = NULL
             WHERE id = $1 AND attempt = $2 AND state = 'frozen'",
        );
        update.bind(release).bind(self.now()).execute(&self.node.pool).await?;
        Ok(())
    }

    /// Reopens the round if that is allowed and it can still take reports, and else abandons it.
    async fn unfreeze(
        &self,
        attempt: &Attempt,
        may_reopen: bool,
        cause: Error,
    ) -> Result<(), Error> {
        let update = attempt.update(
            "UPDATE rounds r SET participants = NULL, roster = NULL, slot_set = NULL, sum = NULL, due_at = NULL,
                 last_error = $3, changed_at = $4, state = CASE
                     WHEN $5 AND ended_at IS NULL AND coalesce(closes_at > $4, true) THEN 'open' ELSE 'abandoned'
                 END::round_state
             FROM tasks t WHERE t.id = task AND r.id = $1 AND attempt = $2 AND state = 'frozen'",
        );
        update
            .bind(describe(&cause))
            .bind(self.now())
            .bind(may_reopen)
            .execute(&self.node.pool)
            .await?;
        Ok(())
    }

    async fn publish(
        &self,
        attempt: Arc<Attempt>,
        merged: Merged,
        release: Vec<u8>,
    ) -> Result<(), Error> {
        let _turn = self.decoder.acquire().await;
        let (decoded, epochs) = (
            attempt.clone(),
            give_up_after(QUERY_TIMEOUT, self.later_epochs(&attempt.population)).await?,
        );
        let totals = spawn_blocking(move || {
            let masks = decoded.masks(&merged, &epochs, &release)?;
            let totals = merged.sum.open(&decoded.round, &masks, merged.set.slots().len());
            totals.map_err(Error::corrupt("sum"))
        });
        let totals: Vec<_> = totals.await??.into_iter().map(|total| total as i64).collect();
        let update = attempt.update(
            "UPDATE rounds SET state = 'published', totals = $3, changed_at = $4, due_at = NULL, last_error = NULL
             WHERE id = $1 AND attempt = $2 AND state = 'released'",
        );
        give_up_after(QUERY_TIMEOUT, update.bind(totals).bind(self.now()).execute(&self.node.pool))
            .await?;
        let (population, task) = (&attempt.population.name, attempt.task.task.name());
        tracing::info!(population, %task, round = %attempt.name, "published");
        Ok(())
    }

    async fn later_epochs(&self, population: &Population) -> sqlx::Result<Epochs> {
        let slots =
            sqlx::query_as("SELECT epoch, slot FROM slots WHERE population = $1 AND epoch <> 0")
                .bind(population.row);
        let add = |mut epochs: Epochs, (epoch, slot): (i64, i64)| {
            epochs.entry(epoch as u64).or_default().insert(slot as Slot);
            std::future::ready(Ok(epochs))
        };
        slots.fetch(&self.node.pool).try_fold(Epochs::new(), add).await
    }

    fn now(&self) -> i64 {
        self.node.clock.unix_seconds() as i64
    }
}

/// The slots that were bound after each recovery.
type Epochs = HashMap<u64, RoaringBitmap>;

/// An error as the task's owner sees it. Part of it may be the decryptor's own text.
pub(crate) fn describe(error: &Error) -> String {
    error.to_string().chars().filter(|c| !c.is_control()).take(500).collect()
}

fn add_partial_sums(
    round: &Round,
    (mut slots, mut sum): (RoaringBitmap, Aggregate),
    rows: Vec<(Vec<u8>, Vec<u8>)>,
) -> Result<(RoaringBitmap, Aggregate), DecodeError> {
    for (partial_slots, partial_sum) in rows {
        slots |= SlotSet::decode(partial_slots)?.slots();
        sum.merge(&Aggregate::decode(round, &partial_sum)?);
    }
    Ok((slots, sum))
}

/// One freeze of one round.
struct Attempt {
    id: i64,
    number: i32,
    name: Name,
    round: Round,
    task: Arc<StoredTask>,
    population: Arc<Population>,
}

impl Attempt {
    /// Binds `$1` to the round and `$2` to this attempt.
    fn update(&self, statement: &'static str) -> Query<'static, sqlx::Postgres, PgArguments> {
        sqlx::query(statement).bind(self.id).bind(self.number)
    }

    /// Both key holders' masks. The decryptor's share commitments are what is left of the
    /// clients' commitments without the aggregator's own.
    fn masks(&self, merged: &Merged, epochs: &Epochs, release: &[u8]) -> Result<[Mask; 2], Error> {
        let sum = |epoch, slots| {
            self.population.secrets.shares_of_epoch(epoch).sum_over(&SlotSet::new(slots), |_| None)
        };
        let set = merged.set.slots();
        let first_epoch = epochs.values().fold(set.clone(), |rest, later| rest - later);
        let own = epochs
            .iter()
            .fold(sum(0, first_epoch), |own, (epoch, slots)| &own + &sum(*epoch, set & slots));
        let commitment = merged.sum.commitment() - own.commit();
        let wrong = |error: ReleaseError| {
            Error::Internal(format!("the decryptor's release is wrong: {error}"))
        };
        let theirs = Mask::verify(&self.round, &commitment, &merged.set, release, &mut OsRng)
            .map_err(wrong)?;
        Ok([Mask::own(&self.round, &own), theirs])
    }
}

enum Progress {
    Frozen,
    Merged(Merged),
    Released(Merged, Vec<u8>),
    /// Open or published.
    Idle,
}

struct Merged {
    set: SlotSet,
    sum: Aggregate,
}

#[derive(FromRow)]
struct Row {
    name: String,
    digest: [u8; 32],
    state: State,
    attempt: i32,
    slot_set: Option<Vec<u8>>,
    sum: Option<Vec<u8>>,
    release: Option<Vec<u8>>,
    was_restored: bool,
}

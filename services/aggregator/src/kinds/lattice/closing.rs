//! From a frozen round of vectors to its totals.

use std::sync::Arc;

use futures::TryStreamExt;
use heli_api::proto::{self, ReleaseResponse};
use heli_api::{Descriptor, ReleaseRequest};
use heli_crypto::SlotSet;
use heli_service::{Error, Node, Shares};
use heli_task::{LatticePlan, Name};
use heli_vector::lattice::{ChunkSum, Parameters, Release};
use roaring::RoaringBitmap;
use sqlx::{PgConnection, PgPool};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use super::store;
use crate::kinds::Context;
use crate::rounds::{
    Attempt, Freeze, MERGE_TIMEOUT, Merged, Progress, ReleasedScheme, Releasing, RoundScheme,
    freeze_by_policy,
};
use crate::store::reports;
use crate::store::rounds::MergedRow;
use crate::store::tasks::StoredTask;
use crate::vector_totals::{self, VectorTotals};

pub(crate) struct LatticeRounds {
    node: Arc<Node>,
    releasing: Releasing,
    vector_permits: Arc<Semaphore>,
}

#[tonic::async_trait]
impl RoundScheme for LatticeRounds {
    async fn freeze(&self, task: &StoredTask, name: &Name, freeze: Freeze) -> Result<(), Error> {
        freeze_by_policy(&self.node, task, name, freeze).await
    }

    async fn finish(
        &self,
        attempt: Attempt,
        progress: Progress,
        permit: OwnedSemaphorePermit,
    ) -> Result<(), Error> {
        self.releasing.finish(self, attempt, progress, permit).await
    }

    async fn describe(&self, _: &StoredTask, _: i64, _: &mut proto::Round) -> Result<(), Error> {
        Ok(())
    }

    async fn purge(&self, db: &mut PgConnection, id: i64) -> sqlx::Result<()> {
        store::delete_sums(db, id).await?;
        store::delete_excluded(db, id).await
    }
}

impl ReleasedScheme for LatticeRounds {
    /// Merges only the set. The sums are large, and are added up when the round is opened.
    async fn merge(&self, attempt: &Attempt) -> Result<MergedRow, Error> {
        let pool = self.node.pool();
        let mut slots = RoaringBitmap::new();
        let mut batches = reports::batch_slots(&pool, attempt.id);
        while let Some(batch) = batches.try_next().await? {
            slots |= SlotSet::decode(batch).map_err(Error::corrupt("partial sum"))?.slots();
        }
        Ok(MergedRow { slot_set: SlotSet::new(slots).encoded().to_vec(), sum: None, chunks: None })
    }

    async fn check(
        &self,
        attempt: &Attempt,
        merged: Merged,
        releases: Vec<ReleaseResponse>,
    ) -> Result<(), Error> {
        read_releases(&attempt.population.descriptor, &merged.request, &releases)?;
        Ok(())
    }

    async fn publish(
        &self,
        attempt: &Attempt,
        merged: Merged,
        releases: Vec<ReleaseResponse>,
        permit: OwnedSemaphorePermit,
    ) -> Result<(), Error> {
        drop(permit);
        let _vector_permit = self.vector_permits.acquire().await;
        self.node
            .database
            .give_up_after(MERGE_TIMEOUT, self.open(attempt, merged.request, &releases))
            .await
    }
}

impl LatticeRounds {
    pub(crate) fn new(context: &Context, vector_permits: Arc<Semaphore>) -> Self {
        Self { node: context.node.clone(), releasing: context.releasing(), vector_permits }
    }

    /// Decrypts the sum with every key holder's shares, and publishes the round.
    async fn open(
        &self,
        attempt: &Attempt,
        request: ReleaseRequest,
        releases: &[ReleaseResponse],
    ) -> Result<(), Error> {
        let pool = self.node.pool();
        let population = attempt.population.clone();
        let task = attempt.task.of_kind::<LatticePlan>()?;
        let mut releases = read_releases(&population.descriptor, &request, releases)?;
        let own =
            Shares::load(&mut *pool.acquire().await?, &population, &request.task, &request.set)
                .await?;
        let sum = merged_sum(&pool, attempt.id, &task.parameters).await?;

        let decrypt = move || -> Result<_, Error> {
            let task = request.task.of_kind::<LatticePlan>()?;
            releases.push(own.vector_release(&population, task, &request.round, &request.set));
            let participants = request.set.slots().len();
            let totals = task.round(&request.round).open(sum, &releases, participants);
            Ok(totals.and_then(|totals| {
                Ok(VectorTotals { weight: task.encoding.weight_of(&totals, participants)?, totals })
            }))
        };
        let opened = spawn_blocking(decrypt).await??;

        let mut transaction = self.node.pool().begin().await?;
        if vector_totals::publish(&mut transaction, attempt, opened, self.node.now()).await? {
            store::delete_sums(&mut transaction, attempt.id).await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// Each decryptor's release. Until the sum is opened, only their form and their signatures can be checked.
fn read_releases(
    population: &Descriptor,
    request: &ReleaseRequest,
    releases: &[ReleaseResponse],
) -> Result<Vec<Release>, Error> {
    let parameters = &request.task.of_kind::<LatticePlan>()?.plan().parameters;
    let read =
        |(author, release)| request.vector_release_in(release, parameters, (population, author));
    let releases = population.decryptors().zip(releases).map(read);
    releases.collect::<Result<_, _>>().map_err(|wrong| Error::Internal(wrong.to_string()))
}

/// The sum of all of a round's batches, chunk by chunk.
async fn merged_sum(
    pool: &PgPool,
    round: i64,
    lattice: &Parameters,
) -> Result<Vec<ChunkSum>, Error> {
    let mut sums =
        Vec::from_iter((0..lattice.chunk_count()).map(|chunk| ChunkSum::zero(lattice, chunk)));
    let mut rows = store::sums(pool, round);
    while let Some((chunk, partial)) = rows.try_next().await? {
        let sum = sums.get_mut(chunk as usize).ok_or("it is past the vector's end");
        let sum = sum.map_err(Error::corrupt("partial sum"))?;
        sum.add(&partial).map_err(Error::corrupt("partial sum"))?;
    }
    Ok(sums)
}

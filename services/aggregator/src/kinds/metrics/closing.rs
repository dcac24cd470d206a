//! From a frozen round of metrics to its totals.

use std::sync::Arc;

use futures::TryStreamExt;
use heli_api::proto::{self, ReleaseResponse};
use heli_crypto::{Aggregate, DecodeError, Digest, Round, Search, SlotSet};
use heli_service::{Error, Node};
use heli_task::Name;
use prost::Message;
use roaring::RoaringBitmap;
use sqlx::PgConnection;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::spawn_blocking;

use super::searching::{SHORT_SEARCH_STEPS, Searcher};
use super::unmasking::{Opened, Totals, Unmasking};
use crate::audit;
use crate::kinds::Context;
use crate::leasing::Waker;
use crate::rounds::{
    Attempt, Freeze, Merged, Progress, QUERY_TIMEOUT, ReleasedScheme, Releasing, RoundScheme,
    freeze_by_policy,
};
use crate::store::reports;
use crate::store::rounds::MergedRow;
use crate::store::tasks::StoredTask;
use crate::store::transitions::{Publication, Transition, transition};

const BATCHES_AT_ONCE: usize = 256;

pub(crate) struct MetricsRounds {
    node: Arc<Node>,
    releasing: Releasing,
    searcher: Searcher,
    log_waker: Waker,
}

#[tonic::async_trait]
impl RoundScheme for MetricsRounds {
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
        audit::store::chunks::delete(db, id).await
    }
}

impl ReleasedScheme for MetricsRounds {
    async fn merge(&self, attempt: &Attempt) -> Result<MergedRow, Error> {
        let pool = self.node.pool();
        let round = attempt.task.metrics()?.round(&attempt.name);
        let mut total = Total { slots: RoaringBitmap::new(), sum: Aggregate::empty(&round), round };
        let mut runs = reports::batch_sums(&pool, attempt.id).try_chunks(BATCHES_AT_ONCE);
        while let Some(batches) = runs.try_next().await.map_err(|error| error.1)? {
            total = spawn_blocking(|| total.with(batches))
                .await?
                .map_err(Error::corrupt("partial sum"))?;
        }
        drop(runs);

        let mut chunks = None;
        if attempt.task.definition().is_audited() {
            chunks = Some(audit::chunks::store(&pool, attempt).await?);
        }
        let slot_set = SlotSet::new(total.slots).encoded().to_vec();
        Ok(MergedRow { slot_set, sum: Some(total.sum.encode()), chunks })
    }

    async fn check(
        &self,
        attempt: &Attempt,
        merged: Merged,
        releases: Vec<ReleaseResponse>,
    ) -> Result<(), Error> {
        Unmasking::verify(&self.node.pool(), attempt.population.clone(), merged, releases).await?;
        Ok(())
    }

    async fn publish(
        &self,
        attempt: &Attempt,
        merged: Merged,
        releases: Vec<ReleaseResponse>,
        permit: OwnedSemaphorePermit,
    ) -> Result<(), Error> {
        let database = &self.node.database;
        let pool = self.node.pool();
        let slot_set = merged.request.set.digest();
        let unmasking =
            Unmasking::verify(&pool, attempt.population.clone(), merged, releases.clone());
        let unmasking = database.give_up_after(QUERY_TIMEOUT, unmasking).await?;
        let node = self.node.clone();
        let Opened { weight, totals, own_release } =
            spawn_blocking(move || unmasking.open(&node.signing_key)).await??;

        let mut publication = Publication {
            weight,
            own_release: own_release.as_ref().map(Message::encode_to_vec),
            ..Publication::default()
        };
        match totals {
            Totals::ForCollector(sealed) => publication.sealed_totals = Some(sealed),
            Totals::InExponent(search) => {
                let Some(totals) = self.find_totals(attempt, *search, weight, permit).await? else {
                    return Ok(());
                };
                publication.totals = Some(totals);
            }
        }
        let releases = releases.into_iter().chain(own_release).collect();
        database
            .give_up_after(QUERY_TIMEOUT, self.store(attempt, publication, slot_set, releases))
            .await
    }
}

impl MetricsRounds {
    pub(crate) fn new(context: &Context) -> Self {
        Self {
            node: context.node.clone(),
            releasing: context.releasing(),
            searcher: Searcher::new(context.node.clone()),
            log_waker: context.log_waker.clone(),
        }
    }

    /// Takes the discrete logarithms. It gives `None` if the round has stopped waiting for them.
    async fn find_totals(
        &self,
        attempt: &Attempt,
        search: Search,
        weight: u64,
        permit: OwnedSemaphorePermit,
    ) -> Result<Option<Vec<i64>>, Error> {
        let masks = u64::from(attempt.task.decryptors) + 1;
        let steps = Search::most_steps(attempt.task.metrics()?.circuit(), weight, masks);
        if steps > SHORT_SEARCH_STEPS {
            drop(permit);
            return self.searcher.run(attempt, search).await;
        }
        let totals = spawn_blocking(|| search.finish()).await?;
        Ok(Some(totals.map_err(Error::corrupt("sum"))?))
    }

    /// Publishes the round, and logs it if it is audited, unless another replica has got there first.
    async fn store(
        &self,
        attempt: &Attempt,
        publication: Publication,
        slot_set: Digest,
        releases: Vec<ReleaseResponse>,
    ) -> Result<(), Error> {
        let is_audited = attempt.task.definition().is_audited();
        let mut transaction = self.node.pool().begin().await?;
        let step = Transition::Publish(publication);
        if !transition(&mut *transaction, attempt.subject(), step, self.node.now()).await? {
            return Ok(());
        }
        if is_audited {
            audit::publishing::log_round(&mut transaction, attempt, slot_set, releases).await?;
        }
        transaction.commit().await?;
        if is_audited {
            self.log_waker.wake();
        }
        let population = &attempt.population.name;
        tracing::info!(population, task = %attempt.task.name(), round = %attempt.name, "published");
        Ok(())
    }
}

/// The batches of a round that have been added up so far.
struct Total {
    round: Round,
    slots: RoaringBitmap,
    sum: Aggregate,
}

impl Total {
    fn with(mut self, batches: Vec<(Vec<u8>, Vec<u8>)>) -> Result<Self, DecodeError> {
        for (slots, sum) in batches {
            self.slots |= SlotSet::decode(slots)?.slots();
            self.sum.merge(&Aggregate::decode(&self.round, &sum)?);
        }
        Ok(self)
    }
}

//! Checks an upload's norm proof, and leaves its client out of the round if that fails.

use std::sync::Arc;
use std::thread::available_parallelism;

use futures::future::try_join_all;
use heli_api::proto::LinkUploadRequest;
use heli_api::{Reason, Refusal, Upload};
use heli_service::{Error, Node};
use heli_task::LatticePlan;
use heli_vector::lattice::{InvalidProof, Unconfirmed};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::store;
use crate::admission::Target;
use crate::decryptors::{self, Decryptors, failure};
use crate::kinds::Context;
use crate::store::reports::{self, NewTurn};

#[derive(Clone)]
pub(super) struct ProofChecker {
    node: Arc<Node>,
    decryptors: Arc<Decryptors>,
    /// One for each core. Hundreds of uploads can be whole at once.
    permits: Arc<Semaphore>,
}

impl ProofChecker {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            node: context.node.clone(),
            decryptors: context.decryptors.clone(),
            permits: Arc::new(Semaphore::new(available_parallelism().map_or(1, usize::from))),
        }
    }

    /// Gives an upload back if its proof holds, or if its task has none. Otherwise that was the
    /// turn of `identity` in the `round` with this id.
    pub(super) async fn check(
        &self,
        target: &Target,
        round: i64,
        identity: i64,
        upload: Upload,
    ) -> Result<Upload, Error> {
        let slot = upload.header.slot;
        let public = target.task.of_kind::<LatticePlan>()?.round(&upload.header.round);
        let Some(proved) = public.with_norm() else { return Ok(upload) };
        let seed = target.population.vector_seed(&self.node.pool(), slot).await?;

        let permit = self.permits.acquire().await;
        let verify = move || (proved.verify(slot, &seed, &upload.chunks()), upload);
        let (verified, upload) = spawn_blocking(verify).await?;
        drop(permit);

        // The decryptors are asked last, so that junk costs them nothing.
        let verdict = match verified {
            Ok(unconfirmed) => {
                let request = LinkUploadRequest {
                    population_id: target.population.id.0.into(),
                    round_id: public.id().0.into(),
                    slot,
                    query: unconfirmed.query().into(),
                };
                self.confirm(target, request, unconfirmed).await?
            }
            Err(flaw) => Err(flaw),
        };
        let Err(flaw) = verdict else { return Ok(upload) };

        self.exclude(round, NewTurn { identity, slot, content: None }).await?;
        let population = &target.population.name;
        let task = target.task.name();
        tracing::warn!(population, %task, round = %upload.header.round, slot, %flaw, "left a client out");
        Err(Refusal::new(Reason::InvalidProof, flaw.to_string()).into())
    }

    /// It fails, with no verdict on the client, if a decryptor does not answer.
    async fn confirm(
        &self,
        target: &Target,
        request: LinkUploadRequest,
        unconfirmed: Unconfirmed,
    ) -> Result<Result<(), InvalidProof>, Error> {
        let channels = self.decryptors.shared_channels(&target.population)?;
        let answers = channels.into_iter().map(|(role, channel)| {
            let request = request.clone();
            async move {
                let answer = decryptors::Client::new(channel).link_upload(request).await;
                let answer = answer.map_err(failure(&target.population, role))?;
                Ok::<_, Refusal>(answer.into_inner().commitments)
            }
        });
        Ok(unconfirmed.confirm(&try_join_all(answers).await?))
    }

    /// Stores a failed turn, unless the identity has had one or the round has closed.
    async fn exclude(&self, round: i64, turn: NewTurn<'_>) -> sqlx::Result<()> {
        let pool = self.node.pool();
        // A failed turn takes no room, so the round's limit does not matter.
        let Ok(mut open) = reports::begin_batch(&pool, round, u64::MAX).await? else {
            return Ok(());
        };
        let slot = turn.slot;
        if !reports::insert_turns(&mut open.transaction, round, &[turn]).await?.is_empty() {
            store::insert_excluded(&mut open.transaction, round, slot).await?;
        }
        open.transaction.commit().await
    }
}

//! `ProviderService`: certifies a device as a member of a task's cohorts, and deals it its keys.

use std::sync::Arc;

use heli_api::fixed;
use heli_api::proto::provider_service_server::{ProviderService, ProviderServiceServer};
use heli_api::proto::{Certificate, JoinTaskRequest, JoinTaskResponse, Member};
use heli_crypto::{Canonical, Digest};
use heli_task::CohortPlan;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status};

use crate::store::populations;
use crate::store::slots::SlotHolder;
use crate::{Error, Node, overloaded};

/// A row takes up to a fifth of a second, so one core makes them, and so many devices may wait for it.
const QUEUE: usize = 128;

/// The handler of `ProviderService`, which gives a device its keys for a task with cohorts.
pub struct CohortKeyIssuer {
    node: Arc<Node>,
    queue: Semaphore,
    worker: Arc<Semaphore>,
}

#[tonic::async_trait]
impl ProviderService for CohortKeyIssuer {
    async fn join_task(
        &self,
        request: Request<JoinTaskRequest>,
    ) -> Result<Response<JoinTaskResponse>, Status> {
        Ok(Response::new(self.join(request.into_inner()).await?))
    }
}

impl CohortKeyIssuer {
    /// Makes the gRPC service.
    pub fn service(node: Arc<Node>) -> ProviderServiceServer<Self> {
        ProviderServiceServer::new(Self {
            node,
            queue: Semaphore::new(QUEUE),
            worker: Semaphore::new(1).into(),
        })
    }

    async fn join(&self, request: JoinTaskRequest) -> Result<JoinTaskResponse, Error> {
        let node = self.node.clone();
        let population =
            node.populations.by_id(Digest(fixed("population_id", &request.population_id)?)).await?;
        let holder = SlotHolder::of(&node, &population, request.slot).await?;
        heli_cohort::check_request(&request, &node.signing_key, &holder.device_key)?;
        holder.check_not_revoked()?;
        let mut certificate = Certificate {
            identity: holder.first_slot.into(),
            issued_at: node.clock.unix_seconds(),
            population: populations::roster_size(&node.pool(), population.row).await?,
            signature: Vec::new(),
        };

        let _queued = self.queue.try_acquire().map_err(|_| overloaded())?;
        let permit = self.worker.clone().acquire_owned().await;
        let provide = move || {
            let _permit = permit;
            let task = population.descriptor.task_from_toml(&request.task_definition)?;
            if task.of_kind::<CohortPlan>()?.has_dated_certificates {
                certificate.identity = pseudonym(task.digest(), &holder.identity);
            }
            let JoinTaskRequest { slot, exchange_key, is_renewal, .. } = request;
            let member = Member {
                slot,
                device_key: holder.device_key.into(),
                exchange_key,
                ..Member::default()
            };
            let secret = population.secrets.polynomial_seed(task.digest());
            let secret = if is_renewal { None } else { Some(&*secret) };
            Ok(heli_cohort::provide(&task, &member, certificate, &node.signing_key, secret))
        };
        spawn_blocking(provide).await?
    }
}

/// What stands for an identity in one task's certificates.
///
/// Its first slot would not do. That changes when its devices are retired and another returns first, so
/// an aggregator could give one account several seats. Edition 1 has no retirement.
fn pseudonym(task: Digest, identity: &[u8; 16]) -> u64 {
    let digest = Canonical::new("member's pseudonym").bytes(task).bytes(identity).digest();
    u64::from_le_bytes(digest.0.as_chunks().0[0])
}

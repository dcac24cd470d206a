//! `ProviderService`: this server's part of a device's seat in a task with cohorts.

use std::sync::Arc;

use heli_api::proto::provider_service_server::{ProviderService, ProviderServiceServer};
use heli_api::proto::{JoinTaskRequest, JoinTaskResponse, Member};
use heli_api::{Reason, Refusal, fixed};
use heli_crypto::{Digest, Slot};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status};

use crate::{Error, Node, check_not_restored, overloaded};

/// A row takes up to a fifth of a second, so one core makes them, and so many devices may wait for it.
const QUEUE: usize = 128;

pub struct Provider {
    node: Arc<Node>,
    queue: Semaphore,
    worker: Arc<Semaphore>,
}

#[tonic::async_trait]
impl ProviderService for Provider {
    async fn join_task(
        &self,
        request: Request<JoinTaskRequest>,
    ) -> Result<Response<JoinTaskResponse>, Status> {
        Ok(Response::new(self.join(request.into_inner()).await?))
    }
}

impl Provider {
    pub fn service(node: Arc<Node>) -> ProviderServiceServer<Self> {
        ProviderServiceServer::new(Self {
            node,
            queue: Semaphore::new(QUEUE),
            worker: Semaphore::new(1).into(),
        })
    }

    /// The device's key stands in for a credential: this server bound it to the slot after checking one.
    async fn join(&self, request: JoinTaskRequest) -> Result<JoinTaskResponse, Error> {
        let node = self.node.clone();
        let population =
            node.populations.by_id(Digest(fixed("population_id", &request.population_id)?)).await?;
        let bound: Option<([u8; 32], i64, bool, bool)> = sqlx::query_as(
            "SELECT device_key, first_slot, EXISTS (SELECT FROM revocations WHERE identity = slots.identity), was_restored()
             FROM slots WHERE population = $1 AND slot = $2",
        )
        .bind(population.row)
        .bind(i64::from(request.slot))
        .fetch_optional(&node.pool)
        .await?;
        let (device_key, identity, is_revoked, was_restored) = bound.ok_or_else(|| {
            Refusal::new(Reason::NotEnrolled, "this server does not know the slot")
        })?;
        heli_cohort::check_request(&request, &node.signing_key, &device_key)?;
        check_not_restored(was_restored)?;
        if is_revoked {
            return Err(
                Refusal::new(Reason::ClientRevoked, "this identity has been revoked").into()
            );
        }

        let _place = self.queue.try_acquire().map_err(|_| overloaded())?;
        let turn = self.worker.clone().acquire_owned().await;
        let provide = move || {
            let (_turn, task) =
                (turn, population.descriptor.task_from_toml(&request.task_definition)?);
            if task.definition().cohort().is_none() {
                return Err(Refusal::new(Reason::InvalidTask, "the task has no cohorts").into());
            }
            let JoinTaskRequest { slot, exchange_key, .. } = request;
            let member = Member {
                slot,
                device_key: device_key.into(),
                exchange_key,
                certificates: Vec::new(),
            };
            let secret = population.secrets.polynomial_seed(task.digest());
            Ok(heli_cohort::provide(&task, &member, identity as Slot, &node.signing_key, &secret))
        };
        spawn_blocking(provide).await?
    }
}

//! `GateService`: the decryptor's half of a query of streams.
//!
//! Each call's `request` is checked against this server's own keys and roster. Its share of an exact
//! total leaves only through the `gate`, and that of any other only with `noise`.

mod expiry;
mod gate;
mod linking;
mod noise;
mod offers;
mod request;

use std::sync::Arc;

use heli_api::proto::gate_service_server::GateService;
use heli_api::proto::*;
use heli_api::{Reason, Refusal};
use heli_crypto::Digest;
use heli_service::streams::check_served;
use heli_service::{Error, Node, Population};
use sqlx::PgExecutor;
use tonic::{Request, Response, Status};

use crate::caller::population_of;
use crate::store::stopped_tasks;

pub(crate) struct GateHandler {
    pub(crate) node: Arc<Node>,
}

#[tonic::async_trait]
impl GateService for GateHandler {
    async fn link_streams(
        &self,
        request: Request<LinkStreamsRequest>,
    ) -> Result<Response<LinkStreamsResponse>, Status> {
        let population = self.population(&request, &request.get_ref().population_id).await?;
        let _permit = population.opening_permits.acquire().await;
        Ok(Response::new(linking::link(&self.node, &population, request.into_inner()).await?))
    }

    async fn release_streams(
        &self,
        request: Request<ReleaseStreamsRequest>,
    ) -> Result<Response<ReleaseStreamsResponse>, Status> {
        let population = self.population(&request, &request.get_ref().population_id).await?;
        let _permit = population.opening_permits.acquire().await;
        Ok(Response::new(noise::release(&self.node, &population, request.into_inner()).await?))
    }

    async fn expire_streams(
        &self,
        request: Request<ExpireStreamsRequest>,
    ) -> Result<Response<ExpireStreamsResponse>, Status> {
        // Keys are deleted even if the operator no longer serves streams.
        let population =
            population_of(&self.node, &request, &request.get_ref().population_id).await?;
        let _permit = population.opening_permits.acquire().await;
        Ok(Response::new(expiry::expire(&self.node, &population, request.into_inner()).await?))
    }

    async fn offer_gate(
        &self,
        request: Request<OfferGateRequest>,
    ) -> Result<Response<OfferGateResponse>, Status> {
        let population = self.population(&request, &request.get_ref().population_id).await?;
        let _permit = population.opening_permits.acquire().await;
        Ok(Response::new(offers::offer(&self.node, &population).await?))
    }

    async fn pass_gate(
        &self,
        request: Request<PassGateRequest>,
    ) -> Result<Response<PassGateResponse>, Status> {
        let population = self.population(&request, &request.get_ref().population_id).await?;
        let _permit = population.opening_permits.acquire().await;
        Ok(Response::new(gate::pass(&self.node, &population, request.into_inner()).await?))
    }

    async fn run_counters(
        &self,
        request: Request<RunCountersRequest>,
    ) -> Result<Response<RunCountersResponse>, Status> {
        let population = self.population(&request, &request.get_ref().population_id).await?;
        let _permit = population.opening_permits.acquire().await;
        Ok(Response::new(gate::run_counters(&population, request.into_inner()).await?))
    }

    async fn confirm_gate(
        &self,
        request: Request<ConfirmGateRequest>,
    ) -> Result<Response<ConfirmGateResponse>, Status> {
        let population = self.population(&request, &request.get_ref().population_id).await?;
        let node = self.node.clone();
        // A caller who hangs up must not keep a failed guess from being recorded.
        let confirming = tokio::spawn(async move {
            let _permit = population.opening_permits.acquire().await;
            gate::confirm(&node, &population, request.into_inner()).await
        });
        Ok(Response::new(confirming.await.map_err(Error::from)??))
    }
}

impl GateHandler {
    /// The caller's population, if this server serves its streams.
    async fn population<T>(&self, request: &Request<T>, id: &[u8]) -> Result<Arc<Population>, Error>
    where
        T: Sync,
    {
        let population = population_of(&self.node, request, id).await?;
        check_served(&population)?;
        Ok(population)
    }
}

async fn check_not_stopped(db: impl PgExecutor<'_>, task: Digest) -> Result<(), Error> {
    match stopped_tasks::cause(db, task).await? {
        Some(cause) => Err(stopped(&cause).into()),
        None => Ok(()),
    }
}

fn stopped(cause: &str) -> Refusal {
    Refusal::new(Reason::TaskHalted, format!("the task has stopped for good, because {cause}"))
}

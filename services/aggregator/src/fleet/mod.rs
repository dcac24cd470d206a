//! `FleetService`: what a device asks of the aggregator so that it never has to call a decryptor.

mod joining;
mod rate;
mod silence;
mod times;

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use heli_api::proto::fleet_service_server::FleetService;
use heli_api::proto::{
    CheckInRequest, CheckInResponse, JoinRequest, JoinResponse, ReturnRequest, ReturnResponse,
};
use heli_api::{Refusal, fixed, required};
use heli_crypto::Digest;
use heli_service::{Error, Origin, Population, SlotBinding};
use tonic::{Request, Response, Status};

use self::joining::Joining;
use self::rate::JoinRate;
use self::silence::Silence;
use self::times::Times;
use crate::kinds::Context;

pub(crate) struct FleetHandler {
    context: Context,
    joining: Joining,
    rate: JoinRate,
    silence: Silence,
    times: Times,
}

impl FleetHandler {
    pub(crate) fn spawn(context: &Context, joins_per_hour: NonZeroU32) -> Self {
        let Context { node, decryptors, background, .. } = context;
        let rate = JoinRate::spawn(joins_per_hour, background);
        Self {
            context: context.clone(),
            joining: Joining::spawn(context, rate.clone()),
            rate,
            silence: Silence::spawn(node.clone(), decryptors.clone(), background),
            times: Times::new(node.clone(), decryptors.clone()),
        }
    }

    async fn population(&self, id: &[u8]) -> Result<Arc<Population>, Error> {
        self.context.node.populations.by_id(Digest(fixed("population_id", id)?)).await
    }
}

#[tonic::async_trait]
impl FleetService for FleetHandler {
    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<JoinResponse>, Status> {
        let address = address_of(&request)?;
        Ok(Response::new(self.joining.join(address, request.into_inner()).await?))
    }

    async fn check_in(
        &self,
        request: Request<CheckInRequest>,
    ) -> Result<Response<CheckInResponse>, Status> {
        let request = request.into_inner();
        let population = self.population(&request.population_id).await?;
        let budget = population.descriptor.budget;
        let budget = budget.ok_or_else(|| Refusal::invalid("the population has no budget"))?;
        let times = self.times.get(&population, &budget).await;
        let mut tasks = Vec::new();
        if request.with_tasks {
            let Context { node, tasks: stored, live_tasks, .. } = &self.context;
            tasks = live_tasks.get(node, stored, &population).await?;
        }
        Ok(Response::new(CheckInResponse { times, tasks }))
    }

    async fn r#return(
        &self,
        request: Request<ReturnRequest>,
    ) -> Result<Response<ReturnResponse>, Status> {
        let address = address_of(&request)?;
        let ReturnRequest { population_id, decryptor_passes, pass } = request.into_inner();
        let population = self.population(&population_id).await?;
        let binding = SlotBinding::of_pass(&population, &pass)?;
        if !self.silence.has_returned(&population, &binding).await? {
            self.rate.check(&population, address)?;
            self.silence.bring_back(&population, binding, decryptor_passes).await?;
        }
        Ok(Response::new(ReturnResponse {}))
    }
}

fn address_of<T>(request: &Request<T>) -> Result<IpAddr, Refusal> {
    Ok(required("the caller's address", request.extensions().get::<Origin>())?.client)
}

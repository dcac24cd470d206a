//! `PopulationService`.

use heli_api::proto::population_service_server::PopulationService;
use heli_api::proto::*;
use heli_api::{Refusal, optional_name, remark};
use prost::Message;
use tonic::{Request, Response, Status};

use super::AdminHandler;
use crate::population::unknown;
use crate::store::populations::{self, Listed};
use crate::store::slots;
use crate::{Error, Grant, PopulationChange, roster};

/// No name is longer.
const MAX_SEARCH_BYTES: usize = 64;

#[tonic::async_trait]
impl PopulationService for AdminHandler {
    async fn get_signing_key(
        &self,
        _: Request<GetSigningKeyRequest>,
    ) -> Result<Response<GetSigningKeyResponse>, Status> {
        let signing_key = self.node.signing_key.verifying_key().to_bytes().into();
        Ok(Response::new(GetSigningKeyResponse { signing_key }))
    }

    async fn put_population(
        &self,
        request: Request<PutPopulationRequest>,
    ) -> Result<Response<PutPopulationResponse>, Status> {
        let change = PopulationChange::check(&self.node, request.into_inner()).await?;
        change.store(&self.node).await?;
        Ok(Response::new(PutPopulationResponse { id: change.id().0.into() }))
    }

    async fn list_populations(
        &self,
        request: Request<ListPopulationsRequest>,
    ) -> Result<Response<ListPopulationsResponse>, Status> {
        let ListPopulationsRequest { name, search, after, limit } = request.get_ref();
        // No tenant has the empty name, so only the operator lists them all.
        Grant::of(&request)?.check_name(name)?;
        let only = optional_name("name", name)?;
        let search = remark("search", search, MAX_SEARCH_BYTES)?;
        let after = optional_name("after", after)?;
        let pool = self.node.pool();
        let rows = populations::list(&pool, only.as_ref(), search, after.as_ref(), *limit).await;
        let rows = rows.map_err(Error::from)?;
        if let (Some(name), []) = (only, rows.as_slice()) {
            return Err(unknown(&name).into());
        }
        let populations = rows.into_iter().map(decode).collect::<Result<_, _>>();
        let populations = populations.map_err(Error::corrupt("population"))?;
        Ok(Response::new(ListPopulationsResponse { populations }))
    }

    async fn revoke_client(
        &self,
        request: Request<RevokeClientRequest>,
    ) -> Result<Response<RevokeClientResponse>, Status> {
        let RevokeClientRequest { population, subject, slot } = request.get_ref();
        let population = self.population(population).await?;
        let identity = match slot {
            Some(slot) => {
                let bound = slots::identity(&self.node.pool(), population.row, *slot).await;
                let unbound =
                    || Refusal::invalid(format!("no device on the roster has slot {slot}"));
                bound.map_err(Error::from)?.ok_or_else(unbound)?
            }
            None => population.secrets.identity(subject),
        };
        let had_joined = roster::revoke(&self.node, &population, identity).await?;
        tracing::info!(population = population.name, "a client was revoked");
        Ok(Response::new(RevokeClientResponse { had_joined }))
    }
}

fn decode(listed: Listed) -> Result<Population, prost::DecodeError> {
    Ok(Population {
        name: listed.name,
        id: listed.digest,
        population_descriptor: Some(Message::decode(&*listed.descriptor)?),
        settings: Some(Message::decode(&*listed.settings)?),
        roster: listed.size,
    })
}

//! `LinkService`: tries the way to each of a population's decryptors.

use std::iter;
use std::time::Duration;

use futures::future::join_all;
use heli_api::proto::link_service_server::LinkService;
use heli_api::proto::relay_service_client::RelayServiceClient;
use heli_api::proto::{CheckLinksRequest, CheckLinksResponse, Link, SignTimeRequest};
use heli_api::{Reason, Refusal, Role};
use heli_service::Population;
use tokio::time::timeout;
use tonic::{Request, Response, Status};

use crate::decryptors::Authorized;
use crate::kinds::Context;

const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct LinkHandler {
    pub(crate) context: Context,
}

#[tonic::async_trait]
impl LinkService for LinkHandler {
    async fn check_links(
        &self,
        request: Request<CheckLinksRequest>,
    ) -> Result<Response<CheckLinksResponse>, Status> {
        let Context { node, tasks, decryptors, .. } = &self.context;
        let population = tasks.owned_population(&request, &request.get_ref().population).await?;
        let channels = decryptors.channels(&population)?.into_iter();
        let outcomes =
            join_all(channels.map(|(role, channel)| self.ask_time(&population, role, channel)))
                .await;

        let mut links = Vec::new();
        for (endpoint, outcome) in iter::zip(node.decryptors(&population.settings), outcomes) {
            let link = Link { url: endpoint.url, ..Link::default() };
            links.push(match outcome {
                Ok(clock_difference) => Link { clock_difference, ..link },
                Err(Refusal { reason, message, .. }) => {
                    Link { reason: reason.into(), problem: message, ..link }
                }
            });
        }
        Ok(Response::new(CheckLinksResponse {
            links,
            client_certificate: decryptors.client_certificate(),
        }))
    }
}

impl LinkHandler {
    /// Returns how many seconds the decryptor is ahead. The call needs all that a release does, and changes nothing.
    async fn ask_time(
        &self,
        population: &Population,
        role: Role,
        channel: Authorized,
    ) -> Result<i64, Refusal> {
        let request = SignTimeRequest { population_id: population.id.0.into() };
        let answer = timeout(TIMEOUT, RelayServiceClient::new(channel).sign_time(request)).await;
        let answer =
            answer.map_err(|_| Refusal::new(Reason::Unavailable, "it gave no answer in time"))?;
        let signed = answer?.into_inner().time.unwrap_or_default();
        if !signed.is_from(role, &population.descriptor) {
            return Err(Refusal::new(
                Reason::InvalidSignature,
                "it does not sign with the population's key",
            ));
        }
        Ok((signed.time as i64).saturating_sub(self.context.node.now()))
    }
}

//! `OnboardingService`: applies to a decryptor for a population, on its owner's behalf.

use std::sync::Arc;

use heli_api::proto::onboarding_service_server::OnboardingService;
use heli_api::proto::*;
use heli_api::{Descriptor, Reason, Refusal, Role, call, name, required};
use heli_crypto::{Canonical, Digest};
use heli_service::{Error, Node, PopulationChange, token_hash};
use tonic::transport::Channel;
use tonic::{Request, Response, Status};
use zeroize::Zeroizing;

use crate::decryptors::from;

pub(crate) struct OnboardingHandler {
    pub(crate) node: Arc<Node>,
}

#[tonic::async_trait]
impl OnboardingService for OnboardingHandler {
    async fn fetch_terms(
        &self,
        request: Request<FetchTermsRequest>,
    ) -> Result<Response<FetchTermsResponse>, Status> {
        let Peer { url, tls_roots } = required("decryptor", request.into_inner().decryptor)?;
        let settings = PopulationSettings {
            decryptor_url: url,
            decryptor_tls_roots: tls_roots,
            ..Default::default()
        };
        let offer =
            call(self.connect(&settings)?, GetTermsRequest {}).await.map_err(from_decryptor)?;
        Ok(Response::new(FetchTermsResponse { offer: Some(offer) }))
    }

    async fn sign_up(
        &self,
        request: Request<SignUpRequest>,
    ) -> Result<Response<SignUpResponse>, Status> {
        let decision = self.apply(request.into_inner()).await?;
        Ok(Response::new(SignUpResponse { decision: Some(decision) }))
    }
}

impl OnboardingHandler {
    async fn apply(&self, request: SignUpRequest) -> Result<Decision, Error> {
        let SignUpRequest { name, population_descriptor, settings, invitation_code, note } =
            request;
        let descriptor = Descriptor::try_from(required(
            "population_descriptor",
            population_descriptor.clone(),
        )?)?;
        let mut settings = required("settings", settings)?;
        let token = self.release_token(descriptor.id());
        let put = |settings: &PopulationSettings| PutPopulationRequest {
            name: name.clone(),
            population_descriptor: population_descriptor.clone(),
            settings: Some(settings.clone()),
            release_tokens: vec![token.clone()],
        };
        // Whatever this server would refuse must show before the invitation is spent.
        PopulationChange::check(&self.node, put(&settings)).await?;
        let is_new = self.is_new(&name, descriptor.id()).await?;

        let application = PopulationApplication {
            name: name.clone(),
            population_descriptor: population_descriptor.clone(),
            quotas: Some(Allowance::of(&settings)),
            note,
            release_token_hash: token_hash(&token).0.into(),
        };
        let request = application.sign(invitation_code, &self.node.signing_key);
        let response = call(self.connect(&settings)?, request).await.map_err(from_decryptor)?;
        let decision = required("decision", response.decision)?;
        if is_new && decision.state() == ApplicationState::Accepted {
            // With the decryptor's quotas, this server takes no task whose rounds would be refused there.
            required("quotas", decision.quotas)?.apply_to(&mut settings);
            PopulationChange::check(&self.node, put(&settings)).await?.store(&self.node).await?;
        }
        Ok(decision)
    }

    /// Whether this server lacks the population. It refuses one whose name another has.
    async fn is_new(&self, population: &str, id: Digest) -> Result<bool, Error> {
        match self.node.populations.by_name(&name("name", population)?).await {
            Ok(known) if known.id == id => Ok(false),
            Ok(_) => {
                let message = format!("another population is named {population}");
                Err(Refusal::new(Reason::NameTaken, message).into())
            }
            Err(Error::Refused(refusal)) if refusal.reason == Reason::UnknownPopulation => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// The population's first release token. The decryptor gets only its hash.
    ///
    /// It is derived and not drawn, so an application that waits needs no state here, and a repeat is the same.
    fn release_token(&self, population: Digest) -> String {
        let seed = Canonical::new("first release token")
            .bytes(self.node.signing_key.as_bytes())
            .bytes(population);
        format!("heli_{}", Zeroizing::new(seed).digest())
    }

    fn connect(&self, settings: &PopulationSettings) -> Result<Channel, Refusal> {
        let channel = self.node.decryptors(settings)[0].channel();
        channel.map_err(|error| Refusal::invalid(format!("the decryptor: {error}")))
    }
}

fn from_decryptor(refusal: Refusal) -> Refusal {
    from(Role::Decryptor)(refusal.into())
}

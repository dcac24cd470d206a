//! The calls of the protocol one by one, for tests that bend them.

use ed25519_dalek::SigningKey;
use heli_api::proto::aggregator_service_client::AggregatorServiceClient;
use heli_api::proto::decryptor_service_client::DecryptorServiceClient;
use heli_api::proto::{self, EnrollRequest, EnrollResponse, RegisterRequest, RegisterResponse};
use heli_api::{Application, Refusal, ReleaseRequest, Role};

use super::{Service, World, name};

impl World {
    pub(crate) fn credential(&self, subject: &str, role: Role) -> String {
        self.issuer.credential(subject, &self.config.population.holder(role).audience)
    }

    /// Device `n` signs with a key made of that byte.
    pub(crate) fn application(
        &self,
        device: u8,
        role: Role,
        credential: &str,
    ) -> proto::Application {
        Application::sign(
            &SigningKey::from_bytes(&[device; 32]),
            role,
            self.config.population.id(),
            credential,
        )
    }

    pub(crate) fn honest(&self, subject: &str, device: u8, role: Role) -> proto::Application {
        self.application(device, role, &self.credential(subject, role))
    }

    pub(crate) async fn register(
        &self,
        application: proto::Application,
    ) -> Result<RegisterResponse, Refusal> {
        let request = RegisterRequest { application: Some(application) };
        Ok(DecryptorServiceClient::new(self.decryptor.channel())
            .register(request)
            .await?
            .into_inner())
    }

    pub(crate) async fn registered(&self, subject: &str, device: u8) -> RegisterResponse {
        self.register(self.honest(subject, device, Role::Decryptor)).await.unwrap()
    }

    pub(crate) async fn enroll(
        &self,
        application: proto::Application,
        registration: &RegisterResponse,
    ) -> Result<EnrollResponse, Refusal> {
        let RegisterResponse { ticket, identity_salt, .. } = registration.clone();
        let request = EnrollRequest { application: Some(application), ticket, identity_salt };
        Ok(AggregatorServiceClient::new(self.aggregator.channel())
            .enroll(request)
            .await?
            .into_inner())
    }

    /// What the aggregator's operator can sign, for any set.
    pub(crate) async fn release_request(
        &self,
        round: &str,
        slots: impl IntoIterator<Item = u32>,
    ) -> proto::ReleaseRequest {
        let request = ReleaseRequest {
            task: self.task().clone(),
            round: name(round),
            set: slots.into_iter().collect(),
        };
        request.sign(&self.aggregator.signing_key().await, self.config.population.id())
    }

    pub(crate) async fn release(
        &self,
        round: &str,
        slots: impl IntoIterator<Item = u32>,
    ) -> Result<Vec<u8>, Refusal> {
        self.decryptor.release(self.release_request(round, slots).await).await
    }
}

impl Service {
    pub(crate) async fn release(&self, request: proto::ReleaseRequest) -> Result<Vec<u8>, Refusal> {
        Ok(DecryptorServiceClient::new(self.channel()).release(request).await?.into_inner().release)
    }
}

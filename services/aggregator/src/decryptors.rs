//! The aggregator's calls to decryptors.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use heli_api::limits::MAX_ANSWER_BYTES;
use heli_api::proto::decryptor_service_client::DecryptorServiceClient;
use heli_api::proto::relay_service_client::RelayServiceClient;
use heli_api::proto::{CertificateState, ReleaseRequest, ReleaseResponse};
use heli_api::{Bearer, Handshake, Reason, Refusal, Role};
use heli_crypto::Digest;
use heli_service::{
    Background, Error, Node, Population, certificate_state, watch_client_certificate,
};
use moka::sync::Cache;
use prometheus::{IntCounter, IntCounterVec};
use prost::Message;
use tonic::Status;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Identity};

/// How long connections are shared. After that, a new token, address or certificate takes effect.
const CONNECTION_TIME: Duration = Duration::from_secs(5);
const CONNECTED_POPULATIONS: u64 = 1024;

pub(crate) type Authorized = InterceptedService<Channel, Bearer>;
pub(crate) type Client = DecryptorServiceClient<Authorized>;

/// Connects to the decryptors of any population, and counts the requests for releases.
pub(crate) struct Decryptors {
    node: Arc<Node>,
    /// The files of the client certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
    shared: Cache<Digest, Vec<(Role, Authorized)>>,
    requests: IntCounterVec,
    request_bytes: IntCounter,
}

impl Decryptors {
    pub(crate) fn new(
        node: Arc<Node>,
        cert: Option<PathBuf>,
        key: Option<PathBuf>,
        background: &Background,
    ) -> anyhow::Result<Self> {
        if cert.is_some() != key.is_some() {
            bail!("--tls-client-cert and --tls-client-key go together");
        }
        let requests = node.metrics.counter(
            "heli_release_requests_total",
            "Requests to decryptors.",
            &["reason"],
        );
        // Prometheus sees no increase in a series that starts at 1.
        for reason in Reason::all().map(Reason::name).chain([""]) {
            requests.with_label_values(&[reason]);
        }
        let request_bytes = (node.metrics)
            .counter(
                "heli_release_request_bytes_total",
                "The size of the requests to decryptors.",
                &[],
            )
            .with_label_values::<&str>(&[]);
        let identity = cert.zip(key);
        if let Some((cert, key)) = &identity {
            watch_client_certificate(cert, key, &node, background)
                .context("cannot use the client certificate")?;
        }
        let shared = Cache::builder().max_capacity(CONNECTED_POPULATIONS);
        let shared = shared.time_to_live(CONNECTION_TIME).build();
        Ok(Self { node, identity, shared, requests, request_bytes })
    }

    pub(crate) fn connect(&self, population: &Population) -> Result<Vec<(Role, Client)>, Error> {
        Ok(self
            .channels(population)?
            .into_iter()
            .map(|(role, channel)| {
                (role, Client::new(channel).max_decoding_message_size(MAX_ANSWER_BYTES))
            })
            .collect())
    }

    /// A client of each decryptor's `RelayService`, in order, by which devices' requests go on.
    pub(crate) fn relay_clients(
        &self,
        population: &Population,
    ) -> Result<Vec<(Role, RelayServiceClient<Authorized>)>, Error> {
        let channels = self.shared_channels(population)?.into_iter();
        Ok(channels.map(|(role, channel)| (role, RelayServiceClient::new(channel))).collect())
    }

    /// Connections that the calls of a few seconds share, for calls that come with every device.
    pub(crate) fn shared_channels(
        &self,
        population: &Population,
    ) -> Result<Vec<(Role, Authorized)>, Error> {
        if let Some(channels) = self.shared.get(&population.id) {
            return Ok(channels);
        }
        let channels = self.channels(population)?;
        self.shared.insert(population.id, channels.clone());
        Ok(channels)
    }

    /// New connections each time: calls are rare, and so always use today's certificate.
    pub(crate) fn channels(
        &self,
        population: &Population,
    ) -> Result<Vec<(Role, Authorized)>, Error> {
        let identity = self.identity().map_err(|error| Error::Internal(format!("{error:#}")))?;
        let endpoints = self.node.decryptors(&population.settings);
        let tokens = population.release_tokens()?;
        let mut clients = Vec::new();
        for ((role, endpoint), token) in
            population.descriptor.decryptors().zip(endpoints).zip(&*tokens)
        {
            let channel =
                endpoint.channel_with(Handshake { identity: identity.clone(), name: None });
            let channel =
                channel.map_err(|error| Error::Internal(format!("the {role}: {error}")))?;
            clients.push((role, InterceptedService::new(channel, Bearer::new(token)?)));
        }
        Ok(clients)
    }

    pub(crate) async fn release(
        &self,
        (role, mut client): (Role, Client),
        request: ReleaseRequest,
    ) -> Result<ReleaseResponse, Refusal> {
        self.request_bytes.inc_by(request.encoded_len() as u64);
        let answer = client.release(request).await.map_err(from(role));
        let reason = answer.as_ref().map_or_else(|refusal| refusal.reason.name(), |_| "");
        self.requests.with_label_values(&[reason]).inc();
        Ok(answer?.into_inner())
    }

    /// The state of the certificate that decryptors are shown, if there is one.
    pub(crate) fn client_certificate(&self) -> Option<CertificateState> {
        self.identity.as_ref().map(|(cert, key)| certificate_state(cert, key))
    }

    fn identity(&self) -> anyhow::Result<Option<Identity>> {
        let read = |path: &PathBuf| {
            heli_api::read_settings_file(path)
                .with_context(|| format!("cannot read {}", path.display()))
        };
        self.identity
            .as_ref()
            .map(|(cert, key)| Ok(Identity::from_pem(read(cert)?, read(key)?)))
            .transpose()
    }
}

/// For `map_err`, so that the task's owner sees who refused.
pub(crate) fn from(role: Role) -> impl Fn(Status) -> Refusal {
    move |status| {
        let refusal = Refusal::from(status);
        Refusal { message: format!("from the {role}: {}", refusal.message), ..refusal }
    }
}

/// For `map_err`, when a call to a decryptor on behalf of devices fails. That is never a device's
/// fault, so the cause goes to the log, and the device is told to try again.
pub(crate) fn failure(population: &Population, role: Role) -> impl Fn(Status) -> Refusal {
    move |status| {
        let error = Refusal::from(status).to_string();
        tracing::warn!(population = population.name, %role, error, "cannot use a decryptor");
        Refusal::new(Reason::Unavailable, format!("the aggregator cannot use the {role} just now"))
            .retry_after(Duration::from_secs(5))
    }
}

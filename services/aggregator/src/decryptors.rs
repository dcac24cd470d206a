//! The aggregator's calls to decryptors.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use heli_api::proto::decryptor_service_client::DecryptorServiceClient;
use heli_api::{Bearer, Handshake, Reason, Refusal, ReleaseRequest};
use heli_service::{Error, Node, Population, check_key_pair};
use prometheus::{IntCounter, IntCounterVec};
use prost::Message;
use tonic::transport::Identity;

pub(crate) struct Decryptors {
    node: Arc<Node>,
    /// The files of the client certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
    requests: IntCounterVec,
    request_bytes: IntCounter,
}

impl Decryptors {
    pub(crate) fn new(
        node: Arc<Node>,
        cert: Option<PathBuf>,
        key: Option<PathBuf>,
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
            check_key_pair(cert, key).context("cannot use the client certificate")?;
        }
        Ok(Self { node, identity, requests, request_bytes })
    }

    /// Each request has a connection of its own: they are rare, and so always use today's certificate.
    pub(crate) async fn release(
        &self,
        population: &Population,
        request: ReleaseRequest,
    ) -> Result<Vec<u8>, Error> {
        let identity = self.identity().map_err(|error| Error::Internal(format!("{error:#}")))?;
        let handshake = Handshake { identity, name: None };
        let channel = self.node.decryptor(&population.settings).channel_with(handshake);
        let channel =
            channel.map_err(|error| Error::Internal(format!("the decryptor: {error}")))?;
        let mut client = DecryptorServiceClient::with_interceptor(
            channel,
            Bearer::new(&population.release_token()?)?,
        );

        let message = request.sign(&self.node.signing_key, population.id);
        self.request_bytes.inc_by(message.encoded_len() as u64);
        let answer = client.release(message).await.map_err(Refusal::from);
        self.requests
            .with_label_values(&[answer
                .as_ref()
                .map_or_else(|refusal| refusal.reason.name(), |_| "")])
            .inc();
        match answer {
            Ok(response) => Ok(response.into_inner().release),
            Err(refusal) => Err(Refusal {
                message: format!("from the decryptor: {}", refusal.message),
                ..refusal
            }
            .into()),
        }
    }

    fn identity(&self) -> anyhow::Result<Option<Identity>> {
        let read = |path: &PathBuf| {
            fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        self.identity
            .as_ref()
            .map(|(cert, key)| Ok(Identity::from_pem(read(cert)?, read(key)?)))
            .transpose()
    }
}

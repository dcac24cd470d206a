//! The server's certificate, read again whenever its files change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, bail};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::sync::watch;
use zeroize::Zeroizing;

use super::expiry::Expiry;
use crate::certificate::certificates;
use crate::{Background, Config, Error, Link, Node};

/// Polling also follows the swapped symbolic links with which Kubernetes updates a Secret.
const POLL: Duration = Duration::from_secs(2);

/// The config for the next handshake.
pub(super) type Current = watch::Receiver<Arc<ServerConfig>>;

pub(super) struct Tls(Option<Current>);

impl Tls {
    pub(super) fn load(
        node: &Arc<Node>,
        client_roots: Option<PathBuf>,
        background: &Background,
    ) -> anyhow::Result<Self> {
        let config = &node.config;
        if client_roots.is_some() && config.allows_plaintext(Link::Grpc) {
            bail!("mutual TLS cannot be combined with plain-text gRPC");
        }
        let paths = match (config.tls_cert.clone(), config.tls_key.clone()) {
            (Some(cert), Some(key)) => Paths { cert, key, client_roots },
            (None, None) => return Ok(Self(None)),
            _ => bail!("--tls-cert and --tls-key go together"),
        };
        let files = paths.read()?;
        let (sender, current) =
            watch::channel(files.server_config().context("cannot use the TLS settings")?);

        let in_use = Mutex::new(files);
        watch_files("watching the certificate", node, background, move |node| {
            let mut in_use = in_use.lock().unwrap_or_else(PoisonError::into_inner);
            let reloaded = reload(&paths, &mut in_use, &sender, node);
            let reported = in_use.expiry()?.report("server", node);
            reloaded.and(reported)
        });
        Ok(Self(Some(current)))
    }

    /// `None` for plain text.
    pub(super) fn for_link(&self, config: &Config, link: Link) -> anyhow::Result<Option<Current>> {
        if config.allows_plaintext(link) {
            return Ok(None);
        }
        let link = if link == Link::Metrics { "metrics" } else { "grpc" };
        self.0
            .clone()
            .map(Some)
            .with_context(|| format!("set --tls-cert and --tls-key, or pass --plaintext {link}"))
    }
}

/// Puts the files in use if they have changed. If they are no good, the old ones stay.
fn reload(
    paths: &Paths,
    in_use: &mut Files,
    sender: &watch::Sender<Arc<ServerConfig>>,
    node: &Node,
) -> anyhow::Result<()> {
    let files = paths.read()?;
    if files == *in_use {
        return Ok(());
    }
    // A new certificate beside the old key fails here.
    let config = files.server_config()?;
    if files.expiry()?.has_passed(node) && !in_use.expiry()?.has_passed(node) {
        bail!("the new certificate has expired, so the old one stays in use");
    }
    sender.send_replace(config);
    *in_use = files;
    tracing::info!("loaded a new certificate");
    Ok(())
}

fn watch_files(
    name: &'static str,
    node: &Arc<Node>,
    background: &Background,
    look: impl Fn(&Node) -> anyhow::Result<()> + Send + 'static,
) {
    let node = node.clone();
    background.repeat(name, POLL, move || {
        std::future::ready(look(&node).map_err(|error| Error::Internal(format!("{error:#}"))))
    });
}

struct Paths {
    cert: PathBuf,
    key: PathBuf,
    client_roots: Option<PathBuf>,
}

impl Paths {
    fn read(&self) -> anyhow::Result<Files> {
        let read = |path: &Path| {
            heli_api::read_settings_file(path)
                .map(String::into_bytes)
                .with_context(|| format!("cannot read {}", path.display()))
        };
        let client_roots = self.client_roots.as_deref().map(read).transpose()?;
        Ok(Files { cert: read(&self.cert)?, key: read(&self.key)?.into(), client_roots })
    }
}

#[derive(PartialEq)]
struct Files {
    cert: Vec<u8>,
    key: Zeroizing<Vec<u8>>,
    client_roots: Option<Vec<u8>>,
}

impl Files {
    fn expiry(&self) -> anyhow::Result<Expiry> {
        Expiry::of(&self.cert)
    }

    fn server_config(&self) -> anyhow::Result<Arc<ServerConfig>> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let clients = match &self.client_roots {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(pem)?);
                // Devices share the port and have no certificate, so each call decides if it needs one.
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .allow_unauthenticated()
                    .build()
                    .context("the client roots")?
            }
        };
        // The parser's error can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .ok()
            .context("the key file holds no PEM private key")?;
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(certificates(&self.cert)?, key);
        let mut config = config.context("the certificate and the key are not a pair")?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config))
    }
}

/// Checks that two PEM files are a certificate and its key, and from then on watches for its end.
pub fn watch_client_certificate(
    cert: &Path,
    key: &Path,
    node: &Arc<Node>,
    background: &Background,
) -> anyhow::Result<()> {
    let paths = Paths { cert: cert.into(), key: key.into(), client_roots: None };
    paths.read()?.server_config()?;
    watch_files("watching the client certificate", node, background, move |node| {
        paths.read()?.expiry()?.report("client", node)
    });
    Ok(())
}

//! Accepts connections, up to a limit, and runs their TLS handshakes side by side.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use super::origin::{is_proxy, subscriber};
use super::tls::Current;
use crate::capacity::{Capacity, Portion};
use crate::config::Network;
use crate::metrics::ListenerMetrics;
use crate::{Background, Link, Node};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often the log says that connections are being refused.
const WARNING_PAUSE: Duration = Duration::from_secs(60);
/// The files left for the database, the other listeners, certificates and the mark.
const SPARE_FILES: u64 = 256;
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 22;

/// Who is at the other end. It is in a release's extensions.
#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub address: SocketAddr,
    /// Whether the peer has shown a certificate that the client roots vouch for.
    pub is_certified: bool,
    /// Whether it came without TLS to an address that has it, which only gRPC-Web and the console may do.
    pub is_web_only: bool,
}

pub(super) struct Listener {
    pub(super) address: SocketAddr,
    connections: mpsc::Receiver<Connection>,
}

impl Listener {
    /// `name` is its label in metrics.
    pub(super) async fn bind(
        name: &'static str,
        address: SocketAddr,
        link: Link,
        tls: Option<Current>,
        node: &Node,
        background: &Background,
    ) -> anyhow::Result<Self> {
        let socket = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let address = socket.local_addr()?;
        let (ready, connections) = mpsc::channel(64);
        let metrics = Arc::new(node.metrics.listener(name));
        let limit = limit_within_files(node.config.max_connections.get().into())?;
        let acceptor = Acceptor {
            name,
            link,
            tls,
            takes_plain_web: link == Link::Grpc
                && [Link::Web, Link::Console]
                    .into_iter()
                    .any(|link| node.config.allows_plaintext(link)),
            places: Capacity::new(limit as usize, metrics.open.clone(), metrics.fill.clone()),
            proxies: node.config.trusted_proxies.clone(),
            metrics,
            ready,
        };
        background.spawn_until_stop(acceptor.run(socket));
        Ok(Self { address, connections })
    }

    pub(super) async fn next(&mut self) -> Option<Connection> {
        self.connections.recv().await
    }
}

/// Raises the process's limit on open files as far as `wanted` connections need, and returns how
/// many fit. At that limit, probes and certificate reloads would fail too.
fn limit_within_files(wanted: u64) -> nix::Result<u64> {
    let (mut files, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let needed = (wanted + SPARE_FILES).min(most_files);
    if files < needed && setrlimit(Resource::RLIMIT_NOFILE, needed, most_files).is_ok() {
        files = needed;
    }
    let limit = wanted.min(files.saturating_sub(SPARE_FILES).max(files / 2));
    if limit < wanted {
        tracing::warn!(files, limit, "the limit on open files allows fewer than max_connections");
    }
    Ok(limit)
}

struct Acceptor {
    name: &'static str,
    link: Link,
    tls: Option<Current>,
    takes_plain_web: bool,
    places: Arc<Capacity<IpAddr>>,
    proxies: Vec<Network>,
    metrics: Arc<ListenerMetrics>,
    ready: mpsc::Sender<Connection>,
}

impl Acceptor {
    async fn run(self, socket: TcpListener) {
        let mut warned_at: Option<Instant> = None;
        loop {
            let (stream, address) = match socket.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(250)).await;
                    continue;
                }
            };
            // A proxy speaks for many, so it has no share of its own.
            let holder = (!is_proxy(address.ip(), &self.proxies)).then(|| subscriber(address.ip()));
            if let Some(place) = self.places.take(holder, 1) {
                tokio::spawn(self.shake_hands(stream, address, place));
                continue;
            }
            // The connection is closed before it costs a handshake.
            self.metrics.refused.inc();
            if warned_at.is_none_or(|at| at.elapsed() > WARNING_PAUSE) {
                tracing::warn!(
                    listener = self.name,
                    "refusing connections: max_connections, or one address's share of it, is in use"
                );
                warned_at = Some(Instant::now());
            }
        }
    }

    fn shake_hands(
        &self,
        stream: TcpStream,
        address: SocketAddr,
        place: Portion<IpAddr>,
    ) -> impl Future<Output = ()> + use<> {
        let tls = self.tls.as_ref().map(|tls| acceptor(tls, self.link));
        let metrics = self.metrics.clone();
        let ready = self.ready.clone();
        let takes_plain_web = self.takes_plain_web;
        async move {
            let opening =
                Connection::open(stream, address, tls, takes_plain_web, place, metrics.clone());
            let opened = timeout(HANDSHAKE_TIMEOUT, opening).await;
            match opened.unwrap_or(Err(io::ErrorKind::TimedOut.into())) {
                Ok(connection) => drop(ready.send(connection).await),
                Err(error) => {
                    metrics.failed_handshakes.inc();
                    tracing::debug!(%error, "a handshake failed");
                }
            }
        }
    }
}

fn acceptor(tls: &Current, link: Link) -> TlsAcceptor {
    let mut config = tls.borrow().clone();
    if link == Link::Metrics {
        Arc::make_mut(&mut config).alpn_protocols = vec![b"http/1.1".into()];
    }
    config.into()
}

async fn begins_tls(stream: &TcpStream) -> io::Result<bool> {
    let mut first = [0];
    stream.peek(&mut first).await?;
    Ok(first == [TLS_HANDSHAKE])
}

pub(super) struct Connection {
    stream: Either<TcpStream, TlsStream<TcpStream>>,
    pub(super) peer: Peer,
    pub(super) metrics: Arc<ListenerMetrics>,
    _place: Portion<IpAddr>,
}

impl Connection {
    async fn open(
        stream: TcpStream,
        address: SocketAddr,
        tls: Option<TlsAcceptor>,
        takes_plain_web: bool,
        place: Portion<IpAddr>,
        metrics: Arc<ListenerMetrics>,
    ) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let is_web_only = tls.is_some() && takes_plain_web && !begins_tls(&stream).await?;
        let stream = match tls.filter(|_| !is_web_only) {
            None => Either::Left(stream),
            Some(tls) => Either::Right(tls.accept(stream).await?),
        };
        let is_certified =
            matches!(&stream, Either::Right(tls) if tls.get_ref().1.peer_certificates().is_some());
        Ok(Self {
            stream,
            peer: Peer { address, is_certified, is_web_only },
            metrics,
            _place: place,
        })
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

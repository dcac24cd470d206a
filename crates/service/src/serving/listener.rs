//! Accepts connections, up to a limit, and runs their TLS handshakes side by side.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::Context as _;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use super::tls::Current;
use crate::{Background, Config, Link};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Who is at the other end. It is in a release's extensions.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: SocketAddr,
    /// It has shown a certificate, and the client roots vouch for it.
    pub is_certified: bool,
}

pub(super) struct Listener {
    pub(super) address: SocketAddr,
    connections: mpsc::Receiver<Connection>,
}

impl Listener {
    pub(super) async fn bind(
        address: SocketAddr,
        link: Link,
        tls: Option<Current>,
        config: &Config,
        background: &Background,
    ) -> anyhow::Result<Self> {
        let socket = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let (address, (ready, connections)) = (socket.local_addr()?, mpsc::channel(64));
        let places = Arc::new(Semaphore::new(config.max_connections.get() as usize));
        background.spawn_until_stop(accept(socket, link, tls, places, ready));
        Ok(Self { address, connections })
    }

    pub(super) async fn next(&mut self) -> Option<Connection> {
        self.connections.recv().await
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let Some(connection) = self.next().await else {
            return std::future::pending().await;
        };
        let address = connection.peer.address;
        (connection, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}

async fn accept(
    socket: TcpListener,
    link: Link,
    tls: Option<Current>,
    places: Arc<Semaphore>,
    ready: mpsc::Sender<Connection>,
) {
    loop {
        let (stream, address) = match socket.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        // Past the limit, the connection is closed before it costs a handshake.
        let Ok(place) = places.clone().try_acquire_owned() else { continue };
        let (acceptor, ready) = (tls.as_ref().map(|tls| acceptor(tls, link)), ready.clone());
        tokio::spawn(async move {
            match timeout(HANDSHAKE_TIMEOUT, Connection::open(stream, address, acceptor, place))
                .await
            {
                Ok(Ok(connection)) => drop(ready.send(connection).await),
                Ok(Err(error)) => tracing::debug!(%error, "a handshake failed"),
                Err(_) => tracing::debug!("a handshake timed out"),
            }
        });
    }
}

fn acceptor(tls: &Current, link: Link) -> TlsAcceptor {
    let mut config = tls.borrow().clone();
    if link == Link::Metrics {
        Arc::make_mut(&mut config).alpn_protocols = vec![b"http/1.1".into()];
    }
    config.into()
}

pub(super) struct Connection {
    stream: Either<TcpStream, TlsStream<TcpStream>>,
    pub(super) peer: Peer,
    _place: OwnedSemaphorePermit,
}

impl Connection {
    async fn open(
        stream: TcpStream,
        address: SocketAddr,
        tls: Option<TlsAcceptor>,
        place: OwnedSemaphorePermit,
    ) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let stream = match tls {
            None => Either::Left(stream),
            Some(tls) => Either::Right(tls.accept(stream).await?),
        };
        let is_certified =
            matches!(&stream, Either::Right(tls) if tls.get_ref().1.peer_certificates().is_some());
        Ok(Self { stream, peer: Peer { address, is_certified }, _place: place })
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

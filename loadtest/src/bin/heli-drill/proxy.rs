//! A TCP load balancer whose connections can be cut.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures::future::BoxFuture;
use rand::seq::SliceRandom;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Asked before any bytes go from a server to its client. If it says yes, they never do.
pub(crate) type Tripwire = Arc<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    backends: watch::Sender<Vec<SocketAddr>>,
    tripwire: watch::Sender<Option<Tripwire>>,
    cuts: watch::Sender<()>,
}

impl Proxy {
    pub(crate) async fn start(backends: Vec<SocketAddr>) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (backends, tripwire, cuts) =
            (watch::Sender::new(backends), watch::Sender::new(None), watch::Sender::new(()));
        let proxy = Self { address: listener.local_addr()?, backends, tripwire, cuts };
        let accepting = proxy.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(accepting.clone().carry(client));
            }
        });
        Ok(proxy)
    }

    pub(crate) fn set_backends(&self, backends: Vec<SocketAddr>) {
        self.backends.send_replace(backends);
    }

    pub(crate) fn cut(&self) {
        self.cuts.send_replace(());
    }

    /// Returns once `tripwire` has cut every connection.
    pub(crate) async fn cut_when(&self, tripwire: Tripwire) {
        let mut cuts = self.cuts.subscribe();
        self.tripwire.send_replace(Some(tripwire));
        let _ = cuts.changed().await;
        self.tripwire.send_replace(None);
    }

    async fn carry(self, mut client: TcpStream) -> io::Result<()> {
        let mut cuts = self.cuts.subscribe();
        let backend = self.backends.borrow().choose(&mut rand::thread_rng()).copied();
        let mut server = TcpStream::connect(backend.ok_or(io::ErrorKind::NotConnected)?).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
            (client.split(), server.split());

        let answers = async {
            let mut buffer = vec![0; 16 << 10];
            while let length @ 1.. = from_server.read(&mut buffer).await? {
                let tripwire = self.tripwire.borrow().clone();
                if let Some(is_tripped) = tripwire
                    && is_tripped().await
                {
                    self.cut();
                    break;
                }
                to_client.write_all(&buffer[..length]).await?;
            }
            Ok(())
        };
        tokio::select! {
            _ = cuts.changed() => Ok(()),
            requests = tokio::io::copy(&mut from_client, &mut to_server) => requests.map(drop),
            answers = answers => answers,
        }
    }
}

//! Runs a service: gRPC with health and reflection, background tasks, and an orderly stop.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context;
use heli_api::proto::FILE_DESCRIPTOR_SET;
use heli_api::proto::population_service_server::PopulationServiceServer;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tracing_subscriber::EnvFilter;

use crate::admin::Admin;
use crate::{Config, Node};

/// A service's background work.
#[derive(Clone, Default)]
pub struct Background {
    tracker: TaskTracker,
    stopping: CancellationToken,
}

impl Background {
    /// Work that a stop waits for.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(work);
    }

    /// Work that a stop abandons, because any replica can take it up from the database.
    pub fn spawn_until_stop(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }
}

/// A service that is running.
pub struct Server {
    address: SocketAddr,
    node: Arc<Node>,
    background: Background,
    serving: JoinHandle<Result<(), tonic::transport::Error>>,
}

impl Server {
    /// Serves `routes`, with administration, health and reflection.
    pub async fn start(
        node: Arc<Node>,
        config: &Config,
        routes: Routes,
        background: Background,
    ) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(config.listen)
            .await
            .with_context(|| format!("cannot listen on {}", config.listen))?;
        let address = listener.local_addr()?;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = routes
            .add_service(PopulationServiceServer::new(Admin(node.clone())))
            .add_service(tonic_health::server::health_reporter().1)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let serving =
            tonic::transport::Server::builder().add_routes(routes).serve_with_incoming_shutdown(
                TcpIncoming::from(listener).with_nodelay(Some(true)),
                background.stopping.clone().cancelled_owned(),
            );
        Ok(Self { address, node, background, serving: tokio::spawn(serving) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Takes no more calls, and finishes those in progress.
    pub async fn stop(self) -> anyhow::Result<()> {
        self.background.stopping.cancel();
        self.serving.await??;
        self.background.tracker.close();
        self.background.tracker.wait().await;
        self.node.pool.close().await;
        Ok(())
    }

    /// The life of a service's process: sets up logging, starts, and serves until a signal.
    pub async fn run(start: impl Future<Output = anyhow::Result<Self>>) -> anyhow::Result<()> {
        let filter =
            EnvFilter::try_from_env("HELI_LOG").unwrap_or_else(|_| "info,sqlx=warn".into());
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
        logs.with_ansi(io::stderr().is_terminal()).init();

        let server = start.await?;
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        // Whoever asked for port 0 reads this line.
        println!("listening on {}", server.address);
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        server.stop().await
    }
}

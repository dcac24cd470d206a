//! Runs a service: its listeners, its readiness, and an orderly stop.

mod activity;
mod authentication;
mod expiry;
mod filter;
mod grpc;
mod listener;
mod monitoring;
mod origin;
mod pages;
mod readiness;
mod reading;
mod recording;
mod shedding;
mod tls;
mod web;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heli_api::methods::METHODS;
use heli_api::proto::change_service_server::ChangeServiceServer;
use heli_api::proto::checkup_service_server::CheckupServiceServer;
use heli_api::proto::population_service_server::PopulationServiceServer;
use heli_api::proto::token_service_server::TokenServiceServer;
use heli_api::proto::{ERROR_DESCRIPTOR_SET, FILE_DESCRIPTOR_SET};
use tokio::time::{sleep, timeout};
use tonic::service::Routes;
use tonic_reflection::server::Builder as Reflection;

use self::filter::{Offer, RequestFilter};
use self::listener::Listener;
pub use self::origin::Origin;
pub use self::pages::Loopback;
use self::pages::Pages;
use self::readiness::Readiness;
pub use self::shedding::Shedder;
use self::tls::Tls;
pub use self::tls::watch_client_certificate;
use crate::admin::AdminHandler;
use crate::{Background, Link, Node};

/// Under the 30 s after which Kubernetes sends SIGKILL.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

type Response = axum::http::Response<tonic::body::Body>;

/// The gRPC services that are one server's own.
pub struct Services {
    /// The services on the main address.
    pub public: Routes,
    /// What turns calls away, for the method of `public` that takes the load.
    pub shedder: Option<Shedder>,
    /// Adds its own administration to `Routes`, which may be `public`.
    pub admin: Box<dyn FnOnce(Routes) -> Routes + Send>,
    /// The console and any other pages, which are served beside the administration.
    pub pages: axum::Router,
    /// The PEM certificates that vouch for clients who show one.
    pub client_roots: Option<PathBuf>,
}

/// A service that is running.
pub struct Server {
    /// The main address.
    pub address: SocketAddr,
    /// The address for administration, if there is one.
    pub admin_address: Option<SocketAddr>,
    /// The address for metrics and probes, if there is one.
    pub metrics_address: Option<SocketAddr>,
    node: Arc<Node>,
    readiness: Arc<Readiness>,
    background: Background,
}

impl Server {
    /// Binds the addresses, and starts to serve.
    pub async fn start(
        node: Arc<Node>,
        services: Services,
        background: Background,
    ) -> anyhow::Result<Self> {
        let config = &node.config;
        let needs_certificate = services.client_roots.is_some();
        let tls = Tls::load(&node, services.client_roots, &background)?;
        let for_grpc = tls.for_link(config, Link::Grpc)?;
        let for_metrics = config
            .metrics_listen
            .map(|_| tls.for_link(config, Link::Metrics))
            .transpose()?
            .flatten();
        let listen =
            |name, address, link, tls| Listener::bind(name, address, link, tls, &node, &background);
        let public = listen("public", config.listen, Link::Grpc, for_grpc.clone()).await?;
        let mut admin = None;
        let mut metrics = None;
        if let Some(address) = config.admin_listen {
            admin = Some(listen("admin", address, Link::Grpc, for_grpc).await?);
        }
        if let Some(address) = config.metrics_listen {
            metrics = Some(listen("metrics", address, Link::Metrics, for_metrics).await?);
        }

        let server = Self {
            address: public.address,
            admin_address: admin.as_ref().map(|listener| listener.address),
            metrics_address: metrics.as_ref().map(|listener| listener.address),
            readiness: Readiness::watch(&node, &background).await,
            node,
            background,
        };
        let with_admin = |routes| {
            let admin = AdminHandler { node: server.node.clone() };
            (services.admin)(routes)
                .add_service(PopulationServiceServer::new(admin.clone()))
                .add_service(ChangeServiceServer::new(admin.clone()))
                .add_service(CheckupServiceServer::new(admin.clone()))
                .add_service(TokenServiceServer::new(admin))
        };
        let offered = METHODS.iter().filter(|method| method.is_offered_by(server.node.role));
        let mut offer = Offer {
            routes: services.public,
            methods: offered.collect(),
            shedder: services.shedder,
            needs_certificate,
        };
        let mut pages = Some(services.pages);
        match admin {
            Some(admin) => {
                let methods =
                    offer.methods.extract_if(.., |method| method.is_administration()).collect();
                let routes = with_admin(Routes::default());
                server.serve_grpc(
                    admin,
                    Offer { routes, methods, shedder: None, needs_certificate },
                    pages.take(),
                )?;
            }
            None => offer.routes = with_admin(offer.routes),
        }
        server.serve_grpc(public, offer, pages)?;
        if let Some(listener) = metrics {
            monitoring::serve(listener, &server.node, &server.readiness, &server.background);
        }
        Ok(server)
    }

    /// Serves `offer`, with health checks, reflection and any `pages` beside it.
    fn serve_grpc(
        &self,
        listener: Listener,
        mut offer: Offer,
        pages: Option<axum::Router>,
    ) -> anyhow::Result<()> {
        let services = BTreeSet::from_iter(offer.methods.iter().map(|method| method.service));
        let reflection = || {
            let mut builder = Reflection::configure()
                .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(ERROR_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
            for service in &services {
                builder = builder.with_service_name(*service);
            }
            builder.with_service_name("grpc.health.v1.Health")
        };
        offer.routes = (offer.routes)
            .add_service(self.readiness.health_service())
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let filter = RequestFilter::new(offer, &self.node, &self.background);
        let pages = pages.map(|pages| Pages::new(pages, filter.clone()));
        grpc::serve(listener, filter, pages, &self.background);
        Ok(())
    }

    /// Stops being ready, then takes no more calls, and finishes those in progress.
    pub async fn stop(self) {
        self.readiness.drain().await;
        sleep(Duration::from_secs(self.node.config.shutdown_delay.0)).await;
        self.background.stopping.cancel();
        let drained = timeout(DRAIN_TIMEOUT, async {
            self.background.finished().await;
            self.node.pool().close().await;
        });
        if drained.await.is_ok() {
            tracing::info!("stopped");
        } else {
            tracing::warn!("stopping with calls unfinished, which their clients will send again");
        }
    }
}

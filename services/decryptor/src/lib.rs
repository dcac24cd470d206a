//! Heli's light server. It gives each client a key share once, and gives the aggregator one mask
//! for each round that meets its policy. It never sees a report.
//!
//! `docs/decryptor-code.md` lists the files on which privacy rests, in reading order.
//!
//! This library is internal to Heli and has no stable API.

mod caller;
mod console;
mod exact_sets;
mod intake;
mod kinds;
mod late_parts;
mod ledger;
mod policy;
mod receipts;
mod recovery;
mod register;
mod relay;
mod release;
mod store;
mod witness;

use std::path::PathBuf;
use std::sync::Arc;

use heli_api::Role;
use heli_api::limits::MAX_RELEASE_BYTES;
use heli_api::proto::decryptor_service_server::{DecryptorService, DecryptorServiceServer};
use heli_api::proto::gate_service_server::GateServiceServer;
use heli_api::proto::intake_service_server::IntakeServiceServer;
use heli_api::proto::ledger_service_server::LedgerServiceServer;
use heli_api::proto::relay_service_server::RelayServiceServer;
use heli_api::proto::sign_up_service_server::SignUpServiceServer;
use heli_api::proto::{
    CheckReceiptRequest, CheckReceiptResponse, CountersignRequest, CountersignResponse,
    LinkUploadRequest, LinkUploadResponse, RegisterRequest, RegisterResponse, ReleaseRequest,
    ReleaseResponse,
};
use heli_service::journal::Loss;
use heli_service::streams::StreamHandler;
use heli_service::{
    Background, Clock, CohortKeyIssuer, Config, Node, Roster, Route, Server, Service, Services,
};
use sqlx::PgConnection;
use sqlx::migrate::Migrator;
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use crate::caller::population_of;
use crate::intake::{IntakeHandler, SignUpHandler};
use crate::kinds::stream::GateHandler;
use crate::ledger::LedgerHandler;
use crate::relay::RelayHandler;
use crate::release::Releaser;

/// The decryptor's settings.
#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    common: Config,

    /// Take release requests only over mutual TLS, from clients whom these PEM certificates vouch for
    #[arg(long, env = "HELI_TLS_CLIENT_ROOTS", value_name = "FILE")]
    tls_client_roots: Option<PathBuf>,
}

impl Service for Settings {
    const ROLE: Role = Role::Decryptor;
    const ABOUT: &str = "Heli's light server: registers clients, and releases one mask a round";
    const DEFAULT_LISTEN: &str = "127.0.0.1:7500";

    fn migrations() -> &'static Migrator {
        static MIGRATIONS: Migrator = sqlx::migrate!();
        &MIGRATIONS
    }

    fn common(&self) -> &Config {
        &self.common
    }

    async fn start(&self, clock: Clock) -> anyhow::Result<Server> {
        let node = self.start_node(clock).await?;
        let background = Background::new(node.database.clone());
        let roster = Arc::new(Roster::spawn(&node, &background));
        let relay = RelayHandler { node: node.clone(), roster: roster.clone() };
        let decryptor =
            DecryptorHandler { node: node.clone(), roster, releaser: Releaser::new(node.clone()) };
        let gate = GateHandler { node: node.clone() };
        let intake = IntakeServiceServer::new(IntakeHandler { node: node.clone() });
        let ledger = LedgerServiceServer::new(LedgerHandler { node: node.clone() });
        let services = Services {
            public: Routes::new(
                DecryptorServiceServer::new(decryptor).max_decoding_message_size(MAX_RELEASE_BYTES),
            )
            .add_service(GateServiceServer::new(gate).max_decoding_message_size(MAX_RELEASE_BYTES))
            .add_service(
                RelayServiceServer::new(relay).max_decoding_message_size(MAX_RELEASE_BYTES),
            )
            .add_service(StreamHandler::service(&node, &background))
            .add_service(SignUpServiceServer::new(SignUpHandler::spawn(node.clone(), &background)))
            .add_service(CohortKeyIssuer::service(node.clone())),
            shedder: None,
            admin: Box::new(|routes| routes.add_service(intake).add_service(ledger)),
            pages: console::pages(),
            client_roots: self.tls_client_roots.clone(),
        };
        Server::start(node, services, background).await
    }

    async fn recover(db: &mut PgConnection, loss: &Loss) -> anyhow::Result<String> {
        Ok(recovery::make_up_for(db, loss).await?)
    }
}

struct DecryptorHandler {
    node: Arc<Node>,
    roster: Arc<Roster>,
    releaser: Releaser,
}

#[tonic::async_trait]
impl DecryptorService for DecryptorHandler {
    async fn register(
        &self,
        request: Request<RegisterRequest>,
    ) -> Result<Response<RegisterResponse>, Status> {
        let request = request.into_inner();
        Ok(Response::new(
            register::register(&self.node, &self.roster, request, Route::Direct).await?,
        ))
    }

    async fn release(
        &self,
        request: Request<ReleaseRequest>,
    ) -> Result<Response<ReleaseResponse>, Status> {
        let population =
            population_of(&self.node, &request, &request.get_ref().population_id).await?;
        Ok(Response::new(self.releaser.release(population, request.into_inner()).await?))
    }

    async fn link_upload(
        &self,
        request: Request<LinkUploadRequest>,
    ) -> Result<Response<LinkUploadResponse>, Status> {
        let population =
            population_of(&self.node, &request, &request.get_ref().population_id).await?;
        let answer = kinds::lattice::link_upload(&self.node, &population, request.into_inner());
        Ok(Response::new(answer.await?))
    }

    async fn check_receipt(
        &self,
        request: Request<CheckReceiptRequest>,
    ) -> Result<Response<CheckReceiptResponse>, Status> {
        Ok(Response::new(receipts::check(&self.node, request.into_inner()).await?))
    }

    async fn countersign(
        &self,
        request: Request<CountersignRequest>,
    ) -> Result<Response<CountersignResponse>, Status> {
        let population =
            population_of(&self.node, &request, &request.get_ref().population_id).await?;
        Ok(Response::new(
            witness::countersign(&self.node, &population, request.into_inner()).await?,
        ))
    }
}

//! Heli's light server. It gives each client a key share once, and gives the aggregator one mask
//! for each round that meets its policy. It never sees a report.
//!
//! This library is internal to Heli and has no stable API.

mod block_sums;
mod register;
mod release;

use std::sync::Arc;

use heli_api::Role;
use heli_api::limits::MAX_RELEASE_BYTES;
use heli_api::proto::decryptor_service_server::{DecryptorService, DecryptorServiceServer};
use heli_api::proto::{RegisterRequest, RegisterResponse, ReleaseRequest, ReleaseResponse};
pub use heli_service::Config;
use heli_service::{Background, Clock, Node, Roster, Server};
use sqlx::migrate::Migrator;
use tonic::service::Routes;
use tonic::{Request, Response, Status};

static MIGRATIONS: Migrator = sqlx::migrate!();

/// Serves until the process gets SIGTERM or SIGINT.
pub async fn run(config: Config) -> anyhow::Result<()> {
    Server::run(start(&config, Clock::system())).await
}

pub async fn start(config: &Config, clock: Clock) -> anyhow::Result<Server> {
    let node = Node::open(Role::Decryptor, config, &MIGRATIONS, clock).await?;
    let background = Background::default();
    let decryptor =
        Decryptor { roster: Roster::spawn(node.pool.clone(), &background), node: node.clone() };
    let service =
        DecryptorServiceServer::new(decryptor).max_decoding_message_size(MAX_RELEASE_BYTES);
    Server::start(node, config, Routes::new(service), background).await
}

struct Decryptor {
    node: Arc<Node>,
    roster: Roster,
}

#[tonic::async_trait]
impl DecryptorService for Decryptor {
    async fn register(
        &self,
        request: Request<RegisterRequest>,
    ) -> Result<Response<RegisterResponse>, Status> {
        Ok(Response::new(register::register(&self.node, &self.roster, request.into_inner()).await?))
    }

    async fn release(
        &self,
        request: Request<ReleaseRequest>,
    ) -> Result<Response<ReleaseResponse>, Status> {
        let release = release::release(&self.node, request.into_inner()).await?;
        Ok(Response::new(ReleaseResponse { release }))
    }
}

//! Heli's heavy server. It verifies, stores and sums encrypted reports, and turns a round's sum
//! into its result with the decryptor's release.
//!
//! This library is internal to Heli and has no stable API.

mod closer;
mod closing;
mod enroll;
mod ingest;
mod owner;
mod rounds;
mod status;
mod tasks;

use std::sync::Arc;

use heli_api::Role;
use heli_api::limits::MAX_MESSAGE_BYTES;
use heli_api::proto::aggregator_service_server::{AggregatorService, AggregatorServiceServer};
use heli_api::proto::task_service_server::TaskServiceServer;
use heli_api::proto::{EnrollRequest, EnrollResponse, SubmitReportsRequest, SubmitReportsResponse};
pub use heli_service::Config;
use heli_service::{Background, Clock, Node, Roster, Server};
use sqlx::migrate::Migrator;
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use crate::closer::Closer;
use crate::ingest::Ingest;
use crate::owner::Owner;
use crate::tasks::Tasks;

static MIGRATIONS: Migrator = sqlx::migrate!();

/// Serves until the process gets SIGTERM or SIGINT.
pub async fn run(config: Config) -> anyhow::Result<()> {
    Server::run(start(&config, Clock::system())).await
}

pub async fn start(config: &Config, clock: Clock) -> anyhow::Result<Server> {
    let node = Node::open(Role::Aggregator, config, &MIGRATIONS, clock).await?;
    let background = Background::default();
    let tasks = Arc::new(Tasks::new(node.clone()));
    let aggregator = Aggregator {
        node: node.clone(),
        roster: Roster::spawn(node.pool.clone(), &background),
        ingest: Ingest::spawn(node.clone(), tasks.clone(), &background)?,
    };
    let closer = Closer::spawn(node.clone(), tasks.clone(), &background);
    let routes = Routes::new(
        AggregatorServiceServer::new(aggregator).max_decoding_message_size(MAX_MESSAGE_BYTES),
    )
    .add_service(TaskServiceServer::new(Owner { node: node.clone(), tasks, closer }));
    Server::start(node, config, routes, background).await
}

struct Aggregator {
    node: Arc<Node>,
    roster: Roster,
    ingest: Ingest,
}

#[tonic::async_trait]
impl AggregatorService for Aggregator {
    async fn enroll(
        &self,
        request: Request<EnrollRequest>,
    ) -> Result<Response<EnrollResponse>, Status> {
        Ok(Response::new(enroll::enroll(&self.node, &self.roster, request.into_inner()).await?))
    }

    async fn submit_reports(
        &self,
        request: Request<SubmitReportsRequest>,
    ) -> Result<Response<SubmitReportsResponse>, Status> {
        let verdicts = self.ingest.submit(request.into_inner().reports).await?;
        Ok(Response::new(SubmitReportsResponse { verdicts }))
    }
}

//! Heli's heavy server. It verifies, stores and sums encrypted reports, and turns a round's sum
//! into its result with the decryptor's release.
//!
//! `docs/architecture.md` follows a report through these modules.
//!
//! This library is internal to Heli and has no stable API.

mod admission;
mod audit;
mod creation;
mod decryptors;
mod devices;
mod enroll;
mod fairness;
mod fleet;
mod kinds;
mod leasing;
mod links;
mod live_tasks;
mod onboarding;
mod owner;
mod recovery;
mod results;
mod retention;
mod rounds;
mod scheduler;
mod status;
mod store;
mod tabulating;
mod tally;
mod tasks;
mod vector_totals;
mod web;
mod worker;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use heli_api::Role;
use heli_api::limits::MAX_MESSAGE_BYTES;
use heli_api::methods::Call;
use heli_api::proto::SubmitReportsRequest;
use heli_api::proto::aggregator_service_server::AggregatorServiceServer;
use heli_api::proto::fleet_service_server::FleetServiceServer;
use heli_api::proto::link_service_server::LinkServiceServer;
use heli_api::proto::onboarding_service_server::OnboardingServiceServer;
use heli_api::proto::task_service_server::TaskServiceServer;
use heli_api::proto::transcript_service_server::TranscriptServiceServer;
use heli_api::proto::vector_result_service_server::VectorResultServiceServer;
use heli_service::journal::Loss;
use heli_service::{Background, Clock, Config, Roster, Server, Service, Services, Shedder};
use heli_task::Span;
use sqlx::PgConnection;
use sqlx::migrate::Migrator;
use tonic::service::Routes;

use crate::audit::export::TranscriptHandler;
use crate::audit::witnessing::Witnessing;
use crate::decryptors::Decryptors;
use crate::devices::AggregatorHandler;
use crate::fleet::FleetHandler;
use crate::kinds::{Context, Reports, Schemes};
use crate::leasing::Waker;
use crate::links::LinkHandler;
use crate::live_tasks::LiveTasks;
use crate::onboarding::OnboardingHandler;
use crate::owner::TaskHandler;
use crate::tally::Tally;
use crate::tasks::Tasks;
use crate::vector_totals::VectorResultHandler;
use crate::worker::RoundWorker;

/// The aggregator's settings.
#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    common: Config,

    /// A PEM certificate chain to show to decryptors, for mutual TLS. It is read at each use
    #[arg(long, env = "HELI_TLS_CLIENT_CERT", value_name = "FILE")]
    tls_client_cert: Option<PathBuf>,

    /// The PEM private key of --tls-client-cert
    #[arg(long, env = "HELI_TLS_CLIENT_KEY", value_name = "FILE")]
    tls_client_key: Option<PathBuf>,

    /// The most devices that may join one population from one IP address in an hour, under open or owner admission
    #[arg(long, env = "HELI_MAX_JOINS_PER_HOUR", value_name = "N", default_value = "600")]
    max_joins_per_hour: NonZeroU32,

    /// How long a finished round keeps its ciphertexts. Its result, and an audited round's transcript, stay for good
    #[arg(long, env = "HELI_RETENTION", value_name = "SPAN", default_value = "7d")]
    retention: Span,

    /// How long the readings of streams can be queried, from their window's end. Totals stay for good
    #[arg(long, env = "HELI_STREAM_RETENTION", value_name = "SPAN", default_value = "35d")]
    stream_retention: Span,

    /// The MiB for vectors that are arriving or waiting for their commit. The longest vector takes 110
    #[arg(long, env = "HELI_VECTOR_MEMORY", value_name = "MIB", default_value_t = 256, value_parser = clap::value_parser!(u16).range(128..))]
    vector_memory: u16,
}

impl Service for Settings {
    const ROLE: Role = Role::Aggregator;
    const ABOUT: &str = "Heli's heavy server: verifies, stores and sums encrypted reports";
    const DEFAULT_LISTEN: &str = "127.0.0.1:7400";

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
        let certificate = self.tls_client_cert.clone();
        let key = self.tls_client_key.clone();
        let context = Context {
            roster: Arc::new(Roster::spawn(&node, &background)),
            tasks: Arc::new(Tasks::new(node.clone())),
            live_tasks: LiveTasks::new(),
            decryptors: Arc::new(Decryptors::new(node.clone(), certificate, key, &background)?),
            tally: Tally::spawn(&node, &background),
            round_waker: Waker::default(),
            log_waker: Waker::default(),
            vector_memory: usize::from(self.vector_memory) << 20,
            stream_retention: self.stream_retention,
            node: node.clone(),
            background: background.clone(),
        };
        let schemes = Arc::new(Schemes::new(&context));
        spawn_background_work(&context, &schemes, self.retention);
        let fleet = FleetHandler::spawn(&context, self.max_joins_per_hour);
        Server::start(node, services(context, schemes, fleet)?, background).await
    }

    async fn recover(db: &mut PgConnection, loss: &Loss) -> anyhow::Result<String> {
        Ok(recovery::make_up_for(db, loss).await?)
    }
}

fn spawn_background_work(context: &Context, schemes: &Arc<Schemes>, retention: Span) {
    let Context { node, tasks, decryptors, background, .. } = context;
    let worker = RoundWorker { node: node.clone(), tasks: tasks.clone(), schemes: schemes.clone() };
    leasing::spawn(worker, node, &context.round_waker, background);
    let witnessing = Witnessing { node: node.clone(), decryptors: decryptors.clone() };
    leasing::spawn(witnessing, node, &context.log_waker, background);
    scheduler::spawn(context, schemes);
    retention::spawn(context, schemes, retention);
    tabulating::spawn(context);
    status::spawn_gauges(node, background);
}

fn services(
    context: Context,
    schemes: Arc<Schemes>,
    fleet: FleetHandler,
) -> anyhow::Result<Services> {
    let reports = Arc::new(Reports::spawn(&context)?);
    let aggregator =
        AggregatorServiceServer::new(AggregatorHandler::spawn(&context, reports.clone()));
    let routes = Routes::new(aggregator.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(FleetServiceServer::new(fleet));
    let public = kinds::serve_devices(routes, &context);
    let shedder =
        Shedder::new(&SubmitReportsRequest::METHOD, &context.node.metrics, move |origin| {
            reports.is_full_for(origin)
        });
    let admin = move |routes| {
        let Context { node, tasks, .. } = &context;
        let transcripts = TranscriptHandler { node: node.clone(), tasks: tasks.clone() };
        let vectors = VectorResultHandler { node: node.clone(), tasks: tasks.clone() };
        kinds::serve_owners(routes, &context)
            .add_service(TranscriptServiceServer::new(transcripts))
            .add_service(VectorResultServiceServer::new(vectors))
            .add_service(OnboardingServiceServer::new(OnboardingHandler { node: node.clone() }))
            .add_service(LinkServiceServer::new(LinkHandler { context: context.clone() }))
            .add_service(TaskServiceServer::new(TaskHandler { context, schemes }))
    };
    Ok(Services {
        public,
        shedder: Some(shedder),
        admin: Box::new(admin),
        pages: web::pages(),
        client_roots: None,
    })
}

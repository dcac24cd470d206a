use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use heli_admin::{Admin, NewPopulation, Profile, ServerAccess, TrialIssuer};
use heli_api::{ClientConfig, Refusal, Role};
use heli_local::{Databases, Postgres, Rogue, random_token};
use heli_service::{Clock, Config, Server};
use heli_task::{Definition, Policy, RoundResult, Task};
use sqlx::PgPool;
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::{TASK, name};

/// Both services, each on a new database, with the population `app` and the task `survey`.
pub(crate) struct World {
    pub(crate) aggregator: Service,
    pub(crate) decryptor: Service,
    pub(crate) admin: Admin,
    pub(crate) issuer: TrialIssuer,
    pub(crate) config: ClientConfig,
    seconds_ahead: Arc<AtomicU64>,
}

impl World {
    pub(crate) async fn new() -> Self {
        Self::with_task(TASK).await
    }

    pub(crate) async fn with_task(task: &str) -> Self {
        let seconds_ahead = Arc::new(AtomicU64::new(0));
        let ahead = seconds_ahead.clone();
        let clock = Clock::from_fn(move || {
            SystemTime::now() + Duration::from_secs(ahead.load(Ordering::SeqCst))
        });
        let aggregator = Service::new(Role::Aggregator, clock.clone()).await;
        let decryptor = Service::new(Role::Decryptor, clock).await;

        let mut profile = Profile::new(aggregator.access(), decryptor.access());
        profile.population = Some(name("app"));
        let (admin, issuer) = (Admin::new(profile).unwrap(), TrialIssuer::generate());
        let config = populate(&admin, &issuer, task).await;
        Self { aggregator, decryptor, admin, issuer, config, seconds_ahead }
    }

    /// Another population on the same servers, with the same issuer and the same task file.
    pub(crate) async fn neighbour(&self, population: &str) -> (Admin, ClientConfig) {
        let mut admin = self.admin.clone();
        admin.profile.population = Some(name(population));
        let config = populate(&admin, &self.issuer, &self.task().definition().to_toml()).await;
        (admin, config)
    }

    pub(crate) fn task(&self) -> &Task {
        &self.config.tasks[0]
    }

    pub(crate) fn advance_clock(&self, seconds: u64) {
        self.seconds_ahead.fetch_add(seconds, Ordering::SeqCst);
    }

    pub(crate) async fn join(&self, subject: &str) -> Rogue {
        Rogue::join(&self.config, &self.issuer, subject).await.unwrap()
    }

    /// Clients `user-0` and so on, in no particular order of slots.
    pub(crate) async fn join_many(&self, count: usize) -> Vec<Rogue> {
        join_all((0..count).map(async |user| self.join(&format!("user-{user}")).await)).await
    }

    /// A sealed, honest report of "yes" and `score`.
    pub(crate) fn report(&self, client: &Rogue, round: &str, score: u64) -> Vec<u8> {
        client.seal(self.task(), &name(round), &client.body(self.task(), &name(round), &[1, score]))
    }

    pub(crate) async fn submit(
        &self,
        client: &Rogue,
        round: &str,
        score: u64,
    ) -> Result<(), Refusal> {
        client.send(vec![self.report(client, round, score)]).await?.remove(0)
    }

    pub(crate) async fn submit_all(&self, clients: &[Rogue], round: &str, score: u64) {
        let reports = clients.iter().map(|client| self.report(client, round, score)).collect();
        assert_eq!(clients[0].send(reports).await.unwrap(), vec![Ok(()); clients.len()]);
    }

    pub(crate) async fn close(&self, round: &str) -> anyhow::Result<RoundResult> {
        self.admin.close_round(self.task().name(), &name(round)).await?;
        self.published(round).await
    }

    pub(crate) async fn published(&self, round: &str) -> anyhow::Result<RoundResult> {
        let round = &name(round);
        let published = self.admin.await_published(self.task().name(), round, |_| {});
        tokio::time::timeout(Duration::from_secs(90), published).await??;
        self.admin.result(self.task().name(), Some(round)).await
    }

    /// Closes the round, and returns its participants and the sum of their scores.
    pub(crate) async fn totals(&self, round: &str) -> (u64, u64) {
        let result = serde_json::to_value(self.close(round).await.unwrap()).unwrap();
        assert_eq!(result["metrics"]["yes"]["count"], result["participants"]);
        (
            result["participants"].as_u64().unwrap(),
            result["metrics"]["score"]["sum"].as_u64().unwrap(),
        )
    }

    pub(crate) async fn status(&self, round: &str) -> heli_api::proto::Round {
        self.admin.round(self.task().name(), &name(round)).await.unwrap()
    }
}

async fn populate(admin: &Admin, issuer: &TrialIssuer, task: &str) -> ClientConfig {
    let (population, floor) = (
        admin.population().unwrap(),
        Policy { min_participants: 3, max_dropout: "0.9".parse().unwrap() },
    );
    admin
        .create_population(
            population,
            NewPopulation::new(population, issuer.name.clone(), floor),
            &issuer.jwks(),
        )
        .await
        .unwrap();
    admin.create_task(&Definition::from_toml(task).unwrap()).await.unwrap();
    admin.client_config(&[]).await.unwrap()
}

/// One replica of a service, in this process.
pub(crate) struct Service {
    pub(crate) config: Config,
    role: Role,
    clock: Clock,
    server: Option<Server>,
    postgres: Arc<SharedPostgres>,
}

impl Service {
    async fn new(role: Role, clock: Clock) -> Self {
        let postgres = SharedPostgres::get().await;
        let database = format!("{role}_{}", &random_token()[..16]);
        let database_url =
            Databases::at(&postgres.server.url()).unwrap().ensure(&database).await.unwrap();
        let config = Config {
            listen: "127.0.0.1:0".parse().unwrap(),
            database_url,
            operator_token: random_token(),
        };
        let mut service = Self { config, role, clock, server: None, postgres };
        service.start().await.unwrap();
        service
    }

    /// Starts it on the address that it had.
    pub(crate) async fn start(&mut self) -> anyhow::Result<()> {
        let server = match self.role {
            Role::Aggregator => heli_aggregator::start(&self.config, self.clock.clone()).await?,
            Role::Decryptor => heli_decryptor::start(&self.config, self.clock.clone()).await?,
        };
        self.config.listen = server.address();
        self.server = Some(server);
        Ok(())
    }

    pub(crate) async fn stop(&mut self) {
        self.server.take().unwrap().stop().await.unwrap();
    }

    pub(crate) async fn restart(&mut self) {
        self.stop().await;
        self.start().await.unwrap();
    }

    pub(crate) async fn replica(&self) -> Self {
        let config = Config { listen: "127.0.0.1:0".parse().unwrap(), ..self.config.clone() };
        let mut replica = Self {
            config,
            role: self.role,
            clock: self.clock.clone(),
            server: None,
            postgres: self.postgres.clone(),
        };
        replica.start().await.unwrap();
        replica
    }

    pub(crate) fn access(&self) -> ServerAccess {
        ServerAccess {
            url: format!("http://{}", self.config.listen),
            token: Some(self.config.operator_token.clone()),
        }
    }

    pub(crate) fn channel(&self) -> tonic::transport::Channel {
        self.access().endpoint().channel().unwrap()
    }

    pub(crate) async fn database(&self) -> PgPool {
        PgPool::connect(&self.config.database_url).await.unwrap()
    }

    /// What a dishonest operator signs with.
    pub(crate) async fn signing_key(&self) -> ed25519_dalek::SigningKey {
        let seed = sqlx::query_scalar("SELECT signing_key FROM server")
            .fetch_one(&self.database().await)
            .await;
        ed25519_dalek::SigningKey::from_bytes(&seed.unwrap())
    }
}

/// One server for all the tests that are running. It stops, and its files go, with the last.
struct SharedPostgres {
    server: Postgres,
    _folder: TempDir,
}

impl SharedPostgres {
    async fn get() -> Arc<Self> {
        static RUNNING: Mutex<Weak<SharedPostgres>> = Mutex::const_new(Weak::new());
        let mut running = RUNNING.lock().await;
        if let Some(shared) = running.upgrade() {
            return shared;
        }
        let folder = TempDir::new().unwrap();
        let shared = Arc::new(Self {
            server: Postgres::start(folder.path()).await.unwrap(),
            _folder: folder,
        });
        *running = Arc::downgrade(&shared);
        shared
    }
}

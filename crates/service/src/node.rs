use std::sync::Arc;

use ed25519_dalek::SigningKey;
use heli_api::{Application, Refusal, Role, proto};
use rand::Rng;
use rand::rngs::OsRng;
use sqlx::PgPool;
use sqlx::migrate::Migrator;
use tonic::Request;

use crate::access::Access;
use crate::population::Populations;
use crate::{Applicant, Clock, Config, Error, database};

/// One replica's hold on its service. All lasting state is in the database.
pub struct Node {
    pub role: Role,
    pub pool: PgPool,
    pub clock: Clock,
    pub signing_key: SigningKey,
    pub populations: Populations,
    access: Access,
}

impl Node {
    pub async fn open(
        role: Role,
        config: &Config,
        migrations: &Migrator,
        clock: Clock,
    ) -> anyhow::Result<Arc<Self>> {
        let access = Access::new(&config.operator_token)?;
        let pool = database::open(&config.database_url, migrations).await?;
        sqlx::query("INSERT INTO server (signing_key) VALUES ($1) ON CONFLICT DO NOTHING")
            .bind(OsRng.r#gen::<[u8; 32]>())
            .execute(&pool)
            .await?;
        let seed = sqlx::query_scalar("SELECT signing_key FROM server").fetch_one(&pool).await?;
        let populations = Populations::new(pool.clone());
        Ok(Arc::new(Self {
            role,
            pool,
            clock,
            signing_key: SigningKey::from_bytes(&seed),
            populations,
            access,
        }))
    }

    /// Checks a client's signature and credential.
    pub async fn admit(&self, application: Option<proto::Application>) -> Result<Applicant, Error> {
        let Application { population, credential, device_key } =
            Application::verify(application, self.role)?;
        let population = self.populations.by_id(population).await?;
        let now = self.clock.unix_seconds();
        let subject =
            population.issuer_keys.verify(&credential, &population.descriptor, self.role, now)?;
        Ok(Applicant::new(population, subject, device_key))
    }

    pub fn require_operator<T>(&self, request: &Request<T>) -> Result<(), Refusal> {
        self.access.require_operator(request)
    }
}

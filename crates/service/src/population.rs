use std::sync::Arc;
use std::time::Duration;

use heli_api::proto::{self, PopulationSettings};
use heli_api::{Descriptor, Reason, Refusal};
use heli_crypto::Digest;
use heli_task::Name;
use moka::sync::Cache;
use prost::Message;
use sqlx::{FromRow, PgPool};
use zeroize::Zeroizing;

use crate::issuer::IssuerKeys;
use crate::{Error, Secrets};

/// How long a replica may go on with settings that were changed through another.
const CACHE_TIME: Duration = Duration::from_secs(5);
const CACHE_ENTRIES: u64 = 1024;

/// A population as this server serves it.
pub struct Population {
    /// Its row in this server's database.
    pub row: i32,
    pub name: String,
    pub id: Digest,
    pub descriptor: Descriptor,
    pub settings: PopulationSettings,
    pub secrets: Secrets,
    pub(crate) issuer_keys: IssuerKeys,
}

/// Loads populations on demand, and keeps those in use for a few seconds.
pub struct Populations {
    pool: PgPool,
    cache: Cache<Digest, Arc<Population>>,
}

impl Populations {
    pub(crate) fn new(pool: PgPool) -> Self {
        Self {
            pool,
            cache: Cache::builder().max_capacity(CACHE_ENTRIES).time_to_live(CACHE_TIME).build(),
        }
    }

    pub async fn by_id(&self, id: Digest) -> Result<Arc<Population>, Error> {
        if let Some(population) = self.cache.get(&id) {
            return Ok(population);
        }
        let row: Option<Row> = sqlx::query_as("SELECT * FROM populations WHERE digest = $1")
            .bind(id.0)
            .fetch_optional(&self.pool)
            .await?;
        let population = Arc::new(row.ok_or_else(|| unknown(&id))?.open()?);
        self.cache.insert(id, population.clone());
        Ok(population)
    }

    pub async fn by_name(&self, name: &Name) -> Result<Arc<Population>, Error> {
        let id = sqlx::query_scalar("SELECT digest FROM populations WHERE name = $1")
            .bind(name.as_str())
            .fetch_optional(&self.pool)
            .await?;
        self.by_id(Digest(id.ok_or_else(|| unknown(name))?)).await
    }

    pub(crate) fn forget(&self, id: Digest) {
        self.cache.invalidate(&id);
    }
}

pub(crate) fn unknown(population: &impl std::fmt::Display) -> Refusal {
    Refusal::new(Reason::UnknownPopulation, format!("this server has no population {population}"))
}

#[derive(FromRow)]
struct Row {
    id: i32,
    name: String,
    digest: [u8; 32],
    descriptor: Vec<u8>,
    settings: Vec<u8>,
    secret: [u8; 32],
}

impl Row {
    fn open(self) -> Result<Population, Error> {
        let descriptor =
            proto::Descriptor::decode(&*self.descriptor).map_err(Error::corrupt("descriptor"))?;
        let settings =
            PopulationSettings::decode(&*self.settings).map_err(Error::corrupt("setting"))?;
        Ok(Population {
            row: self.id,
            name: self.name,
            id: Digest(self.digest),
            descriptor: descriptor.try_into().map_err(Error::corrupt("descriptor"))?,
            secrets: Secrets::new(&Zeroizing::new(self.secret)),
            issuer_keys: IssuerKeys::from_jwks(&settings.issuer_keys)
                .map_err(Error::corrupt("key set"))?,
            settings,
        })
    }
}

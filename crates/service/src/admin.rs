//! `PopulationService`.

use std::sync::Arc;

use heli_api::proto::population_service_server::PopulationService;
use heli_api::proto::{self, *};
use heli_api::{Descriptor, Endpoint, Reason, Refusal, Role, name, optional_name, required};
use prost::Message;
use rand::Rng;
use rand::rngs::OsRng;
use tonic::{Request, Response, Status};

use crate::issuer::IssuerKeys;
use crate::population::unknown;
use crate::{Error, Node};

pub(crate) struct Admin(pub(crate) Arc<Node>);

#[tonic::async_trait]
impl PopulationService for Admin {
    async fn get_signing_key(
        &self,
        request: Request<GetSigningKeyRequest>,
    ) -> Result<Response<GetSigningKeyResponse>, Status> {
        self.0.require_operator(&request)?;
        let signing_key = self.0.signing_key.verifying_key().to_bytes().into();
        Ok(Response::new(GetSigningKeyResponse { signing_key }))
    }

    async fn put_population(
        &self,
        request: Request<PutPopulationRequest>,
    ) -> Result<Response<PutPopulationResponse>, Status> {
        self.0.require_operator(&request)?;
        Ok(Response::new(self.put(request.into_inner()).await?))
    }

    async fn list_populations(
        &self,
        request: Request<ListPopulationsRequest>,
    ) -> Result<Response<ListPopulationsResponse>, Status> {
        self.0.require_operator(&request)?;
        Ok(Response::new(self.list(request.into_inner()).await?))
    }
}

impl Admin {
    async fn put(&self, request: PutPopulationRequest) -> Result<PutPopulationResponse, Error> {
        let Node { role, pool, signing_key, populations, .. } = &*self.0;
        let name = name("name", &request.name)?;
        let descriptor = Descriptor::try_from(required(
            "population_descriptor",
            request.population_descriptor,
        )?)?;
        if descriptor.holder(*role).signing_key != signing_key.verifying_key().to_bytes() {
            return Err(
                Refusal::invalid(format!("the descriptor's {role} is not this server")).into()
            );
        }
        let settings = required("settings", request.settings)?;
        IssuerKeys::from_jwks(&settings.issuer_keys)?;
        if *role == Role::Aggregator {
            let decryptor = Endpoint { url: settings.decryptor_url.clone() };
            decryptor
                .check()
                .map_err(|error| Refusal::invalid(format!("decryptor_url: {error}")))?;
        }

        let id = descriptor.id();
        let mut transaction = pool.begin().await?;
        sqlx::query(
            "WITH new AS (
                 INSERT INTO populations (name, digest, descriptor, settings, secret)
                 VALUES ($1, $2, $3, '', $4) ON CONFLICT DO NOTHING RETURNING id
             )
             INSERT INTO rosters (population) SELECT id FROM new",
        )
        .bind(name.as_str())
        .bind(id.0)
        .bind(proto::Descriptor::from(descriptor).encode_to_vec())
        .bind(OsRng.r#gen::<[u8; 32]>())
        .execute(&mut *transaction)
        .await?;
        let updated =
            sqlx::query("UPDATE populations SET settings = $3 WHERE name = $1 AND digest = $2")
                .bind(name.as_str())
                .bind(id.0)
                .bind(settings.encode_to_vec())
                .execute(&mut *transaction)
                .await?;
        if updated.rows_affected() == 0 {
            let message =
                format!("another population is named {name}, or this one has another name");
            return Err(Refusal::new(Reason::NameTaken, message).into());
        }
        transaction.commit().await?;
        populations.forget(id);
        Ok(PutPopulationResponse { id: id.0.into() })
    }

    async fn list(
        &self,
        request: ListPopulationsRequest,
    ) -> Result<ListPopulationsResponse, Error> {
        let only = optional_name("name", &request.name)?;
        let rows: Vec<Listed> = sqlx::query_as(
            "SELECT name, digest, descriptor, settings, size
             FROM populations JOIN rosters ON population = id
             WHERE $1::text IS NULL OR name = $1 ORDER BY name",
        )
        .bind(only.as_ref().map(|name| name.as_str()))
        .fetch_all(&self.0.pool)
        .await?;
        if let (Some(name), []) = (only, rows.as_slice()) {
            return Err(unknown(&name).into());
        }
        let populations = rows.into_iter().map(Listed::decode).collect::<Result<_, _>>();
        Ok(ListPopulationsResponse {
            populations: populations.map_err(Error::corrupt("population"))?,
        })
    }
}

#[derive(sqlx::FromRow)]
struct Listed {
    name: String,
    digest: Vec<u8>,
    descriptor: Vec<u8>,
    settings: Vec<u8>,
    #[sqlx(try_from = "i64")]
    size: u64,
}

impl Listed {
    fn decode(self) -> Result<Population, prost::DecodeError> {
        Ok(Population {
            name: self.name,
            id: self.digest,
            population_descriptor: Some(Message::decode(&*self.descriptor)?),
            settings: Some(Message::decode(&*self.settings)?),
            roster: self.size,
        })
    }
}

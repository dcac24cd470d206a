//! `TokenService`.

use crate::store::tokens;
use heli_api::proto::token_service_server::TokenService;
use heli_api::proto::*;
use heli_api::{Reason, Refusal, Role, remark};
use rand::Rng;
use rand::rngs::OsRng;
use tonic::{Request, Response, Status};

use super::AdminHandler;
use crate::access::token_hash;
use crate::journal::{Event, TokenEnded};
use crate::{Error, Grant, Population};

const MAX_HOLDER_BYTES: usize = 100;

#[tonic::async_trait]
impl TokenService for AdminHandler {
    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Result<Response<CreateTokenResponse>, Status> {
        let population = self.population(&request.get_ref().population).await?;
        let scope = request.get_ref().scope();
        if !matches!(
            (self.node.role, scope),
            (Role::Aggregator, Scope::Admin | Scope::Results) | (Role::Decryptor, Scope::Release)
        ) {
            let message =
                "an aggregator has admin and results tokens, and a decryptor has release tokens";
            return Err(Refusal::invalid(message).into());
        }
        let holder = remark("holder", &request.get_ref().holder, MAX_HOLDER_BYTES)?;
        let secret = new_secret();
        let pool = self.node.pool();
        let id = tokens::insert(
            &pool,
            population.row,
            scope,
            holder,
            token_hash(&secret),
            self.node.now(),
        );
        let id = id.await.map_err(Error::from)?;
        Ok(Response::new(CreateTokenResponse { id, secret }))
    }

    async fn list_tokens(
        &self,
        request: Request<ListTokensRequest>,
    ) -> Result<Response<ListTokensResponse>, Status> {
        let population = self.population(&request.get_ref().population).await?;
        let tokens = tokens::list(&self.node.pool(), population.row, self.node.now()).await;
        Ok(Response::new(ListTokensResponse { tokens: tokens.map_err(Error::from)? }))
    }

    async fn rotate_token(
        &self,
        request: Request<RotateTokenRequest>,
    ) -> Result<Response<RotateTokenResponse>, Status> {
        let RotateTokenRequest { population, id, overlap_seconds } = request.get_ref();
        let population = self.population(population).await?;
        let secret = new_secret();
        let id = self.rotate(&population, *id, *overlap_seconds, &secret).await?;
        Ok(Response::new(RotateTokenResponse { id, secret }))
    }

    async fn revoke_token(
        &self,
        request: Request<RevokeTokenRequest>,
    ) -> Result<Response<RevokeTokenResponse>, Status> {
        let RevokeTokenRequest { population, id } = request.get_ref();
        let population = self.population(population).await?;
        self.revoke(&population, *id).await?;
        Ok(Response::new(RevokeTokenResponse {}))
    }

    async fn describe_token(
        &self,
        request: Request<DescribeTokenRequest>,
    ) -> Result<Response<DescribeTokenResponse>, Status> {
        let grant = Grant::of(&request)?;
        Ok(Response::new(DescribeTokenResponse {
            population: grant.population().unwrap_or_default().into(),
            scope: grant.scope().into(),
            name: grant.token_name(),
        }))
    }
}

impl AdminHandler {
    /// Gives a token an end, and stores `secret` as its successor, whose id it returns.
    async fn rotate(
        &self,
        population: &Population,
        id: i64,
        overlap_seconds: u32,
        secret: &str,
    ) -> Result<i64, Error> {
        let mut transaction = self.node.journal.begin().await?;
        let now = self.node.now();
        let rotated = tokens::rotate(
            &mut transaction,
            population.row,
            id,
            overlap_seconds,
            token_hash(secret),
            now,
        );
        let rotated = rotated.await?.ok_or_else(|| unknown(id))?;
        let ended = TokenEnded { hash: rotated.old_hash, expires_at: rotated.old_expires_at };
        transaction.record(population, Event::TokenEnded(ended)).await?;
        transaction.commit().await?;
        Ok(rotated.new_id)
    }

    async fn revoke(&self, population: &Population, id: i64) -> Result<(), Error> {
        let mut transaction = self.node.journal.begin().await?;
        let hash = tokens::delete(&mut transaction, population.row, id).await?;
        let ended = TokenEnded { hash: hash.ok_or_else(|| unknown(id))?, expires_at: 0 };
        transaction.record(population, Event::TokenEnded(ended)).await?;
        transaction.commit().await
    }
}

/// The prefix lets secret scanners know one.
fn new_secret() -> String {
    format!("heli_{}", hex::encode(OsRng.r#gen::<[u8; 32]>()))
}

fn unknown(id: i64) -> Refusal {
    Refusal::new(Reason::UnknownToken, format!("the population has no token {id}"))
}

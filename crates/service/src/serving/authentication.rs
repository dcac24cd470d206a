//! Finds the holder of a call's bearer token.

use axum::http::HeaderMap;
use heli_api::{Reason, Refusal};
use heli_crypto::Digest;
use subtle::ConstantTimeEq;

use crate::access::{Caller, token_hash};
use crate::store::tokens;
use crate::{Error, Node};

/// Asks the database every time, so that a revocation holds at once on every replica.
pub(super) async fn caller(node: &Node, headers: &HeaderMap) -> Result<Caller, Error> {
    let hash = token_hash(bearer_token(headers).ok_or_else(unknown)?);
    let is_same = |operator: &Digest| operator.0.ct_eq(&hash.0).into();
    if let Some(place) = node.operator_tokens.iter().position(is_same) {
        return Ok(Caller::Operator(place));
    }
    // A database that is behind may have forgotten that the token was revoked.
    let mut db = node.pool().acquire().await?;
    node.journal.check_on(&mut db).await?;
    let token = tokens::find(&mut db, hash, node.now()).await?.ok_or_else(unknown)?;
    Ok(Caller::Tenant {
        population: Digest(token.digest),
        name: token.name,
        scope: token.scope.try_into().unwrap_or_default(),
        token_id: token.id,
        holder: token.holder,
    })
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let header = headers.get("authorization")?.to_str().ok()?;
    let (scheme, token) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

fn unknown() -> Refusal {
    Refusal::new(Reason::InvalidToken, "the bearer token is missing, unknown, expired or revoked")
}

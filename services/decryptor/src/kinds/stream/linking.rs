//! The decryptor's half of the check that a stream's ciphertexts hold what its proofs are about.

use std::collections::HashMap;
use std::sync::Arc;

use heli_api::Refusal;
use heli_api::proto::{LinkStreamsRequest, LinkStreamsResponse};
use heli_service::{Error, Node, Population};
use heli_stream::Offset;

use super::offers;
use super::request::Asked;

/// Gives each sound stream's link. The aggregator could work out an honest one, so it needs no ledger.
pub(super) async fn link(
    node: &Node,
    population: &Arc<Population>,
    request: LinkStreamsRequest,
) -> Result<LinkStreamsResponse, Error> {
    offers::use_up(node, population, &request.nonce).await?;
    let secret = population.secrets.link_secret(&request.nonce);
    let offset = Offset::new(&secret, &request.salt);
    let asked = Asked::read(node, population, request.query).await?;
    if !asked.query.plan.function.has_proofs() {
        return Err(Refusal::invalid("the task's readings have no proofs").into());
    }
    let (links, keys) = asked.query.links(&node.pool(), &asked.streams, offset).await?;
    let rejected = asked.rejected(&keys);

    let mut links = HashMap::<_, _>::from_iter(keys.iter().map(|key| key.id.0).zip(links));
    for id in &rejected {
        links.remove(id);
    }
    let links = asked.streams.keys().flat_map(|id| links.get(&id.0).copied().unwrap_or_default());
    Ok(LinkStreamsResponse { rejected, links: links.collect(), secret: secret.into() })
}

//! The decryptor's release of a noisy task's groups. Its own noise guards them, so they need no gate.

use std::sync::Arc;

use heli_api::Refusal;
use heli_api::proto::{ReleaseStreamsRequest, ReleaseStreamsResponse};
use heli_service::{Error, Node, Population};
use heli_stream::Release;

use super::offers::take_turn;
use super::request::Asked;

/// Returns the noisy shares, once their groups are in the ledger.
pub(super) async fn release(
    node: &Node,
    population: &Arc<Population>,
    request: ReleaseStreamsRequest,
) -> Result<ReleaseStreamsResponse, Error> {
    take_turn(node, population).await?;
    let asked = Asked::read(node, population, request.query).await?;
    let query = &asked.query;
    if query.plan.function.release() != Release::Noise {
        return Err(Refusal::invalid("an exact total leaves only through a gate").into());
    }
    let (shares, keys) = query.evaluate(&node.pool(), &query.groups, &asked.streams).await?;
    let rejected = asked.rejected(&keys);
    if !rejected.is_empty() {
        return Ok(ReleaseStreamsResponse { rejected, shares: Vec::new() });
    }
    asked.check_members(node, &keys).await?;
    // The ledger comes first, so that a query that it refuses cannot be used to time the sampler.
    asked.record(node).await?;
    let shares = query.noisy_shares(&query.groups, shares, &asked.streams).await?;
    Ok(ReleaseStreamsResponse { rejected, shares: shares.into_flattened() })
}

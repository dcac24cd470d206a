//! Offers, each of which fixes the decryptor's secrets for one call, and counts against a quota.

use heli_api::proto::OfferGateResponse;
use heli_api::{Reason, Refusal};
use heli_service::{Error, Node, Population};
use heli_stream::{Builder, Offset};
use rand::Rng;
use rand::rngs::OsRng;
use tokio::task::spawn_blocking;

use crate::store::gate_offers;

/// How long an offer can be taken up. A restore from an older backup revives none.
const OFFER_SECONDS: i64 = 3600;

/// Begins a gate's oblivious transfers, or a call for links. The secrets of both follow from a nonce.
pub(super) async fn offer(
    node: &Node,
    population: &Population,
) -> Result<OfferGateResponse, Error> {
    let nonce = take_turn(node, population).await?;
    let promise = Offset::promise(&population.secrets.link_secret(&nonce));
    let builder = Builder::new(&population.secrets.gate_seed(&nonce));
    let offer = spawn_blocking(move || builder.offer()).await?;
    Ok(OfferGateResponse { nonce: nonce.into(), offer, promise: promise.0.into() })
}

/// Uses up an offer, even if its call then fails.
///
/// Each failed transfer can leak a bit of a gate's secret, and links show theirs.
pub(super) async fn use_up(
    node: &Node,
    population: &Population,
    nonce: &[u8],
) -> Result<(), Error> {
    let oldest = node.now() - OFFER_SECONDS;
    if gate_offers::use_up(&node.pool(), population.row, nonce, oldest).await? {
        return Ok(());
    }
    Err(Refusal::invalid("the offer is unknown or too old, or has been used").into())
}

/// Counts one evaluation of keys against the population's quota, and returns a nonce for it.
pub(super) async fn take_turn(node: &Node, population: &Population) -> Result<[u8; 16], Error> {
    let nonce: [u8; 16] = OsRng.r#gen();
    let quota = population.quotas.releases_per_day;
    if gate_offers::insert(&node.pool(), population.row, &nonce, quota, node.now()).await? {
        return Ok(nonce);
    }
    let message = format!("the population has used its quota of {quota} queries in 24 hours");
    Err(Refusal::new(Reason::QuotaExceeded, message).into())
}

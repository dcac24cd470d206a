use std::sync::Arc;

use heli_api::Ticket;
use heli_api::proto::{RegisterRequest, RegisterResponse};
use heli_crypto::Block;
use heli_service::{Bound, Error, Node, Roster};

use crate::block_sums;

/// Everything in the answer follows from the binding, so a repeat gets the same bytes.
pub(crate) async fn register(
    node: &Arc<Node>,
    roster: &Roster,
    request: RegisterRequest,
) -> Result<RegisterResponse, Error> {
    let applicant = node.admit(request.application).await?;
    let Bound { slot, weight, .. } = roster.bind(&applicant, None).await?;

    let population = &applicant.population;
    if u64::from(slot).is_multiple_of(Block::SLOTS) {
        block_sums::store(&node.pool, population, Block::of(slot)).await?;
    }
    let share = population.secrets.shares.share(slot);
    let salt = population.secrets.identity_salt(slot);
    let ticket = Ticket {
        slot,
        identity_hash: Ticket::hash_identity(&salt, &applicant.subject),
        device_key: applicant.device_key,
        share_commitment: share.commit_by_table().encode(),
        weight,
    };
    Ok(RegisterResponse {
        ticket: Some(ticket.sign(&node.signing_key, population.id)),
        identity_salt: salt.into(),
        share: share.encode().to_vec(),
    })
}

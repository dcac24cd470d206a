//! `Register`: binds a device to a slot, and gives it this decryptor's share of that slot's key.

use std::sync::Arc;

use heli_api::proto::{DeviceSecrets, RegisterRequest, RegisterResponse};
use heli_api::{Reason, Refusal, Role, Ticket, fixed, required};
use heli_crypto::{Block, Key};
use heli_service::{Applicant, Claim, Error, HandOver, Node, Roster, Route, SlotBinding};

use crate::kinds::metrics;

/// What a device has been given.
struct Assignment {
    binding: SlotBinding,
    share: Key,
    identity_salt: [u8; 32],
}

/// The ticket and the share follow from the binding, so a repeat gets the same ones.
pub(crate) async fn register(
    node: &Arc<Node>,
    roster: &Roster,
    mut request: RegisterRequest,
    route: Route,
) -> Result<RegisterResponse, Error> {
    let applicant = node.admit(&roster.signatures, request.application.take(), route).await?;
    let population = &applicant.population;
    let Assignment { binding, share, identity_salt } = if population.role == Role::Decryptor {
        assign_slot(roster, &applicant).await?
    } else {
        follow_ticket(roster, &applicant, request).await?
    };
    let SlotBinding { slot, weight, .. } = binding;
    if u64::from(slot).is_multiple_of(Block::SLOTS) {
        metrics::store_block_sum(&node.pool(), population, Block::of(slot)).await?;
    }
    let ticket = Ticket {
        slot,
        identity_hash: Ticket::hash_identity(&identity_salt, &applicant.ticket_subject()),
        device_key: applicant.device_key,
        share_commitment: share.commit_by_table().encode(),
        weight,
    };
    let secrets = DeviceSecrets {
        share: share.encode().to_vec(),
        pass: binding.pass(population),
        ..DeviceSecrets::default()
    };
    let HandOver { sealed, plain } = applicant.hand_over(node, secrets)?;
    Ok(RegisterResponse {
        ticket: Some(ticket.sign(&node.signing_key, population.id)),
        identity_salt: identity_salt.into(),
        share: plain.share,
        sealed,
    })
}

/// The first decryptor picks the slot.
async fn assign_slot(roster: &Roster, applicant: &Applicant) -> Result<Assignment, Refusal> {
    let secrets = &applicant.population.secrets;
    let binding = roster.bind(applicant, None).await?;
    Ok(Assignment {
        share: secrets.shares.share(binding.slot),
        identity_salt: secrets.identity_salt(binding.slot),
        binding,
    })
}

/// A further decryptor takes the slot from the first one's ticket, if no other device has it here.
async fn follow_ticket(
    roster: &Roster,
    applicant: &Applicant,
    request: RegisterRequest,
) -> Result<Assignment, Refusal> {
    let population = &applicant.population;
    let ticket = required("ticket", request.ticket)?;
    let ticket = applicant
        .check_ticket(&roster.signatures, &ticket, Role::Decryptor, &request.identity_salt)
        .await?;
    let claim = Claim { slot: ticket.slot, epoch: population.epoch, evidence: None };
    let binding = roster.bind(applicant, Some(claim)).await?;
    if binding.weight != ticket.weight {
        let message = "this device has already registered with another weight";
        return Err(Refusal::new(Reason::SlotTaken, message));
    }
    Ok(Assignment {
        share: population.secrets.shares_of_epoch(binding.epoch).share(binding.slot),
        identity_salt: fixed("identity_salt", &request.identity_salt)?,
        binding,
    })
}

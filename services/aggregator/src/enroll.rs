//! Checks a device's tickets, and gives it the aggregator's share of its key.

use heli_api::proto::{self, DeviceSecrets, EnrollResponse};
use heli_api::{Reason, Refusal, Ticket};
use heli_crypto::KeyCommitment;
use heli_service::{Applicant, Claim, Error, HandOver, Node, Roster, Signatures};

/// Gives out a slot's share only to the one client that the slot is bound to.
///
/// `tickets` has one from each decryptor.
pub(crate) async fn enroll(
    node: &Node,
    roster: &Roster,
    applicant: &Applicant,
    tickets: &[proto::Ticket],
    identity_salt: &[u8],
) -> Result<EnrollResponse, Error> {
    let population = &applicant.population;
    let (ticket, theirs) =
        check_tickets(&roster.signatures, applicant, tickets, identity_salt).await?;

    let key_in = |epoch| {
        let share = population.secrets.shares_of_epoch(epoch).share(ticket.slot);
        ((theirs + share.commit_by_table()).encode(), share)
    };
    let epoch = population.epoch;
    let (mut commitment, mut share) = key_in(epoch);
    let evidence = Some((commitment, Ticket::pack(tickets)));
    let bound = roster.bind(applicant, Some(Claim { slot: ticket.slot, epoch, evidence })).await?;
    // A device that enrolled before a restore keeps the share of its own epoch.
    if bound.epoch != epoch {
        (commitment, share) = key_in(bound.epoch);
    }
    if bound.commitment != Some(commitment.0) || bound.weight != ticket.weight {
        return Err(Refusal::new(
            Reason::SlotTaken,
            "this device has already enrolled with another share or weight",
        )
        .into());
    }
    let secrets = DeviceSecrets {
        share: share.encode().to_vec(),
        report_key: population.secrets.report_key(ticket.slot, bound.key_epoch()).0.to_vec(),
        pass: bound.pass(population),
        ..DeviceSecrets::default()
    };
    let HandOver { sealed, plain } = applicant.hand_over(node, secrets)?;
    Ok(EnrollResponse { share: plain.share, report_key: plain.report_key, sealed })
}

/// Returns the first ticket, and the commitment to the sum of every decryptor's share.
async fn check_tickets(
    signatures: &Signatures,
    applicant: &Applicant,
    tickets: &[proto::Ticket],
    salt: &[u8],
) -> Result<(Ticket, KeyCommitment), Refusal> {
    let descriptor = &applicant.population.descriptor;
    let invalid = |message| Refusal::new(Reason::InvalidTicket, message);
    if tickets.len() != descriptor.decryptor_count() {
        return Err(invalid("a client needs one ticket from each decryptor".into()));
    }
    let mut checked = Vec::<Ticket>::new();
    let mut sum = KeyCommitment::default();
    for (signer, ticket) in descriptor.decryptors().zip(tickets) {
        let ticket = applicant.check_ticket(signatures, ticket, signer, salt).await?;
        if checked.first().is_some_and(|first| !first.agrees_with(&ticket)) {
            return Err(invalid(format!("the {signer}'s ticket is for another slot")));
        }
        let share = ticket.share_commitment.decode();
        sum = sum
            + share.map_err(|_| invalid(format!("the {signer}'s ticket commits to no share")))?;
        checked.push(ticket);
    }
    Ok((checked.swap_remove(0), sum))
}

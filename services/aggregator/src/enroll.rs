use std::sync::Arc;

use heli_api::proto::{EnrollRequest, EnrollResponse};
use heli_api::{Reason, Refusal, Ticket, fixed, required};
use heli_service::{Claim, Error, Node, Roster};

/// Gives out a slot's share only to the one client that the slot is bound to. The ticket alone
/// is not enough: a dishonest decryptor can sign any ticket.
pub(crate) async fn enroll(
    node: &Arc<Node>,
    roster: &Roster,
    request: EnrollRequest,
) -> Result<EnrollResponse, Error> {
    let applicant = node.admit(request.application).await?;
    let population = &applicant.population;
    let ticket = Ticket::verify(&required("ticket", request.ticket)?, &population.descriptor)?;
    let salt = fixed("identity_salt", &request.identity_salt)?;
    if ticket.identity_hash != Ticket::hash_identity(&salt, &applicant.subject) {
        return Err(invalid_ticket("is for another identity than the credential's"));
    }
    if ticket.device_key != applicant.device_key {
        return Err(invalid_ticket("is for another device"));
    }
    if ticket.weight != applicant.weight {
        return Err(invalid_ticket(
            "has another weight than the credential; a device keeps the weight with which it registered",
        ));
    }
    let theirs =
        ticket.share_commitment.decode().map_err(|_| invalid_ticket("commits to no share"))?;

    let key_in = |epoch| {
        let share = population.secrets.shares_of_epoch(epoch).share(ticket.slot);
        ((theirs + share.commit_by_table()).encode(), share)
    };
    let (epoch, (commitment, share)) = (population.recovered_at, key_in(population.recovered_at));
    let bound =
        roster.bind(&applicant, Some(Claim { slot: ticket.slot, epoch, commitment })).await?;
    let (commitment, share) =
        if bound.epoch == epoch { (commitment, share) } else { key_in(bound.epoch) };
    if bound.commitment != Some(commitment.0) || bound.weight != ticket.weight {
        return Err(Refusal::new(
            Reason::SlotTaken,
            "this device has already enrolled with another share or weight",
        )
        .into());
    }
    Ok(EnrollResponse {
        share: share.encode().to_vec(),
        report_key: population.secrets.report_key(ticket.slot).0.to_vec(),
    })
}

fn invalid_ticket(problem: &str) -> Error {
    Refusal::new(Reason::InvalidTicket, format!("the ticket {problem}")).into()
}

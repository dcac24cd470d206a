//! One chunk's tickets, proofs and records, each kind checked as a batch.

use std::iter;

use heli_api::proto::{Chunk, Participant};
use heli_api::{Role, Ticket, listing, report_hash};
use heli_crypto::{
    Aggregate, Backend, EncodedCommitment, EncodedReport, KeyCommitment, Report, Signed, Slot,
    Weight, verify_batch,
};

use crate::log::Logged;
use crate::{Flaw, Subject};

/// Over some participants, each by its weight.
pub(crate) struct Sums {
    pub(crate) reports: Aggregate,
    /// Of each decryptor's share commitments.
    pub(crate) shares: Vec<KeyCommitment>,
    pub(crate) weight: u64,
}

impl Sums {
    pub(crate) fn empty(subject: &Subject) -> Self {
        let shares = vec![KeyCommitment::default(); subject.population.decryptor_count()];
        Self { reports: Aggregate::empty(&subject.round), shares, weight: 0 }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.reports.merge(&other.reports);
        iter::zip(&mut self.shares, &other.shares).for_each(|(sum, other)| *sum = *sum + *other);
        self.weight += other.weight;
    }
}

pub(crate) fn slot_of(participant: &Participant) -> Result<Slot, Flaw> {
    let first = participant.tickets.first();
    Ok(first.ok_or_else(|| Flaw::malformed("a participant has no ticket"))?.slot)
}

/// Returns the chunk's leaf in the round's tree, and its sums.
pub(crate) fn verify(
    Chunk { participants }: &Chunk,
    subject: &Subject,
    logged: &Logged,
) -> Result<(Vec<u8>, Sums), Flaw> {
    let Subject { plan, round, .. } = subject;
    let mut sums = Sums::empty(subject);
    let clients = check_tickets(participants, subject, &mut sums.shares)?;

    let mut encoded = Vec::new();
    for (Participant { commitment, report, .. }, (slot, _)) in iter::zip(participants, &clients) {
        let commitment = commitment.as_slice().try_into().map_err(|_| Flaw::Proof(*slot))?;
        if report.len() != plan.report_len() {
            return Err(Flaw::Proof(*slot));
        }
        let commitment = EncodedCommitment(commitment);
        encoded.push(EncodedReport { slot: *slot, commitment, bytes: plan.proved_part(report) });
    }
    let reports = iter::zip(Report::decode_batch(round, &encoded), &clients)
        .map(|(report, (slot, _))| report.map_err(|_| Flaw::Proof(*slot)));
    let verdicts = verify_batch(round, reports.collect::<Result<_, _>>()?, &mut rand::thread_rng());

    let mut leaf = Vec::new();
    let record = plan.record_index(&subject.request.round);
    for ((Participant { report, .. }, (slot, weight)), verdict) in
        iter::zip(participants, clients).zip(verdicts)
    {
        sums.reports.vartime_add_weighted(&verdict.map_err(|_| Flaw::Proof(slot))?, weight);
        sums.weight += u64::from(weight.get());
        if !subject.request.task.definition().records().is_empty() {
            let root = logged.record_roots.get(&slot).ok_or(Flaw::NotCommitted(slot))?;
            if !record.is_some_and(|record| plan.carries_record(report, record, *root)) {
                return Err(Flaw::OtherRecord(slot));
            }
        }
        leaf.extend(listing(slot, &report_hash(report)));
    }
    Ok((leaf, sums))
}

/// Returns each participant's slot and its weight in the task, and adds its shares to `sums`.
fn check_tickets(
    participants: &[Participant],
    subject: &Subject,
    sums: &mut [KeyCommitment],
) -> Result<Vec<(Slot, Weight)>, Flaw> {
    let population = subject.population;
    let id = population.id();
    let max_weight = subject.request.task.definition().max_weight();
    let mut clients = Vec::new();
    let mut signers = Vec::new();
    let mut signatures = Vec::<Signed>::new();
    for participant in participants {
        let slot = slot_of(participant)?;
        if participant.tickets.len() > sums.len() {
            return Err(Flaw::malformed(
                "a participant has more tickets than there are decryptors",
            ));
        }
        let first = Ticket::unverified(&participant.tickets[0])
            .map_err(|_| Flaw::Ticket(slot, Role::Decryptor))?;
        let weight = max_weight.map_or(Weight::MIN, |_| first.weight);
        for (index, role) in population.decryptors().enumerate() {
            let read = || {
                let message = participant.tickets.get(index)?;
                let ticket = Ticket::unverified(message).ok()?;
                let key = population.holder(role).signing_key;
                let signed = ticket.with_signature(id, key, &message.signature);
                let share = ticket.share_commitment.decode().ok()?;
                ticket.agrees_with(&first).then_some((share, signed))
            };
            let (share, signed) = read().ok_or(Flaw::Ticket(slot, role))?;
            sums[index] = sums[index] + share.vartime_times(weight);
            signers.push((slot, role));
            signatures.push(signed);
        }
        clients.push((slot, weight));
    }
    let verdicts = Backend::current().check_signatures(&signatures, &mut rand::thread_rng());
    if let Some(forged) = verdicts.iter().position(|holds| !holds) {
        let (slot, signer) = signers[forged];
        return Err(Flaw::Ticket(slot, signer));
    }
    match clients.iter().find(|(_, weight)| max_weight.is_some_and(|max| *weight > max)) {
        Some((slot, _)) => Err(Flaw::TooHeavy(*slot)),
        None => Ok(clients),
    }
}

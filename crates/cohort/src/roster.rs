//! Who is in a cohort. Members take the decryptors' word for each other's keys, and not the aggregator's.

use std::collections::HashSet;
use std::iter;

use ed25519_zebra::{Signature, VerificationKeyBytes, batch};
use heli_api::Descriptor;
use heli_api::proto::{Member, Roster};
use heli_crypto::{Canonical, Digest, Slot};
use heli_task::{CohortPlan, Task};
use rand_core::CryptoRngCore;

use crate::Misconduct;

/// Checks a roster as a member must, and returns the position of `own` in it.
pub(crate) fn check_roster(
    population: &Descriptor,
    task: &Task,
    plan: &CohortPlan,
    own: &Member,
    Roster { members, .. }: &Roster,
    rng: &mut impl CryptoRngCore,
) -> Result<usize, Misconduct> {
    if !(plan.min_members..=plan.max_members).contains(&members.len()) {
        return Err(Misconduct::Roster("has fewer or more members than the task allows"));
    }
    check_certificates(population, task, members, rng)?;
    let mut seen = HashSet::new();
    let mut identities = members.iter().flat_map(|member| member.certificates.iter().enumerate());
    if !identities.all(|(signer, certificate)| seen.insert((signer, certificate.identity))) {
        return Err(Misconduct::Roster("has an identity twice"));
    }
    let mut keys = HashSet::new();
    if !members.iter().all(|member| keys.insert(&member.device_key)) {
        return Err(Misconduct::Roster("has a device twice"));
    }
    members
        .iter()
        .position(|member| member == own)
        .ok_or(Misconduct::Roster("leaves this device out"))
}

/// Checks that every decryptor has certified every member's keys.
pub fn check_certificates(
    population: &Descriptor,
    task: &Task,
    members: &[Member],
    rng: &mut impl CryptoRngCore,
) -> Result<(), Misconduct> {
    let is_whole = members.iter().all(|member| {
        member.certificates.len() == population.decryptor_count() && member.device_key.len() == 32
    });
    let signed = members.iter().flat_map(|member| {
        iter::zip(population.decryptors(), &member.certificates).map(|(signer, certificate)| {
            let message = certified(task, member, certificate.identity);
            (population.holder(signer).signing_key, message, &certificate.signature[..])
        })
    });
    if is_whole && all_hold(signed, rng) {
        Ok(())
    } else {
        Err(Misconduct::Roster("has keys that a decryptor has not certified"))
    }
}

/// Checks each key's signature on its message, as one batch.
pub(crate) fn all_hold<'a>(
    signed: impl Iterator<Item = ([u8; 32], Canonical, &'a [u8])>,
    rng: &mut impl CryptoRngCore,
) -> bool {
    let mut batch = batch::Verifier::new();
    for (key, message, signature) in signed {
        let Ok(signature) = Signature::from_slice(signature) else { return false };
        batch.queue((VerificationKeyBytes::from(key), signature, &message));
    }
    batch.verify(rng).is_ok()
}

pub(crate) fn certified(task: &Task, member: &Member, identity: Slot) -> Canonical {
    describe(Canonical::new("member").bytes(task.digest()).number(identity.into()), member)
}

/// The hash that names a roster.
pub fn roster_digest(task: &Task, roster: &Roster) -> Digest {
    let out = Canonical::new("roster").bytes(task.digest()).bytes(&roster.nonce);
    out.list(&roster.members, describe).digest()
}

fn describe(out: Canonical, member: &Member) -> Canonical {
    out.number(member.slot.into()).bytes(&member.device_key).bytes(&member.exchange_key)
}

/// A member's exchange key. A server certifies only one of this length.
pub(crate) fn exchange_key(member: &Member) -> [u8; 32] {
    member.exchange_key.as_slice().try_into().unwrap_or_default()
}

//! Who is in a cohort. Members take the decryptors' word for each other's keys, and not the aggregator's.

use std::collections::HashSet;
use std::iter;

use ed25519_zebra::{Signature, VerificationKeyBytes, batch};
use heli_api::Descriptor;
use heli_api::proto::{Member, Roster};
use heli_crypto::{Canonical, Digest};
use heli_task::{CohortPlan, Task};
use rand_core::CryptoRngCore;

use crate::Misconduct;
use crate::certificates::{certified, describe, self_signed};
use crate::shape::plan;

/// Checks a roster as a member must, and returns the position of `own` in it.
pub(crate) fn check_roster(
    population: &Descriptor,
    task: &Task,
    plan: &CohortPlan,
    own: &Member,
    Roster { members, population: size, .. }: &Roster,
    rng: &mut impl CryptoRngCore,
) -> Result<usize, Misconduct> {
    if !(plan.min_members..=plan.max_members).contains(&members.len()) {
        return Err(Misconduct::Roster("has fewer or more members than the task allows"));
    }
    if members.len() < plan.least_members(*size) {
        return Err(Misconduct::Roster("is too small for the population"));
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
    // Its own certificates may have been renewed since it put itself on the roster.
    let is_own = |member: &Member| {
        member.slot == own.slot
            && member.device_key == own.device_key
            && member.exchange_key == own.exchange_key
    };
    members.iter().position(is_own).ok_or(Misconduct::Roster("leaves this device out"))
}

/// Checks that every decryptor has certified every member's keys, and that the member has signed them.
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
            let message = certified(task, member, certificate);
            (population.holder(signer).signing_key, message, &certificate.signature[..])
        })
    });
    if !is_whole || !all_hold(signed, rng) {
        return Err(Misconduct::Roster("has keys that a decryptor has not certified"));
    }
    let by_themselves = members.iter().map(|member| {
        let device_key = *member.device_key.first_chunk().expect("its length is checked above");
        (device_key, self_signed(task, member), &member.signature[..])
    });
    if plan(task).has_signed_keys && !all_hold(by_themselves, rng) {
        return Err(Misconduct::Roster("has keys that their own device has not signed"));
    }
    Ok(())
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

/// The hash that names a roster.
pub fn roster_digest(task: &Task, roster: &Roster) -> Digest {
    let out = Canonical::new("roster").bytes(task.digest()).bytes(&roster.nonce);
    let out = out.list(&roster.members, describe);
    if !plan(task).has_dated_certificates {
        return out.digest();
    }
    out.number(roster.population).digest()
}

/// A member's exchange key. A server certifies only one of this length.
pub(crate) fn exchange_key(member: &Member) -> [u8; 32] {
    member.exchange_key.as_slice().try_into().unwrap_or_default()
}

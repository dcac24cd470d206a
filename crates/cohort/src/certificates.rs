//! A decryptor's word on a member's keys, and how long that word holds.
//!
//! A decryptor renews no certificate of a revoked identity. So such an identity is out of every
//! cohort within [`LIFETIME`], whatever the aggregator does.

use heli_api::proto::{Certificate, Member};
use heli_crypto::Canonical;
use heli_task::{CohortPlan, DAY, Task};

use crate::shape::plan;

/// How many seconds members accept a certificate for.
pub(crate) const LIFETIME: u64 = 7 * DAY;
/// A member renews a certificate of this age before a round, so that it knows its population's size.
pub const CERTIFICATE_RENEWAL: u64 = 3600;

/// How many seconds the aggregator starts rounds with a certificate for.
///
/// The rest of its lifetime is left for the four stages up to the upload, so that a member cannot
/// bring an old certificate, and stall until all the others refuse the roster. The first of those
/// stages can last for two timeouts.
pub fn certificate_use(plan: &CohortPlan) -> u64 {
    let stages = plan.stage_timeout.0.saturating_mul(5);
    LIFETIME - stages.clamp(DAY, LIFETIME - DAY)
}

/// When the oldest certificate of any of `members` was issued.
pub fn certified_at(members: &[Member]) -> u64 {
    certificates(members).map(|certificate| certificate.issued_at).min().unwrap_or(0)
}

/// The largest population that a certificate of any of `members` states.
pub fn certified_population(members: &[Member]) -> u64 {
    certificates(members).map(|certificate| certificate.population).max().unwrap_or(0)
}

/// The same, without the members who have put off renewing for longer than honest ones do.
///
/// Otherwise one member could hold every round to a population that has since shrunk.
pub fn recently_certified_population(members: &[Member]) -> u64 {
    let newest = certificates(members).map(|certificate| certificate.issued_at).max().unwrap_or(0);
    let recent =
        certificates(members).filter(|own| newest - own.issued_at <= 2 * CERTIFICATE_RENEWAL);
    recent.map(|certificate| certificate.population).max().unwrap_or(0)
}

fn certificates(members: &[Member]) -> impl Iterator<Item = &Certificate> {
    members.iter().flat_map(|member| &member.certificates)
}

/// What the signature of `certificate` covers.
pub(crate) fn certified(task: &Task, member: &Member, certificate: &Certificate) -> Canonical {
    let out = Canonical::new("member").bytes(task.digest()).number(certificate.identity);
    let out = describe(out, member);
    if !plan(task).has_dated_certificates {
        return out;
    }
    out.number(certificate.issued_at).number(certificate.population)
}

/// What a member's own signature covers.
///
/// A config pins only the signing key. Without this, servers that act together could certify an
/// exchange key of their own beside it, and read all that member's envelopes.
pub(crate) fn self_signed(task: &Task, member: &Member) -> Canonical {
    describe(Canonical::new("member's keys").bytes(task.digest()), member)
}

/// Adds a member's slot and keys.
pub(crate) fn describe(out: Canonical, member: &Member) -> Canonical {
    out.number(member.slot.into()).bytes(&member.device_key).bytes(&member.exchange_key)
}

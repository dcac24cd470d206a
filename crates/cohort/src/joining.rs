//! How a registered device gets its state in a task.

use crate::shape::plan;
use ed25519_dalek::{Signer, SigningKey};
use heli_api::proto::{Certificate, JoinTaskRequest, JoinTaskResponse, Member};
use heli_api::{Descriptor, MemberKey, Reason, Refusal, Role, fixed, is_signed_by};
use heli_crypto::{Canonical, Slot};
use heli_group::{Point, Scalar};
use heli_task::{CohortScheme, Task};
use zeroize::Zeroizing;

use crate::blom::Row;
use crate::certificates::certified;
use crate::shamir::expand;

/// A device in one task. Its keys follow from these, so asking again gives the same keys.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// The device's population.
    pub population: &'a Descriptor,
    /// The task that it joins.
    pub task: &'a Task,
    /// The device's signing key.
    pub device: &'a SigningKey,
    /// The device's slot.
    pub slot: Slot,
    /// The members that its client config pins, if any.
    pub pinned: &'a [MemberKey],
}

impl Candidate<'_> {
    /// Makes the signed request to one server.
    pub fn request(&self, provider: Role) -> JoinTaskRequest {
        self.signed_request(provider, false)
    }

    /// Makes the signed request for a new certificate from one decryptor.
    pub fn renewal(&self, provider: Role) -> JoinTaskRequest {
        self.signed_request(provider, true)
    }

    fn signed_request(&self, provider: Role, is_renewal: bool) -> JoinTaskRequest {
        let mut request = JoinTaskRequest {
            population_id: self.population.id().0.into(),
            task_definition: self.task.definition().to_toml(),
            slot: self.slot,
            exchange_key: self.exchange_key(),
            signature: Vec::new(),
            is_renewal,
        };
        let signed = requested(&self.population.holder(provider).signing_key, &request);
        request.signature = self.device.sign(signed.as_ref()).to_vec();
        request
    }

    /// Whether the client config allows a cohort with this device.
    pub fn allows(&self, device_key: &[u8]) -> bool {
        self.pinned.is_empty() || self.pinned.iter().any(|pinned| pinned.0 == device_key)
    }

    pub(crate) fn exchange_secret(&self) -> Zeroizing<Scalar> {
        let key =
            Canonical::new("exchange key").bytes(self.task.digest()).bytes(self.device.as_bytes());
        Zeroizing::new(expand(key, 1)[0])
    }

    pub(crate) fn exchange_key(&self) -> Vec<u8> {
        Point::mul_base(&self.exchange_secret()).encode().into()
    }
}

/// A request names its provider, so that one server cannot replay it to get another's row.
pub fn check_request(
    request: &JoinTaskRequest,
    provider: &SigningKey,
    device_key: &[u8; 32],
) -> Result<(), Refusal> {
    fixed::<32>("exchange_key", &request.exchange_key)?;
    let signed = requested(provider.verifying_key().as_bytes(), request);
    if is_signed_by(device_key, &signed, &request.signature) {
        Ok(())
    } else {
        Err(Refusal::new(Reason::InvalidSignature, "the device's signature does not hold"))
    }
}

/// Makes one server's answer to a device that joins a task: a certificate, and a row of keys.
///
/// For a `member` whose request has been checked. `certificate` lacks only its signature. `secret` is
/// the provider's own for this task, unless the request is a renewal and needs no row.
///
/// # Panics
/// Unless `task` has a cohort.
pub fn provide(
    task: &Task,
    member: &Member,
    mut certificate: Certificate,
    provider: &SigningKey,
    secret: Option<&[u8; 32]>,
) -> JoinTaskResponse {
    if !plan(task).has_dated_certificates {
        certificate = Certificate { identity: certificate.identity, ..Certificate::default() };
    }
    certificate.signature = provider.sign(certified(task, member, &certificate).as_ref()).to_vec();
    let deal = |(degree, secret)| Row::deal(secret, degree, &member.device_key).encode();
    let row = degree(task).zip(secret).map(deal);
    JoinTaskResponse { certificate: Some(certificate), row: row.unwrap_or_default() }
}

pub(crate) fn degree(task: &Task) -> Option<usize> {
    match plan(task).scheme {
        CohortScheme::Masks { degree } => Some(degree),
        CohortScheme::JoyeLibert { .. } => None,
    }
}

fn requested(provider: &[u8; 32], request: &JoinTaskRequest) -> Canonical {
    let joining = (Canonical::new("join task").bytes(provider).bytes(&request.population_id))
        .bytes(&request.task_definition)
        .number(request.slot.into())
        .bytes(&request.exchange_key);
    if request.is_renewal { joining.bytes("renewal") } else { joining }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Apps that have shipped sign these very bytes.
    #[test]
    fn a_first_request_is_signed_as_in_version_1_and_a_renewal_otherwise() {
        let request = JoinTaskRequest { slot: 7, ..JoinTaskRequest::default() };
        let released =
            Canonical::new("join task").bytes([1; 32]).bytes([]).bytes([]).number(7).bytes([]);
        assert_eq!(requested(&[1; 32], &request).digest(), released.digest());
        let renewal = JoinTaskRequest { is_renewal: true, ..request };
        assert_ne!(requested(&[1; 32], &renewal).digest(), released.digest());
    }
}

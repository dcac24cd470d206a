//! Admits a device that asks to join, as its population's admission says, and hands it its secrets.

pub(crate) mod discovery;

use std::sync::Arc;
use std::time::Duration;

use heli_api::proto::{DeviceSecrets, SealedSecrets};
use heli_api::{Application, Reason, Refusal, Role, Ticket, fixed, proto};
use heli_crypto::Weight;

use crate::claims::Holder;
use crate::issuer_keys::{IssuerKeys, unsigned};
use crate::{Error, Node, Population, Signatures};

/// Keys older than this are fetched again, while they go on being used.
const REFRESH_AFTER: u64 = 600;
/// Past this age they are dropped, so that cutting a server off cannot keep a withdrawn key alive.
const DISCARD_AFTER: u64 = 7 * 24 * 3600;

/// The way by which an application has reached a server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// In a call that a device makes to each server, as under independent admission.
    Direct,
    /// In a device's one call to the aggregator, or from there to a decryptor.
    Relayed,
}

/// A device's secrets, in the form in which they leave the server.
pub struct HandOver {
    /// Sealed to the device's HPKE key.
    pub sealed: Option<SealedSecrets>,
    /// Empty, unless the device has no such key.
    pub plain: DeviceSecrets,
}

/// A client whose credential and device signature hold. Only [`Node::admit`] makes one.
#[non_exhaustive]
pub struct Applicant {
    /// The population that it asks to join.
    pub population: Arc<Population>,
    /// The subject of its credential, or its own key in hex where this server checks none.
    pub subject: String,
    /// The weight in its credential.
    pub weight: Weight,
    /// The device's public signing key.
    pub device_key: [u8; 32],
    /// The key to which its secrets are sealed.
    pub hpke_key: Option<[u8; 32]>,
}

impl Applicant {
    /// The name by which the decryptors know it, and which its tickets are for.
    pub fn ticket_subject(&self) -> String {
        if self.population.descriptor.admission.is_independent() {
            self.subject.clone()
        } else {
            hex::encode(self.device_key)
        }
    }

    /// Seals this server's secrets for the device, with the time.
    pub fn hand_over(&self, node: &Node, mut secrets: DeviceSecrets) -> Result<HandOver, Refusal> {
        let Some(hpke_key) = &self.hpke_key else {
            return Ok(HandOver { sealed: None, plain: secrets });
        };
        secrets.time = node.clock.unix_seconds();
        let sealed =
            secrets.seal(&self.device_key, hpke_key, self.population.id, &node.signing_key)?;
        Ok(HandOver { sealed: Some(sealed), plain: DeviceSecrets::default() })
    }

    /// A ticket is not enough to get a share, since a dishonest decryptor can sign any. It must
    /// also be for the client whose credential this server has checked.
    pub async fn check_ticket(
        &self,
        signatures: &Signatures,
        message: &proto::Ticket,
        signer: Role,
        identity_salt: &[u8],
    ) -> Result<Ticket, Refusal> {
        let ticket = Ticket::unverified(message)?;
        let key = self.population.descriptor.holder(signer).signing_key;
        let signed = ticket.with_signature(self.population.id, key, &message.signature);
        if !signatures.holds(&self.population, signed).await? {
            return Err(Ticket::forged(signer));
        }
        let identity =
            Ticket::hash_identity(&fixed("identity_salt", identity_salt)?, &self.ticket_subject());
        let problem = if ticket.identity_hash != identity {
            "is for another identity than the credential's"
        } else if ticket.device_key != self.device_key {
            "is for another device"
        } else if ticket.weight != self.weight {
            "has another weight than the credential; a device keeps the weight with which it registered"
        } else {
            return Ok(ticket);
        };
        Err(Refusal::new(Reason::InvalidTicket, format!("the {signer}'s ticket {problem}")))
    }
}

impl Node {
    /// Checks a device's signature and its credential, and says who it is.
    pub async fn admit(
        self: &Arc<Self>,
        signatures: &Signatures,
        application: Option<proto::Application>,
        route: Route,
    ) -> Result<Applicant, Error> {
        let Application { population, credential, device_key, hpke_key, signed } =
            Application::read(application, self.role)?;
        let population = self.populations.by_id(population).await?;
        if !signatures.holds(&population, signed).await? {
            return Err(Application::forged().into());
        }
        let descriptor = &population.descriptor;
        if descriptor.admission.is_independent() != (route == Route::Direct) {
            let admission = descriptor.admission;
            let message =
                format!("a device does not join by this call under {admission} admission");
            return Err(Refusal::new(Reason::Forbidden, message).into());
        }
        if hpke_key.is_none() && !descriptor.floor.edition.is_v1() {
            return Err(Refusal::invalid("hpke_key is missing").into());
        }
        let Holder { subject, weight } = if descriptor.checks_credentials(population.role) {
            self.holder(&population, &credential).await?
        } else {
            Holder { subject: hex::encode(device_key), weight: Weight::MIN }
        };
        Ok(Applicant { population, subject, weight, device_key, hpke_key })
    }

    async fn holder(
        self: &Arc<Self>,
        population: &Arc<Population>,
        credential: &str,
    ) -> Result<Holder, Refusal> {
        let now = self.clock.unix_seconds();
        let verify = |keys: &IssuerKeys| {
            keys.verify(credential, &population.descriptor, population.role, now)
        };
        let age = population.keys_found_at.map(|found_at| now.saturating_sub(found_at));

        if let Some(keys) =
            population.issuer_keys.as_ref().filter(|_| age.is_none_or(|age| age < DISCARD_AFTER))
        {
            if age.is_some_and(|age| age >= REFRESH_AFTER) {
                drop(discovery::refresh(self, population));
            }
            match verify(keys)? {
                Some(holder) => return Ok(holder),
                None if age.is_none() => return Err(unsigned()),
                // The issuer may have rotated its keys.
                None => {}
            }
        }
        let Some(keys) = discovery::refresh(self, population).await else {
            let message = "the credential's key is not known, and the issuer's keys cannot be fetched just now";
            return Err(
                Refusal::new(Reason::Unavailable, message).retry_after(Duration::from_secs(5))
            );
        };
        verify(&keys)?.ok_or_else(unsigned)
    }
}

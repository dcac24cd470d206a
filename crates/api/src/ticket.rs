use ed25519_dalek::{Signer, SigningKey};
use heli_crypto::{Canonical, Digest, EncodedCommitment, Slot, Weight};

use crate::field::is_signed_by;
use crate::{Descriptor, Reason, Refusal, fixed, proto, required};

/// The decryptor's word that a slot belongs to one identity and one device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub slot: Slot,
    pub identity_hash: Digest,
    pub device_key: [u8; 32],
    pub share_commitment: EncodedCommitment,
    pub weight: Weight,
}

impl Ticket {
    /// The salt keeps a ticket from showing its identity to someone who can guess it.
    pub fn hash_identity(salt: &[u8; 32], subject: &str) -> Digest {
        Canonical::new("identity").bytes(salt).bytes(subject).digest()
    }

    pub fn sign(&self, decryptor: &SigningKey, population: Digest) -> proto::Ticket {
        proto::Ticket {
            slot: self.slot,
            identity_hash: self.identity_hash.0.into(),
            device_key: self.device_key.into(),
            share_commitment: self.share_commitment.0.into(),
            weight: self.weight.get(),
            signature: decryptor.sign(self.signed(population).as_ref()).to_vec(),
        }
    }

    pub fn verify(message: &proto::Ticket, population: &Descriptor) -> Result<Self, Refusal> {
        let ticket = Self {
            slot: message.slot,
            identity_hash: Digest(fixed("identity_hash", &message.identity_hash)?),
            device_key: fixed("device_key", &message.device_key)?,
            share_commitment: EncodedCommitment(fixed(
                "share_commitment",
                &message.share_commitment,
            )?),
            weight: required("weight", Weight::new(message.weight))?,
        };
        let signed = ticket.signed(population.id());
        if !is_signed_by(&population.decryptor.signing_key, &signed, &message.signature) {
            let message = "the ticket is not signed by this population's decryptor";
            return Err(Refusal::new(Reason::InvalidTicket, message));
        }
        Ok(ticket)
    }

    fn signed(&self, population: Digest) -> Canonical {
        Canonical::new("ticket")
            .bytes(population)
            .number(self.slot.into())
            .bytes(self.identity_hash)
            .bytes(self.device_key)
            .bytes(self.share_commitment.0)
            .number(self.weight.get().into())
    }
}

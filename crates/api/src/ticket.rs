use ed25519_dalek::{Signer, SigningKey};
use heli_crypto::{Canonical, Digest, EncodedCommitment, Signed, Slot, Weight};

use crate::field::is_signed_by;
use crate::{Descriptor, Reason, Refusal, Role, fixed, proto, required};

/// A decryptor's word that a slot belongs to one identity and one device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// The device's slot.
    pub slot: Slot,
    /// A salted hash of the device's identity.
    pub identity_hash: Digest,
    /// The device's public signing key.
    pub device_key: [u8; 32],
    /// The commitment to the decryptor's share of the device's key.
    pub share_commitment: EncodedCommitment,
    /// The weight in the device's credential.
    pub weight: Weight,
}

impl Ticket {
    /// The salt keeps a ticket from showing its identity to someone who can guess it.
    pub fn hash_identity(salt: &[u8; 32], subject: &str) -> Digest {
        Canonical::new("identity").bytes(salt).bytes(subject).digest()
    }

    /// Makes the message, with a decryptor's signature.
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

    /// Reads a ticket, and checks that `signer` has signed it.
    pub fn verify(
        message: &proto::Ticket,
        population: &Descriptor,
        signer: Role,
    ) -> Result<Self, Refusal> {
        let ticket = Self::unverified(message)?;
        let signed = ticket.signed(population.id());
        if !is_signed_by(&population.holder(signer).signing_key, &signed, &message.signature) {
            return Err(Self::forged(signer));
        }
        Ok(ticket)
    }

    /// The refusal of a ticket whose signature does not hold.
    pub fn forged(signer: Role) -> Refusal {
        let message = format!("the ticket is not signed by this population's {signer}");
        Refusal::new(Reason::InvalidTicket, message)
    }

    /// The ticket with the signature that came with it, for a check in a batch.
    pub fn with_signature(&self, population: Digest, key: [u8; 32], signature: &[u8]) -> Signed {
        let message = self.signed(population).as_ref().to_vec();
        Signed { key, message, signature: signature.to_vec() }
    }

    /// Reads a ticket, for a caller that checks [its signature](Self::with_signature) by itself.
    pub fn unverified(message: &proto::Ticket) -> Result<Self, Refusal> {
        Ok(Self {
            slot: message.slot,
            identity_hash: Digest(fixed("identity_hash", &message.identity_hash)?),
            device_key: fixed("device_key", &message.device_key)?,
            share_commitment: EncodedCommitment(fixed(
                "share_commitment",
                &message.share_commitment,
            )?),
            weight: required("weight", Weight::new(message.weight))?,
        })
    }

    /// Whether two decryptors vouch for the same binding.
    pub fn agrees_with(&self, other: &Self) -> bool {
        *self == Self { share_commitment: self.share_commitment, ..*other }
    }

    /// One client's verified tickets, without what its row of the roster has.
    pub fn pack(tickets: &[proto::Ticket]) -> Vec<u8> {
        let own = tickets.iter().flat_map(|ticket| [&ticket.share_commitment, &ticket.signature]);
        let shared = tickets.first().map(|ticket| &ticket.identity_hash);
        shared.into_iter().chain(own).flatten().copied().collect()
    }

    /// Rebuilds each decryptor's ticket from the short form that the aggregator stores.
    pub fn unpack(
        packed: &[u8],
        slot: Slot,
        device_key: &[u8],
        weight: Weight,
    ) -> Vec<proto::Ticket> {
        let (identity_hash, rest) = packed.split_at_checked(32).unwrap_or_default();
        let ticket = |own: &[u8; 96]| proto::Ticket {
            slot,
            identity_hash: identity_hash.into(),
            device_key: device_key.into(),
            share_commitment: own[..32].into(),
            weight: weight.get(),
            signature: own[32..].into(),
        };
        rest.as_chunks().0.iter().map(ticket).collect()
    }

    /// The bytes that a decryptor signs.
    pub fn signed(&self, population: Digest) -> Canonical {
        Canonical::new("ticket")
            .bytes(population)
            .number(self.slot.into())
            .bytes(self.identity_hash)
            .bytes(self.device_key)
            .bytes(self.share_commitment.0)
            .number(self.weight.get().into())
    }
}

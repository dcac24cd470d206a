use ed25519_dalek::{Signer, SigningKey};
use heli_crypto::{Canonical, Digest, Signed};

use crate::limits::MAX_CREDENTIAL_BYTES;
use crate::{Reason, Refusal, Role, fixed, proto, required};

/// A request to join. Neither its signature nor its credential has been checked.
pub struct Application {
    /// The id of the population that the device asks to join.
    pub population: Digest,
    /// The JWT that names the device's identity. It is empty for a server that checks none.
    pub credential: String,
    /// The device's public signing key.
    pub device_key: [u8; 32],
    /// The key to which its secrets are sealed. An SDK of the first release sends none.
    pub hpke_key: Option<[u8; 32]>,
    /// The device's signature on all of that.
    pub signed: Signed,
}

impl Application {
    /// Makes a device's signed application to the server `to`.
    pub fn sign(
        device: &SigningKey,
        to: Role,
        population: Digest,
        credential: &str,
        hpke_key: &[u8; 32],
    ) -> proto::Application {
        let signed = Self::signed(to, population, credential, Some(hpke_key));
        proto::Application {
            population_id: population.0.into(),
            credential: credential.to_owned(),
            device_key: device.verifying_key().to_bytes().into(),
            hpke_key: hpke_key.into(),
            signature: device.sign(signed.as_ref()).to_vec(),
        }
    }

    /// Reads an application to the server `at`.
    pub fn read(message: Option<proto::Application>, at: Role) -> Result<Self, Refusal> {
        let proto::Application { population_id, credential, device_key, signature, hpke_key } =
            required("application", message)?;
        if credential.len() > MAX_CREDENTIAL_BYTES {
            let message = format!("the credential is longer than {MAX_CREDENTIAL_BYTES} bytes");
            return Err(Refusal::new(Reason::TooLarge, message));
        }
        let population = Digest(fixed("population_id", &population_id)?);
        let device_key = fixed("device_key", &device_key)?;
        let hpke_key = (!hpke_key.is_empty()).then(|| fixed("hpke_key", &hpke_key)).transpose()?;
        let message = Self::signed(at, population, &credential, hpke_key.as_ref());
        let signed = Signed { key: device_key, message: message.as_ref().to_vec(), signature };
        Ok(Self { population, credential, device_key, hpke_key, signed })
    }

    /// The refusal of an application whose signature does not hold.
    pub fn forged() -> Refusal {
        Refusal::new(Reason::InvalidSignature, "the device's signature does not hold")
    }

    /// What the device signs. So no one can replace its HPKE key, or take that key out.
    pub fn signed(
        to: Role,
        population: Digest,
        credential: &str,
        hpke_key: Option<&[u8; 32]>,
    ) -> Canonical {
        let signed =
            Canonical::new("application").bytes(to.service()).bytes(population).bytes(credential);
        match hpke_key {
            Some(hpke_key) => signed.bytes(hpke_key),
            None => signed,
        }
    }
}

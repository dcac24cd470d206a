//! Seals a server's secrets to one joining device, with HPKE (RFC 9180) in its base mode.
//!
//! The device signs its HPKE key, and the server signs what it seals. So neither the aggregator, which
//! relays a decryptor's answer, nor a proxy that ends TLS can read or replace a share.

use heli_crypto::{Canonical, Digest};
use hpke::aead::AesGcm256;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as X25519;
use hpke::{Deserializable, Kem, OpModeR, Serializable};
use prost::Message;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use crate::field::is_signed_by;
use crate::proto::{DeviceSecrets, SealedSecrets};
use crate::{Descriptor, Refusal, Role};

/// The HPKE key pair of one attempt to join. It is never saved, so a recorded answer stays sealed.
pub struct JoinKey {
    private: <X25519 as Kem>::PrivateKey,
    public: [u8; 32],
}

impl JoinKey {
    /// Makes a fresh pair.
    pub fn generate(rng: &mut impl CryptoRngCore) -> Self {
        let mut seed = Zeroizing::new([0; 32]);
        rng.fill_bytes(&mut *seed);
        let (private, public) = X25519::derive_keypair(&*seed);
        Self { private, public: public.to_bytes().into() }
    }

    /// The key that goes into an application.
    pub fn public(&self) -> [u8; 32] {
        self.public
    }

    /// Checks that the server `from` has sealed these secrets to this key, for the device whose
    /// public signing key is `device_key`, and opens them.
    pub fn open(
        &self,
        sealed: &SealedSecrets,
        device_key: &[u8; 32],
        population: &Descriptor,
        from: Role,
    ) -> Result<DeviceSecrets, Refusal> {
        let id = population.id();
        let server_key = &population.holder(from).signing_key;
        if !is_signed_by(server_key, &sealed.signed(id, &self.public), &sealed.signature) {
            return Err(Refusal::invalid(format!(
                "the {from} did not seal a share to this device"
            )));
        }
        self.decrypt(sealed, &context(id, server_key, device_key))
            .ok_or_else(|| Refusal::invalid(format!("the {from}'s sealed share does not open")))
    }

    fn decrypt(&self, sealed: &SealedSecrets, context: &Canonical) -> Option<DeviceSecrets> {
        let plaintext = hpke::single_shot_open::<AesGcm256, HkdfSha256, X25519>(
            &OpModeR::Base,
            &self.private,
            &Deserializable::from_bytes(&sealed.encapsulated_key).ok()?,
            context.as_ref(),
            &sealed.ciphertext,
            &[],
        );
        DeviceSecrets::decode(Zeroizing::new(plaintext.ok()?).as_slice()).ok()
    }
}

#[cfg(feature = "grpc")]
impl DeviceSecrets {
    /// Seals the secrets of the device `device_key` to its `hpke_key`, as the server whose key is `server`.
    pub fn seal(
        &self,
        device_key: &[u8; 32],
        hpke_key: &[u8; 32],
        population: Digest,
        server: &ed25519_dalek::SigningKey,
    ) -> Result<SealedSecrets, Refusal> {
        use ed25519_dalek::Signer;
        // The same suite as a device opens with. A server seals with aws-lc, whose X25519 is twice as fast.
        use rustls::crypto::aws_lc_rs::hpke::DH_KEM_X25519_HKDF_SHA256_AES_256 as SUITE;
        use rustls::crypto::hpke::{Hpke, HpkePublicKey};

        let info = context(population, server.verifying_key().as_bytes(), device_key);
        // The library encrypts a copy of this, which it may leave unwiped if its buffer moves.
        let plaintext = Zeroizing::new(self.encode_to_vec());
        let (encapsulated, ciphertext) = SUITE
            .seal(info.as_ref(), &[], &plaintext, &HpkePublicKey(hpke_key.into()))
            .map_err(|_| Refusal::invalid("hpke_key is not a usable X25519 key"))?;
        let mut sealed =
            SealedSecrets { encapsulated_key: encapsulated.0, ciphertext, signature: Vec::new() };
        sealed.signature = server.sign(sealed.signed(population, hpke_key).as_ref()).to_vec();
        Ok(sealed)
    }
}

impl SealedSecrets {
    /// The bytes that a server signs.
    fn signed(&self, population: Digest, hpke_key: &[u8; 32]) -> Canonical {
        Canonical::new("sealed secrets")
            .bytes(population)
            .bytes(hpke_key)
            .bytes(&self.encapsulated_key)
            .bytes(&self.ciphertext)
    }
}

/// HPKE's `info`. It keeps one server from passing another's ciphertext off as its own.
///
/// Anyone can apply with a victim's HPKE key, and so have secrets that it knows sealed to that key.
/// Those are for another `device_key`, so the victim cannot open them.
fn context(population: Digest, server_key: &[u8; 32], device_key: &[u8; 32]) -> Canonical {
    Canonical::new("device secrets").bytes(population).bytes(server_key).bytes(device_key)
}

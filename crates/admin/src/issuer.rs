use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::{Signer, SigningKey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const LIFETIME_SECONDS: u64 = 3600;

/// An identity issuer for trials. Whoever holds it can invent clients, so a population that it
/// admits has no privacy against that person.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrialIssuer {
    pub name: String,
    #[serde(with = "hex")]
    signing_key: [u8; 32],
}

impl TrialIssuer {
    pub fn generate() -> Self {
        Self { name: "heli-trial-issuer".into(), signing_key: rand::random() }
    }

    /// Its public key, as a JSON Web Key Set.
    pub fn jwks(&self) -> String {
        let key = SigningKey::from_bytes(&self.signing_key).verifying_key();
        json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(key) }] }).to_string()
    }

    pub fn credential(&self, subject: &str, audience: &str) -> String {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        self.sign(&json!({ "iss": self.name, "sub": subject, "aud": audience, "exp": now + LIFETIME_SECONDS }))
    }

    /// A JWT with exactly these claims.
    pub fn sign(&self, claims: &Value) -> String {
        let header = BASE64.encode(r#"{"alg":"EdDSA","typ":"JWT"}"#);
        let signed = format!("{header}.{}", BASE64.encode(claims.to_string()));
        let signature = SigningKey::from_bytes(&self.signing_key).sign(signed.as_bytes());
        format!("{signed}.{}", BASE64.encode(signature.to_bytes()))
    }
}

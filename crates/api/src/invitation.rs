//! The one message that a decryptor's operator sends to an app's owner.
//!
//! ```text
//! URL#FINGERPRINT.CODE.ROOTS
//! ```
//!
//! The fingerprint and the code are in hex, and the roots in Base64 for URLs. The last two may be empty.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use heli_crypto::Canonical;
use hex::FromHex;

use crate::proto::Peer;
use crate::{Endpoint, check_roots};

/// Where a decryptor is, which key it has, and the secret that lets one population in.
#[derive(Clone, PartialEq, Eq)]
pub struct Invitation {
    /// The decryptor's address, and the roots of its certificate if those are not public.
    pub decryptor: Peer,
    fingerprint: [u8; 16],
    /// The secret. It is empty where the terms need none.
    pub code: String,
}

impl Invitation {
    /// The bytes of randomness in a code.
    pub const CODE_BYTES: usize = 16;

    /// An invitation to the decryptor that has this address and this key.
    pub fn new(decryptor: Peer, signing_key: &[u8; 32], code: String) -> Self {
        Self { decryptor, fingerprint: fingerprint(signing_key), code }
    }

    /// Whether this is the key that the invitation's author meant.
    pub fn pins(&self, signing_key: &[u8; 32]) -> bool {
        self.fingerprint == fingerprint(signing_key)
    }
}

fn fingerprint(signing_key: &[u8; 32]) -> [u8; 16] {
    Canonical::new("key fingerprint").bytes(signing_key).digest().0.as_chunks().0[0]
}

impl fmt::Display for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Peer { url, tls_roots } = &self.decryptor;
        let fingerprint = hex::encode(self.fingerprint);
        write!(f, "{url}#{fingerprint}.{}.{}", self.code, URL_SAFE_NO_PAD.encode(tls_roots))
    }
}

impl FromStr for Invitation {
    type Err = InvalidInvitation;

    /// Mail may wrap a long line, so white space counts for nothing.
    fn from_str(text: &str) -> Result<Self, InvalidInvitation> {
        let text = String::from_iter(text.split_whitespace());
        let (url, tail) = text.split_once('#').ok_or(InvalidInvitation::Form)?;
        let parts = Vec::from_iter(tail.split('.'));
        let [fingerprint, code, roots] = parts[..] else { return Err(InvalidInvitation::Form) };
        let endpoint = Endpoint { url: url.into(), plaintext: true, ..Endpoint::default() };
        endpoint.check().map_err(|_| InvalidInvitation::Form)?;
        if !code.is_empty() && <[u8; Self::CODE_BYTES]>::from_hex(code).is_err() {
            return Err(InvalidInvitation::Damaged);
        }
        Ok(Self {
            decryptor: Peer { url: url.into(), tls_roots: read_roots(roots)? },
            fingerprint: FromHex::from_hex(fingerprint).map_err(|_| InvalidInvitation::Damaged)?,
            code: code.into(),
        })
    }
}

fn read_roots(encoded: &str) -> Result<String, InvalidInvitation> {
    let bytes = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| InvalidInvitation::Damaged)?;
    let pem = String::from_utf8(bytes).map_err(|_| InvalidInvitation::Damaged)?;
    let is_whole = check_roots(&pem).is_ok() && pem.contains("-----END CERTIFICATE-----");
    if pem.is_empty() || is_whole { Ok(pem) } else { Err(InvalidInvitation::Damaged) }
}

/// Why a text is no [`Invitation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum InvalidInvitation {
    #[error(
        "an invitation is a URL, a # and three parts with dots between them; \
         copy all of it, with nothing before or after"
    )]
    Form,
    #[error("the invitation is cut short or damaged; copy all of it again")]
    Damaged,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invitation(tls_roots: &str, code: &str) -> Invitation {
        let decryptor =
            Peer { url: "https://example.org:7500".into(), tls_roots: tls_roots.into() };
        Invitation::new(decryptor, &[7; 32], code.into())
    }

    #[test]
    fn it_survives_wrapping_and_no_cut_goes_unnoticed() {
        let roots = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----";
        for sent in [invitation(roots, &"ab".repeat(16)), invitation("", "")] {
            let text = sent.to_string();
            let wrapped = format!(" {}\r\n{}\r\n", &text[..40], &text[40..]);
            assert!(wrapped.parse::<Invitation>().is_ok_and(|read| read == sent));
            assert!(sent.pins(&[7; 32]) && !sent.pins(&[8; 32]));
            // With no roots at all it is whole, and the handshake then fails.
            let without_roots = text.rfind('.').unwrap() + 1;
            for end in (0..text.len()).filter(|end| *end != without_roots) {
                assert!(text[..end].parse::<Invitation>().is_err(), "{end}");
            }
        }
    }
}

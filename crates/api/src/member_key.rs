//! The public key by which a client config pins a member of its cohorts.

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::VerifyingKey;
use hex::FromHex;
use serde::{Deserialize, Serialize};
use thiserror::Error;

/// A device's public signing key. It is written as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct MemberKey(pub [u8; 32]);

/// The error for a text that is not a [`MemberKey`].
#[derive(Clone, Debug, Error)]
#[error(
    "{0:.80} is not a member's key, which is the 64 hex digits that a client's `member_key` gives"
)]
pub struct InvalidMemberKey(String);

impl FromStr for MemberKey {
    type Err = InvalidMemberKey;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Anyone can sign for a weak key.
        let is_sound =
            |key: &[u8; 32]| VerifyingKey::from_bytes(key).is_ok_and(|key| !key.is_weak());
        let key = <[u8; 32]>::from_hex(text).ok().filter(is_sound);
        key.map(Self).ok_or_else(|| InvalidMemberKey(format!("{text:?}")))
    }
}

impl TryFrom<String> for MemberKey {
    type Error = InvalidMemberKey;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<MemberKey> for String {
    fn from(key: MemberKey) -> Self {
        key.to_string()
    }
}

impl fmt::Display for MemberKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

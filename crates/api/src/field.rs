//! Checks on single protobuf fields, whose errors name the field.

use ed25519_dalek::{Signature, VerifyingKey};
use heli_crypto::{Canonical, Digest};
use heli_task::Name;

use crate::Refusal;

/// Refuses a message that lacks `field`.
pub fn required<T>(field: &str, value: Option<T>) -> Result<T, Refusal> {
    value.ok_or_else(|| Refusal::invalid(format!("{field} is missing")))
}

/// Reads a field that must have exactly `N` bytes.
pub fn fixed<const N: usize>(field: &str, bytes: &[u8]) -> Result<[u8; N], Refusal> {
    let wrong_length =
        |_| Refusal::invalid(format!("{field} must be {N} bytes, not {}", bytes.len()));
    bytes.try_into().map_err(wrong_length)
}

/// Reads a field that must be a [`Name`].
pub fn name(field: &str, text: &str) -> Result<Name, Refusal> {
    text.parse().map_err(|error| Refusal::invalid(format!("{field}: {error}")))
}

/// Protobuf sends an unset string as an empty one.
pub fn optional_name(field: &str, text: &str) -> Result<Option<Name>, Refusal> {
    (!text.is_empty()).then(|| name(field, text)).transpose()
}

/// Reads a line that one person writes for another, of at most `most_bytes`.
///
/// Control characters are refused, so that it cannot take over the reader's terminal.
pub fn remark<'a>(field: &str, text: &'a str, most_bytes: usize) -> Result<&'a str, Refusal> {
    if text.len() > most_bytes || text.contains(char::is_control) {
        let message = format!("{field} must be one line of at most {most_bytes} bytes");
        return Err(Refusal::invalid(message));
    }
    Ok(text.trim())
}

/// Strict verification also refuses small-order keys, for which anyone could sign.
pub fn is_signed_by(key: &[u8; 32], message: &Canonical, signature: &[u8]) -> bool {
    match (VerifyingKey::from_bytes(key), Signature::from_slice(signature)) {
        (Ok(key), Ok(signature)) => key.verify_strict(message.as_ref(), &signature).is_ok(),
        _ => false,
    }
}

/// Reads a field that must be a list of hashes.
pub fn digests(field: &str, hashes: &[Vec<u8>]) -> Result<Vec<Digest>, Refusal> {
    hashes.iter().map(|hash| fixed(field, hash).map(Digest)).collect()
}

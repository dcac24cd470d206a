//! What PostgreSQL stores in place of a password, as in RFC 5802.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::{HMAC_SHA256, Key, sign};
use base64::prelude::{BASE64_STANDARD, Engine};

/// The verifier of a random `password`, with one iteration of the hash where PostgreSQL would use 4,096.
///
/// Iterations slow down guessing, which cannot find 256 random bits anyway. Every new connection
/// pays for them, and in an unoptimised build they are a quarter of the tests' work.
pub(super) fn verifier(password: &str) -> String {
    let hmac = |key: &[u8], message: &[u8]| sign(&Key::new(HMAC_SHA256, key), message);
    let salt: [u8; 16] = rand::random();
    let salted = hmac(password.as_bytes(), &[&salt[..], &1u32.to_be_bytes()].concat());
    let stored_key = digest(&SHA256, hmac(salted.as_ref(), b"Client Key").as_ref());
    let server_key = hmac(salted.as_ref(), b"Server Key");
    let [salt, stored_key, server_key] =
        [&salt, stored_key.as_ref(), server_key.as_ref()].map(|part| BASE64_STANDARD.encode(part));
    format!("SCRAM-SHA-256$1:{salt}${stored_key}:{server_key}")
}

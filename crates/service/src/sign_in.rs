//! A browser's sign-in to the console.
//!
//! It grants nothing of its own: it only holds the tokens that were typed in, and each call checks those.
//! They are sealed under the browser's cookie, so a copy of the database shows none of them.

use heli_crypto::{Canonical, Digest};
use hex::FromHex;
use rand::Rng;
use rand::rngs::OsRng;
use zeroize::Zeroizing;

use crate::store::sign_ins::{self, Cutoffs};
use crate::vault::Vault;
use crate::{Error, Node};

/// A sign-in ends this long after it began, however much it is used.
const LIFETIME_SECONDS: i64 = 12 * 3600;
/// It also ends when it has not been used for this long.
const IDLE_SECONDS: i64 = 3600;

/// The secret that a browser keeps in its cookie.
pub struct SignIn(Zeroizing<[u8; 32]>);

impl SignIn {
    /// Begins a sign-in that holds `tokens`, none of which may have a line break.
    pub async fn start(node: &Node, tokens: &[&str]) -> Result<Self, Error> {
        let sign_in = Self(Zeroizing::new(OsRng.r#gen()));
        let sealed = sign_in.vault().seal(&aad(), Zeroizing::new(tokens.join("\n")).as_bytes());
        sign_ins::insert(&node.pool(), sign_in.hash(), &sealed, node.now(), cutoffs(node)).await?;
        Ok(sign_in)
    }

    /// Reads a cookie's value, which may or may not be of a real sign-in.
    pub fn from_cookie(value: &str) -> Option<Self> {
        FromHex::from_hex(value).ok().map(Zeroizing::new).map(Self)
    }

    /// The value for the cookie.
    pub fn to_cookie(&self) -> String {
        hex::encode(*self.0)
    }

    /// Its tokens, unless it has ended. This counts as a use.
    pub async fn tokens(&self, node: &Node) -> Result<Option<Vec<String>>, Error> {
        let sealed = sign_ins::touch(&node.pool(), self.hash(), node.now(), cutoffs(node)).await?;
        let Some(sealed) = sealed else { return Ok(None) };
        let tokens = self.vault().open(&aad(), &sealed)?;
        Ok(Some(String::from_utf8_lossy(&tokens).lines().map(String::from).collect()))
    }

    /// Ends it at once, on every replica.
    pub async fn end(&self, node: &Node) -> Result<(), Error> {
        Ok(sign_ins::delete(&node.pool(), self.hash()).await?)
    }

    fn hash(&self) -> Digest {
        Canonical::new("sign-in").bytes(*self.0).digest()
    }

    fn vault(&self) -> Vault {
        Vault::with_key(&self.0)
    }
}

fn aad() -> Canonical {
    Canonical::new("tokens of a sign-in")
}

fn cutoffs(node: &Node) -> Cutoffs {
    let now = node.now();
    Cutoffs { started_at: now - LIFETIME_SECONDS, used_at: now - IDLE_SECONDS }
}

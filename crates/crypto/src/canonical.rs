use std::fmt;

use heli_group::{Point, Scalar};
use sha2::{Digest as _, Sha256, Sha512};
use zeroize::Zeroize;

const PROTOCOL: &str = "heli/1";

/// The one encoding of everything that is hashed or signed.
///
/// It starts with the protocol version and a label. Every field carries its length, so two
/// different sequences of fields never share an encoding.
#[derive(Clone, Zeroize)]
#[must_use]
pub struct Canonical(Vec<u8>);

impl Canonical {
    /// Starts an encoding with the protocol's name and `label`, which keeps each use apart.
    pub fn new(label: &'static str) -> Self {
        Self(Vec::with_capacity(256)).bytes(PROTOCOL).bytes(label)
    }

    /// Appends a field, after its length.
    pub fn bytes(mut self, field: impl AsRef<[u8]>) -> Self {
        let field = field.as_ref();
        self.0.extend((field.len() as u64).to_le_bytes());
        self.0.extend(field);
        self
    }

    /// Appends a number as a field of eight bytes.
    pub fn number(self, field: u64) -> Self {
        self.bytes(field.to_le_bytes())
    }

    /// The number of items, then each item as `encode` writes it.
    pub fn list<T>(self, items: &[T], encode: impl FnMut(Self, &T) -> Self) -> Self {
        items.iter().fold(self.number(items.len() as u64), encode)
    }

    /// The SHA-256 hash of all fields so far.
    pub fn digest(&self) -> Digest {
        Digest(Sha256::digest(&self.0).into())
    }

    pub(crate) fn to_scalar(&self) -> Scalar {
        Scalar::from_bytes_mod_order_wide(&Sha512::digest(&self.0).into())
    }

    /// A point whose logarithm no one knows, from the SHA-512 hash of all fields so far.
    pub fn to_point(&self) -> Point {
        Point::from_uniform_bytes(&Sha512::digest(&self.0).into())
    }
}

impl AsRef<[u8]> for Canonical {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The SHA-256 hash of a [`Canonical`] encoding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn field_boundaries_change_the_digest() {
        let digest = |a, b| Canonical::new("test").bytes(a).bytes(b).digest();
        assert_ne!(digest("ab", "c"), digest("a", "bc"));
    }
}

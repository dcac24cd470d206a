//! A private test of whether the two servers hold the same tokens.
//!
//! A dishonest builder can put a secret into the token that the other server gets. So a hash of the
//! tokens would give it that secret, by trial. Here the tokens are the password of a key exchange, as in
//! SPEKE and CPace, and each side can test only one guess.
//!
//! ```text
//! P = H(tokens)    the decryptor sends Y = b*P    the aggregator sends X = a*P
//! K = a*Y = b*X    each proves that it has K by a hash of X, Y and K
//! ```

use heli_crypto::Canonical;
use heli_group::{ENCODED_BYTES, Point, Scalar};
use rand_core::CryptoRngCore;
use sha2::{Digest, Sha512};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::Malformed;

type Encoded = [u8; ENCODED_BYTES];

/// A server's proof that it holds the same tokens as the other.
#[derive(Clone, Copy, Debug)]
pub struct Confirmation(pub [u8; 32]);

impl Confirmation {
    /// Whether `other` is this very proof.
    pub fn matches(&self, other: &[u8]) -> bool {
        self.0[..].ct_eq(other).into()
    }
}

/// The aggregator's last message of a gate, and the answer that an honest decryptor gives.
pub struct Proposal {
    /// `X`, and then the aggregator's proof.
    pub message: Vec<u8>,
    /// The decryptor's proof.
    pub expected: Confirmation,
}

/// One server's secret, and the point that it sends.
pub(super) struct Comparison {
    pub(super) secret: Zeroizing<Scalar>,
    pub(super) point: Encoded,
}

impl Comparison {
    /// Takes each group's token from the aggregator's counter, and from the decryptor's.
    pub(super) fn new(tokens: &[[u64; 2]], rng: &mut impl CryptoRngCore) -> Self {
        let mut hash = Sha512::new_with_prefix(b"heli/1 gate tokens");
        tokens.as_flattened().iter().for_each(|token| hash.update(token.to_le_bytes()));
        let generator = Point::from_uniform_bytes(&hash.finalize().into());
        let secret = Zeroizing::new(Scalar::random(rng));
        Self { point: (generator * *secret).encode(), secret }
    }

    /// The aggregator's answer to the decryptor's point.
    pub(super) fn propose(&self, theirs: &[u8]) -> Result<Proposal, Malformed> {
        let malformed = Malformed("the point of the comparison is not valid");
        let theirs = theirs.try_into().map_err(|_| malformed)?;
        let key = self.shared_key(theirs).ok_or(malformed)?;
        let [own, expected] = confirmations(&self.point, theirs, &key);
        Ok(Proposal { message: [self.point, own.0].concat(), expected })
    }

    /// The decryptor's proof, if the aggregator's `proposal` shows the same tokens.
    pub(super) fn confirm(&self, proposal: &[u8]) -> Option<Confirmation> {
        let (theirs, proof) = proposal.split_first_chunk()?;
        let key = self.shared_key(theirs)?;
        let [expected, own] = confirmations(theirs, &self.point, &key);
        expected.matches(proof).then_some(own)
    }

    fn shared_key(&self, theirs: &Encoded) -> Option<Encoded> {
        // The identity would give the same key for any tokens.
        let theirs = Point::decode(theirs).filter(|point| !point.is_identity())?;
        Some((theirs * *self.secret).encode())
    }
}

/// The aggregator's proof, and the decryptor's.
fn confirmations(x: &Encoded, y: &Encoded, key: &Encoded) -> [Confirmation; 2] {
    ["aggregator", "decryptor"].map(|server| {
        let transcript = Canonical::new("gate confirmation").bytes(server).bytes(x).bytes(y);
        Confirmation(transcript.bytes(key).digest().0)
    })
}

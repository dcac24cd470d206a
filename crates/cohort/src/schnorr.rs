//! Two proofs of knowledge on ristretto255: an envelope's signature, and a complaint's disclosure.
//!
//! Each ends with its challenge and its response.

use std::iter;

use heli_crypto::Canonical;
use heli_group::{Point, Scalar, decode_scalar};
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use crate::shamir::{BYTES, expand};

/// The size of a challenge and a response.
pub(crate) const PROOF_BYTES: usize = 2 * BYTES;

/// Signs with two secret keys at once: `response = nonce + c * first + c^2 * second`.
///
/// The `statement` must cover both public keys. A signature then shows that its maker knows both secrets.
pub(crate) fn sign(
    [first, second]: [&Scalar; 2],
    statement: Canonical,
    rng: &mut impl CryptoRngCore,
) -> Vec<u8> {
    let nonce = Zeroizing::new(Scalar::random(rng));
    let challenge = challenge(statement, [Point::mul_base(&nonce)]);
    let response = *nonce + challenge * (first + challenge * second);
    [challenge.to_bytes(), response.to_bytes()].concat()
}

/// Whether the holder of both `keys` has signed `statement`.
pub(crate) fn is_signed_vartime(keys: [Point; 2], statement: Canonical, signature: &[u8]) -> bool {
    let Some((claimed, response)) = decode(signature) else { return false };
    let from_keys = Point::vartime_sum_of_products([claimed, claimed * claimed], keys);
    challenge(statement, [Point::mul_base(&response) - from_keys]) == claimed
}

/// Gives `secret * base` for each of `bases`, and proves that they have the logarithm of its public key.
pub(crate) fn disclose(
    secret: &Scalar,
    bases: &[Point],
    context: Canonical,
    rng: &mut impl CryptoRngCore,
) -> Vec<u8> {
    let products = Vec::from_iter(bases.iter().map(|base| *base * *secret));
    let statement = disclosure_statement(context, Point::mul_base(secret), bases, &products);
    let nonce = Zeroizing::new(Scalar::random(rng));
    let announcements = bases.iter().map(|base| *base * *nonce);
    let challenge = challenge(statement, iter::once(Point::mul_base(&nonce)).chain(announcements));
    let response = *nonce + challenge * secret;
    let proof = [challenge.to_bytes(), response.to_bytes()];
    products.iter().map(Point::encode).chain(proof).flatten().collect()
}

/// The products that the holder of `key` has [disclosed](disclose), if their proof holds.
pub(crate) fn disclosed(
    key: Point,
    bases: &[Point],
    context: Canonical,
    disclosure: &[u8],
) -> Option<Vec<Point>> {
    let (products, proof) = disclosure.split_at_checked(bases.len() * BYTES)?;
    let products = Point::decode_batch(products.as_chunks().0)?;
    let (claimed, response) = decode(proof)?;
    let own = Point::mul_base(&response) - key * claimed;
    let others =
        iter::zip(bases, &products).map(|(base, product)| *base * response - *product * claimed);
    let statement = disclosure_statement(context, key, bases, &products);
    (challenge(statement, iter::once(own).chain(others)) == claimed).then_some(products)
}

fn disclosure_statement(
    context: Canonical,
    key: Point,
    bases: &[Point],
    products: &[Point],
) -> Canonical {
    iter::once(&key)
        .chain(bases)
        .chain(products)
        .fold(context, |out, point| out.bytes(point.encode()))
}

fn challenge(statement: Canonical, announcements: impl IntoIterator<Item = Point>) -> Scalar {
    let transcript =
        announcements.into_iter().fold(statement, |out, point| out.bytes(point.encode()));
    expand(transcript, 1)[0]
}

fn decode(proof: &[u8]) -> Option<(Scalar, Scalar)> {
    let ([challenge, response], []) = proof.as_chunks() else { return None };
    decode_scalar(challenge).zip(decode_scalar(response))
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha20Rng;
    use rand_core::SeedableRng;

    use super::*;

    #[test]
    fn a_signature_needs_both_secrets_and_not_just_their_sum() {
        let rng = &mut ChaCha20Rng::seed_from_u64(1);
        let [first, second] = [3u8, 5].map(Scalar::from);
        let keys = [&first, &second].map(Point::mul_base);
        let statement = || Canonical::new("test");
        assert!(is_signed_vartime(keys, statement(), &sign([&first, &second], statement(), rng)));
        for secrets in [[&(first + second), &Scalar::ZERO], [&second, &first], [&first, &first]] {
            assert!(!is_signed_vartime(keys, statement(), &sign(secrets, statement(), rng)));
        }
    }

    #[test]
    fn only_the_true_products_can_be_disclosed() {
        let rng = &mut ChaCha20Rng::seed_from_u64(2);
        let secret = Scalar::from(7u8);
        let key = Point::mul_base(&secret);
        let bases = [2u8, 3].map(|log| Point::mul_base(&log.into()));
        let context = || Canonical::new("test");
        let honest = disclose(&secret, &bases, context(), rng);
        let products = bases.map(|base| base * secret);
        assert_eq!(disclosed(key, &bases, context(), &honest), Some(products.into()));

        let under_another_key = disclose(&Scalar::ONE, &bases, context(), rng);
        let mut one_replaced = honest.clone();
        one_replaced[BYTES..2 * BYTES].copy_from_slice(&key.encode());
        for forged in [&under_another_key[..], &one_replaced, &honest[1..], &[]] {
            assert_eq!(disclosed(key, &bases, context(), forged), None);
        }
    }
}

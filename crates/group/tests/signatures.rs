//! Batches of signatures on every back end, against `ed25519-dalek` and against forgers.

use curve25519_dalek::EdwardsPoint;
use curve25519_dalek::constants::EIGHT_TORSION;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use heli_group::{Backend, Scalar, Signed};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha512};

/// Enough for the lanes to be used. Each key signs twice.
fn honest(count: u8) -> Vec<Signed> {
    let sign = |index: u8| {
        let key = SigningKey::from_bytes(&[index / 2; 32]);
        let message = vec![index; index.into()];
        let signature = key.sign(&message).to_vec();
        Signed { key: key.verifying_key().to_bytes(), message, signature }
    };
    (0..count).map(sign).collect()
}

/// Signs as one who knows the logarithms `a` and `r`, and may send any encodings for them.
fn sign_as(key: [u8; 32], a: u64, big_r: [u8; 32], r: u64) -> Signed {
    let hash = Sha512::new().chain_update(big_r).chain_update(key).finalize();
    let s = Scalar::from(r) + Scalar::from_bytes_mod_order_wide(&hash.into()) * Scalar::from(a);
    Signed { key, message: Vec::new(), signature: [big_r, s.to_bytes()].concat() }
}

fn multiple(logarithm: u64) -> EdwardsPoint {
    EdwardsPoint::mul_base(&logarithm.into())
}

/// The verdict on `suspect`, which must be the same alone and among others, on every back end.
fn holds(suspect: &Signed, rng: &mut ChaCha8Rng) -> bool {
    let alone = Backend::Dalek.all_hold(std::slice::from_ref(suspect), rng);
    let mut batch = honest(22);
    batch.insert(rng.gen_range(0..22), suspect.clone());
    for backend in Backend::available() {
        assert_eq!(backend.all_hold(&batch, rng), alone, "{backend:?}");
    }
    alone
}

#[test]
fn honest_batches_hold_and_forgeries_are_named() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for backend in Backend::available() {
        for count in [0, 1, 2, 20, 21, 22, 26, 27, 70] {
            let mut batch = honest(count);
            assert!(backend.all_hold(&batch, rng));
            let expected = Vec::from_iter(batch.iter().map(|_| rng.gen_bool(0.9)));
            for (signed, _) in batch.iter_mut().zip(&expected).filter(|(_, holds)| !**holds) {
                signed.message.push(0);
            }
            assert_eq!(backend.check_signatures(&batch, rng), expected);
        }
    }
}

#[test]
fn a_changed_bit_fails_as_it_does_in_dalek() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for bit in (0..96 * 8).filter(|bit| bit % 13 == 0 || bit % 256 >= 252) {
        let mut signed = honest(3).remove(2);
        let mut bytes = signed.key.iter_mut().chain(&mut signed.signature);
        *bytes.nth(bit / 8).unwrap() ^= 1 << (bit % 8);
        let signature = Signature::from_slice(&signed.signature).unwrap();
        let key = VerifyingKey::from_bytes(&signed.key);
        assert!(key.and_then(|key| key.verify_strict(&signed.message, &signature)).is_err());
        assert!(!holds(&signed, rng), "bit {bit}");
    }
}

#[test]
fn a_signature_has_64_bytes_and_a_reduced_scalar() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let good = honest(1).remove(0);
    for length in [0, 32, 63, 65, 96] {
        let mut signed = good.clone();
        signed.signature.resize(length, 0);
        assert!(!holds(&signed, rng));
    }
    // Adds the order to `s`, as the largest scalar and a carry.
    let mut signed = good;
    let mut carry = true;
    for (byte, added) in signed.signature[32..].iter_mut().zip((-Scalar::ONE).to_bytes()) {
        (*byte, carry) = byte.carrying_add(added, carry);
    }
    assert!(!holds(&signed, rng));
}

#[test]
fn no_encoding_of_a_small_point_is_a_key_or_a_nonce() {
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    let mut small = Vec::from_iter(EIGHT_TORSION.map(|point| point.compress().0));
    // `p` and `p + 1` are other encodings of 0 and 1.
    for lowest in [0xed, 0xee] {
        let mut bytes = [0xff; 32];
        bytes[0] = lowest;
        small.push(bytes);
    }
    let large = multiple(5).compress().0;
    assert!(holds(&sign_as(large, 5, large, 5), rng));
    for mut encoding in small {
        for _either_sign in 0..2 {
            encoding[31] ^= 0x80;
            assert!(!holds(&sign_as(encoding, 0, large, 5), rng));
            assert!(!holds(&sign_as(large, 5, encoding, 0), rng));
        }
    }
}

#[test]
fn a_signer_cannot_make_the_verdict_depend_on_the_batch() {
    let rng = &mut ChaCha8Rng::seed_from_u64(5);
    for torsion in EIGHT_TORSION {
        let [key, big_r] = [5, 7].map(|logarithm| (multiple(logarithm) + torsion).compress().0);
        assert!(holds(&sign_as(key, 5, big_r, 7), rng));
        assert!(!holds(&sign_as(key, 6, big_r, 7), rng));
    }
}

#[test]
fn two_forgeries_do_not_cancel() {
    let rng = &mut ChaCha8Rng::seed_from_u64(6);
    let [key, big_r] = [5, 7].map(|logarithm| multiple(logarithm).compress().0);
    let mut batch = honest(22);
    batch.extend([sign_as(key, 5, big_r, 6), sign_as(key, 5, big_r, 8)]);
    for backend in Backend::available() {
        assert!(!backend.all_hold(&batch, rng));
    }
}

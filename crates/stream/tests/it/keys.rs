//! A dishonest device's keys, and a dishonest aggregator's readings.

use std::iter;

use heli_crypto::Canonical;
use heli_stream::{
    Function, Key, Reading, Readings, Release, Secret, Shape, TagModulus, plain_shares,
};

const LAST: u32 = 5;

fn point() -> (Function, Secret) {
    let function = Function::new(Shape::Point, LAST);
    (function, Secret::new(function, &[(2, 1)], &[7; 16]).unwrap())
}

fn weights(keys: &[Key; 2]) -> Vec<u64> {
    (0..=LAST)
        .map(|cell| plain_shares(&keys[..1], cell).wrapping_sub(plain_shares(&keys[1..], cell)))
        .collect()
}

#[test]
fn a_changed_key_passes_only_if_it_is_still_one_point_of_weight_1() {
    let (function, secret) = point();
    let mut spoiled = 0;
    assert_eq!(weights(&secret.keys()), [0, 0, 1, 0, 0, 0]);
    for bit in (0..8 * function.key_len()).filter(|bit| bit % 128 < 4) {
        for changed in [[1, 0], [0, 1], [1, 1]] {
            let keys = [0, 1].map(|server| {
                let mut bytes = secret.keys()[server].encode();
                bytes[bit / 8] ^= changed[server] << (bit % 8);
                Key::decode(function, &bytes).unwrap()
            });
            if weights(&keys) != [0, 0, 1, 0, 0, 0] {
                spoiled += 1;
                assert!(!keys[1].matches(keys[0].fingerprint()), "bit {bit} of {changed:?}");
            }
        }
    }
    assert!(spoiled > 50);
}

/// Weights of `w` and `1 - w` have the right sum, so only the leaves' hashes can show them.
#[test]
fn two_points_whose_weights_sum_to_1_are_refused() {
    let function = Function::new(Shape::Point, 1);
    let label_payload = 5;
    let weight_payload = 6;
    let forged = (0..=u8::MAX).filter_map(|seed| {
        let secret = Secret::new(function, &[(0, 1)], &[seed; 16]).unwrap();
        let with = |payload: u128| {
            secret.keys().map(|key| {
                let mut bytes = key.encode();
                // The seeds of the other leaf now differ too.
                bytes[16 * (label_payload - 1) + 1] ^= 1;
                bytes[16 * weight_payload..][..16].copy_from_slice(&payload.to_le_bytes());
                Key::decode(function, &bytes).unwrap()
            })
        };
        let sum = |keys: &[Key; 2]| {
            weights(keys)[..2].iter().fold(0u64, |sum, weight| sum.wrapping_add(*weight))
        };
        let offset = sum(&with(0));
        let slope = sum(&with(1)).wrapping_sub(sum(&with(0)));
        Some(with(1u64.wrapping_sub(offset).wrapping_mul(slope).into()))
            .filter(|keys| sum(keys) == 1)
    });
    let forged = Vec::from_iter(forged.take(4));
    assert_eq!(forged.len(), 4);
    assert!(
        forged.iter().all(|keys| weights(keys)[1] != 0 && !keys[1].matches(keys[0].fingerprint()))
    );
}

#[test]
fn a_point_past_the_last_cell_is_refused() {
    let wider = Function::new(Shape::Point, 7);
    let keys = Secret::new(wider, &[(7, 1)], &[7; 16]).unwrap().keys();
    let [own, theirs] = keys.map(|key| Key::decode(point().0, &key.encode()).unwrap());
    assert!(!theirs.matches(own.fingerprint()));
    assert!(Secret::new(point().0, &[(7, 1)], &[7; 16]).is_none());
}

#[test]
fn readings_that_are_shifted_moved_or_doubled_are_not_authentic() {
    let (function, secret) = point();
    let mut readings = Readings::default();
    let [_, key] = secret.keys();
    let first = secret.writer().encrypt(3, 10);
    assert!(
        readings.push(&function, first)
            && readings.push(&function, secret.writer().encrypt(4, 20))
            && !readings.push(&function, first)
    );
    assert!(key.authenticates(&readings));

    for bit in 0..64 {
        let mut shifted = readings.clone();
        shifted.ciphertext += 1 << bit;
        assert!(!key.authenticates(&shifted));
    }
    let mut moved = Readings::default();
    moved.push(&function, Reading { tick: 4, ..first });
    assert!(!key.authenticates(&moved));
    assert!(
        Readings::new(
            vec![3..4, 3..4],
            2 * u128::from(first.ciphertext),
            first.tag.wrapping_mul(2)
        )
        .is_err()
    );
}

/// The aggregator shifts a sum by each power of two from the top down, and corrects the tag by
/// what it has learnt of the factor. Modulo 2^128, each verdict would give it one more bit.
#[test]
fn verdicts_on_shifted_sums_teach_nothing_of_the_tag_key() {
    for modulus in [TagModulus::Prime, TagModulus::PowerOfTwo] {
        let function = Function::new(Shape::Point, 1).with_tag_modulus(modulus);
        for device in 0..200 {
            let secret = Secret::new(function, &[(0, 1)], &[device; 16]).unwrap();
            let [_, key] = secret.keys();
            let mut honest = Readings::default();
            for tick in 0..24 {
                honest.push(&function, secret.writer().encrypt(tick, 7));
            }
            assert!(key.authenticates(&honest));
            let mut factor = 0u128;
            for bit in 0..128 {
                let mut forged = honest.clone();
                forged.ciphertext = honest.ciphertext.wrapping_add(1 << (127 - bit));
                forged.tag = honest.tag.wrapping_add(factor << (127 - bit));
                assert!(!key.authenticates(&forged), "device {device}, bit {bit}");
                factor |= 1 << bit;
            }
            // The prime itself changes no tag.
            honest.ciphertext += (1 << 127) - 1;
            assert!(!key.authenticates(&honest));
        }
    }
}

/// Stored keys and readings must keep their meaning.
#[test]
fn keys_and_ciphertexts_are_frozen() {
    let digests = [Shape::Point, Shape::Set(2), Shape::Below].map(|shape| {
        let function = Function::new(shape, LAST).with_tag_modulus(TagModulus::PowerOfTwo);
        let function = function.released_by(Release::OneWayGate);
        let secret = Secret::new(function, &[(2, 1)], &[7; 16]).unwrap();
        let keys = secret.keys();
        let Reading { ciphertext, tag, .. } = secret.writer().encrypt(9, 1000);
        let all = iter::zip(&keys, keys.each_ref().map(Key::fingerprint))
            .fold(Canonical::new("test"), |all, (key, print)| all.bytes(key.encode()).bytes(print));
        all.number(ciphertext).bytes(tag.to_le_bytes()).digest().to_string()[..16].to_owned()
    });
    assert_eq!(digests, ["afa9f09c6a161570", "0d1d5e8aba1d31d8", "16b792dc4dd9abf9"]);
}

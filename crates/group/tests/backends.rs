//! Every back end beside `curve25519-dalek`.

use std::collections::HashSet;
use std::iter;

use heli_group::{Backend, Point, PublicPoints, PublicScalar, Scalar, VartimeWalk};
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn random_points(count: usize, rng: &mut impl RngCore) -> Vec<Point> {
    let mut bytes = [0; 64];
    let point = || {
        rng.fill_bytes(&mut bytes);
        Point::from_uniform_bytes(&bytes)
    };
    iter::repeat_with(point).take(count).collect()
}

fn encodings(points: &[Point]) -> Vec<[u8; 32]> {
    points.iter().map(Point::encode).collect()
}

/// Compares decoding, encoding, adding and multiplying.
fn compare(scalars: &[Scalar], points: &[Point], others: &[Point]) {
    let encoded = encodings(points);
    let others_encoded = encodings(others);
    let sums = Vec::from_iter(iter::zip(points, others).map(|(point, other)| point + other));
    let sums_encoded = encodings(&sums);
    let both = [scalars, scalars].concat();
    let product = Point::vartime_sum_of_products(&both, [points, &sums].concat());
    let both = Vec::from_iter(both.into_iter().map(PublicScalar::from));
    for backend in Backend::available() {
        let decoded = PublicPoints::decode_on(backend, &encoded).unwrap();
        assert_eq!(decoded.encode(), encoded, "{backend:?}");
        let mut added = decoded.clone();
        added.vartime_add(&PublicPoints::decode_on(backend, &others_encoded).unwrap());
        assert_eq!(added.encode(), sums_encoded, "{backend:?}");
        // A sum's `Z` is not 1, so the two lists take different formulas.
        assert_eq!(
            PublicPoints::vartime_sum_of_products(&both, &[&decoded, &added]),
            product,
            "{backend:?}"
        );
    }
}

fn compare_random(count: usize, rng: &mut ChaCha8Rng) {
    let scalars = Vec::from_iter(iter::repeat_with(|| Scalar::random(rng)).take(count));
    compare(&scalars, &random_points(count, rng), &random_points(count, rng));
}

/// Has each back end decode `bytes` in the lane `place`, among valid points.
fn compare_decoding(bytes: [u8; 32], place: usize) -> bool {
    let is_valid = Point::decode(&bytes).is_some();
    let mut batch = vec![[0; 32]; place + 1];
    batch[place] = bytes;
    for backend in Backend::available() {
        let again = PublicPoints::decode_on(backend, &batch).map(|points| points.encode());
        assert_eq!(again.as_ref(), is_valid.then_some(&batch), "{backend:?} {bytes:02x?}");
    }
    is_valid
}

/// Bytes that pass the checks on `s` alone, of which about a quarter are points.
fn compare_random_bytes(rng: &mut ChaCha8Rng) -> bool {
    let mut bytes: [u8; 32] = rng.r#gen();
    bytes[0] &= 0xfe;
    bytes[31] &= 0x7f;
    compare_decoding(bytes, rng.gen_range(0..8))
}

#[test]
fn every_length_near_a_lane_boundary_and_every_width_of_window() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for count in (0..=26).chain([63, 64, 65, 150, 400, 1000, 5000]) {
        compare_random(count, rng);
    }
}

#[test]
fn the_identity_equal_and_opposite_points_and_extreme_scalars() {
    let point = random_points(1, &mut ChaCha8Rng::seed_from_u64(2))[0];
    let points = [Point::default(), point, point, -point];
    let power = |bits| (0..bits).fold(Scalar::ONE, |power, _| power + power);
    let halves = Scalar::from_bytes_mod_order([0x80; 32]);
    let edges = [
        Scalar::ZERO,
        Scalar::ONE,
        -Scalar::ONE,
        power(252),
        power(252) - Scalar::ONE,
        power(128),
        halves,
    ];
    for scalar in edges {
        for other in points {
            compare(&[scalar; 4], &points, &[other; 4]);
        }
        compare(&[scalar; 600], &[point; 600], &[-point; 600]);
    }
}

#[test]
fn the_invalid_encodings_of_rfc_9496_are_refused_in_every_lane() {
    for line in include_str!("rfc-9496-invalid.txt").lines().filter(|line| !line.starts_with('#')) {
        let byte = |index: usize| u8::from_str_radix(&line[2 * index..][..2], 16).unwrap();
        for place in 0..9 {
            assert!(!compare_decoding(std::array::from_fn(byte), place), "{line}");
        }
    }
}

#[test]
fn numbers_near_zero_and_near_the_modulus_decode_alike() {
    for low in 0..=255 {
        for (middle, top) in [(0, 0), (0, 0x80), (0xff, 0x7f), (0xff, 0xff)] {
            let mut bytes = [middle; 32];
            bytes[0] = low;
            bytes[31] = top;
            compare_decoding(bytes, 0);
        }
    }
}

#[test]
fn random_bytes_decode_alike() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let valid = (0..1000).filter(|_| compare_random_bytes(rng)).count();
    assert!((200..300).contains(&valid), "{valid}");
}

#[test]
fn walks_that_meet_have_the_same_fingerprints() {
    let points = random_points(2, &mut ChaCha8Rng::seed_from_u64(4));
    let step = points[1];
    for backend in Backend::available() {
        for start in [points[0], Point::default()] {
            let mut walk = VartimeWalk::new(backend, start, step);
            let all = [walk.next_batch(), walk.next_batch(), walk.next_batch()].concat();
            assert_eq!(HashSet::<_>::from_iter(&all).len(), all.len());
            for ahead in (0..20).chain([255, 256, 511, 512]) {
                let later = start + Scalar::from(ahead as u64) * step;
                let batch = VartimeWalk::new(backend, later, step).next_batch();
                assert_eq!(batch, all[ahead..][..batch.len()], "{backend:?}");
            }
        }
    }
}

#[test]
#[ignore = "it takes minutes"]
fn a_million_random_inputs() {
    let rng = &mut ChaCha8Rng::seed_from_u64(5);
    for _ in 0..50 {
        compare_random(20_000, rng);
    }
    let valid = (0..100_000).filter(|_| compare_random_bytes(rng)).count();
    assert!((24_000..26_000).contains(&valid), "{valid}");
}

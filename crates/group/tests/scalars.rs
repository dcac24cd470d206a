//! Public scalars and wide sums, against `curve25519-dalek`.

use heli_group::{AnyScalar, PublicScalar, Scalar, WideSum};
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Scalars on both sides of zero, of each word's end and of `2^252`.
fn edges() -> Vec<Scalar> {
    let two = Scalar::from(2u8);
    let powers =
        [0, 1, 63, 64, 124, 125, 128, 192, 251, 252].map(|n| vec![two; n].iter().product());
    let near = |power: Scalar| [power - Scalar::ONE, power, power + Scalar::ONE];
    powers.into_iter().flat_map(near).flat_map(|scalar| [scalar, -scalar]).collect()
}

fn assert_agree(left: Scalar, right: Scalar) {
    let [a, b] = [left, right].map(PublicScalar::from);
    let ours = [a + b, a - b, a * b, -a].map(PublicScalar::encode);
    assert_eq!(ours, [left + right, left - right, left * right, -left].map(|s| s.to_bytes()));
}

#[test]
fn arithmetic_agrees_on_the_edges_and_on_random_scalars() {
    for left in edges() {
        edges().into_iter().for_each(|right| assert_agree(left, right));
    }
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for _ in 0..100_000 {
        assert_agree(Scalar::random(rng), Scalar::random(rng));
    }
}

#[test]
fn long_numbers_are_reduced_alike() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for _ in 0..100_000 {
        let words = [(); 9].map(|()| [0, 1 << 60, u64::MAX, rng.next_u64()][rng.gen_range(0..4)]);
        assert_eq!(PublicScalar::from_words(words).encode(), Scalar::from_words(words).to_bytes());
        let bytes = words.map(u64::to_le_bytes)[..8].as_flattened().try_into().unwrap();
        let expected = Scalar::from_bytes_mod_order_wide(&bytes);
        assert_eq!(PublicScalar::from_uniform_bytes(&bytes).encode(), expected.to_bytes());
    }
}

#[test]
fn only_numbers_below_the_order_decode() {
    let largest = (-Scalar::ONE).to_bytes();
    for place in 0..32 {
        for change in [0, 1, 255] {
            let mut bytes = largest;
            bytes[place] = bytes[place].wrapping_add(change);
            let expected = Scalar::from_canonical_bytes(bytes).into_option();
            assert_eq!(PublicScalar::decode(&bytes).map(Scalar::from), expected);
        }
    }
}

#[test]
fn a_wide_sum_holds_far_more_than_512_bits() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let mut secret = WideSum::<Scalar>::default();
    let mut public = WideSum::<PublicScalar>::default();
    let mut plain = Scalar::ZERO;
    // Each product of the largest scalars is about 2^504.
    for _ in 0..1000 {
        for [a, b] in [[Scalar::random(rng), Scalar::random(rng)], [-Scalar::ONE; 2]] {
            secret.add_product(a, b);
            public.add_product(a.into(), b.into());
            plain += a * b;
        }
        assert_eq!(secret.reduce(), plain);
        assert_eq!(public.reduce(), plain.into());
    }
}

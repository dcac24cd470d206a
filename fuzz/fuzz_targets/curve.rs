//! Any bytes as points and scalars, on every back end of the curve arithmetic beside the reference.

#![no_main]

use heli_group::{Backend, Point, PublicPoints, PublicScalar, Scalar};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (words, _) = bytes.as_chunks::<32>();
    let words = &words[..words.len().min(40)];
    let is_valid = |word: &[u8; 32]| Point::decode(word).is_some();
    let valid = Vec::from_iter(words.iter().copied().filter(is_valid));
    let reversed = Vec::from_iter(valid.iter().rev().copied());
    let scalars = words.iter().copied().map(Scalar::from_bytes_mod_order);
    for (left, right) in scalars.clone().zip(scalars.clone().skip(1)) {
        let [a, b] = [left, right].map(PublicScalar::from);
        let expected = [left + right, left - right, left * right];
        assert_eq!([a + b, a - b, a * b], expected.map(PublicScalar::from));
    }
    let scalars = Vec::from_iter(scalars.map(PublicScalar::from).cycle().take(2 * valid.len()));

    let outcome = |backend| {
        let all_decode = PublicPoints::decode_on(backend, words).is_some();
        let points = PublicPoints::decode_on(backend, &valid).unwrap();
        let mut sums = PublicPoints::decode_on(backend, &reversed).unwrap();
        sums.vartime_add(&points);
        let product = PublicPoints::vartime_sum_of_products(&scalars, &[&points, &sums]);
        (all_decode, points.encode(), sums.encode(), product)
    };
    let expected = outcome(Backend::Dalek);
    for backend in Backend::available().into_iter().filter(|backend| *backend != Backend::Dalek) {
        assert_eq!(outcome(backend), expected, "{backend:?}");
    }
});

use heli_vector::{Floats, InvalidVector, LevelEncoding, Spoiled};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn mean(encoding: &LevelEncoding, clients: &[(Vec<f64>, u32)]) -> Vec<f64> {
    let mut totals = vec![0; encoding.word_count()];
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for (values, weight) in clients {
        let words = crate::words(encoding, values, *weight, rng);
        assert!(words.iter().all(|word| *word <= encoding.max_word()));
        totals.iter_mut().zip(words.iter()).for_each(|(total, word)| *total += word);
    }
    encoding.decode(&totals, clients.len() as u64).unwrap().mean
}

#[test]
fn a_weighted_mean_is_within_a_step_of_the_clipped_values() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for bits in 2..=32 {
        let clip = 10f64.powi(rng.gen_range(-6..6));
        let encoding = LevelEncoding::new(50, bits, Some(clip), Some(1000)).unwrap();
        let client = |_| {
            (
                Vec::from_iter((0..50).map(|_| clip * rng.gen_range(-1.5..1.5))),
                rng.gen_range(1..=1000),
            )
        };
        let clients = Vec::from_iter((0..5).map(client));
        let weight: f64 = clients.iter().map(|(_, weight)| f64::from(*weight)).sum();
        for (index, found) in mean(&encoding, &clients).into_iter().enumerate() {
            let sum: f64 = clients
                .iter()
                .map(|(values, weight)| values[index].clamp(-clip, clip) * f64::from(*weight))
                .sum();
            assert!(
                (found - sum / weight).abs() <= encoding.step().unwrap() * 5.001 / weight,
                "{bits}"
            );
        }
    }
}

#[test]
fn rounding_has_no_bias_and_keeps_zero_and_the_ends() {
    let values = vec![0.3, -0.05, 0.999, 0.0, -0.0, 1.0, -1.0, f64::MAX, f64::MIN];
    let encoding = LevelEncoding::new(values.len(), 2, Some(1.0), None).unwrap();
    let found = mean(&encoding, &vec![(values.clone(), 1); 40_000]);
    assert!((0..3).all(|index| (found[index] - values[index]).abs() < 0.008), "{found:?}");
    assert_eq!(found[3..], [0.0, 0.0, 1.0, -1.0, 1.0, -1.0]);
    assert_eq!(encoding.check(Floats::Double(&values), 1), Ok(2));
}

#[test]
fn what_does_not_fit_is_an_error() {
    let floats = LevelEncoding::new(2, 8, Some(1.0), Some(5)).unwrap();
    let whole = LevelEncoding::new(2, 8, None, None).unwrap();
    let error = |encoding: LevelEncoding, values: &[f64], weight| {
        encoding.encode(Floats::Double(values), weight, &mut rand::thread_rng()).err().unwrap()
    };
    for wrong in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        assert!(matches!(error(floats, &[0.0, wrong], 1), InvalidVector::Element { index: 1, .. }));
    }
    for wrong in [f64::NAN, -1.0, 0.5, 256.0] {
        assert!(matches!(
            error(whole, &[wrong, 255.0], 1),
            InvalidVector::Element { index: 0, .. }
        ));
    }
    assert_eq!(error(floats, &[0.0], 1), InvalidVector::Length { found: 1, expected: 2 });
    assert_eq!(
        [0, 6].map(|weight| error(floats, &[0.0; 2], weight)),
        [5, 5].map(InvalidVector::Weight)
    );
    assert_eq!(error(whole, &[0.0; 2], 2), InvalidVector::NoWeights);
}

#[test]
fn totals_that_honest_clients_cannot_reach_are_spoiled() {
    let encoding = LevelEncoding::new(1, 4, None, Some(5)).unwrap();
    assert_eq!(encoding.weight_of(&[150, 10], 2), Ok(10));
    for totals in [&[151, 10][..], &[0, 11], &[0, 1], &[0], &[], &[0, 2, 0]] {
        assert_eq!(encoding.decode(totals, 2), Err(Spoiled), "{totals:?}");
    }
}

//! Releases whose noise takes more than one piece.

use std::sync::Arc;

use heli_crypto::*;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// Noise up to here takes 16 wires, so a piece holds 256 pairs of flags.
const BOUND: u64 = 1 << 14;
const FLAGS: usize = 2 * 256 * 2 + 3;
const FULL_PIECE_BYTES: usize = 32 * (256 + 8192 + 5);

fn round(collector: Option<&CollectorSecret>) -> Round {
    Round::new(circuit(collector), Digest([1; 32]), b"round")
}

fn circuit(collector: Option<&CollectorSecret>) -> Arc<Circuit> {
    let mut builder = CircuitBuilder::default();
    for _ in 0..FLAGS {
        let flag = builder.integer(1);
        builder.output(flag);
    }
    if let Some(collector) = collector {
        builder.release_to(collector.public());
    }
    Arc::new(builder.build_noisy(vec![BOUND; FLAGS], false))
}

fn key(slot: Slot) -> Key {
    ShareSecret::new(&[1; 32]).share(slot)
}

/// The sum of one report, in which every third flag is set.
fn one_report(round: &Round, key: &Key, rng: &mut ChaCha8Rng) -> Aggregate {
    let flags = Vec::from_iter((0..FLAGS).map(|flag| u64::from(flag % 3 == 0)));
    let bytes = round.encrypt(key, 0, &circuit(None).assign(&flags).unwrap(), rng);
    let report = Report::decode(round, 0, &key.commit().encode(), &bytes).unwrap();
    let mut sum = Aggregate::empty(round);
    sum.add(&verify_batch(round, vec![report], rng).remove(0).unwrap());
    sum
}

/// A different sample for each flag.
fn samples() -> Vec<i64> {
    (0..FLAGS as i64).map(|flag| flag - 500).collect()
}

fn expected_totals(holders: i64) -> Vec<i64> {
    (0..).zip(samples()).map(|(flag, noise)| i64::from(flag % 3 == 0) + holders * noise).collect()
}

#[test]
fn each_total_gets_its_own_noise_and_each_piece_is_checked() {
    let round = &round(None);
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let set = &SlotSet::from_iter([0]);
    let noise = Noise::new(&circuit(None), &samples()).unwrap();
    let release = round.release(&key(0), set, &noise, rng);
    assert_eq!(release.len(), 2 * FULL_PIECE_BYTES + 32 * (2 + 3 * 16 + 5));

    let sum = one_report(round, &(&key(0) + &key(1)), rng);
    let other_key = round.release(&key(1), set, &noise, rng);
    let mut verify = |release: &[u8]| Mask::verify(round, &key(0).commit(), set, release, rng);
    let masks = [verify(&release).unwrap(), Mask::own(round, &key(1), &noise)];
    assert!(sum.opens_to(round, &masks, &expected_totals(2)));

    let pieces = Vec::from_iter(release.chunks(FULL_PIECE_BYTES));
    for (index, other) in other_key.chunks(FULL_PIECE_BYTES).enumerate() {
        let mut mixed = pieces.clone();
        mixed[index] = other;
        assert!(verify(&mixed.concat()).is_err(), "piece {index} under another key");
    }
    for order in [&[1, 0, 2][..], &[0, 0, 2], &[0, 1], &[0, 1, 2, 2]] {
        let reordered = Vec::from_iter(order.iter().map(|index| pieces[*index]));
        assert!(verify(&reordered.concat()).is_err(), "{order:?}");
    }
}

#[test]
fn a_collector_opens_every_piece() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let collector = CollectorSecret::generate(rng);
    let circuit = circuit(Some(&collector));
    let round = &round(Some(&collector));
    let set = &SlotSet::from_iter([0]);
    let release = round.release(&key(0), set, &Noise::new(&circuit, &samples()).unwrap(), rng);
    assert_eq!(release.len(), circuit.release_len());

    let mask = Mask::verify(round, &key(0).commit(), set, &release, rng).unwrap();
    let sealed = one_report(round, &key(0), rng).seal(&[mask]);
    assert_eq!(collector.open(&circuit, &sealed, 1, 1), Ok(expected_totals(1)));
}

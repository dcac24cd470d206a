//! Each lie changes a claim after its challenges are fixed, so only the equations can catch it.

use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;

use super::*;
use crate::group::G;
use crate::proof::{Claim, Subject, prove, vartime_verify};
use crate::{
    Aggregate, CircuitBuilder, CollectorSecret, Digest, Mask, Noise, Report, SlotSet, verify_batch,
};

/// Among a claim's points, in this round of two elements.
const PLACE_OF_C_2: usize = 2;
const PLACE_OF_B: usize = 3;

fn rng() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(1)
}

fn key() -> Key {
    Key(Scalar::from(1234u64).invert())
}

fn collector() -> CollectorSecret {
    CollectorSecret(Key(Scalar::from(99u64).invert()))
}

/// Two numbers of two bits, with noise up to 5.
fn round() -> Round {
    let mut builder = CircuitBuilder::default();
    for _ in 0..2 {
        let number = builder.integer(3);
        builder.output(number);
    }
    builder.tie_to_record();
    builder.release_to(collector().public());
    Round::new(Arc::new(builder.build_noisy(vec![5; 2], false)), Digest([1; 32]), b"round")
}

fn statement<'a>(round: &'a Round, circuit: &'a Circuit) -> Statement<'a> {
    Statement { round, circuit, subject: Subject::Report(0) }
}

fn proved(round: &Round, circuit: &Circuit) -> Vec<u8> {
    prove(&statement(round, circuit), &key(), &vec![1; circuit.wire_count()], &mut rng())
}

fn decode(round: &Round, circuit: &Circuit, bytes: &[u8]) -> Claim {
    Claim::decode(&statement(round, circuit), &key().commit().encode(), bytes).unwrap()
}

fn holds(round: &Round, circuit: &Circuit, lie: impl FnOnce(&mut Claim)) -> bool {
    let mut claim = decode(round, circuit, &proved(round, circuit));
    lie(&mut claim);
    vartime_verify(round, circuit, [&claim], &mut rng())[0].is_ok()
}

fn added(claim: &mut Claim) -> &mut ExtensionClaim {
    claim.extension.as_mut().unwrap()
}

#[test]
fn a_report_holds_the_wires_of_its_record() {
    let round = &round();
    assert!(holds(round, &round.circuit, |_| {}));
    let other = record(round, &key(), &[0, 1, 1, 1]).0;
    assert!(!holds(round, &round.circuit, |claim| added(claim).points[0] = other));
    // These two errors would cancel if (4) had the weight of (1).
    assert!(!holds(round, &round.circuit, |claim| {
        added(claim).points[0] += *G;
        claim.shift(PLACE_OF_B, -*G);
    }));
}

#[test]
fn a_release_is_what_the_collector_will_decrypt() {
    let round = &round();
    let circuit = &round.pieces().next().unwrap().round.circuit;
    assert!(holds(round, circuit, |_| {}));
    assert!(!holds(round, circuit, |claim| added(claim).points[1] += *P));
    assert!(!holds(round, circuit, |claim| claim.shift(PLACE_OF_C_2, collector().public().0)));
    // (2) holds again, and only (5) shows that the collector would get junk.
    assert!(!holds(round, circuit, |claim| {
        claim.shift(PLACE_OF_C_2, collector().public().0);
        let shift = claim.x * claim.c.elements[1];
        added(claim).z = added(claim).z + shift;
    }));
    // These two errors would cancel if (5) had the weight of (2).
    assert!(!holds(round, circuit, |claim| {
        added(claim).points[1] += *G;
        claim.shift(PLACE_OF_C_2, -*G);
    }));
}

#[test]
fn the_challenges_depend_on_every_added_point() {
    let round = &round();
    for circuit in [&*round.circuit, &*round.pieces().next().unwrap().round.circuit] {
        let bytes = proved(round, circuit);
        let honest = decode(round, circuit, &bytes);
        for from_end in 2..=circuit.extension_words() {
            let mut changed = bytes.clone();
            changed[bytes.len() - from_end * WORD..][..WORD].copy_from_slice(&G.encode());
            let claim = decode(round, circuit, &changed);
            assert_ne!(claim.x, honest.x);
            assert_eq!(claim.c.key == honest.c.key, from_end == 2);
        }
    }
}

#[test]
fn only_the_collector_opens_the_totals() {
    let round = &round();
    let rng = &mut rng();
    let set = SlotSet::from_iter([0]);
    let shares = [key(), collector().0];
    let witness = round.circuit.assign(&[2, 3]).unwrap();
    let whole = &shares[0] + &shares[1];
    let bytes = round.encrypt(&whole, 0, &witness, rng);
    assert_eq!(Report::record_in(&bytes), Some(&round.record(&whole, &witness)));
    let report = Report::decode(round, 0, &whole.commit().encode(), &bytes).unwrap();
    let mut sum = Aggregate::empty(round);
    sum.add(&verify_batch(round, vec![report], rng).remove(0).unwrap());

    let noise = Noise::new(&round.circuit, &[-4, 1]).unwrap();
    let masks = shares.map(|share| {
        Mask::verify(round, &share.commit(), &set, &round.release(&share, &set, &noise, rng), rng)
            .unwrap()
    });
    assert!(sum.clone().open(round, &masks, 1).is_err());
    let sealed = sum.seal(&masks);
    assert_eq!(collector().open(&round.circuit, &sealed, 1, 2), Ok(vec![2 - 8, 3 + 2]));
    assert!(CollectorSecret(key()).open(&round.circuit, &sealed, 1, 2).is_err());
}

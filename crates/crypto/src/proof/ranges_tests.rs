//! A dishonest prover for each way in which the ranges could be tied on wrongly.

use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;

use super::*;
use crate::group::WORD;
use crate::proof::{Claim, prove, vartime_verify};
use crate::{CircuitBuilder, Digest, Key, RangeProofs, Round};

const KEY: Key = Key(Scalar::ONE);

fn round(maxima: &[u64]) -> Round {
    let mut builder = CircuitBuilder::new(RangeProofs::Bulletproofs);
    for max in maxima {
        let value = builder.integer(*max);
        builder.output(value);
    }
    Round::new(Arc::new(builder.build()), Digest([1; 32]), b"round")
}

fn report(round: &Round, wires: &[u64]) -> Vec<u8> {
    prove(&round.statement(0), &KEY, wires, &mut ChaCha8Rng::seed_from_u64(1))
}

fn decode(round: &Round, bytes: &[u8]) -> Claim {
    Claim::decode(&round.statement(0), &KEY.commit().encode(), bytes).unwrap()
}

fn is_accepted(round: &Round, claim: &Claim) -> bool {
    vartime_verify(round, &round.circuit, [claim], &mut rand::thread_rng()) == [Ok(())]
}

#[test]
fn any_range_is_enforced_exactly() {
    for maxima in [[4, 100, 255], [256, 65_535, 5], [65_536, 1 << 52, (1 << 32) - 1]] {
        let round = round(&maxima);
        let accepts =
            |wires: [u64; 3]| is_accepted(&round, &decode(&round, &report(&round, &wires)));
        assert!(accepts([0; 3]) && accepts(maxima), "{maxima:?}");
        for place in 0..3 {
            let mut wires = maxima;
            wires[place] += 1;
            assert!(!accepts(wires), "{wires:?}");
        }
    }
}

/// A proof of `wire`, under a sound Bulletproof of `committed`. Returns the error of (3) too.
fn with_other_commitment(round: &Round, wire: u64, committed: u64) -> (Claim, Point) {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let w = Scalar::from(wire);
    let [a, r_b, r_a, r_k] = [(); 4].map(|()| Scalar::random(rng));
    let u = round.circuit.generators().wires[0];
    let base = round.bases[0];
    let mut bytes = encode_points([&(base + w * *G)]);
    let mut transcript = StatementBound::new(&round.statement(0), &KEY.commit().encode(), &bytes);
    let nonces = &mut transcript.nonces(&KEY, &[], rng);
    let mut ranges =
        RangeProver::commit(&round.circuit.ranges, &[committed], &mut transcript, nonces).unwrap();

    let [big_b, big_a] = [w * u + r_b * *Q, a * u + r_a * *Q].map(|point| point.encode());
    let (c, mut transcript) = transcript.commit(&big_b, &big_a);
    ranges.link(&c.values, &[a], &mut transcript);
    let big_r = r_k * c.key * KEY.commit().0 + c.elements[0] * (r_k * base + a * *G);
    let x = transcript.challenge(&big_r.encode());
    bytes.extend([big_b, big_a, big_r.encode()].as_flattened());
    bytes.extend([x * w + a, x * r_b + r_a, x + r_k].iter().flat_map(Scalar::to_bytes));
    bytes.extend(ranges.respond(&c.values, &x));
    (decode(round, &bytes), x * c.values[0] * (Scalar::from(committed) - w) * *G)
}

#[test]
fn the_commitment_must_hold_the_wire() {
    let round = round(&[100]);
    assert!(is_accepted(&round, &with_other_commitment(&round, 100, 100).0));
    let (mut claim, error) = with_other_commitment(&round, 101, 100);
    assert!(!is_accepted(&round, &claim));

    claim.ranges.as_mut().unwrap().t -= error;
    assert!(is_accepted(&round, &claim), "only the transcript keeps T from repairing the proof");
}

#[test]
fn the_challenges_cover_each_commitment_and_its_link() {
    let round = round(&[100, 100]);
    let bytes = report(&round, &[7, 8]);
    let honest = decode(&round, &bytes);
    let first = bytes.len() / WORD - round.circuit.ranges.word_count();
    for (word, comes_before_d) in [(first, true), (first + 1, true), (first + 2, false)] {
        let mut changed = bytes.clone();
        changed.as_chunks_mut().0[word] = G.encode();
        let changed = decode(&round, &changed);
        assert_ne!(changed.x, honest.x);
        assert_eq!(changed.c.values != honest.c.values, comes_before_d);
    }
    assert_ne!(honest.c.values[0], honest.c.values[1]);
}

#[test]
fn a_change_to_any_word_is_rejected() {
    let round = round(&[100]);
    let bytes = report(&round, &[7]);
    let other = report(&round, &[8]);
    for (index, word) in other.as_chunks::<WORD>().0.iter().enumerate() {
        let mut spliced = bytes.clone();
        spliced.as_chunks_mut().0[index] = *word;
        assert!(!is_accepted(&round, &decode(&round, &spliced)), "word {index}");
    }
}

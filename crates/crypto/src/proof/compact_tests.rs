//! Dishonest provers of a histogram of 250 buckets, whose wires are the 8 bits of its index.

use std::collections::HashSet;
use std::sync::Arc;

use heli_group::{Point, Scalar};
use rand_chacha::ChaCha8Rng;
use rand_core::SeedableRng;

use super::tests::{dot, statement, verify};
use super::transcript::StatementBound;
use super::{Claim, prove};
use crate::group::{G, G2, P, Q, WORD, encode_points};
use crate::{
    Aggregate, Bounded, CircuitBuilder, CollectorSecret, Digest, Key, Mask, Noise, Report, Round,
    SlotSet, Weight, verify_batch,
};

const DEGREE: usize = 8;
const ELEMENTS: usize = 125;

fn round() -> Round {
    let mut builder = CircuitBuilder::default();
    builder.one_of(250).into_iter().for_each(|flag| builder.output(flag));
    Round::new(Arc::new(builder.build()), Digest([1; 32]), b"round")
}

fn key() -> Key {
    Key(Scalar::from(1234u64).invert())
}

fn bits(index: u64) -> [u64; 8] {
    std::array::from_fn(|bit| index >> bit & 1)
}

fn decode(round: &Round, bytes: &[u8]) -> Claim {
    Claim::decode(&statement(round), &key().commit().encode(), bytes).unwrap()
}

/// Follows the equations for any wires, and adds `junk` to the first element.
fn forge(round: &Round, wires: [u64; 8], junk: Point) -> Claim {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let circuit = &round.circuit;
    let w = wires.map(Scalar::from);
    let value = circuit.evaluate(w.to_vec());
    let element = |((u, v), base): ((&Bounded, Option<&Bounded>), &Point)| {
        key().0 * base + value(u) * *G + value(v.unwrap()) * *G2
    };
    let mut elements = Vec::from_iter(circuit.element_outputs().zip(&round.bases).map(element));
    elements[0] += junk;
    let mut bytes = encode_points(&elements);

    let [a, r] = [(); 2].map(|()| [(); DEGREE].map(|()| Scalar::random(rng)));
    let [r_b, r_a] = [(); 2].map(|()| Scalar::random(rng));
    let t1 = Vec::from_iter(w.iter().zip(a).map(|(w, a)| (w + w - Scalar::ONE) * a));
    let generators = circuit.generators();
    let big_b = (dot(&w, &generators.wires) + dot(&t1, &generators.gates) + r_b * *Q).encode();
    let big_a = (dot(&a, &generators.wires) + dot(&a.map(|a| a * a), &generators.gates) + r_a * *Q)
        .encode();
    let (c, transcript) = StatementBound::new(&statement(round), &key().commit().encode(), &bytes)
        .commit(&big_b, &big_a);

    let h_star = c.key * *P + dot(&c.elements, &round.bases);
    let expansion = circuit.expand(&w, &a);
    let link = |k: usize| {
        let folded = c.fold_outputs(circuit, |output| expansion.coefficient(output, DEGREE - k));
        r[k] * h_star + dot(&folded, &[*G, *G2])
    };
    let links = encode_points(&Vec::from_iter((0..DEGREE).map(link)));
    let x = transcript.challenge(&links);

    let z_k = power(x, DEGREE) * key().0 + (0..DEGREE).map(|k| power(x, k) * r[k]).sum::<Scalar>();
    let f = w.iter().zip(a).map(|(w, a)| x * w + a);
    bytes.extend([&big_b[..], &big_a, &links].concat());
    bytes.extend(f.chain([x * r_b + r_a, z_k]).flat_map(|scalar| scalar.to_bytes()));
    decode(round, &bytes)
}

fn power(x: Scalar, exponent: usize) -> Scalar {
    std::iter::repeat_n(x, exponent).product()
}

#[test]
fn every_pattern_of_bits_passes_from_the_forger_and_from_the_prover() {
    let round = &round();
    assert_eq!(round.circuit.report_len(), 4640);
    for index in [0, 1, 128, 249, 255] {
        let bytes =
            prove(&statement(round), &key(), &bits(index), &mut ChaCha8Rng::seed_from_u64(3));
        let claims = [forge(round, bits(index), Point::default()), decode(round, &bytes)];
        assert_eq!(claims[0].ciphertext, claims[1].ciphertext);
        assert_eq!(verify(round, &claims), [true, true]);
    }
}

#[test]
fn a_wire_of_two_and_junk_on_any_generator_are_rejected_among_honest_reports() {
    let round = &round();
    let mut claims = vec![forge(round, bits(7), Point::default())];
    claims.push(forge(round, [2, 0, 0, 0, 0, 0, 0, 0], Point::default()));
    claims.extend([*G, *G2, *Q, round.bases[0], *P].map(|junk| forge(round, bits(7), junk)));
    assert_eq!(verify(round, &claims), [true, false, false, false, false, false, false]);
}

#[test]
fn no_link_can_be_chosen_after_the_challenge() {
    let round = &round();
    for k in 0..DEGREE {
        let mut claim = forge(round, bits(7), *G);
        let repair = power(claim.x.into(), DEGREE - k) * Scalar::from(claim.c.elements[0]) * *G;
        claim.shift(1 + ELEMENTS + 2 + k, -repair);
        let mut bytes = claim.points.encode()[1..].concat();
        bytes.extend(claim.f.iter().chain([&claim.z_b, &claim.z_k]).flat_map(|s| s.encode()));
        assert_eq!(verify(round, &[claim, decode(round, &bytes)]), [true, false], "R_{k}");
    }
}

#[test]
fn each_link_is_hidden_by_a_nonce_of_its_own() {
    let round = &round();
    let wires = bits(77);
    let bytes = prove(&statement(round), &key(), &wires, &mut ChaCha8Rng::seed_from_u64(4));
    let Claim { f, x, c, .. } = decode(round, &bytes);
    // Someone who guesses the wires knows the nonces `a`, and so each link's multiples of G and G2.
    let w = wires.map(Scalar::from);
    let a = Vec::from_iter(f.into_iter().zip(w).map(|(f, w)| Scalar::from(f - x * w.into())));
    let expansion = round.circuit.expand(&w, &a);
    let mut masks = HashSet::from([Point::default().encode()]);
    for (k, link) in bytes.as_chunks::<WORD>().0[ELEMENTS + 2..][..DEGREE].iter().enumerate() {
        let folded = c.fold_outputs(&round.circuit, |output| {
            expansion.coefficient(output, DEGREE - k).into()
        });
        let folded = folded.map(Scalar::from);
        assert!(masks.insert((Point::decode(link).unwrap() - dot(&folded, &[*G, *G2])).encode()));
    }
}

/// Two groups by three buckets. The total of the first group is left out if there is no noise.
fn table(noise: u64, collector: Option<&CollectorSecret>) -> Round {
    let mut builder = CircuitBuilder::default();
    let group = builder.integer(1);
    let buckets = builder.one_of(3);
    builder.make_compact();
    builder.output(group.clone());
    for bucket in &buckets {
        let cell = builder.product(&group, bucket).unwrap();
        builder.output(cell);
    }
    if noise == 0 {
        builder.leave_out(0, vec![1, 2, 3]);
    }
    builder.tie_to_record();
    collector.iter().for_each(|collector| builder.release_to(collector.public()));
    Round::new(Arc::new(builder.build_noisy(vec![noise; 4], true)), Digest([1; 32]), b"round")
}

/// The sum of one client in bucket 2 of the group, who weighs 5, and the sum of its keys.
fn weighted_sum(round: &Round, rng: &mut ChaCha8Rng) -> (Aggregate, Key) {
    let bytes = round.encrypt(&key(), 0, &round.circuit.assign(&[1, 2]).unwrap(), rng);
    let report = Report::decode(round, 0, &key().commit().encode(), &bytes).unwrap();
    let mut sum = Aggregate::empty(round);
    sum.vartime_add_weighted(
        &verify_batch(round, vec![report], rng).remove(0).unwrap(),
        Weight::new(5).unwrap(),
    );
    (sum, Key(Scalar::from(5u8) * key().0))
}

#[test]
fn it_works_with_records_weights_noise_and_a_collector() {
    let rng = &mut ChaCha8Rng::seed_from_u64(5);
    let collector = CollectorSecret::generate(rng);
    let round = &table(9, Some(&collector));
    let (sum, key_sum) = weighted_sum(round, rng);
    let set = SlotSet::from_iter([0]);
    let release =
        round.release(&key_sum, &set, &Noise::new(&round.circuit, &[1, -9, 0, 9]).unwrap(), rng);
    let mask = Mask::verify(round, &sum.commitment(), &set, &release, rng).unwrap();
    assert_eq!(collector.open(&round.circuit, &sum.seal(&[mask]), 5, 1), Ok(vec![6, -9, 0, 14]));
}

#[test]
fn a_total_that_is_left_out_is_found_and_cannot_be_misstated() {
    let round = &table(0, None);
    assert_eq!(round.element_count(), 3);
    let (sum, key_sum) = weighted_sum(round, &mut ChaCha8Rng::seed_from_u64(6));
    let masks = &[Mask::own(round, &key_sum, &Noise::none())];
    assert_eq!(sum.clone().open(round, masks, 5), Ok(vec![5, 0, 0, 5]));
    assert!(sum.clone().opens_to(round, masks, &[5, 0, 0, 5]));
    assert!(!sum.opens_to(round, masks, &[4, 0, 0, 5]));
}

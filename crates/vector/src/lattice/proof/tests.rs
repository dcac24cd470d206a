//! Forgeries that need the prover's inside, and the chances that the argument rests on.

use std::array;
use std::collections::HashSet;

use heli_crypto::{Canonical, Digest};
use heli_group::Scalar;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::projection::{PROJECTED, Projection, ROWS};
use super::relations::{
    NORM_SLACK, STRETCH, SUBSET_SUM_BYTES, WEIGHT, WEIGHT_SLACK, WIRES, signed,
};
use super::*;
use crate::Floats;
use crate::lattice::parameters::{PROOF_SLACK, honest_norm};
use crate::lattice::ring::{self, Q};

const LENGTH: usize = 5000;
/// The norm in words, and the word of the highest weight, in a task whose `max_weight` is 8.
const SCALE: i64 = 1 << 27;
const HEAVIEST: i64 = 7 * SCALE / 16;

/// A client that commits to any wires that it likes.
struct Forger {
    round: NormRound,
    seeds: [Seed; 2],
    plaintext: Vec<i64>,
}

impl Forger {
    /// Its first values and its weight's word are as given, and all other words are zero.
    fn new(values: &[i64], weight_word: i64) -> Self {
        let encoding = NormEncoding::new(LENGTH, 1.0, Some(8), None).unwrap();
        let parameters = Parameters::for_norm(encoding, 100).unwrap();
        let mut plaintext = vec![0; parameters.words()];
        plaintext[parameters.padding..][..values.len()].copy_from_slice(values);
        *plaintext.last_mut().unwrap() = weight_word;
        let round = parameters.round(Digest([0; 32]), b"r").with_norm().unwrap();
        Self { round, seeds: [1, 2].map(|byte| Seed([byte; 32].into())), plaintext }
    }

    /// The verdict on wires that `forge` makes from the true projection.
    fn verdict(
        &self,
        forge: impl FnOnce([i64; PROJECTED], Limits) -> Vec<Scalar>,
    ) -> Result<(), InvalidProof> {
        let seeds = Seeds { aggregator: &self.seeds[0], decryptors: &self.seeds[1..] };
        let chunks = self.round.encrypt(seeds, &self.plaintext);
        let chunks = Vec::from_iter(chunks.iter().map(Vec::as_slice));
        let statement = self.round.statement(7, &chunks);
        let wires = forge(*statement.projection.apply(&self.plaintext), statement.limits);
        let proof = prover::prove(statement, seeds, &wires, &mut ChaCha8Rng::seed_from_u64(0));
        let unconfirmed =
            verifier::verify(self.round.statement(7, &chunks), &self.seeds[0], &proof)?;
        let answer = answer_query(self.round.round.id(), &self.seeds[1], unconfirmed.query());
        unconfirmed.confirm(&[answer.unwrap()])
    }
}

fn truthful(projected: [i64; PROJECTED], limits: Limits) -> Vec<Scalar> {
    limits.first_wires(&projected).to_vec()
}

/// Wires that meet both limits modulo the group's order, with each whole slack in its lowest bit.
fn with_slack_in_one_bit(projected: [i64; PROJECTED], limits: Limits) -> Vec<Scalar> {
    let mut wires = truthful(projected, limits);
    let norm = limits.norm(projected[WEIGHT]);
    for (squared, slack, limit) in
        [(0..ROWS, NORM_SLACK, norm), (WEIGHT..PROJECTED, WEIGHT_SLACK, limits.weight)]
    {
        let squares: Scalar = wires[squared].iter().map(|wire| wire * wire).sum();
        wires[slack.clone()].fill(Scalar::ZERO);
        wires[slack.start] = Scalar::from(limit) - squares;
    }
    wires
}

#[test]
fn the_forgers_own_honest_proof_passes() {
    assert_eq!(Forger::new(&[SCALE], HEAVIEST).verdict(truthful), Ok(()));
    assert_eq!(Forger::new(&[SCALE / 8], -HEAVIEST).verdict(truthful), Ok(()));
}

#[test]
fn a_negative_slack_is_refused() {
    for forger in [
        Forger::new(&[3 * SCALE], HEAVIEST),
        Forger::new(&[3 * SCALE / 8], -HEAVIEST),
        Forger::new(&[], SCALE),
    ] {
        assert_eq!(forger.verdict(truthful), Err(InvalidProof::False));
        assert_eq!(forger.verdict(with_slack_in_one_bit), Err(InvalidProof::False));
    }
}

#[test]
fn values_of_half_the_modulus_are_refused_though_pairs_of_them_cancel() {
    let half = (Q / 2) as i64;
    let centred = |projected: [i64; PROJECTED], limits| {
        truthful(projected.map(|y| ring::difference(y.rem_euclid(Q as i64) as u64, 0)), limits)
    };
    for values in [&[half][..], &[half, half], &[half, -half]] {
        assert_eq!(Forger::new(values, 0).verdict(centred), Err(InvalidProof::False));
    }
}

#[test]
fn a_lie_about_any_one_row_is_refused() {
    for row in [0, 1, 100, ROWS - 1, WEIGHT] {
        let lie = |mut projected: [i64; PROJECTED], limits| {
            projected[row] += 1;
            truthful(projected, limits)
        };
        assert_eq!(Forger::new(&[5], 0).verdict(lie), Err(InvalidProof::False), "{row}");
    }
}

/// With `i^2 = -1`, the wires `y` and `i*y` have squares that cancel. Only the subset sums stop that.
#[test]
fn squares_that_cancel_modulo_the_groups_order_are_refused() {
    let i = "d407beebdf7587befe83ce425356f00e7ac2c1ab606d3d7de78179e010734a09";
    let i = array::from_fn(|at| u8::from_str_radix(&i[2 * at..][..2], 16).unwrap());
    let i = Scalar::from_bytes_mod_order(i);
    assert_eq!(i * i, -Scalar::ONE);
    let cancelling = |projected: [i64; PROJECTED], limits| {
        let mut wires = truthful([0; PROJECTED], limits);
        for row in (0..ROWS).step_by(2) {
            wires[row] = signed(projected[row]);
            wires[row + 1] = i * wires[row];
        }
        wires
    };
    assert_eq!(Forger::new(&[1 << 40], 0).verdict(cancelling), Err(InvalidProof::False));
}

#[test]
fn a_plaintext_has_fresh_errors_in_its_padding_and_its_values() {
    let round = Forger::new(&[], 0).round;
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let plaintexts = [(); 2].map(|()| round.plaintext(&[0; LENGTH + 1], rng));
    let blocks = Vec::from_iter(plaintexts.iter().flat_map(|words| words.chunks_exact(DEGREE)));
    for (index, block) in blocks.iter().enumerate() {
        let variance = block.iter().map(|error| error * error).sum::<i64>() as f64 / DEGREE as f64;
        assert!((variance.sqrt() - 6.4).abs() < 0.3 && !blocks[..index].contains(block));
    }
}

#[test]
fn masks_and_nonces_hide_the_wires_of_a_plaintext_of_zeros() {
    let forger = Forger::new(&[], 0);
    let seeds = Seeds { aggregator: &forger.seeds[0], decryptors: &forger.seeds[1..] };
    let chunks = forger.round.encrypt(seeds, &forger.plaintext);
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let proofs = [(); 2].map(|()| {
        message::Proof::decode(&forger.round.prove(7, seeds, &chunks, &forger.plaintext, rng))
            .unwrap()
    });
    assert_ne!(proofs[0].wires[0], proofs[1].wires[0]);

    // The top byte of a sum is from 64 to 191, and every other byte is uniform.
    for place in 0..SUBSET_SUM_BYTES {
        let bytes = HashSet::<u8>::from_iter(proofs[0].subset_sums.iter().map(|sum| sum[place]));
        assert!(bytes.len() > 64, "{place}");
    }
    let responses = HashSet::<&Scalar>::from_iter(proofs.iter().flat_map(|proof| &proof.responses));
    assert_eq!(responses.len(), 2 * WIRES);
}

#[test]
fn the_projection_depends_on_the_round_the_slot_and_every_byte_of_the_ciphertext() {
    let key = |round, slot, first, last| {
        Transcript::new(Digest([round; 32]), slot, &[&[first, 0], &[0, last]]).key()
    };
    let keys =
        [key(0, 0, 0, 0), key(1, 0, 0, 0), key(0, 1, 0, 0), key(0, 0, 1, 0), key(0, 0, 0, 1)];
    assert_eq!(HashSet::from(keys).len(), keys.len());
}

/// It fails if both sides leave a message out of the hash, which no forgery here would show.
#[test]
fn a_proof_is_the_frozen_one() {
    let forger = Forger::new(&[1, -2, 3], 4);
    let seeds = Seeds { aggregator: &forger.seeds[0], decryptors: &forger.seeds[1..] };
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let words = &forger.plaintext[forger.plaintext.len() - LENGTH - 1..];
    let upload = forger.round.encrypt_and_prove(7, seeds, words, rng).concat();
    let digest = Canonical::new("test").bytes(upload).digest();
    assert_eq!(
        digest.to_string(),
        "de650770a0a0e4f1213a569271794234e289c49fce1ef8fee06d53b47d3e01fc"
    );
}

/// Vectors of norm 1 that are spread in different ways.
fn shapes(rng: &mut ChaCha8Rng) -> Vec<Vec<f64>> {
    let equal = |count| Vec::from_iter((0..64).map(|index| f64::from(u8::from(index < count))));
    let random = Vec::from_iter((0..64).map(|_| rng.gen_range(-1.0..1.0)));
    let unit = |shape: Vec<f64>| {
        let norm = shape.iter().map(|value| value * value).sum::<f64>().sqrt();
        shape.into_iter().map(|value| value / norm).collect()
    };
    [equal(1), equal(2), equal(3), equal(64), random].map(unit).into()
}

/// All other equations hold for any short plaintext, so only the projection can fail an honest client.
#[test]
fn in_ten_thousand_tries_no_honest_client_fails_and_none_with_three_times_the_norm_passes() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let encoding = NormEncoding::new(64, 1.0, None, Some(1.0)).unwrap();
    let parameters = Parameters::for_norm(encoding, 100).unwrap();
    let round = parameters.round(Digest([0; 32]), b"r").with_norm().unwrap();
    let limit = u128::from(Limits::new(&encoding, 64).norm(0));
    let shapes = shapes(rng);
    let mut total = 0;
    for shape in shapes.iter().cycle().take(10_000) {
        let words = encoding.encode(Floats::Double(shape), 1).unwrap().words;
        let projected = Projection::new(rng.r#gen(), 64).apply(&round.plaintext(&words, rng));
        let squares: u128 = projected.iter().map(|y| u128::from(y.unsigned_abs()).pow(2)).sum();
        assert!(squares <= limit && 9 * squares > limit);
        total += squares;
    }
    let stretch = total as f64 / 10_000.0 / (encoding.scale() as f64).powi(2);
    assert!((stretch - 128.0).abs() < 0.5, "{stretch}");
}

#[test]
fn the_limits_fit_their_bits_and_the_stated_slack() {
    let encoding = NormEncoding::new(crate::MAX_LENGTH, 1.0, Some(2), None).unwrap();
    let limits = Limits::new(&encoding, crate::MAX_LENGTH);
    let heaviest = limits.weight.isqrt() as i64;
    assert_eq!(limits.norm(heaviest), STRETCH * honest_norm(&encoding, 1 << 24).pow(2));
    assert!(
        limits.norm(heaviest) >> NORM_SLACK.len() == 0 && limits.weight >> WEIGHT_SLACK.len() == 0
    );
    // A plaintext longer than `b` has a projection whose squares pass `30 * b^2`.
    let longest_accepted = (STRETCH as f64 / 30.0).sqrt() * honest_norm(&encoding, 1 << 24) as f64;
    assert!(longest_accepted < (PROOF_SLACK * encoding.scale()) as f64);
}

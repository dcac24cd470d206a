//! Rounds of a task with a norm: honest clients, forgers, a dishonest aggregator, and noise.

use std::collections::HashSet;
use std::iter;

use heli_crypto::Digest;
use heli_group::{Point, Scalar};
use heli_vector::lattice::{
    ChunkSum, InvalidProof, NormRound, Overflow, Parameters, Release, Round, Secret, Seed, Seeds,
    answer_query,
};
use heli_vector::{Floats, InvalidVector, NormEncoding, Totals};
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

const QUERY_LEN: usize = 3 * 4096 * 55 / 8;

/// A round with an aggregator, which is key holder 0, and two decryptors.
struct Trial {
    parameters: Parameters,
    round: Round,
    proved: NormRound,
    rng: ChaCha8Rng,
}

fn seeds_of(slot: u32) -> [Seed; 3] {
    [0, 1, 2].map(|holder| Seed([3 * slot as u8 + holder; 32].into()))
}

fn by_role(seeds: &[Seed; 3]) -> Seeds<'_> {
    Seeds { aggregator: &seeds[0], decryptors: &seeds[1..] }
}

fn norm_of(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum::<f64>().sqrt()
}

impl Trial {
    fn new(length: usize, max_weight: Option<u32>, rho: Option<f64>, name: &str) -> Self {
        let encoding = NormEncoding::new(length, 4.0, max_weight, rho).unwrap();
        let parameters = Parameters::for_norm(encoding, 100).unwrap();
        let round = parameters.round(Digest([0; 32]), name.as_bytes());
        let proved = round.with_norm().unwrap();
        Self { parameters, round, proved, rng: ChaCha8Rng::seed_from_u64(0) }
    }

    /// A vector with this norm, in a random direction.
    fn vector(&mut self, norm: f64) -> Vec<f64> {
        let length = self.proved.encoding().length();
        let values = Vec::from_iter((0..length).map(|_| self.rng.gen_range(-1.0..1.0)));
        let factor = norm / norm_of(&values);
        values.into_iter().map(|value| value * factor).collect()
    }

    fn words(&self, values: &[f64], weight: u32) -> Vec<i64> {
        self.proved.encoding().encode(Floats::Double(values), weight).unwrap().words.to_vec()
    }

    fn upload(&mut self, slot: u32, words: &[i64]) -> Vec<Vec<u8>> {
        self.proved.encrypt_and_prove(slot, by_role(&seeds_of(slot)), words, &mut self.rng)
    }

    fn verdict(&self, slot: u32, parts: &[Vec<u8>]) -> Result<(), InvalidProof> {
        let [own, decryptors @ ..] = seeds_of(slot);
        let parts = Vec::from_iter(parts.iter().map(Vec::as_slice));
        let unconfirmed = self.proved.verify(slot, &own, &parts)?;
        let answer = |seed| answer_query(self.round.id(), &seed, unconfirmed.query()).unwrap();
        let answers = decryptors.map(answer);
        unconfirmed.confirm(&answers)
    }

    /// Verifies, adds and opens the uploads, which are those of the slots from 0.
    fn totals(&mut self, uploads: &[Vec<Vec<u8>>]) -> Totals {
        let chunks = 0..self.parameters.chunk_count();
        let mut sum = Vec::from_iter(chunks.map(|chunk| ChunkSum::zero(&self.parameters, chunk)));
        for (slot, upload) in (0..).zip(uploads) {
            assert_eq!(self.verdict(slot, upload), Ok(()));
            iter::zip(&mut sum, upload).for_each(|(sum, chunk)| sum.add(chunk).unwrap());
        }
        let count = uploads.len() as u32;
        let releases = [0, 1, 2].map(|holder| {
            let seeds = (0..count).map(|slot| seeds_of(slot)[holder].clone());
            let shares = Secret::derive(self.round.id(), seeds);
            let release = self.round.release(shares, &self.rng.r#gen());
            Release::decode(&self.parameters, &release.encode()).unwrap()
        });
        let totals = self.round.open(sum, &releases, count.into()).unwrap();
        self.parameters.encoding().decode(&totals, count.into(), 3).unwrap()
    }
}

#[test]
fn the_mean_is_that_of_the_scaled_vectors_at_every_edge_of_a_block() {
    for length in [1, 7, 255, 257, 4095, 4096, 4097, 16_383, 16_384, 40_000] {
        for max_weight in [None, Some(50)] {
            let mut trial = Trial::new(length, max_weight, None, "r");
            let mut expected = vec![0.0; length];
            let mut uploads = Vec::new();
            let weights = max_weight.map_or([1; 3], |most| [1, most, 20]);
            let total = weights.iter().sum::<u32>();
            for (slot, (norm, weight)) in (0..).zip(iter::zip([0.5, 4.0, 1e9], weights)) {
                let values = trial.vector(norm);
                let share = (4.0 / norm).min(1.0) * f64::from(weight) / f64::from(total);
                iter::zip(&mut expected, &values).for_each(|(mean, value)| *mean += share * value);
                uploads.push(trial.upload(slot, &trial.words(&values, weight)));
            }
            let totals = trial.totals(&uploads);
            assert_eq!((totals.weight, totals.noise_stddev), (total.into(), None));
            assert!(iter::zip(totals.mean, expected).all(|(got, mean)| (got - mean).abs() < 2e-6));
        }
    }
}

#[test]
fn any_finite_vector_is_scaled_within_the_bound_and_says_so() {
    let encoding = NormEncoding::new(3, 5.0, None, None).unwrap();
    let encode = |values: [f64; 3]| encoding.encode(Floats::Double(&values), 1);
    for (values, clipped, share) in [
        ([0.0; 3], 0, 0.0),
        ([3.0, -4.0, 0.0], 0, 1.0),
        ([3.0, -4.0, 0.1], 3, 1.0),
        ([1.5, 2.0, 5e-324], 0, 0.5),
        ([f64::MAX, f64::MIN, 1.0], 3, 1.0),
    ] {
        let scaled = encode(values).unwrap();
        let squares: i64 = scaled.words.iter().map(|word| word * word).sum();
        assert!(squares <= 1 << 54 && scaled.clipped == clipped, "{values:?}");
        assert!(((squares as f64).sqrt() / f64::from(1 << 27) - share).abs() < 1e-6, "{values:?}");
    }
    for wrong in [f64::NAN, f64::INFINITY] {
        assert!(matches!(encode([0.0, wrong, 0.0]), Err(InvalidVector::Element { index: 1, .. })));
    }
}

#[test]
fn each_forgery_is_refused() {
    let mut trial = Trial::new(8192, Some(10), None, "r");
    let values = trial.vector(4.0);
    let words = trial.words(&values, 10);
    let honest = trial.upload(0, &words);
    assert_eq!(trial.verdict(0, &honest), Ok(()));

    let mut tripled = words.clone();
    tripled[..8192].iter_mut().for_each(|word| *word *= 3);
    let oversized = trial.upload(0, &tripled);
    assert_eq!(trial.verdict(0, &oversized), Err(InvalidProof::False));

    // The oversized ciphertext, with the projection of a short plaintext.
    let own = seeds_of(0);
    let short = trial.proved.plaintext(&words, &mut trial.rng);
    let mut parts = oversized[..oversized.len() - 1].to_vec();
    parts.push(trial.proved.prove(0, by_role(&own), &parts, &short, &mut trial.rng));
    assert_eq!(trial.verdict(0, &parts), Err(InvalidProof::False));

    // A key with one wrong share. The aggregator notices its own, and a decryptor's answer shows another.
    for (holder, flaw) in [InvalidProof::False, InvalidProof::OtherKey, InvalidProof::OtherKey]
        .into_iter()
        .enumerate()
    {
        let mut seeds = seeds_of(0);
        seeds[holder] = Seed([99; 32].into());
        let parts = trial.proved.encrypt_and_prove(0, by_role(&seeds), &words, &mut trial.rng);
        assert_eq!(trial.verdict(0, &parts), Err(flaw));
    }

    let mut junk = honest.clone();
    trial.rng.fill_bytes(&mut junk[0]);
    assert_eq!(trial.verdict(0, &junk), Err(InvalidProof::False));
    assert_eq!(trial.verdict(0, &honest[1..]), Err(InvalidProof::Malformed));
    assert_eq!(trial.verdict(1, &honest), Err(InvalidProof::False));
    assert_eq!(Trial::new(8192, Some(10), None, "s").verdict(0, &honest), Err(InvalidProof::False));
}

#[test]
fn a_weight_past_either_end_is_refused() {
    let mut trial = Trial::new(1, Some(10), None, "r");
    let word_of = |weight| trial.words(&[0.0], weight)[1];
    let (lowest, highest) = (word_of(1), word_of(10));
    for (word, passes) in
        [(lowest, true), (highest, true), (lowest - 200, false), (highest + 200, false)]
    {
        let upload = trial.upload(0, &[0, word]);
        assert_eq!(trial.verdict(0, &upload).is_ok(), passes, "{word}");
    }
}

#[test]
fn every_field_of_a_proof_is_checked() {
    let mut trial = Trial::new(10, None, Some(1.0), "r");
    let honest = trial.upload(0, &[5; 10]);
    let other = trial.upload(0, &[5; 10]);
    let length = honest[1].len();
    // Each point, some subset sums, and responses from both ends of both commitments.
    let fields = (0..5).chain([5, 64]).chain(65..70).chain([449, 450, 580]);
    for start in fields.map(|field| 32 * field).chain((length - 96..length).step_by(32)) {
        let mut mixed = honest.clone();
        mixed[1][start..][..32].copy_from_slice(&other[1][start..][..32]);
        assert_eq!(trial.verdict(0, &mixed), Err(InvalidProof::False), "{start}");
    }
}

/// A query that is 1 at one coefficient of each link asks for a word of the key.
#[test]
fn a_dishonest_aggregator_learns_nothing_from_queries_of_its_choice() {
    let round = Digest([0; 32]);
    let seed = &seeds_of(0)[1];
    let ask = |round, first_byte: u8, last_byte: u8| {
        let mut query = vec![0; QUERY_LEN];
        query[0] = first_byte;
        query[QUERY_LEN - 1] = last_byte;
        let answer = answer_query(round, seed, &query).unwrap();
        Vec::from_iter(answer.as_chunks().0.iter().map(|point| Point::decode(point).unwrap()))
    };
    assert_eq!(ask(round, 1, 0), ask(round, 1, 0));

    // Links with the same `u`, in one query or in several, must not share a blinding.
    let mut seen = HashSet::from([Point::default().encode()]);
    for byte in 0..=255 {
        let answers = [ask(round, byte, 0), ask(round, byte, 1), ask(Digest([1; 32]), byte, 0)];
        assert!(answers.concat().iter().all(|point| seen.insert(point.encode())));
    }

    // With a shared blinding, the answers to 0, `u` and `2u` would lie on a line, but for a carry of `q`.
    let value = heli_crypto::Canonical::new("norm generator").number(512).to_point();
    let carry = Scalar::from((1u64 << 55) - 311_295) * value;
    let [zero, once, twice] = [0, 1, 2].map(|multiple| ask(round, multiple, 0)[0]);
    let bend = once + once - zero - twice;
    assert!(!bend.is_identity() && bend != carry);

    assert!(answer_query(round, seed, &[0; QUERY_LEN - 1]).is_err());
}

#[test]
fn the_noise_has_the_stated_deviation_in_the_mean_and_in_the_weight() {
    let rho = 0.02;
    let mut trial = Trial::new(100_000, None, Some(rho), "r");
    let uploads = [0, 1].map(|slot| trial.upload(slot, &[0; 100_000]));
    let totals = trial.totals(&uploads);
    let stated = totals.noise_stddev.unwrap();
    // Three servers, a sensitivity of twice the norm, and a mean over two clients.
    let needed = 3f64.sqrt() * 2.0 * 4.0 / (2.0 * rho).sqrt() / 2.0;
    assert!((needed..needed * 1.000001).contains(&stated), "{stated}");
    let moment = |power| totals.mean.iter().map(|z| (z / stated).powi(power)).sum::<f64>() / 1e5;
    assert!(moment(1).abs() < 0.01 && (moment(2) - 1.0).abs() < 0.015);
    assert!((moment(4) - 3.0).abs() < 0.1);

    let mut trial = Trial::new(1, Some(1000), Some(200.0), "r");
    let uploads = [0, 1].map(|slot| trial.upload(slot, &trial.words(&[0.0], 500)));
    let rounds = Vec::from_iter((0..100).map(|_| trial.totals(&uploads)));
    let errors = Vec::from_iter(rounds.iter().map(|totals| totals.weight as f64 - 1000.0));
    let ratio = norm_of(&errors) / 10.0 / rounds[0].weight_stddev.unwrap();
    assert!((0.8..1.2).contains(&ratio), "{ratio}");
}

#[test]
fn replacing_a_client_moves_the_words_by_at_most_twice_the_scale() {
    let encoding = NormEncoding::new(1, 1.0, Some(7), None).unwrap();
    let words =
        |value: f64, weight| encoding.encode(Floats::Double(&[value]), weight).unwrap().words;
    for (first, second) in (1..=7).flat_map(|first| (1..=7).map(move |second| (first, second))) {
        let (first, second) = (words(9.0, first), words(-9.0, second));
        let distance: i64 = iter::zip(&*first, &*second).map(|(a, b)| (a - b).pow(2)).sum();
        assert!(distance <= 4 << 54);
    }
}

#[test]
fn a_task_whose_total_weight_could_not_be_exact_is_refused() {
    let encoding = NormEncoding::new(1, 1.0, Some(60_000), None).unwrap();
    let Err(Overflow::Weights(most)) = Parameters::for_norm(encoding, 1_000_000) else {
        panic!("it has a limit")
    };
    assert_eq!(most, 251);
    assert!(Parameters::for_norm(encoding, most).is_ok());
}

#[test]
fn a_total_weight_that_drowns_in_noise_does_not_blow_the_mean_up() {
    // A hundred clients of half the highest weight, with the noise in their total weight at 80% of it.
    let encoding = NormEncoding::new(1, 1.0, Some(1000), Some(0.0024)).unwrap();
    let words = encoding.encode(Floats::Double(&[1.0]), 500).unwrap().words;
    let mean_with = |weight_word: i64| {
        let totals = [100 * words[0], weight_word].map(i64::cast_unsigned);
        heli_vector::Encoding::Norm(encoding).decode(&totals, 100, 2).unwrap().mean[0]
    };
    for weight_word in [i64::MIN, 100 * words[1], i64::MAX] {
        assert!((0.49..=1.0).contains(&mean_with(weight_word)));
    }
}

/// A unit test makes the same tries on the projection alone, which is the only step that can fail.
#[test]
#[ignore = "it takes minutes"]
fn ten_thousand_honest_proofs_at_the_bound_all_pass() {
    let half = |name: &'static str| {
        let mut trial = Trial::new(64, Some(10), Some(1.0), name);
        for index in 0..5000 {
            let values = trial.vector(100.0);
            let upload = trial.upload(0, &trial.words(&values, index % 10 + 1));
            assert_eq!(trial.verdict(0, &upload), Ok(()), "{name} {index}");
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| half("first"));
        half("second");
    });
}

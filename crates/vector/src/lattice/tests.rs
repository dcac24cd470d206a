//! What an honest sum cannot show: that a ciphertext has the form that hides its message.

use std::collections::HashSet;
use std::iter;

use heli_crypto::Digest;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::gaussian::SIGMA;
use super::packing::{GROUP, pack, unpack};
use super::parameters::TAIL;
use super::ring::{self, DEGREE, Factor, Q};
use super::*;
use crate::{LevelEncoding, NormEncoding, Spoiled};

fn round(task: u8, name: &[u8], length: usize) -> Round {
    let encoding = LevelEncoding::new(length, 8, None, None).unwrap();
    let parameters = Parameters::for_levels(encoding, 10, ReleaseCheck::Unpadded).unwrap();
    parameters.round(Digest([task; 32]), name)
}

fn secret(round: &Round, seed: u8) -> Secret {
    Secret::derive(round.id(), [Seed([seed; 32].into())])
}

fn ciphertext(round: &Round, words: &[u64], randomness: u64) -> Vec<u64> {
    let mut sum = ChunkSum::zero(&round.parameters, 0);
    let rng = &mut ChaCha8Rng::seed_from_u64(randomness);
    sum.add(&round.encrypt(&secret(round, 1), words, rng).next().unwrap()).unwrap();
    sum.reduced().into()
}

#[test]
fn every_block_has_fresh_errors_of_the_stated_size() {
    let round = round(0, b"r", 2 * DEGREE);
    let words = vec![7; 2 * DEGREE];
    let mut seen = HashSet::new();
    for randomness in 0..2 {
        for (index, block) in ciphertext(&round, &words, randomness).chunks(DEGREE).enumerate() {
            let mut mask = [0; DEGREE];
            round.mask(&Factor::new(&secret(&round, 1).0), index, &mut mask);
            let error = |(masked, mask): (&u64, u64)| {
                ((masked + Q - mask + Q / 2) % Q) as i64 - (Q / 2) as i64 - 7
            };
            let errors = Vec::from_iter(iter::zip(block, mask).map(error));
            let t = round.parameters.t as i64;
            assert!(errors.iter().all(|error| error % t == 0));
            let stddev = (errors.iter().map(|error| (error / t).pow(2)).sum::<i64>() as f64
                / DEGREE as f64)
                .sqrt();
            assert!((stddev - 6.4).abs() < 0.25, "{stddev}");
            assert!(seen.insert(errors));
        }
    }
}

#[test]
fn secrets_and_bases_differ_by_everything_that_they_are_bound_to() {
    let rounds = [round(0, b"r", 1), round(1, b"r", 1), round(0, b"s", 1)];
    let mut seen = HashSet::new();
    let mut one = [0; DEGREE];
    one[0] = 1;
    for round in &rounds {
        for index in 0..2 {
            let mut base = [0; DEGREE];
            round.mask(&Factor::new(&one), index.into(), &mut base);
            assert!(seen.insert(base[0]) && seen.insert(secret(round, index).0[0]));
            assert!(base.iter().filter(|word| **word > Q / 2).count().abs_diff(DEGREE / 2) < 150);
        }
    }
}

#[test]
fn padding_carries_nothing_of_the_mask() {
    assert_eq!(ciphertext(&round(0, b"r", 3), &[1, 2, 3], 0)[3..], [0; 5]);
}

#[test]
fn a_sum_opens_with_its_errors_at_their_bound() {
    let encoding = LevelEncoding::new(1, 32, None, None).unwrap();
    let parameters = |clients| Parameters::for_levels(encoding, clients, ReleaseCheck::Unpadded);
    let Err(Overflow::Values(clients)) = parameters(u64::MAX) else { panic!("it has a limit") };
    let round = parameters(clients).unwrap().round(Digest([0; 32]), b"r");
    let t = round.parameters.t as i64;
    let most = clients * encoding.max_word();
    let errors = (TAIL * SIGMA * (clients as f64).sqrt()) as i64;
    for (errors, total) in [(errors, most), (-errors, 0), (-errors, most)] {
        let mut packed = Vec::new();
        let mut sum = ChunkSum::zero(&round.parameters, 0);
        pack(&[ring::lift(errors * t + total as i64); GROUP], &mut packed);
        sum.add(&packed).unwrap();
        assert_eq!(round.open(vec![sum], &[], clients), Ok(vec![total]));
    }
}

/// The change of key that takes 1 from the first word of `block`, and leaves the block's others alone.
fn inverse_of_base(round: &Round, block: usize) -> Secret {
    let times = |a: u64, b: u64| (u128::from(a) * u128::from(b) % u128::from(Q)) as u64;
    let invert = |value: u64| {
        let step = |power, bit: u32| {
            times(times(power, power), if (Q - 2) >> bit & 1 == 1 { value } else { 1 })
        };
        (0..55).rev().fold(1, step)
    };
    let mut values = [0; DEGREE];
    round.base(block, &mut values);
    let mut inverse = values.map(invert);
    let mut one = [0; DEGREE];
    one[0] = 1;
    Factor::new(&one).multiply(&mut inverse);
    Secret(inverse.to_vec().into())
}

fn as_sum(parameters: &Parameters, chunks: impl Iterator<Item = Vec<u8>>) -> Vec<ChunkSum> {
    let sum = |(index, chunk): (usize, Vec<u8>)| {
        let mut sum = ChunkSum::zero(parameters, index);
        sum.add(&chunk).unwrap();
        sum
    };
    chunks.enumerate().map(sum).collect()
}

/// What a sum of three vectors of 100s opens to, when a decryptor aims a change of key at one block.
fn open_with_aimed_release(parameters: Parameters, block: usize) -> Result<Vec<u64>, Spoiled> {
    let round = parameters.round(Digest([0; 32]), b"r");
    let fill =
        |start, plain: &mut [u64]| plain.fill(if start < parameters.padding { 0 } else { 300 });
    let sum = as_sum(&parameters, round.hide(&secret(&round, 1), fill));
    let mut shares = secret(&round, 1);
    shares.add(&inverse_of_base(&round, block));
    round.open(sum, &[round.release(shares, &[0; 32])], 3)
}

#[test]
fn a_release_that_is_aimed_at_a_short_vector_shifts_it_only_without_the_padding() {
    let levels = LevelEncoding::new(3, 8, None, None).unwrap();
    let unpadded = Parameters::for_levels(levels, 10, ReleaseCheck::Unpadded).unwrap();
    assert_eq!(open_with_aimed_release(unpadded, 0), Ok(vec![299, 300, 300]));

    let norm = NormEncoding::new(3, 1.0, None, None).unwrap();
    for padded in [
        Parameters::for_levels(levels, 10, ReleaseCheck::Padded),
        Parameters::for_norm(norm, 10),
        Parameters::for_norm(norm, 1_000_000),
    ] {
        let padded = padded.unwrap();
        for block in 0..=padded.padding / DEGREE {
            assert_eq!(open_with_aimed_release(padded, block), Err(Spoiled));
        }
    }
}

#[test]
fn a_noisy_release_shows_neither_its_noise_nor_the_sum_of_shares() {
    let encoding = NormEncoding::new(DEGREE, 1.0, None, Some(0.5)).unwrap();
    let round = Parameters::for_norm(encoding, 10).unwrap().round(Digest([0; 32]), b"r");
    let release = |seed| round.release(secret(&round, 1), &[seed; 32]).encode();
    assert_eq!(release(0), release(0));
    let first = release(0);
    let (shares, noise) = first.split_at(Secret::ENCODED_LEN);
    assert!(shares != secret(&round, 1).encode() && !release(1).starts_with(shares));
    let mut words = [0; DEGREE];
    unpack(&mut words, noise);
    let far_from_zero = words.iter().filter(|word| (Q / 4..3 * (Q / 4)).contains(word));
    assert!(far_from_zero.count().abs_diff(DEGREE / 2) < 150);
}

/// What one client's sum opens to, if its plaintext is zero but for `word` at `place`.
fn open_plain(parameters: Parameters, place: usize, word: i64) -> Result<Vec<u64>, Spoiled> {
    let round = parameters.round(Digest([0; 32]), b"r");
    let fill = |start: usize, plain: &mut [u64]| {
        for (index, plain) in (start..).zip(plain) {
            *plain = if index == place { word.cast_unsigned() } else { 0 };
        }
    };
    round.open(as_sum(&parameters, round.hide(&Secret::zero(), fill)), &[], 1)
}

#[test]
fn totals_open_up_to_each_bound_and_no_further() {
    let levels = LevelEncoding::new(1, 8, None, None).unwrap();
    let levels = Parameters::for_levels(levels, 10, ReleaseCheck::Padded).unwrap();
    assert!(open_plain(levels, levels.padding - 1, levels.t as i64).is_ok());
    assert_eq!(open_plain(levels, levels.padding - 1, 1), Err(Spoiled));

    let norm = Parameters::for_norm(NormEncoding::new(1, 1.0, Some(2), None).unwrap(), 10).unwrap();
    let scale = 1 << 27;
    for (place, most) in [(0, 3 * scale), (norm.padding, 3 * scale), (norm.padding + 1, scale / 4)]
    {
        assert!(open_plain(norm, place, -most).is_ok());
        assert_eq!(open_plain(norm, place, most + most / 1000), Err(Spoiled));
    }
}

#[test]
fn the_padding_is_that_of_the_docs() {
    let blocks = |length, clients| {
        let encoding = NormEncoding::new(length, 1.0, None, None).unwrap();
        Parameters::for_norm(encoding, clients).unwrap().padding / DEGREE
    };
    assert_eq!([100, 1000, 1_000_000].map(|clients| blocks(1, clients)), [4, 5, 19]);
    assert_eq!([4095, 4096, 1_000_000].map(|length| blocks(length, 100)), [4, 3, 0]);
    let levels = LevelEncoding::new(1, 8, None, None).unwrap();
    assert_eq!(
        Parameters::for_levels(levels, 2, ReleaseCheck::Padded).unwrap().padding,
        2 * DEGREE
    );
}

//! Whole rounds, against plain sums.

use heli_crypto::{Digest, ShareSecret};
use heli_vector::lattice::{
    ChunkSum, Overflow, Parameters, Release, ReleaseCheck, Round, Secret, Seed,
};
use heli_vector::{LevelEncoding, Spoiled};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn seed(holder: u8, slot: u32) -> Seed {
    Seed::of_share(&ShareSecret::new(&[holder; 32]).share(slot))
}

/// The sum of what these clients encrypt, each under the shares of two key holders.
fn summed(
    parameters: Parameters,
    clients: &[Vec<u64>],
    rng: &mut ChaCha8Rng,
) -> (Round, Vec<ChunkSum>) {
    let round = parameters.round(Digest([0; 32]), b"r");
    let mut sum = Vec::from_iter(
        (0..parameters.chunk_count()).map(|chunk| ChunkSum::zero(&parameters, chunk)),
    );
    for (slot, words) in (0..).zip(clients) {
        let secret = Secret::derive(round.id(), [seed(0, slot), seed(1, slot)]);
        for (sum, chunk) in sum.iter_mut().zip(round.encrypt(&secret, &words[..], rng)) {
            sum.add(&chunk).unwrap();
        }
    }
    (round, sum)
}

fn parameters(encoding: &LevelEncoding, max_clients: u64) -> Result<Parameters, Overflow> {
    Parameters::for_levels(*encoding, max_clients, ReleaseCheck::Padded)
}

fn released(round: &Round, holders: &[u8], slots: u32) -> Vec<Release> {
    let release = |holder: &u8| {
        let shares = Secret::derive(round.id(), (0..slots).map(|slot| seed(*holder, slot)));
        round.release(shares, &[0; 32])
    };
    holders.iter().map(release).collect()
}

fn most_clients(encoding: &LevelEncoding) -> u64 {
    let Err(Overflow::Values(most)) = parameters(encoding, u64::MAX) else { panic!("no limit") };
    most
}

#[test]
fn sums_of_whole_numbers_are_exact() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for case in 0..120 {
        let length = [1, 7, 8, 9, 4095, 4096, 4097, 16_383, 16_384, 16_385, 40_000][case % 11];
        let bits = rng.gen_range(1..=32);
        let max_weight = rng.gen_bool(0.5).then(|| rng.gen_range(1..=1000));
        let encoding = LevelEncoding::new(length, bits, None, max_weight).unwrap();
        let count = rng.gen_range(2..=6);
        let max_clients = if rng.gen_bool(0.5) { count } else { most_clients(&encoding) };

        let top = (1u64 << bits) - 1;
        let heaviest = max_weight.unwrap_or(1);
        let mut expected = vec![0; length];
        let mut clients = Vec::new();
        for _ in 0..count {
            let weight = if case % 2 == 0 { heaviest } else { rng.gen_range(1..=heaviest) };
            let values = Vec::from_iter(
                (0..length).map(|index| [top, 0, rng.gen_range(0..=top)][index % 3]),
            );
            expected
                .iter_mut()
                .zip(&values)
                .for_each(|(sum, value)| *sum += value * u64::from(weight));
            let values = Vec::from_iter(values.into_iter().map(|value| value as f64));
            clients.push(crate::words(&encoding, &values, weight, rng));
        }
        let (round, sum) = summed(parameters(&encoding, max_clients).unwrap(), &clients, rng);
        let totals = round.open(sum, &released(&round, &[0, 1], count as u32), count).unwrap();
        assert_eq!(encoding.decode(&totals, count).unwrap().sum, Some(expected), "case {case}");
    }
}

#[test]
fn a_full_round_of_the_largest_values_is_exact() {
    let encoding = LevelEncoding::new(64, 32, None, None).unwrap();
    let count = most_clients(&encoding);
    let top = u64::from(u32::MAX);
    let clients = vec![[top, 0].repeat(32); count as usize];
    let (round, sum) =
        summed(parameters(&encoding, count).unwrap(), &clients, &mut ChaCha8Rng::seed_from_u64(1));
    assert_eq!(
        round.open(sum, &released(&round, &[0, 1], count as u32), count),
        Ok([count * top, 0].repeat(32))
    );
}

#[test]
fn a_task_is_refused_where_the_stated_bound_fails() {
    for (bits, max_weight) in
        [(32, None), (24, Some(1000)), (16, None), (1, None), (32, Some(1 << 20))]
    {
        let encoding = LevelEncoding::new(1, bits, None, max_weight).unwrap();
        let load = |n: u64| {
            (n as f64 * encoding.max_word() as f64 + 1.0) * (11.0 * 6.4 * (n as f64).sqrt() + 1.0)
                / 2f64.powi(54)
        };
        let most = most_clients(&encoding);
        assert!(load(most) < 1.0 && load(most + 1) > 0.998, "{bits}: {most}");
        assert!(parameters(&encoding, most).is_ok() && parameters(&encoding, most + 1).is_err());
    }
}

#[test]
fn a_sum_opens_only_under_every_holders_shares_of_its_very_clients() {
    let parameters = parameters(&LevelEncoding::new(100, 8, None, None).unwrap(), 10).unwrap();
    let other_round = parameters.round(Digest([0; 32]), b"s");
    let open = |secret: &dyn Fn(&Round) -> Vec<Release>| {
        let (round, sum) =
            summed(parameters, &vec![vec![1; 100]; 3], &mut ChaCha8Rng::seed_from_u64(2));
        round.open(sum, &secret(&round), 3)
    };
    assert_eq!(open(&|round| released(round, &[0, 1], 3)), Ok(vec![3; 100]));
    assert_eq!(open(&|round| released(round, &[0], 3)), Err(Spoiled));
    assert_eq!(open(&|round| released(round, &[0, 1], 4)), Err(Spoiled));
    assert_eq!(open(&|_| released(&other_round, &[0, 1], 3)), Err(Spoiled));
}

#[test]
fn words_past_the_modulus_never_wrap_a_sum() {
    let parameters = parameters(&LevelEncoding::new(8, 8, None, None).unwrap(), 10).unwrap();
    let mut sum = ChunkSum::zero(&parameters, 0);
    let ones = vec![0xff; parameters.chunk_len(0)];
    (0..2000).for_each(|_| sum.add(&ones).unwrap());
    assert!(sum.add(&[0; 54]).is_err());
    assert_eq!(sum.encode()[..4], (2000u32 * 311_294).to_le_bytes());
}

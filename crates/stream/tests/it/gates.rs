//! The two-way gate, against a dishonest builder on either side.

use heli_stream::{Function, Key, Readings, Secret, Shape};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Side, sides, two_way};

const STREAMS: usize = 5;
const HONEST: [Option<u64>; 2] = [Some(1 + 2 + 4 + 8), None];

/// Four streams are in the first group, and the last is alone in the second. Three are needed.
fn honest_sides(rng: &mut ChaCha8Rng) -> [Side; 2] {
    let function = Function::new(Shape::Point, 1);
    let streams: [([Key; 2], Readings); STREAMS] = std::array::from_fn(|stream| {
        let secret = Secret::new(function, &[((stream == 4).into(), 1)], &rng.r#gen()).unwrap();
        let mut readings = Readings::default();
        readings.push(&function, secret.writer().encrypt(0, 1 << stream));
        (secret.keys(), readings)
    });
    sides(function, &[vec![0], vec![1]], &streams, 3)
}

#[test]
fn a_server_that_would_open_a_group_of_one_is_caught() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    assert_eq!(two_way(honest_sides(rng), |_, _| (), rng), Some(HONEST.into()));
    for cheater in [0, 1] {
        let mut sides = honest_sides(rng);
        sides[cheater].minimum = 1;
        assert_eq!(two_way(sides, |_, _| (), rng), None);
    }
}

/// The builder counts its victim alone, so that a token would say whether the victim is in a group.
#[test]
fn a_counter_of_one_victim_is_caught_unless_it_gives_the_honest_sizes() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for cheater in [0, 1] {
        for victim in 0..STREAMS {
            let mut sides = honest_sides(rng);
            sides[cheater].minimum = 1;
            for (stream, member) in sides[cheater].members.iter_mut().enumerate() {
                member.counts = stream == victim;
            }
            assert_eq!(two_way(sides, |_, _| (), rng), (victim < 4).then(|| HONEST.into()));
        }
    }
}

/// A builder writes a mark into one word, in the hope that the mark comes back in a total or a token.
#[test]
fn no_change_to_a_counter_passes_with_another_result() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let mut caught = 0;
    for cheater in [0, 1] {
        for word in 0..2 * (2 * STREAMS + 1) {
            let bend = |builder, counters: &mut Vec<u8>| {
                counters[16 * word] ^= if builder == cheater { 2 } else { 0 }
            };
            match two_way(honest_sides(rng), bend, rng) {
                Some(totals) => assert_eq!(totals, HONEST),
                None => caught += 1,
            }
        }
    }
    assert!(caught > 5, "{caught}");
}

/// Otherwise one device could make an honest server look like a cheater.
#[test]
fn keys_that_pass_their_check_never_fail_the_comparison() {
    let rng = &mut ChaCha8Rng::seed_from_u64(4);
    let function = Function::new(Shape::Point, 1);
    let secret = Secret::new(function, &[(1, 1)], &[7; 16]).unwrap();
    let mut passed = 0;
    for bit in (0..8 * function.key_len()).filter(|bit| [0, 1, 127].contains(&(bit % 128))) {
        for changed in [[1, 0], [0, 1], [1, 1]] {
            let keys = [0, 1].map(|server| {
                let mut bytes = secret.keys()[server].encode();
                bytes[bit / 8] ^= changed[server] << (bit % 8);
                Key::decode(function, &bytes).unwrap()
            });
            if keys[1].matches(keys[0].fingerprint()) {
                passed += 1;
                let sides = sides(function, &[vec![0], vec![1]], &[(keys, Readings::default())], 1);
                assert_eq!(two_way(sides, |_, _| (), rng), Some(vec![None, Some(0)]), "bit {bit}");
            }
        }
    }
    assert!(passed > 0);
}

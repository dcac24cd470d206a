//! Totals against a plain computation.

use std::iter;

use heli_stream::{Cell, Function, Groups, Readings, Release, Secret, Shape, TooLarge};
use rand::seq::index;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::query;

const TICKS: u64 = 24;

fn weight_at(shape: Shape, points: &[(Cell, u16)], cell: Cell) -> u64 {
    let applies = |(point, _): &&(Cell, u16)| {
        if shape == Shape::Below { cell < *point } else { cell == *point }
    };
    points.iter().find(applies).map_or(0, |(_, weight)| (*weight).into())
}

/// Streams join late, miss ticks, and make a new writer for each reading as after a restart.
fn agrees(shape: Shape, most_streams: usize, seed: u64) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let cells = rng.gen_range(3..20);
    let max_weight = [1, 1, 6, 255][rng.gen_range(0..4)];
    let mut function = Function::new(shape, cells - 1).weighted(max_weight);
    if shape == Shape::Point {
        let releases = [Release::OneWayGate, Release::TwoWayGate, Release::Noise];
        function = function.released_by(releases[seed as usize % 3]);
    }
    let mut groups = vec![Vec::new(); 4];
    match shape {
        Shape::Point => (0..cells).for_each(|cell| {
            groups
                .get_mut(rng.gen_range(0..=cell.min(4)) as usize)
                .into_iter()
                .for_each(|group| group.push(cell))
        }),
        _ => groups[0].push(rng.gen_range(0..cells)),
    }
    groups.retain(|cells| !cells.is_empty());
    let first = rng.gen_range(0..TICKS);
    let window = first..rng.gen_range(first + 1..=TICKS);

    let mut streams = Vec::new();
    let mut expected = vec![(0, 0); groups.len()];
    for _ in 0..rng.gen_range(1..most_streams) {
        let (choices, count) = match shape {
            Shape::Point => (cells, 1),
            Shape::Set(most) => (cells, rng.gen_range(0..=most)),
            Shape::Below => (cells + 1, 1),
        };
        let chosen = index::sample(&mut rng, choices as usize, count);
        let points =
            Vec::from_iter(chosen.iter().map(|cell| (cell as Cell, rng.gen_range(1..=max_weight))));
        let seed = rng.r#gen();
        let mut readings = Readings::default();
        let mut sum = 0;
        let secret = || Secret::new(function, &points, &seed).unwrap();
        for tick in rng.gen_range(0..TICKS / 2)..TICKS {
            let value = rng.gen_range(0..=1000);
            if rng.gen_bool(0.8) && window.contains(&tick) {
                assert!(readings.push(&function, secret().writer().encrypt(tick, value)));
                sum += value;
            }
        }
        for (cells, (members, total)) in iter::zip(&groups, &mut expected) {
            let weight: u64 = cells.iter().map(|cell| weight_at(shape, &points, *cell)).sum();
            (*members, *total) = (*members + usize::from(weight > 0), *total + weight * sum);
        }
        let keys = secret().keys();
        assert!(keys[1].matches(keys[0].fingerprint()));
        assert_eq!(keys[1].authenticates(&readings), readings.count() > 0);
        streams.push((keys, readings));
    }
    for minimum in [expected[0].0, expected[0].0 + 1] {
        let expected = Vec::from_iter(
            expected.iter().map(|(members, total)| (*members >= minimum).then_some(*total)),
        );
        assert_eq!(query(function, &groups, &streams, minimum, &mut rng), expected, "seed {seed}");
    }
}

#[test]
fn points_agree_with_a_plain_computation() {
    (0..30).for_each(|seed| agrees(Shape::Point, 150, seed));
}

#[test]
fn sets_agree_with_a_plain_computation() {
    (0..20).for_each(|seed| agrees(Shape::Set(3), 12, seed));
    agrees(Shape::Set(2), 150, 1);
}

#[test]
fn comparisons_agree_with_a_plain_computation() {
    (0..20).for_each(|seed| agrees(Shape::Below, 12, seed));
}

#[test]
fn the_largest_total_is_exact_and_a_larger_one_is_refused() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for (shape, point, last) in [
        (Shape::Point, Cell::MAX, Cell::MAX),
        (Shape::Point, 0, 0),
        (Shape::Set(1), 3, 3),
        (Shape::Below, 4, 3),
    ] {
        let function = Function::new(shape, last);
        let secret = Secret::new(function, &[(point, 1)], &rng.r#gen()).unwrap();
        let max = function.max_total();
        let mut readings = Readings::default();
        let groups = Groups::new(&function, vec![vec![last]]).unwrap();
        readings.push(&function, secret.writer().encrypt(1 << 62, max));
        assert_eq!(function.check(&groups, [&readings], max), Ok(()));
        assert_eq!(function.check(&groups, [&readings, &readings], max), Err(TooLarge::Total));
        assert_eq!(
            query(function, groups.cells(), &[(secret.keys(), readings)], 1, &mut rng),
            [Some(max)]
        );
    }
}

#[test]
fn too_many_gaps_are_refused() {
    let gappy = |runs: u64| {
        Readings::new((0..runs).map(|run| 2 * run..2 * run + 1).collect(), 0, 0).unwrap()
    };
    let check = |function: Function, runs| {
        function.check(&Groups::new(&function, vec![vec![0]]).unwrap(), [&gappy(runs)], 1)
    };
    assert_eq!(check(Function::new(Shape::Below, 1).weighted(1 << 15), 128), Err(TooLarge::Gaps));
    assert_eq!(check(Function::new(Shape::Below, 1), 1 << 18), Err(TooLarge::Work));
}

#[test]
fn groups_that_a_stream_could_be_in_twice_are_refused() {
    let point = Function::new(Shape::Point, 3);
    let set = Function::new(Shape::Set(2), 3);
    for groups in [
        vec![],
        vec![vec![4]],
        vec![vec![0], vec![]],
        vec![vec![1, 1]],
        vec![vec![0, 1], vec![1]],
        vec![vec![1, 0]],
    ] {
        assert!(Groups::new(&point, groups.clone()).is_err(), "{groups:?}");
    }
    assert!(Groups::new(&set, vec![vec![0], vec![1]]).is_err());
}

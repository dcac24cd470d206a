//! Each back end of the curve arithmetic, beside `dalek`.

use std::hint::black_box;
use std::time::Duration;

use heli_group::{Backend, Point, PublicPoints, PublicScalar, Scalar, VartimeWalk};
use heli_loadtest::timed;
use rand::thread_rng;

use crate::table::{Results, TURNS, Target};

/// The points of 512 reports with 32 flags.
const POINTS: usize = 10_240;
/// About those of one report with one flag.
const FEW_POINTS: usize = 12;
const STEPS: usize = 1 << 16;

const MEASURES: [&str; 4] =
    ["decoding a point", "a term among 10,240", "a term among 12", "a step of a search"];

pub(crate) fn measure(results: &mut Results) {
    eprintln!("Measuring the curve's back ends");
    let random = || Scalar::random(&mut thread_rng());
    let scalars = Vec::from_iter((0..POINTS).map(|_| random()));
    let encodings = Vec::from_iter((0..POINTS).map(|_| Point::mul_base(&random()).encode()));
    // Those that are slower than `dalek` are only for tests.
    for backend in Backend::available().into_iter().take_while(|own| *own != Backend::Dalek) {
        let turn = |_| [backend, Backend::Dalek].map(|own| times(own, &scalars, &encodings));
        let turns = Vec::from_iter((0..TURNS).map(turn));
        for (index, measure) in MEASURES.iter().enumerate() {
            let nanos = |times: &[Duration; 4]| times[index].as_nanos() as f64;
            let pairs = Vec::from_iter(turns.iter().map(|[own, dalek]| (nanos(own), nanos(dalek))));
            let name = format!("{}: {measure}, beside dalek", backend.name());
            results.add(&name, "ns", &pairs, Target::None);
        }
    }
}

/// The time of each of the `MEASURES`.
fn times(backend: Backend, scalars: &[Scalar], encodings: &[[u8; 32]]) -> [Duration; 4] {
    let decode = |count| PublicPoints::decode_on(backend, &encodings[..count]).expect("points");
    let (_, decoding) = timed(POINTS, || black_box(decode(POINTS)));
    let [many, few] = [POINTS, FEW_POINTS].map(|count| {
        let points = decode(count);
        let scalars = Vec::from_iter(scalars[..count].iter().copied().map(PublicScalar::from));
        let sum = || PublicPoints::vartime_sum_of_products(&scalars, &[&points]);
        timed(count, || black_box(sum())).1
    });
    let step = Point::mul_base(&scalars[0]);
    let mut walk = VartimeWalk::new(backend, step, step);
    let walk_on = || {
        let mut steps = 0;
        while steps < STEPS {
            steps += black_box(walk.next_batch()).len();
        }
    };
    [decoding, many, few, timed(STEPS, walk_on).1]
}

//! Finds the totals in `u*G + v*G2` by baby-step giant-step.
//!
//! The totals are the published result, so nothing here needs constant time.

use std::num::NonZero;
use std::sync::Mutex;
use std::{iter, thread};

use curve25519_dalek::traits::VartimeMultiscalarMul;
use curve25519_dalek::{RistrettoPoint, Scalar};

use crate::form::scalar;
use crate::group::{G, G2};
use crate::{Circuit, TotalsNotFound};

/// The largest total that is searched for. Past it, decoding would take hours.
pub const MAX_TOTAL: u64 = 1 << 52;

/// A baby step is 8 bytes: a fingerprint above an index of this many bits. The table so stays
/// within 128 MiB.
const INDEX_BITS: u32 = 24;

/// Points compressed together, sharing one field inversion.
const BATCH: usize = 256;
const STEPS_PER_JOB: usize = 64 * BATCH;

pub(crate) fn vartime_totals(
    circuit: &Circuit,
    elements: &[RistrettoPoint],
    weight: u64,
    masks: u64,
) -> Result<Vec<i64>, TotalsNotFound> {
    // Each mask has taken from zero to twice the noise bound off a total.
    let centre = |output: usize| masks * circuit.noise_bounds[output];
    let bound = |output: usize| {
        let exact = circuit.outputs[output].max.saturating_mul(weight);
        exact.saturating_add(2 * centre(output)).min(MAX_TOTAL)
    };
    let areas: Vec<_> = (circuit.elements.iter())
        .map(|element| Area { u: bound(element.u), v: element.v.map_or(0, bound) })
        .collect();
    let table = BabySteps::new(table_size(&areas));

    let mut found = vec![None; areas.len()];
    let searches = found.iter_mut().zip(areas).zip(elements.iter().zip(&circuit.elements));
    in_parallel(searches, |((found, area), (point, element))| {
        let shift = [centre(element.u), element.v.map_or(0, centre)].map(|by| Scalar::from(2 * by));
        let shift = RistrettoPoint::vartime_multiscalar_mul(shift, [*G, *G2]);
        *found = table.search(&(point + shift), area);
    });

    let mut totals = vec![0; circuit.outputs.len()];
    for (element, found) in circuit.elements.iter().zip(found) {
        let (u, v) = found.ok_or(TotalsNotFound)?;
        for (output, shifted) in iter::once((element.u, u)).chain(element.v.zip(Some(v))) {
            totals[output] = shifted.cast_signed() - centre(output).cast_signed();
        }
    }
    Ok(totals)
}

/// The inverse of [`vartime_totals`].
pub(crate) fn vartime_elements(
    circuit: &Circuit,
    totals: &[i64],
    masks: u64,
) -> Vec<RistrettoPoint> {
    let value =
        |output: usize| scalar(totals[output]) - Scalar::from(masks * circuit.noise_bounds[output]);
    let values = circuit
        .elements
        .iter()
        .map(|element| [value(element.u), element.v.map_or(Scalar::ZERO, value)]);
    values.map(|values| RistrettoPoint::vartime_multiscalar_mul(values, [*G, *G2])).collect()
}

/// The candidates `0..=u` by `0..=v` for one element.
#[derive(Clone, Copy)]
struct Area {
    u: u64,
    v: u64,
}

/// Balances the table against the giant steps of all the elements, which share it.
fn table_size(areas: &[Area]) -> u64 {
    let candidates = areas.iter().map(|area| u128::from(area.u + 1) * u128::from(area.v + 1));
    let widest = areas.iter().map(|area| area.u + 1).max().unwrap_or(1);
    let balanced = candidates.sum::<u128>().isqrt().clamp(1, 1 << INDEX_BITS);
    widest.min(balanced as u64)
}

/// The fingerprints of `0*G .. len*G`, sorted.
struct BabySteps(Vec<u64>);

impl BabySteps {
    fn new(len: u64) -> Self {
        let mut steps = vec![0; len as usize];
        in_parallel(steps.chunks_mut(STEPS_PER_JOB).enumerate(), |(job, steps)| {
            let first = (job * STEPS_PER_JOB) as u64;
            let keys = fingerprints(walk(Scalar::from(first) * *G, *G).take(steps.len()));
            for ((step, key), u) in steps.iter_mut().zip(keys).zip(first..len) {
                *step = key << INDEX_BITS | u;
            }
        });
        steps.sort_unstable();
        Self(steps)
    }

    fn search(&self, target: &RistrettoPoint, area: Area) -> Option<(u64, u64)> {
        let len = self.0.len() as u64;
        let (strides, stride) = (area.u / len + 1, -(Scalar::from(len) * *G));
        let rows = walk(*target, -*G2).take(area.v as usize + 1);
        let giants = rows.flat_map(|row| walk(row, stride).take(strides as usize));

        fingerprints(giants).zip(0u64..).find_map(|(key, step)| {
            let (base, v) = (step % strides * len, step / strides);
            // Fingerprints are short and may collide, so a match is confirmed.
            let is_total = |u: &u64| Scalar::from(*u) * *G + Scalar::from(v) * *G2 == *target;
            let u = self.matches(key).map(|offset| base + offset).find(is_total)?;
            (u <= area.u).then_some((u, v))
        })
    }

    fn matches(&self, key: u64) -> impl Iterator<Item = u64> {
        let first = self.0.partition_point(|step| step >> INDEX_BITS < key);
        let steps = self.0[first..].iter().take_while(move |step| *step >> INDEX_BITS == key);
        steps.map(|step| step & ((1 << INDEX_BITS) - 1))
    }
}

fn in_parallel<J: ExactSizeIterator + Send>(jobs: J, work: impl Fn(J::Item) + Sync) {
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(jobs.len());
    let jobs = Mutex::new(jobs);
    let next = || jobs.lock().ok()?.next();
    let worker = || iter::from_fn(next).for_each(&work);
    thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(worker);
        }
        worker();
    });
}

/// Unlike `iter::successors`, it does not work a step ahead, which would double a short walk.
fn walk(mut point: RistrettoPoint, step: RistrettoPoint) -> impl Iterator<Item = RistrettoPoint> {
    iter::once(point).chain(iter::repeat_with(move || {
        point += step;
        point
    }))
}

/// Only the double of a point can be compressed in a batch. Doubling is one-to-one, so it serves.
fn fingerprints(mut points: impl Iterator<Item = RistrettoPoint>) -> impl Iterator<Item = u64> {
    let batches = iter::from_fn(move || {
        let batch: Vec<_> = points.by_ref().take(BATCH).collect();
        (!batch.is_empty()).then(|| RistrettoPoint::double_and_compress_batch(&batch))
    });
    batches.flatten().map(|point| u64::from_le_bytes(point.0.as_chunks().0[0]) >> INDEX_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(u: u64, v: u64) -> RistrettoPoint {
        Scalar::from(u) * *G + Scalar::from(v) * *G2
    }

    #[test]
    fn finds_every_total_whatever_the_table_size() {
        let area = Area { u: 6, v: 5 };
        for len in [1, 2, 3, 7, 20] {
            let table = BabySteps::new(len);
            for (u, v) in (0..=7).flat_map(|u| (0..=6).map(move |v| (u, v))) {
                let expected = (u <= area.u && v <= area.v).then_some((u, v));
                assert_eq!(table.search(&point(u, v), area), expected, "table of {len}");
            }
        }
    }

    #[test]
    fn finds_a_total_many_batches_away() {
        let area = Area { u: 1 << 30, v: 0 };
        let table = BabySteps::new(table_size(&[area]));
        assert_eq!(table.search(&point(1 << 30, 0), area), Some((1 << 30, 0)));
    }

    #[test]
    fn the_table_is_bounded() {
        assert_eq!(table_size(&[Area { u: MAX_TOTAL, v: MAX_TOTAL }; 4096]), 1 << INDEX_BITS);
    }
}

//! Finds the totals in `u*G + v*G2` by baby-step giant-step.
//!
//! The totals are the published result, so nothing here needs constant time.

mod steps;
mod table;

use std::iter;
use std::ops::Range;

use heli_group::{Point, Scalar};

use self::steps::{STEPS_PER_JOB, THREADS, in_parallel, walk};
pub use self::table::BabySteps;
use crate::form::scalar;
use crate::group::{G, G2};
use crate::{Circuit, MAX_TOTAL, TotalsNotFound};

/// The jobs for each thread in one slice of a search, which so takes at most a few hundredths of a second.
const JOBS_PER_THREAD: usize = 4;

/// A search for a round's totals that goes in short slices, so that it can pause, stop and resume.
pub struct Search {
    targets: Vec<Target>,
    /// What each output is searched for above its total, so that no noise makes it negative.
    centres: Vec<u64>,
    /// The outputs that no element carries, each with those that add up to it.
    sums: Vec<(usize, Vec<usize>)>,
    table_len: u64,
}

/// One element, `u*G + v*G2`.
struct Target {
    point: Point,
    /// The outputs that `u` and `v` are the totals of.
    outputs: (usize, Option<usize>),
    area: Area,
    /// The first giant step that has not been ruled out.
    next_step: u64,
    found: Option<(u64, u64)>,
}

/// Some giant steps of one target.
struct Job {
    target: usize,
    steps: Range<u64>,
    found: Option<(u64, u64)>,
}

impl Search {
    /// `elements` are a sum of `weight` reports without its `masks`.
    pub(crate) fn new(circuit: &Circuit, elements: &[Point], weight: u64, masks: u64) -> Self {
        let centres = Vec::from_iter(circuit.noise_bounds.iter().map(|bound| masks * bound));
        let areas = areas(circuit, weight, masks);
        let table_len = table_len(&areas);
        let mut targets = Vec::new();
        for ((element, point), area) in circuit.elements.iter().zip(elements).zip(areas) {
            let outputs = (element.u, element.v);
            targets.push(Target { point: *point, outputs, area, next_step: 0, found: None });
        }
        // Each mask has taken from zero to twice the noise bound off a total.
        in_parallel(targets.iter_mut(), |target| {
            let (u, v) = target.outputs;
            let shift = [centres[u], v.map_or(0, |v| centres[v])].map(|by| Scalar::from(2 * by));
            target.point += Point::vartime_sum_of_products(shift, [*G, *G2]);
        });
        Self { targets, centres, sums: circuit.sums.clone(), table_len }
    }

    /// The baby steps and the most giant steps of a search in a sum of `weight` reports.
    /// A step of either kind is one addition and one fingerprint.
    pub fn most_steps(circuit: &Circuit, weight: u64, masks: u64) -> u64 {
        let areas = areas(circuit, weight, masks);
        let table_len = table_len(&areas);
        areas.iter().map(|area| area.giant_steps(table_len)).fold(table_len, u64::saturating_add)
    }

    /// The length of the [`BabySteps`] that it needs.
    pub fn table_len(&self) -> u64 {
        self.table_len
    }

    /// Runs to its end, with a table of its own.
    pub fn finish(mut self) -> Result<Vec<i64>, TotalsNotFound> {
        let mut table = BabySteps::new(self.table_len);
        loop {
            if let Some(totals) = self.advance(&mut table)? {
                return Ok(totals);
            }
        }
    }

    /// Does one slice: of filling `table`, or else of giant steps. Returns the totals once it has all.
    pub fn advance(&mut self, table: &mut BabySteps) -> Result<Option<Vec<i64>>, TotalsNotFound> {
        assert_eq!(table.len(), self.table_len, "the table is of another search's length");
        let most_jobs = JOBS_PER_THREAD * *THREADS;
        if table.filled() < table.len() {
            table.fill(most_jobs as u64 * STEPS_PER_JOB);
            return Ok(None);
        }
        let mut jobs = self.next_jobs(most_jobs)?;
        if jobs.is_empty() {
            return Ok(Some(self.totals()));
        }
        in_parallel(jobs.iter_mut(), |job| {
            job.found = self.targets[job.target].search(table, job.steps.clone());
        });
        for job in jobs {
            let target = &mut self.targets[job.target];
            if target.found.is_none() {
                target.found = job.found;
                // A target that is found stays at its job, so that a resumed search finds it at once.
                target.next_step =
                    if job.found.is_some() { job.steps.start } else { job.steps.end };
            }
        }
        Ok(None)
    }

    /// The table's length, and then each element's next giant step.
    pub fn progress(&self) -> Vec<u64> {
        let steps = self.targets.iter().map(|target| target.next_step);
        iter::once(self.table_len).chain(steps).collect()
    }

    /// Goes on from what [`Self::progress`] gave, unless that was for another table.
    pub fn resume(&mut self, progress: &[u64]) {
        if let [table_len, steps @ ..] = progress
            && *table_len == self.table_len
        {
            for (target, step) in self.targets.iter_mut().zip(steps) {
                target.next_step = *step;
            }
        }
    }

    /// The share of the most steps that it need not take any more, from 0 to 1.
    pub fn share_done(&self, table: &BabySteps) -> f64 {
        let mut all = table.len() as f64;
        let mut done = table.filled() as f64;
        for target in &self.targets {
            let steps = target.area.giant_steps(self.table_len);
            all += steps as f64;
            done += if target.found.is_some() { steps } else { target.next_step } as f64;
        }
        done / all
    }

    /// Takes a job from each target in turn, so that threads seldom search past a total.
    fn next_jobs(&self, most: usize) -> Result<Vec<Job>, TotalsNotFound> {
        let mut jobs = Vec::new();
        for turn in 0..most as u64 {
            for (index, target) in self.targets.iter().enumerate() {
                if target.found.is_some() || jobs.len() == most {
                    continue;
                }
                let end = target.area.giant_steps(self.table_len);
                if target.next_step >= end {
                    return Err(TotalsNotFound);
                }
                let start = target.next_step + turn * STEPS_PER_JOB;
                if start < end {
                    let steps = start..end.min(start + STEPS_PER_JOB);
                    jobs.push(Job { target: index, steps, found: None });
                }
            }
        }
        Ok(jobs)
    }

    fn totals(&self) -> Vec<i64> {
        let mut totals = vec![0; self.centres.len()];
        for target in &self.targets {
            let (u, v) = target.found.unwrap_or_default();
            let (u_output, v_output) = target.outputs;
            for (output, shifted) in iter::once((u_output, u)).chain(v_output.zip(Some(v))) {
                totals[output] = shifted.cast_signed() - self.centres[output].cast_signed();
            }
        }
        for (whole, parts) in &self.sums {
            totals[*whole] = parts.iter().map(|part| totals[*part]).fold(0, i64::saturating_add);
        }
        totals
    }
}

impl Target {
    /// Looks for `point - u*G - v*G2` among the baby steps, for the corner `(u, v)` of each of `steps`.
    fn search(&self, table: &BabySteps, steps: Range<u64>) -> Option<(u64, u64)> {
        let combination = |(u, v): (u64, u64)| {
            Point::vartime_sum_of_products([u, v].map(Scalar::from), [*G, *G2])
        };
        // Steps go along `v` if there is one, and then on to the next stride of `u`.
        let height = self.area.v + 1;
        let corner = |step: u64| (step / height * table.len(), step % height);
        let direction = -combination(corner(1));

        let mut first = steps.start;
        while first < steps.end {
            let end_of_line =
                if height == 1 { steps.end } else { (first + 1).next_multiple_of(height) };
            let line = first..end_of_line.min(steps.end);
            let batches = walk(self.point - combination(corner(first)), direction);
            let giants = batches.inspect(|batch| table.fetch(batch)).flatten();
            for (step, fingerprint) in line.clone().zip(giants) {
                let rest = || self.point - combination(corner(step));
                if let Some(baby) = table.find(fingerprint, rest) {
                    let (base, v) = corner(step);
                    return (base + baby <= self.area.u).then_some((base + baby, v));
                }
            }
            first = line.end;
        }
        None
    }
}

/// The inverse of a [`Search`].
pub(crate) fn vartime_elements(circuit: &Circuit, totals: &[i64], masks: u64) -> Vec<Point> {
    let value = |output: usize| {
        scalar::<Scalar>(totals[output]) - Scalar::from(masks * circuit.noise_bounds[output])
    };
    let values = circuit
        .elements
        .iter()
        .map(|element| [value(element.u), element.v.map_or(Scalar::ZERO, value)]);
    values.map(|values| Point::vartime_sum_of_products(values, [*G, *G2])).collect()
}

/// The candidates `0..=u` by `0..=v` for one element.
#[derive(Clone, Copy)]
struct Area {
    u: u64,
    v: u64,
}

impl Area {
    /// The giant steps for one value of `v`.
    fn strides(self, table_len: u64) -> u64 {
        self.u / table_len + 1
    }

    fn giant_steps(self, table_len: u64) -> u64 {
        self.strides(table_len).saturating_mul(self.v + 1)
    }
}

fn areas(circuit: &Circuit, weight: u64, masks: u64) -> Vec<Area> {
    let bound = |output: usize| {
        let exact = circuit.outputs[output].max.saturating_mul(weight);
        exact.saturating_add(2 * masks * circuit.noise_bounds[output]).min(MAX_TOTAL)
    };
    let elements = circuit.elements.iter();
    elements.map(|element| Area { u: bound(element.u), v: element.v.map_or(0, bound) }).collect()
}

/// Balances the table against the giant steps of all the elements, which share it.
fn table_len(areas: &[Area]) -> u64 {
    let candidates = areas.iter().map(|area| u128::from(area.u + 1) * u128::from(area.v + 1));
    let widest = areas.iter().map(|area| area.u + 1).max().unwrap_or(1);
    // A total is found halfway on average, which is what the table is balanced against.
    let balanced = (candidates.sum::<u128>() / 2).isqrt() as u64;
    BabySteps::fitting_len(widest.min(balanced))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(u: u64, v: u64, area: Area, table_len: u64) -> Search {
        let point = Scalar::from(u) * *G + Scalar::from(v) * *G2;
        let target = Target { point, outputs: (0, Some(1)), area, next_step: 0, found: None };
        Search { targets: vec![target], centres: vec![0, 0], sums: Vec::new(), table_len }
    }

    #[test]
    fn finds_every_total_whatever_the_table_size() {
        let area = Area { u: 6, v: 5 };
        for len in [1, 2, 3, 7, 20] {
            for (u, v) in (0..=7).flat_map(|u| (0..=6).map(move |v| (u, v))) {
                let expected = (u <= area.u && v <= area.v).then_some(vec![u as i64, v as i64]);
                assert_eq!(search(u, v, area, len).finish().ok(), expected, "table of {len}");
            }
        }
    }

    #[test]
    fn finds_a_total_at_the_edges_of_its_jobs_and_rows() {
        let area = Area { u: 8, v: 19_999 };
        for step in [0, STEPS_PER_JOB - 1, STEPS_PER_JOB, 19_999, 20_000, 2 * STEPS_PER_JOB, 59_999]
        {
            let u = step / 20_000 * 3 + 2;
            let v = step % 20_000;
            assert_eq!(search(u, v, area, 3).finish(), Ok(vec![u as i64, v as i64]));
        }
    }

    #[test]
    fn a_search_that_is_resumed_after_every_slice_finds_the_total() {
        let total = 3 * 5 * (JOBS_PER_THREAD * *THREADS) as u64 * STEPS_PER_JOB;
        let mut table = BabySteps::new(3);
        let mut progress = Vec::new();
        table.fill(3);
        let slices = (1..).find(|_| {
            let mut search = search(total, 0, Area { u: 2 * total, v: 0 }, 3);
            search.resume(&progress);
            search.advance(&mut table).unwrap();
            progress = search.progress();
            search.targets[0].found == Some((total, 0))
        });
        assert_eq!(slices, Some(6));
    }

    #[test]
    fn the_table_is_bounded() {
        assert_eq!(table_len(&[Area { u: MAX_TOTAL, v: MAX_TOTAL }; 4096]), 3 << 22);
    }
}

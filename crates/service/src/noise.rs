//! One key holder's share of the differential privacy of a round, or of a query of streams.

use std::thread;
use std::time::{Duration, Instant};

use heli_crypto::{Canonical, Digest, Noise, SlotSet};
use heli_stream::Cell;
use heli_task::{
    Distribution, GroupNoise, MetricsPlan, Name, OutputNoise, StreamPlan, Task, TaskOf, Windows,
};
use prio::dp::Rational;
use prio::dp::distributions::{DiscreteGaussian, DiscreteLaplace};
use rand_0_10::SeedableRng;
use rand_0_10::distr::Distribution as _;
use rand_0_10::rngs::ChaCha12Rng;
use zeroize::Zeroizing;

use crate::Secrets;

/// An exact sampler takes longer for a larger sample, so its time is rounded up to a multiple of
/// this, plus [`TIME_PER_SAMPLE`] for each. Both are far above what it needs.
const LEAST_TIME: Duration = Duration::from_millis(20);
const TIME_PER_SAMPLE: Duration = Duration::from_micros(250);

impl Secrets {
    /// Blocks for a while that does not show the noise.
    ///
    /// The same round and set get the same noise, so work that is done twice cannot be averaged.
    pub fn noise(&self, task: TaskOf<MetricsPlan>, round: &Name, set: &SlotSet) -> Noise {
        let start = Instant::now();
        if task.noise().is_empty() {
            return Noise::none();
        }
        let samples = self.noise_samples(task, round, set);
        let noise = Noise::new(task.circuit(), &samples).expect("each sample is within its bound");

        hide_time(start, samples.len());
        noise
    }

    /// What [`Self::noise`] adds to each total.
    pub fn noise_samples(
        &self,
        task: TaskOf<MetricsPlan>,
        round: &Name,
        set: &SlotSet,
    ) -> Zeroizing<Vec<i64>> {
        // A named generator, whose output no release of the library may change.
        let mut rng = ChaCha12Rng::from_seed(*self.noise_seed(task.task(), round, set));
        Zeroizing::new(task.noise().iter().map(|noise| sample(noise, &mut rng)).collect())
    }

    /// The noise of the sum and of the count of each of a query's `groups`. It blocks like [`Self::noise`].
    ///
    /// The same group, windows and `readings` get the same noise, in whichever query they come.
    pub fn stream_noise(
        &self,
        task: &Task,
        windows: Windows,
        groups: &[Vec<Cell>],
        readings: Digest,
    ) -> Zeroizing<Vec<[i64; 2]>> {
        let start = Instant::now();
        let plan = task.definition().plan::<StreamPlan>().ok();
        let noise = plan.and_then(|plan| plan.noise(task.definition().policy(), windows.count()));
        let Some(GroupNoise { sum, count }) = noise else { return Zeroizing::default() };
        let (first, last) = windows.indices().into_inner();
        let of_group = |cells: &Vec<Cell>| {
            let group =
                Canonical::new("stream noise").bytes(task.digest()).number(first).number(last);
            let group = group.bytes(readings).list(cells, |out, cell| out.number((*cell).into()));
            let mut rng = ChaCha12Rng::from_seed(*self.stream_noise_seed(group.digest()));
            [sample(&sum, &mut rng), sample(&count, &mut rng)]
        };
        let samples = Zeroizing::new(groups.iter().map(of_group).collect());
        hide_time(start, 2 * groups.len());
        samples
    }
}

/// Sleeps until the time since `start` says nothing of so many `samples`.
fn hide_time(start: Instant, samples: usize) {
    let step = LEAST_TIME + TIME_PER_SAMPLE * samples as u32;
    let steps = start.elapsed().as_nanos() / step.as_nanos() + 1;
    thread::sleep((step * steps as u32).saturating_sub(start.elapsed()));
}

/// Draws from libprio's exact samplers, which are those of Canonne, Kamath and Steinke.
fn sample(noise: &OutputNoise, rng: &mut ChaCha12Rng) -> i64 {
    const ABOVE_ZERO: &str = "a task's scales are above zero";
    let (numerator, denominator) = noise.scale();
    loop {
        let scale = Rational::from_unsigned(numerator, denominator).expect(ABOVE_ZERO);
        let sample = match noise.distribution() {
            Distribution::Laplace => DiscreteLaplace::new(scale).expect(ABOVE_ZERO).sample(rng),
            Distribution::Gaussian => DiscreteGaussian::new(scale).expect(ABOVE_ZERO).sample(rng),
        };
        // Fewer than one release in 2^64 goes round again.
        if let Ok(sample) = i64::try_from(sample)
            && sample.unsigned_abs() <= noise.bound()
        {
            return sample;
        }
    }
}

//! One key holder's share of a round's differential privacy.

use std::thread;
use std::time::{Duration, Instant};

use heli_crypto::{Noise, SlotSet};
use heli_task::{Distribution, MetricsPlan, Name, OutputNoise, TaskOf};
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

        let step = LEAST_TIME + TIME_PER_SAMPLE * samples.len() as u32;
        let steps = start.elapsed().as_nanos() / step.as_nanos() + 1;
        thread::sleep((step * steps as u32).saturating_sub(start.elapsed()));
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

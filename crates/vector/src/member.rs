//! A client's words in a cohort, where no server can add noise and no word may be negative.

use std::iter;

use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use crate::encoding::Encoding;
use crate::error::Spoiled;
use crate::keystream::Keystream;
use crate::noise::Noise;

/// How the members of one cohort add their noise, and lift their words above zero.
#[derive(Clone, Copy, Debug)]
pub struct MemberEncoding {
    /// One member's noise, if the task has any.
    noise: Option<Noise>,
    /// That noise's variance, as a part of what a sum needs.
    share: f64,
    /// What a member adds to each word.
    offset: u64,
    max_word: u64,
}

impl MemberEncoding {
    /// For a cohort in which every sum has at least so many `honest` members.
    ///
    /// The noise of that many is all that the task's epsilon needs, so the others may add none.
    pub fn new(encoding: Encoding, honest: usize) -> Self {
        let encoding = match encoding {
            Encoding::Levels(levels) => {
                return Self { noise: None, share: 0.0, offset: 0, max_word: levels.max_word() };
            }
            Encoding::Norm(encoding) => encoding,
        };
        let needed = encoding.noise().map(Noise::stddev);
        let noise = needed.map(|needed| Noise::at_least(needed / (honest as f64).sqrt()));
        let share = noise.zip(needed).map_or(0.0, |(own, needed)| (own.stddev() / needed).powi(2));
        let offset = encoding.scale() + noise.map_or(0, Noise::bound);
        Self { noise, share, offset, max_word: 2 * offset }
    }

    /// The largest word that an honest member sends.
    pub fn max_word(&self) -> u64 {
        self.max_word
    }

    /// The variance of the noise in a sum of `participants`, as a multiple of what the task's epsilon needs.
    pub fn noise_samples(&self, participants: u64) -> f64 {
        self.share * participants as f64
    }

    /// Adds new noise and the offset to `words`, which are in two's complement.
    pub fn with_noise(&self, words: &[u64], rng: &mut impl CryptoRngCore) -> Zeroizing<Vec<u64>> {
        let mut out = Zeroizing::new(vec![0; words.len()]);
        if let Some(noise) = self.noise {
            noise.sample(&mut Keystream::random(rng), &mut out);
        }
        for (out, word) in iter::zip(out.iter_mut(), words) {
            *out = out.wrapping_add(*word).wrapping_add(self.offset);
        }
        out
    }

    /// Takes the offsets off the `totals` of so many `participants`, which leaves two's complement.
    pub fn without_offsets(
        &self,
        totals: Vec<u64>,
        participants: u64,
    ) -> Result<Vec<u64>, Spoiled> {
        let lower = |total: u64| {
            let is_possible = total <= self.max_word * participants;
            is_possible.then(|| total.wrapping_sub(self.offset * participants)).ok_or(Spoiled)
        };
        totals.into_iter().map(lower).collect()
    }
}

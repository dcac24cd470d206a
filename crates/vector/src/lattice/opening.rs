//! The key holders' releases, and the totals that a sum opens to.

use std::iter;

use heli_crypto::Canonical;

use super::key::{Secret, Seed, hash};
use super::packing::WrongLength;
use super::parameters::{
    BLOCKS_PER_CHUNK, PROOF_SLACK, Parameters, TAIL, honest_norm, honest_weight_word, reach,
};
use super::ring::{self, DEGREE, Factor};
use super::round::Round;
use super::sum::ChunkSum;
use crate::keystream::Keystream;
use crate::noise::Noise;
use crate::{Encoding, NormEncoding, Spoiled};

/// One key holder's part in opening a round's sum.
pub struct Release {
    /// The sum of its shares of the participants' secrets, and of the secret that hides its noise.
    shares: Secret,
    /// Its noise as a ciphertext. It is empty for an exact task.
    noise: Vec<u8>,
}

impl Release {
    /// The release as bytes.
    pub fn encode(&self) -> Vec<u8> {
        [&self.shares.encode()[..], &self.noise].concat()
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(parameters: &Parameters, bytes: &[u8]) -> Result<Self, WrongLength> {
        if bytes.len() != parameters.release_len() {
            return Err(WrongLength(parameters.release_len()));
        }
        let (shares, noise) = bytes.split_at(Secret::ENCODED_LEN);
        Ok(Self { shares: Secret::decode(shares), noise: noise.into() })
    }
}

impl Parameters {
    /// The size of a key holder's release, in bytes.
    pub fn release_len(&self) -> usize {
        Secret::ENCODED_LEN + self.noise().map_or(0, |_| self.ciphertext_len())
    }

    fn noise(&self) -> Option<Noise> {
        match self.encoding {
            Encoding::Levels(_) => None,
            Encoding::Norm(encoding) => encoding.noise(),
        }
    }
}

impl Round {
    /// A key holder's release, from the sum of its `shares` of the participants' secrets.
    ///
    /// In a noisy task the key holder acts as one more client, whose vector is its noise. Its secret
    /// leaves only inside the sum, so no one can take the noise out. `noise_seed` must be secret,
    /// and must differ from round to round.
    pub fn release(&self, mut shares: Secret, noise_seed: &[u8; 32]) -> Release {
        let Some(noise) = self.parameters.noise() else {
            return Release { shares, noise: Vec::new() };
        };
        let key = |label| hash(Canonical::new(label).bytes(noise_seed));
        let own = Secret::derive(self.id(), [Seed(key("vector noise secret"))]);
        let mut stream = Keystream::new(&key("vector noise"));
        let chunks = self.hide(&own, |_, plain| noise.sample(&mut stream, plain));
        shares.add(&own);
        Release { shares, noise: Vec::from_iter(chunks).concat() }
    }

    /// Decrypts the totals, from every chunk of the participants' sum and every key holder's release.
    ///
    /// With a norm, the totals are in two's complement.
    pub fn open(
        &self,
        mut sum: Vec<ChunkSum>,
        releases: &[Release],
        participants: u64,
    ) -> Result<Vec<u64>, Spoiled> {
        let mut secret = Secret::zero();
        for release in releases {
            secret.add(&release.shares);
            let noise = release.noise.chunks(self.parameters.chunk_len(0));
            for (sum, noise) in iter::zip(&mut sum, noise) {
                sum.add(noise).map_err(|_| Spoiled)?;
            }
        }
        let plain = self.unmask(sum, &secret);
        match &self.parameters.encoding {
            Encoding::Levels(_) => self.remove_errors(plain, participants),
            Encoding::Norm(encoding) => {
                self.check_norms(encoding, &plain, participants, releases.len())?;
                Ok(plain
                    .into_iter()
                    .skip(self.parameters.padding)
                    .map(i64::cast_unsigned)
                    .collect())
            }
        }
    }

    /// The sum less `a_b * s`, as numbers from `-q/2` to `q/2`.
    fn unmask(&self, sum: Vec<ChunkSum>, secret: &Secret) -> Vec<i64> {
        let secret = Factor::new(&secret.0);
        let mut plain = Vec::with_capacity(self.parameters.words().next_multiple_of(DEGREE));
        let mut mask = [0; DEGREE];
        for (chunk, mut sum) in sum.into_iter().enumerate() {
            for (index, block) in (chunk * BLOCKS_PER_CHUNK..).zip(sum.reduced().chunks(DEGREE)) {
                self.mask(&secret, index, &mut mask);
                let pairs = iter::zip(block, &mask);
                plain.extend(pairs.map(|(masked, mask)| ring::difference(*masked, *mask)));
            }
        }
        plain.truncate(self.parameters.words());
        plain
    }

    /// Takes the totals modulo `t`. Under a wrong key the errors are too large, or the padding is not zero.
    fn remove_errors(&self, plain: Vec<i64>, participants: u64) -> Result<Vec<u64>, Spoiled> {
        let Parameters { padding, t, .. } = self.parameters;
        let bound = t.saturating_mul(reach(participants));
        if plain.iter().any(|word| word.unsigned_abs() > bound) {
            return Err(Spoiled);
        }
        let mut totals = plain.into_iter().map(|word| word.rem_euclid(t as i64) as u64);
        if totals.by_ref().take(padding).any(|total| total != 0) {
            return Err(Spoiled);
        }
        Ok(totals.collect())
    }

    /// Refuses totals that are longer than proved uploads and the key holders' noise can make them.
    fn check_norms(
        &self,
        encoding: &NormEncoding,
        plain: &[i64],
        participants: u64,
        key_holders: usize,
    ) -> Result<(), Spoiled> {
        let stddev = encoding.noise().map_or(0.0, Noise::stddev) * (key_holders as f64).sqrt();
        let is_within = |words: &[i64], each: u64| {
            let norm = words.iter().map(|word| (*word as f64).powi(2)).sum::<f64>().sqrt();
            let noise = stddev * ((words.len() as f64).sqrt() + TAIL);
            norm <= participants as f64 * each as f64 + noise
        };
        let (values, weight) =
            plain.split_at_checked(self.parameters.padding + encoding.length()).ok_or(Spoiled)?;
        let holds = is_within(values, PROOF_SLACK * honest_norm(encoding, values.len()))
            && is_within(weight, honest_weight_word(encoding));
        if holds { Ok(()) } else { Err(Spoiled) }
    }
}

//! Sums of vectors against plain ones.

mod constant_time;
mod encoding;
mod norms;
mod sums;

use heli_vector::{Floats, LevelEncoding, Words};

fn words(
    encoding: &LevelEncoding,
    values: &[f64],
    weight: u32,
    rng: &mut rand_chacha::ChaCha8Rng,
) -> Vec<u64> {
    let mut encoded = encoding.encode(Floats::Double(values), weight, rng).unwrap();
    let mut words = vec![0; encoding.word_count()];
    (0..)
        .step_by(4096)
        .zip(words.chunks_mut(4096))
        .for_each(|(start, out)| encoded.fill(start, out));
    words
}

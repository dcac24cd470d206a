use std::hint::black_box;

use heli_crypto::Digest;
use heli_vector::lattice::{Parameters, ReleaseCheck, Round, Secret, Seed, Seeds, answer_query};
use heli_vector::{LevelEncoding, NormEncoding};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

#[path = "../../../crypto/tests/it/instructions.rs"]
mod instructions;

#[test]
fn the_instruction_count_is_the_same_for_every_secret() {
    instructions::assert_equal_counts(|case| {
        let encoding = LevelEncoding::new(5000, 16, None, None).unwrap();
        let parameters = Parameters::for_levels(encoding, 100, ReleaseCheck::Padded).unwrap();
        let words = Vec::from_iter((0..5000).map(|index| [0, 65_535, index][case]));
        use_secrets(parameters.round(Digest([0; 32]), b"round"), [case as u8; 32], &words);
    });
}

#[inline(never)]
fn use_secrets(round: Round, secret: [u8; 32], words: &[u64]) {
    let rng = &mut ChaCha8Rng::from_seed(secret);
    let seed = Seed(secret.into());
    let shares = || Secret::derive(round.id(), vec![seed.clone(); 2]);
    black_box(Vec::from_iter(round.encrypt(&shares(), words, rng)));

    let encoding = NormEncoding::new(words.len(), 1.0, None, Some(0.5)).unwrap();
    let noisy = Parameters::for_norm(encoding, 100).unwrap().round(round.id(), b"round");
    black_box(noisy.release(shares(), &secret));
    black_box(answer_query(noisy.id(), &seed, &[7; 3 * 4096 * 55 / 8]).unwrap());

    // A proof's challenges are public, and follow from its commitments. So only its start can be compared.
    let proved = noisy.with_norm().unwrap();
    let plaintext = proved.plaintext(bytemuck::cast_slice(words), rng);
    let seeds = Seeds { aggregator: &seed, decryptors: std::slice::from_ref(&seed) };
    black_box(proved.encrypt(seeds, &plaintext));
}

use std::hint::black_box;

use heli_crypto::Digest;
use heli_vector::Encoding;
use heli_vector::lattice::{Parameters, Round, Secret, Seed};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

#[path = "../../../crypto/tests/it/instructions.rs"]
mod instructions;

#[test]
fn the_instruction_count_is_the_same_for_every_secret() {
    instructions::assert_equal_counts(|case| {
        let parameters =
            Parameters::new(&Encoding::new(5000, 16, None, None).unwrap(), 100).unwrap();
        let words = Vec::from_iter((0..5000).map(|index| [0, 65_535, index][case]));
        use_secrets(parameters.round(Digest([0; 32]), b"round"), [case as u8; 32], &words);
    });
}

#[inline(never)]
fn use_secrets(round: Round, secret: [u8; 32], words: &[u64]) {
    let rng = &mut ChaCha8Rng::from_seed(secret);
    let secret = Secret::derive(&round, vec![Seed(secret.into()); 2]);
    black_box(Vec::from_iter(round.encrypt(&secret, words, rng)));
}

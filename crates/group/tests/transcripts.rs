//! Transcripts in lanes, against the `merlin` crate.

use heli_group::{Backend, Move, play_script};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn script(message: &[u8], challenge: usize) -> Vec<Move<'_>> {
    vec![
        Move::Message(b"first", message),
        Move::Challenge(b"c", challenge),
        Move::Challenge(b"", 16),
        Move::Message(b"second", &message[message.len() / 2..]),
        Move::Challenge(b"x", 64),
    ]
}

#[test]
fn every_length_and_every_count_gives_merlins_challenges() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    // Each kind of step ends on every byte of the rate, which is 166.
    for length in 0..=340 {
        let mut messages = vec![vec![0; length]; 3 + length % 15];
        messages.iter_mut().for_each(|message| rng.fill_bytes(message));
        let scripts = Vec::from_iter(messages.iter().map(|message| script(message, 340 - length)));
        let expected = Vec::from_iter(scripts.iter().map(|script| play_script(b"test", script).1));
        for backend in Backend::available() {
            assert_eq!(backend.challenges(b"test", &scripts), expected, "{backend:?}, {length}");
        }
    }
}

#[test]
#[should_panic = "one shape"]
fn scripts_of_two_shapes_are_not_mixed() {
    let scripts = [script(&[1], 1), script(&[1], 1), script(&[1, 2], 1)];
    Backend::available().last().unwrap().challenges(b"test", &scripts);
}

use heli_api::proto::Stage::*;
use heli_cohort::{Unopened, stages};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

use crate::cohort::{Cohort, SCHEMES};

#[test]
fn sums_are_exact_with_dropouts_at_every_stage() {
    let rng = &mut ChaCha20Rng::seed_from_u64(9);
    for (scheme, seed) in
        (0..20).map(|seed| ("masks", seed)).chain((2..4).map(|seed| ("joye-libert", seed)))
    {
        let (members, length) = if scheme == "masks" { (4..=24, 1..5000) } else { (4..=7, 30..70) };
        let length = rng.gen_range(length);
        let bits = rng.gen_range(1..=32);
        let weight = if seed % 4 == 3 { "max_weight = 1048576" } else { "" };
        let mut cohort = Cohort::new(
            scheme,
            rng.gen_range(members),
            &format!("length = {length}\nbits = {bits}\n{weight}"),
            seed,
        );
        run_with_dropouts(&mut cohort, rng);
        assert_eq!(cohort.open(), Ok(cohort.plain_sum()), "{scheme} {seed}");
    }
}

#[test]
fn a_stored_task_sums_with_no_checks_and_takes_no_share_of_another_round() {
    let rng = &mut ChaCha20Rng::seed_from_u64(10);
    for (scheme, members, rounds) in [("masks", 16, 10), ("joye-libert", 7, 1)] {
        let mut cohort = Cohort::stored(scheme, members);
        for _ in 0..rounds {
            run_with_dropouts(&mut cohort, rng);
            assert_eq!(cohort.open(), Ok(cohort.plain_sum()), "{scheme}");
            cohort.next_round();
        }
        cohort.up_to_reveal(0..members);
        let earlier = cohort.envelope(Upload, 6, 0).unwrap();
        cohort.next_round();
        cohort.up_to_reveal(0..members);
        let refusal = cohort.bent(Reveal, 0, |turn| turn.envelopes[6] = earlier);
        assert_eq!(refusal, Err(heli_cohort::Misconduct::WrongShare(6)));
    }
}

/// Runs a round in which members leave at random, but never too many.
fn run_with_dropouts(cohort: &mut Cohort, rng: &mut ChaCha20Rng) {
    let mut present = Vec::from_iter(0..cohort.size());
    present.shuffle(rng);
    for &stage in &stages(cohort.plan())[1..] {
        let needs_all = stage.is_before_upload() && !cohort.has_masks();
        let least = if needs_all { cohort.size() } else { cohort.threshold() };
        let most = present.len();
        present.truncate(rng.gen_range(least..=most).max(rng.gen_range(least..=most)));
        cohort.run(stage, present.clone());
    }
}

#[test]
fn one_reveal_short_of_the_threshold_opens_nothing() {
    for scheme in SCHEMES {
        let mut cohort = Cohort::ready(scheme);
        cohort.up_to_reveal(0..6);
        cohort.run(Reveal, 1..cohort.threshold());
        assert_eq!(cohort.open(), Err(Unopened::Spoiled));
        cohort.run(Reveal, [0]);
        assert_eq!(cohort.open(), Ok(cohort.plain_sum()));
    }
}

#[test]
fn a_joye_libert_cohort_lasts_and_prepared_masks_serve_only_their_round() {
    let mut cohort = Cohort::ready("joye-libert");
    // Member 0 is back after missing a round, for which it had prepared.
    for members in [0..7, 1..6, 0..5] {
        cohort.up_to_reveal(members.clone());
        cohort.run(Reveal, members);
        assert_eq!(cohort.open(), Ok(cohort.plain_sum()));
        let size = cohort.seats[1].encode().len();
        cohort.seats[..2].iter_mut().for_each(|seat| seat.prepare(&cohort.task));
        assert!(cohort.seats[1].encode().len() > size + 512);
        cohort.next_round();
    }
}

#[test]
fn the_same_values_never_look_the_same() {
    for scheme in SCHEMES {
        let cohort = Cohort::ready(scheme);
        let [first, second] = [1, 2].map(|seed| {
            let mut cohort = Cohort { rng: ChaCha20Rng::seed_from_u64(seed), ..cohort.clone() };
            cohort.run(Upload, [0]);
            cohort.replies[&(Upload, 0)].bulk.clone()
        });
        assert_ne!(
            first, second,
            "without its seed, {scheme} leaves an upload bare once its member is called a dropout"
        );
    }
}

#[test]
fn a_wrong_joye_libert_block_spoils_the_round() {
    let mut cohort = Cohort::ready("joye-libert");
    cohort.up_to_reveal(0..5);
    cohort.run(Reveal, 0..5);
    cohort.reply(Upload, 2).bulk[9] ^= 1;
    assert_eq!(cohort.open(), Err(Unopened::Spoiled));
}

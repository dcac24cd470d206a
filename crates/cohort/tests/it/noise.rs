//! The noise that members add, against an aggregator that strips all that it can.

use heli_api::proto::Stage::Reveal;
use heli_task::{CohortPlan, Definition, Encoding};
use heli_vector::Floats;

use crate::cohort::Cohort;

const COLLUDERS: usize = 2;

fn noisy_task(scheme: &str, length: usize, epsilon: f64) -> Option<Definition> {
    let own_key = if scheme == "masks" { "lifetime_colluders = 3" } else { "" };
    Definition::from_toml(&format!(
        "name = 't'\nschedule = 'manual'\nmax_clients = 1024\ntrust_clients = true\n\
         privacy = {{ min_participants = 4, epsilon = {epsilon}, delta = 1e-6, rounds = 1 }}\n\
         [vector]\nscheme = '{scheme}'\nlength = {length}\nnorm = 1\ncolluders = {COLLUDERS}\n{own_key}"
    ))
    .ok()
}

/// The variance that a sum needs for the task's epsilon, in words. It follows from the task's rho alone.
fn needed_variance(task: &Definition) -> f64 {
    let Encoding::Norm(encoding) = task.plan::<CohortPlan>().unwrap().encoding else { panic!() };
    let mut longest = vec![0.0; encoding.length()];
    longest[0] = 1.0;
    let scale = encoding.encode(Floats::Double(&longest), 1).unwrap().words[0] as f64;
    2.0 * scale * scale / task.policy().rho().unwrap()
}

/// Everyone's words are zeros, so the totals are the noise.
#[test]
fn a_sum_has_enough_noise_with_the_most_dropouts_and_without_the_colluders_part() {
    for (scheme, members, length, tolerance) in
        [("masks", 4, 20_000, 0.04), ("masks", 20, 20_000, 0.04), ("joye-libert", 4, 130, 0.35)]
    {
        let task = noisy_task(scheme, length, 1.0).unwrap();
        let mut cohort = Cohort::in_task(task.clone(), members, 3);
        let staying = cohort.threshold();
        cohort.up_to_reveal(0..staying);
        cohort.run(Reveal, 0..staying);
        let squares = cohort.open().unwrap().into_iter().map(|own| (own as i64 as f64).powi(2));
        let samples = squares.sum::<f64>() / length as f64 / needed_variance(&task);

        let stated = cohort.plan().member_encoding(members).noise_samples(staying as u64);
        assert!((samples / stated - 1.0).abs() < tolerance, "{scheme}: {samples} for {stated}");
        let of_the_honest = stated * (staying - COLLUDERS) as f64 / staying as f64;
        assert!((1.0..1.28).contains(&of_the_honest), "{scheme}: {of_the_honest}");
    }
}

#[test]
fn no_total_of_the_largest_cohort_can_wrap_under_the_widest_noise() {
    let with_epsilon = |millionths| noisy_task("masks", 1, f64::from(millionths) / 1e6);
    let task = (1..1000).find_map(with_epsilon).unwrap();
    let plan = task.plan::<CohortPlan>().unwrap();
    let widest = plan.member_encoding(plan.min_members).max_word();
    assert!(widest.checked_mul(1024).is_some_and(|total| total < 1 << 63));
    assert!(widest > 1 << 46, "{widest}");
}

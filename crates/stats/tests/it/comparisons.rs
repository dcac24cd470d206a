//! Comparisons, in seeded experiments whose true effect is known.

use heli_stats::{
    Difference, NotComparable, Published, compare_groups, compare_periods, detectable,
};
use heli_task::{Definition, Values};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::noise::with_noise;
use crate::private::{definition, open_totals};
use crate::roll_ups::{exact_round, published};

const EXPERIMENT: &str = "{ name = 'arm', type = 'histogram', categories = ['a', 'b'] },
    { name = 'paid', type = 'count' },
    { name = 'minutes', type = 'number', min = 0, max = 10, variance = true },
    { name = 'paid_by_arm', type = 'breakdown', of = 'paid', by = 'arm' },
    { name = 'minutes_by_arm', type = 'breakdown', of = 'minutes', by = 'arm' }";
const TRIALS: u32 = 1000;
const CLIENTS: usize = 4000;

fn device(is_treated: bool, paid: bool, minutes: u32) -> Values {
    let arm = if is_treated { "b" } else { "a" };
    Values::new().set("arm", arm).set("paid", paid).set("minutes", f64::from(minutes))
}

/// An experiment in which a device pays at its arm's rate, and a treated one stays a minute longer.
struct Experiment {
    task: Definition,
    /// What each possible device adds to the totals, by its arm, whether it paid, and its minutes.
    reports: Vec<Vec<i64>>,
}

impl Experiment {
    fn new(privacy: &str) -> Self {
        let task = definition("", privacy, EXPERIMENT);
        let report =
            |kind: u32| open_totals(&task, &[device(kind >= 22, kind % 22 >= 11, kind % 11)]);
        Self { reports: (0..44).map(report).collect(), task }
    }

    fn round(&self, name: &str, rates: [f64; 2], rng: &mut ChaCha8Rng) -> Published {
        let mut counts = [0; 44];
        for _ in 0..CLIENTS {
            let arm = rng.gen_range(0..2);
            let paid = usize::from(rng.gen_bool(rates[arm]));
            counts[22 * arm + 11 * paid + rng.gen_range(0..10) + arm] += 1;
        }
        let total = |output: usize| {
            counts.iter().zip(&self.reports).map(|(count, report)| count * report[output]).sum()
        };
        let totals = Vec::from_iter((0..self.reports[0].len()).map(total));
        let mut round = published(&self.task, with_noise(&self.task, &totals, rng), CLIENTS);
        round.outcome.round = name.parse().unwrap();
        round
    }
}

fn holds(low: Option<f64>, high: Option<f64>, truth: f64) -> u32 {
    u32::from(low.unwrap() <= truth && truth <= high.unwrap())
}

fn line<'a>(lines: &'a [Difference], metric: &str) -> &'a Difference {
    lines.iter().find(|line| line.metric == metric).unwrap()
}

#[test]
fn intervals_hold_the_true_effect_93_to_97_times_in_100() {
    // Laplace noise, Gaussian noise, and more of that.
    for privacy in ["epsilon = 1", "epsilon = 1\ndelta = 1e-6", "epsilon = 0.4\ndelta = 1e-6"] {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let experiment = Experiment::new(privacy);
        let mut held = [0; 4];
        for _ in 0..TRIALS {
            let before = [experiment.round("1", [0.2, 0.2], rng)];
            let during = [experiment.round("2", [0.2, 0.25], rng)];
            let groups = compare_groups(&during, ["a", "b"]).unwrap().differences;
            let periods = compare_periods([("1", &before), ("2", &during)]).unwrap().differences;

            let paid = line(&groups, "paid_by_arm");
            held[0] += holds(paid.low, paid.high, 0.05);
            held[1] += holds(paid.lift_low, paid.lift_high, 0.25);
            let minutes = line(&groups, "minutes_by_arm");
            held[2] += holds(minutes.low, minutes.high, 1.0);
            let paid = line(&periods, "paid");
            held[3] += holds(paid.low, paid.high, 0.025);
        }
        println!("{privacy:?}: {held:?} of {TRIALS}");
        assert!(held.iter().all(|held| (930..=970).contains(held)), "{privacy}: {held:?}");
    }
}

#[test]
fn an_effect_of_the_detectable_size_is_found_four_times_in_five() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let experiment = Experiment::new("epsilon = 1\ndelta = 1e-6");
    let sizes = detectable(experiment.task.metrics().unwrap(), CLIENTS as u32, 1);
    let size = sizes.iter().find(|size| size.metric == "paid_by_arm").unwrap().difference.unwrap();
    let is_found = |_: &u32| {
        let round = [experiment.round("1", [0.5 - size / 2.0, 0.5 + size / 2.0], rng)];
        line(&compare_groups(&round, ["a", "b"]).unwrap().differences, "paid_by_arm").low
            > Some(0.0)
    };
    let found = (0..TRIALS).filter(is_found).count();
    assert!((760..=840).contains(&found), "{found} of {TRIALS}");
}

#[test]
fn exact_means_get_welchs_interval() {
    let task = definition("", "", EXPERIMENT);
    let a = [1, 2, 3, 4, 5].map(|minutes| device(false, false, minutes));
    let b = [4, 5, 6, 7, 8].map(|minutes| device(true, false, minutes));
    let round = [exact_round(&task, &[a, b].concat())];
    let lines = compare_groups(&round, ["a", "b"]).unwrap().differences;

    // Each variance is 2.5, so the standard error is 1, with 8 degrees of freedom.
    let minutes = line(&lines, "minutes_by_arm");
    assert_eq!((minutes.difference, minutes.lift), (Some(3.0), Some(1.0)));
    assert!((minutes.high.unwrap() - (3.0 + 2.306)).abs() < 1e-3, "{minutes:?}");
    assert!((minutes.p_value.unwrap() - 0.01707).abs() < 1e-4, "{minutes:?}");
    // No one paid, which shows neither that the rates are equal, nor any lift.
    let paid = line(&lines, "paid_by_arm");
    assert!(paid.high > Some(0.3) && paid.lift.is_none(), "{paid:?}");

    assert!(matches!(compare_groups(&round, ["a", "c"]), Err(NotComparable::UnknownGroups(_))));
    assert!(matches!(compare_periods([("x", &round), ("y", &round)]), Err(NotComparable::Overlap)));
}

#[test]
fn a_category_that_a_new_version_adds_does_not_pass_for_a_change() {
    let histogram =
        |categories| format!("{{ name = 'os', type = 'histogram', categories = {categories} }}");
    let first = definition("", "", &histogram("['ios', 'android']"));
    let second = definition("version = 2", "", &histogram("['ios', 'android', 'linux']"));
    let clients = ["ios", "android", "linux"].map(|os| Values::new().set("os", os));
    let before = [exact_round(&first, &clients)];
    let mut after = [exact_round(&second, &clients)];
    after[0].outcome.round = "later".parse().unwrap();

    let lines = compare_periods([("1", &before), ("2", &after)]).unwrap().differences;
    let differences = Vec::from_iter(lines.iter().map(|line| line.difference));
    assert_eq!(differences, [Some(0.0), Some(0.0), None, None], "{lines:?}");
}

#[test]
fn a_wider_range_comes_with_a_note_since_it_can_pass_for_a_change() {
    let number = |max| format!("{{ name = 'ms', type = 'number', min = 0, max = {max} }}");
    let clients = [10, 20, 900].map(|ms| Values::new().set("ms", ms));
    let before = [exact_round(&definition("", "", &number(100)), &clients)];
    for (max, has_note) in [(1000, true), (100, false)] {
        let mut after = [exact_round(&definition("version = 2", "", &number(max)), &clients)];
        after[0].outcome.round = "later".parse().unwrap();
        let notes = compare_periods([("1", &before), ("2", &after)]).unwrap().notes;
        assert_eq!(notes.concat().contains("narrower range in version 1"), has_note, "{notes:?}");
    }
}

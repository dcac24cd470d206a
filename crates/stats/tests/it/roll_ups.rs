//! Roll-ups, against one round of all their reports.

use std::sync::Arc;

use heli_stats::{Published, roll_up};
use heli_task::{Definition, Outcome, Values};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::noise::with_noise;
use crate::private::{definition, metrics, open_totals};
use crate::statistics::seeded;
use crate::survey::Survey;

pub(crate) fn published(task: &Definition, totals: Vec<i64>, clients: usize) -> Published {
    let outcome = Outcome {
        round: "r".parse().unwrap(),
        participants: clients as u64,
        late_participants: 0,
        dropouts: 1,
        weight: clients as u64,
        totals,
        sealed_totals: Vec::new(),
        decryptors: 1,
    };
    Published { task: Arc::new(task.clone()), outcome }
}

pub(crate) fn exact_round(task: &Definition, clients: &[Values]) -> Published {
    published(task, open_totals(task, clients), clients.len())
}

fn total(rounds: &[Published]) -> Value {
    let result = roll_up("total".parse().unwrap(), rounds).unwrap();
    // Through text, as `metrics` goes, so that both round their numbers alike.
    serde_json::from_str(&serde_json::to_string(&result).unwrap()).unwrap()
}

/// The metrics of one round of `task`, in which all of `clients` report.
fn joined(task: &Definition, clients: &[Values]) -> Value {
    metrics(task, open_totals(task, clients), clients.len())
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn exact_rounds_add_up_to_one_round_of_all_their_reports(seed: u64, version in 1..=2) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let survey = Survey::random(rng);
        let first = definition("", "", &survey.toml());
        let second = definition(&format!("version = {version}"), "", &survey.toml());
        let clients = Vec::from_iter((0..30).map(|_| survey.values(&survey.answers(rng))));

        let result = total(&[
            exact_round(&first, &clients[..4]),
            exact_round(&first, &clients[4..19]),
            exact_round(&second, &clients[19..]),
        ]);
        prop_assert_eq!(&result["metrics"], &joined(&first, &clients));
        prop_assert_eq!((&result["participants"], &result["dropouts"]), (&json!(30), &json!(3)));
        prop_assert_eq!(result["rolled_up"]["notes"].as_array().unwrap().len(), 1);
    }
}

const FIRST: &str = "{ name = 'crashed', type = 'count' },
    { name = 'os', type = 'histogram', categories = ['ios', 'tizen', 'android'] },
    { name = 'startup', type = 'histogram', edges = [0, 10, 20, 30, 40] },
    { name = 'minutes', type = 'number', min = 4, max = 20, step = 2, variance = true },
    { name = 'minutes_by_os', type = 'breakdown', of = 'minutes', by = 'os' },
    { name = 'crashes_by_os', type = 'breakdown', of = 'crashed', by = 'os' }";

/// It drops a category, joins buckets, and makes a number wider and finer.
const SECOND: &str = "{ name = 'os', type = 'histogram', categories = ['android', 'ios'] },
    { name = 'startup', type = 'histogram', edges = [0, 20, 40] },
    { name = 'minutes', type = 'number', min = -1, max = 25, decimals = 1, variance = true },
    { name = 'crashed', type = 'count' },
    { name = 'minutes_by_os', type = 'breakdown', of = 'minutes', by = 'os' },
    { name = 'crashes_by_os', type = 'breakdown', of = 'crashed', by = 'os' }";

fn devices(count: usize, rng: &mut ChaCha8Rng) -> Vec<Values> {
    let device = |_| {
        Values::new()
            .set("crashed", rng.gen_bool(0.3))
            .set("os", ["ios", "tizen", "android"][rng.gen_range(0..3)])
            .set("startup", rng.gen_range(0.0..40.0))
            .set("minutes", f64::from(2 * rng.gen_range(2..=10)))
    };
    (0..count).map(device).collect()
}

#[test]
fn an_earlier_version_counts_as_if_it_had_asked_the_newest_questions() {
    let clients = devices(60, &mut ChaCha8Rng::seed_from_u64(1));
    let first = definition("", "", FIRST);
    let second = definition("version = 2", "", SECOND);
    let result =
        total(&[exact_round(&first, &clients[..25]), exact_round(&second, &clients[25..])]);

    let mut expected = joined(&second, &clients);
    // The first version listed `tizen`, so its devices adjusted nothing.
    expected["os"]["adjusted"] = joined(&second, &clients[25..])["os"]["adjusted"].clone();
    assert_eq!(result["metrics"], expected);
}

#[test]
fn a_metric_leaves_out_a_version_that_cannot_answer_it_and_says_so() {
    let clients = devices(60, &mut ChaCha8Rng::seed_from_u64(2));
    let coarse = definition("", "", SECOND);
    let fine = definition("version = 2", "", FIRST);
    let result = total(&[exact_round(&coarse, &clients[..25]), exact_round(&fine, &clients[25..])]);

    let newer = joined(&fine, &clients[25..]);
    for metric in ["startup", "minutes"] {
        let mut expected = newer[metric].clone();
        expected["participants"] = json!(35);
        assert_eq!(result["metrics"][metric], expected);
    }
    assert_eq!(result["metrics"]["crashed"], joined(&fine, &clients)["crashed"]);
    assert_eq!(result["metrics"]["os"]["counts"]["tizen"], newer["os"]["counts"]["tizen"]);
    let notes = result["rolled_up"]["notes"].to_string();
    assert!(notes.contains("startup leaves out the rounds of version 1"), "{notes}");
    assert!(notes.contains("In os, the rounds of version 1 add nothing to tizen"), "{notes}");
}

#[test]
fn totals_that_pass_64_bits_together_stay_exact() {
    let task =
        definition("", "", "{ name = 'x', type = 'number', min = 0, max = 500_000_000_000 }");
    let round = published(&task, vec![50_000_000_000_000_000, 0], 100_000);
    let result = roll_up("total".parse().unwrap(), &vec![round; 1000]).unwrap();
    let text = serde_json::to_string(&result).unwrap();
    assert!(text.contains(r#""sum":50000000000000000000,"mean":500000000000.0"#), "{text}");
}

#[test]
fn intervals_hold_the_exact_figure_across_versions_with_different_noise() {
    const TRIALS: u32 = 1000;
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let clients = devices(3000, rng);
    let first = definition("", "epsilon = 3", FIRST);
    let second = definition("version = 2", "epsilon = 1\ndelta = 1e-6", SECOND);
    let exact = joined(&definition("", "", SECOND), &clients);
    let rounds = [&first, &first, &second].into_iter().zip(clients.chunks(1000));
    let rounds = Vec::from_iter(rounds.map(|(task, clients)| (task, open_totals(task, clients))));

    // Each figure is the path of its statistic, and its path in that statistic.
    let figures = [
        ("/crashed", "/rate"),
        ("/os", "/counts/other"),
        ("/startup", "/counts/[0, 20)"),
        ("/minutes", "/mean"),
        ("/minutes_by_os/groups/ios", "/sum"),
    ];
    let mut held = [0; 5];
    for _ in 0..TRIALS {
        let noisy = rounds
            .iter()
            .map(|(task, totals)| published(task, with_noise(task, totals, rng), 1000));
        let result = total(&Vec::from_iter(noisy));
        for (held, (statistic, figure)) in held.iter_mut().zip(figures) {
            let truth = exact.pointer(&format!("{statistic}{figure}")).unwrap().as_f64();
            let interval =
                result.pointer(&format!("/metrics{statistic}/intervals{figure}")).unwrap();
            *held += u32::from(interval[0].as_f64() <= truth && truth <= interval[1].as_f64());
        }
    }
    assert!(held.iter().all(|held| (935..=980).contains(held)), "{held:?} of {TRIALS}");
}

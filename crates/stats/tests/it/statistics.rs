//! Results against plain computations.

use heli_task::{Outcome, Values};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::private::{self, definition, metrics, open_totals};
use crate::survey::Survey;

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Every null must come with its reason, and nothing else may differ.
#[track_caller]
fn assert_agrees(actual: &Value, plain: &Value, reason: &Value, path: &str) {
    match (actual, plain) {
        (Value::Object(fields), Value::Object(expected)) => {
            assert_eq!(
                fields.keys().filter(|key| *key != "undefined").count(),
                expected.len(),
                "{path}: {actual}"
            );
            for (key, expected) in expected {
                let reason = &fields.get("undefined").unwrap_or(reason)[key];
                assert_agrees(&fields[key], expected, reason, &format!("{path}.{key}"));
            }
        }
        (Value::Array(all), Value::Array(expected)) if all.len() == expected.len() => {
            (0..all.len()).for_each(|index| {
                assert_agrees(&all[index], &expected[index], &reason[index], path)
            });
        }
        (Value::Null, Value::Null) => assert!(reason.is_string(), "{path} has no reason"),
        _ => {
            // A sparse table's p-value may be above the textbook's, which is too small there.
            let is_close = |(a, b): (f64, f64)| {
                (a - b).abs() <= 1e-7 * b.abs().max(1e-2) || (path.ends_with("p_value") && a > b)
            };
            assert!(
                actual.as_f64().zip(plain.as_f64()).is_some_and(is_close),
                "{path}: {actual}, not {plain}"
            );
            assert!(reason.is_null(), "{path} is defined");
        }
    }
}

fn check_survey(
    seed: u64,
    keys: &str,
    clients: usize,
    totals: impl FnOnce(&heli_task::Definition, &[Values], &mut ChaCha8Rng) -> Vec<i64>,
) {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let survey = Survey::random(rng);
    let task = definition(keys, "", &survey.toml());
    let answers = Vec::from_iter((0..clients).map(|_| survey.answers(rng)));
    let values = Vec::from_iter(answers.iter().map(|answers| survey.values(answers)));
    let result = metrics(&task, totals(&task, &values, rng), clients);
    for index in 0..survey.metrics.len() {
        let mut plain = survey.plain(index, &Vec::from_iter(&answers));
        if let Some(adjusted) = survey.adjusted(index, &answers) {
            plain["adjusted"] = adjusted.into();
        }
        assert_agrees(
            &result[format!("m{index}")],
            &plain,
            &Value::Null,
            &format!("{}m{index}", survey.toml()),
        );
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn every_type_gives_the_plain_result(seed: u64, clients in 2..40usize) {
        check_survey(seed, "", clients, |task, values, _| open_totals(task, values));
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn so_it_does_through_either_proof(
        seed: u64,
        // The slots that report. They straddle two blocks, and the rest have dropped out.
        slots in prop::collection::btree_set(65_520..65_550u32, 2..8),
    ) {
        let set = slots.iter().copied().collect();
        for proof in ["proof = 'bits'", "proof = 'bulletproofs'"] {
            check_survey(seed, proof, slots.len(), |task, values, rng| private::totals(task, &set, values, rng));
        }
    }
}

fn result(metrics_toml: &str, clients: &[Values]) -> Value {
    let task = definition("", "", metrics_toml);
    metrics(&task, open_totals(&task, clients), clients.len())
}

#[test]
fn an_empty_group_and_a_singular_regression_say_why_they_are_undefined() {
    let clients =
        [1, 2, 4].map(|x| Values::new().set("x", x).set("y", x * x).set("z", 3 * x).set("g", true));
    let result = result(
        "{ name = 'x', type = 'number', min = 0, max = 99 }, { name = 'y', type = 'number', min = 0, max = 99 },
         { name = 'z', type = 'number', min = 0, max = 99 }, { name = 'g', type = 'count' },
         { name = 'by', type = 'breakdown', of = 'x', by = 'g' },
         { name = 'fit', type = 'regression', target = 'y', features = ['x', 'z'] }",
        &clients,
    );
    assert_eq!(
        result["by"]["groups"]["false"],
        json!({ "participants": 0, "sum": 0, "mean": null, "undefined": { "mean": "no participant has a value here" } })
    );
    assert_eq!(result["fit"]["coefficients"], json!({ "x": null, "z": null }));
    assert_eq!(
        result["fit"]["undefined"]["r2"],
        "a feature is constant, or follows from the others"
    );
}

#[test]
fn a_small_variance_far_from_zero_loses_no_digits() {
    let clients = [1, 2, 3].map(|step| Values::new().set("x", 100_000_000_000_000i64 + step));
    let metric = "{ name = 'x', type = 'number', min = 99_999_999_900_000, max = 100_000_000_000_009, variance = true }";
    assert_eq!(result(metric, &clients)["x"]["variance"], 1.0);
}

#[test]
fn values_are_rounded_to_the_nearest_step_and_ties_to_the_even_one() {
    let sum = |value: f64| {
        result(
            "{ name = 'x', type = 'number', min = -1, max = 1, decimals = 1 }",
            &[Values::new().set("x", value)],
        )["x"]["sum"]
            .clone()
    };
    assert_eq!([0.25, 0.75, -0.26, 0.1 + 0.2, 1.04].map(sum), [0.2, 0.8, -0.3, 0.3, 1.0]);
}

#[test]
fn no_totals_at_all_cause_a_panic() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for (case, privacy) in (0..400).zip(["", "epsilon = 50"].into_iter().cycle()) {
        let task = private::definition("", privacy, &Survey::random(rng).toml());
        let size = [1, 30, 1 << 52][case % 3];
        let totals = Vec::from_iter(
            (0..task.metrics().unwrap().circuit().output_count())
                .map(|_| rng.gen_range(-size..=size)),
        );
        let mut outcome = Outcome {
            round: "r".parse().unwrap(),
            participants: 2,
            late_participants: 0,
            dropouts: 0,
            decryptors: 1,
            sealed_totals: Vec::new(),
            weight: rng.gen_range(0..=size as u64),
            totals,
        };
        let figures = heli_stats::round_result(&task, &outcome).unwrap().metrics;
        for entry in figures.values().flat_map(|statistic| statistic.entries()) {
            assert!(
                entry.figure.amount().is_none_or(|amount| f64::from(amount).is_finite()),
                "{entry:?}"
            );
        }
        outcome.totals[0] = i64::MIN;
        assert!(heli_stats::round_result(&task, &outcome).is_err());
    }
}

//! How much noise a task gets, and whether its results say truly what that noise does.

use heli_crypto::{Digest, Mask, ShareSecret, SlotSet};
use heli_task::{Definition, Outcome, OutputNoise, Task, Values};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::private::{definition, metrics, open_totals};
use crate::statistics::seeded;
use crate::survey::Survey;

const HISTOGRAM: &str = "{ name = 'g', type = 'histogram', categories = ['a', 'b', 'c'] }";

fn scale(laplace: &OutputNoise) -> f64 {
    laplace.scale().0 as f64 / laplace.scale().1 as f64
}

/// The logarithm of the most by which one key holder's noise makes any totals likelier with
/// client `a` than with `b` in its place, both of the largest weight.
fn privacy_loss(task: &Definition, a: &Values, b: &Values) -> f64 {
    let [a, b] = [a, b].map(|values| open_totals(task, std::slice::from_ref(values)));
    let weight = f64::from(task.max_weight().map_or(1, |weight| weight.get()));
    task.metrics()
        .unwrap()
        .noise()
        .iter()
        .enumerate()
        .map(|(output, noise)| weight * a[output].abs_diff(b[output]) as f64 / scale(noise))
        .sum()
}

#[test]
fn the_worst_neighbours_spend_exactly_epsilon() {
    let flags =
        |set: u8| (0..5).map(|flag| (format!("f{flag}"), set >> flag & 1 == 1)).collect::<Values>();
    let five_flags = "name = 'f', type = 'flags', flags = ['f0', 'f1', 'f2', 'f3', 'f4']";
    let x = "{ name = 'x', type = 'number', min = -3, max = 7.5, decimals = 1";
    let one = |column: &str, value: heli_task::Value| Values::new().set(column, value);
    for (metrics, a, b, sensitivity) in [
        (
            "{ name = 'c', type = 'count' }".to_owned(),
            one("c", true.into()),
            one("c", false.into()),
            1.0,
        ),
        (HISTOGRAM.into(), one("g", "a".into()), one("g", "c".into()), 2.0),
        (format!("{{ {five_flags} }}"), flags(0), flags(31), 5.0),
        (format!("{{ {five_flags}, max_set = 2 }}"), flags(3), flags(12), 4.0),
        (
            format!("{x}, length = 2 }}"),
            one("x", [-3.0, 7.5].into()),
            one("x", [7.5, -3.0].into()),
            2.0 * 105.0,
        ),
        (format!("{x}, optional = true }}"), one("x", 7.5.into()), Values::new(), 2.0 * 105.0),
    ] {
        for (keys, weight) in [("clamp = false", 1.0), ("clamp = false\nmax_weight = 7", 7.0)] {
            let task = definition(keys, "epsilon = 0.25", &metrics);
            assert!((privacy_loss(&task, &a, &b) - 0.25).abs() < 1e-12, "{metrics}");
            assert_eq!(
                scale(&task.metrics().unwrap().noise()[0]),
                weight * sensitivity / 0.25,
                "{metrics}"
            );
        }
    }
}

#[test]
fn a_count_of_adjusted_values_takes_a_quarter_share() {
    let task = definition("", "epsilon = 1", "{ name = 'x', type = 'number', min = 0, max = 8 }");
    assert_eq!(Vec::from_iter(task.metrics().unwrap().noise().iter().map(scale)), [10.0, 5.0]);
    assert_eq!(privacy_loss(&task, &Values::new().set("x", 0), &Values::new().set("x", 99)), 1.0);
}

/// No one pair is the worst for every total of these, so each total's family is counted by hand.
#[test]
fn products_count_in_full_towards_the_sensitivity() {
    let number = |name| format!("{{ name = '{name}', type = 'number', min = 0, max = 1 }}");
    let by_group = "{ name = 'b', type = 'breakdown', of = 'x', by = 'g' }";
    let flags = "{ name = 'x', type = 'flags', flags = ['a', 'b', 'c', 'd', 'e'], max_set = 2 }";
    let fit = "{ name = 'r', type = 'regression', target = 'y', features = ['x'] }";
    for (metrics, sensitivity) in [
        // Two buckets, the sum, and the sums of the group that it left and the one that it joined.
        (format!("{HISTOGRAM}, {}, {by_group}", number("x")), 2 + 1 + 2),
        (format!("{HISTOGRAM}, {flags}, {by_group}"), 2 + 4 + 4),
        // Two sums, two squares and a product.
        (format!("{}, {}, {fit}", number("x"), number("y")), 5),
    ] {
        let task = definition("clamp = false", "epsilon = 1", &metrics);
        assert!(
            task.metrics()
                .unwrap()
                .noise()
                .iter()
                .all(|noise| scale(noise) == f64::from(sensitivity)),
            "{metrics}"
        );
    }
}

#[test]
fn an_interval_of_several_totals_holds_where_the_noise_is_below_one_step() {
    let task = definition("", "epsilon = 7.2", "{ name = 'c', type = 'count', optional = true }");
    let outcome = Outcome {
        round: "r".parse().unwrap(),
        participants: 5,
        late_participants: 0,
        dropouts: 0,
        decryptors: 1,
        sealed_totals: Vec::new(),
        weight: 5,
        totals: vec![1, 1],
    };
    let result = serde_json::to_value(heli_stats::round_result(&task, &outcome).unwrap()).unwrap();
    assert_eq!(result["metrics"]["c"]["intervals"]["present"], serde_json::json!([1.0, 3.0]));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_neighbours_spend_more_than_a_gaussian_rounds_rho(seed: u64, epsilon in 1..20_000u32, weight in 1..5) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let epsilon = f64::from(epsilon) / 1000.0;
        let survey = Survey::random(rng);
        let task = definition(&format!("max_weight = {weight}"), &format!("epsilon = {epsilon}\ndelta = 1e-6"), &survey.toml());
        let noise = task.metrics().unwrap().noise();
        for _ in 0..50 {
            let [a, b] = [(); 2].map(|()| open_totals(&task, &[survey.values(&survey.answers(rng))]));
            let shift = |output: usize| f64::from(weight) * (a[output] - b[output]) as f64 / scale(&noise[output]);
            let rho: f64 = (0..noise.len()).map(|output| shift(output).powi(2) / 2.0).sum();
            prop_assert!(rho <= task.policy().rho().unwrap());
        }
        let tail = |noise: &OutputNoise| 2.0 * (-(noise.bound() as f64 / scale(noise)).powi(2) / 2.0).exp();
        prop_assert!(noise.iter().map(tail).sum::<f64>() * (1.0 + epsilon.exp()) < 2f64.powi(-64));
    }

    #[test]
    fn no_neighbours_spend_more_and_the_cut_tails_are_negligible(seed: u64, epsilon in 1..20_000u32, weight in 1..5) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let epsilon = f64::from(epsilon) / 1000.0;
        let survey = Survey::random(rng);
        let task = definition(&format!("max_weight = {weight}"), &format!("epsilon = {epsilon}"), &survey.toml());
        for _ in 0..50 {
            let [a, b] = [(); 2].map(|()| survey.values(&survey.answers(rng)));
            prop_assert!(privacy_loss(&task, &a, &b) <= epsilon * (1.0 + 1e-12));
        }
        let tail = |noise: &OutputNoise| {
            2.0 * (-(noise.bound() as f64 + 1.0) / scale(noise)).exp() / (1.0 + (-1.0 / scale(noise)).exp())
        };
        prop_assert!(task.metrics().unwrap().noise().iter().map(tail).sum::<f64>() * (1.0 + epsilon.exp()) < 2f64.powi(-64));
    }
}

#[test]
fn a_release_with_noise_one_past_the_bound_is_rejected() {
    let task = definition("", "epsilon = 1", "{ name = 'c', type = 'count' }");
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let key = ShareSecret::new(&[1; 32]).share(0);
    let set = SlotSet::from_iter([0]);
    let round =
        Task::new(&Digest([0; 32]), task.clone()).metrics().unwrap().round(&"r".parse().unwrap());
    // With every wire set, the noise is at its bound.
    let mut wires = vec![1; task.metrics().unwrap().circuit().noise_wires()];
    for is_within in [true, false] {
        let release = round.release_any(&key, &set, &wires, rng);
        assert_eq!(Mask::verify(&round, &key.commit(), &set, &release, rng).is_ok(), is_within);
        wires[0] += 1;
    }
}

/// Both key holders' noise. A Laplace sample is the difference of two geometric ones, and a Gaussian
/// one is rounded from Box and Muller's.
pub(crate) fn with_noise(task: &Definition, totals: &[i64], rng: &mut ChaCha8Rng) -> Vec<i64> {
    let noisy = |(total, noise): (&i64, &OutputNoise)| {
        if task.policy().delta.is_some() {
            let radius = 2.0 * scale(noise) * (-(1.0 - rng.r#gen::<f64>()).ln()).sqrt();
            return total
                + (radius * rng.gen_range(0.0..std::f64::consts::TAU).cos()).round() as i64;
        }
        let signed = |sign: i64| sign * (-scale(noise) * (1.0 - rng.r#gen::<f64>()).ln()) as i64;
        total + [1, -1, 1, -1].map(signed).iter().sum::<i64>()
    };
    totals.iter().zip(task.metrics().unwrap().noise()).map(noisy).collect()
}

#[test]
fn intervals_hold_the_exact_figure_95_times_in_100() {
    const ROUNDS: usize = 1000;
    let all = format!(
        "{HISTOGRAM}, {{ name = 'x', type = 'number', min = -5, max = 5, decimals = 1, variance = true, optional = true }},
         {{ name = 'y', type = 'number', min = 0, max = 30 }}, {{ name = 'h', column = 'y', type = 'histogram', edges = [0, 10, 14, 18, 30] }},
         {{ name = 'by', type = 'breakdown', of = 'y', by = 'g' }}, {{ name = 'fit', type = 'regression', target = 'y', features = ['x'] }}"
    );
    let exact = definition("", "", &all);
    let noisy = definition("", "epsilon = 2", &all);
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let clients = Vec::from_iter((0..20_000).map(|_| {
        let x = rng.gen_range(-5.0..5.0);
        let group = ["a", "b", "c"][rng.gen_range(0..3)];
        Values::new()
            .set("x", rng.gen_bool(0.8).then_some(x))
            .set("y", 15.0 + x + rng.gen_range(-8.0..8.0))
            .set("g", group)
    }));
    let totals = open_totals(&exact, &clients);
    let truth = metrics(&exact, totals.clone(), clients.len());
    let results = Vec::from_iter(
        (0..ROUNDS).map(|_| metrics(&noisy, with_noise(&noisy, &totals, rng), clients.len())),
    );

    for (metric, field) in [
        ("g", "counts/a"),
        ("y", "sum"),
        ("y", "mean"),
        ("x", "present"),
        ("x", "sum"),
        ("x", "mean"),
        ("x", "variance"),
        ("x", "stddev"),
        ("h", "quantiles/p50"),
        ("h", "quantiles/p25"),
        ("by/groups/b", "mean"),
        ("fit", "intercept"),
        ("fit", "coefficients/x"),
        ("fit", "r2"),
    ] {
        let at = |result: &serde_json::Value, path: String| {
            result.pointer(&format!("/{metric}/{path}")).unwrap().as_f64().unwrap()
        };
        let exact = at(&truth, field.into());
        let holds = |result: &&_| {
            (at(result, format!("intervals/{field}/0"))
                ..=at(result, format!("intervals/{field}/1")))
                .contains(&exact)
        };
        let held = results.iter().filter(holds).count();
        let in_stddevs = |result| {
            (at(result, field.into()) - exact) / at(result, format!("noise_stddev/{field}"))
        };
        let spread = (results.iter().map(|result| in_stddevs(result).powi(2)).sum::<f64>()
            / ROUNDS as f64)
            .sqrt();
        assert!(
            (930..=985).contains(&held) && (0.9..1.1).contains(&spread),
            "{metric} {field}: {held}, {spread}"
        );
    }
}

#[test]
fn noise_does_not_pass_for_a_dependence() {
    let table = format!(
        "{HISTOGRAM}, {{ name = 'c', type = 'count' }}, {{ name = 't', type = 'breakdown', of = 'c', by = 'g' }}"
    );
    let task = definition("", "epsilon = 0.5", &table);
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let mut significant = |rounds: usize, rates: [f64; 3]| {
        let is_significant = |_: &usize| {
            let client = |group: usize| {
                Values::new().set("g", ["a", "b", "c"][group]).set("c", rng.gen_bool(rates[group]))
            };
            let totals = open_totals(
                &task,
                &Vec::from_iter([0, 0, 0, 1, 1, 2].into_iter().cycle().take(900).map(client)),
            );
            metrics(&task, with_noise(&task, &totals, rng), 900)["t"]["p_value"]
                .as_f64()
                .is_some_and(|p| p < 0.05)
        };
        (0..rounds).filter(is_significant).count()
    };
    let by_chance = significant(400, [0.4; 3]);
    let rightly = significant(40, [0.2, 0.7, 0.4]);
    assert!((8..=36).contains(&by_chance) && rightly >= 36, "{by_chance} of 400, {rightly} of 40");
}

#[test]
fn a_group_that_the_noise_hides_has_no_mean() {
    let task = definition(
        "clamp = false",
        "epsilon = 1",
        &format!(
            "{HISTOGRAM}, {{ name = 'x', type = 'number', min = 0, max = 9 }}, {{ name = 'by', type = 'breakdown', of = 'x', by = 'g' }}"
        ),
    );
    let groups = &metrics(&task, vec![500, 3, -4, 900, 880, 70, -30], 499)["by"]["groups"];
    assert_eq!((&groups["a"]["mean"], &groups["c"]["participants"]), (&1.76.into(), &0.into()));
    for group in ["b", "c"] {
        assert_eq!(
            groups[group]["undefined"]["mean"],
            "too few participants to tell from the noise"
        );
    }
}

//! Random tasks, values and dropouts, through all the cryptography, against plain sums.

use heli_crypto::{Aggregate, Digest, Mask, Report, ShareSecret, SlotSet, verify_batch};
use heli_task::{Definition, Statistic, Task, Values};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[derive(Clone, Debug)]
enum Metric {
    Count,
    Flags(usize),
    Histogram(usize),
    Number { min: i64, max: i64 },
}

impl Metric {
    fn any() -> impl Strategy<Value = Self> {
        let span = prop_oneof![1..4i64, 1..100_000i64];
        prop_oneof![
            Just(Self::Count),
            (1..6usize).prop_map(Self::Flags),
            (2..6usize).prop_map(Self::Histogram),
            (-1000..1000i64, span).prop_map(|(min, span)| Self::Number { min, max: min + span }),
        ]
    }

    fn labels(name: &str, count: usize) -> Vec<String> {
        (0..count).map(|i| format!("{name}-{i}")).collect()
    }

    fn toml(&self, name: &str) -> String {
        let keys = match self {
            Self::Count => "type = 'count'".to_owned(),
            Self::Flags(n) => format!("type = 'flags'\nflags = {:?}", Self::labels(name, *n)),
            Self::Histogram(n) => {
                format!("type = 'histogram'\ncategories = {:?}", Self::labels(name, *n))
            }
            Self::Number { min, max } => format!("type = 'number'\nmin = {min}\nmax = {max}"),
        };
        format!("[[metrics]]\nname = '{name}'\n{keys}\n")
    }

    /// Gives every client a random value, and returns the plain statistic.
    fn draw(&self, name: &str, clients: &mut [Values], rng: &mut ChaCha8Rng) -> Statistic {
        let n = clients.len();
        let mut set = |column: &str, values: Vec<heli_task::Value>| {
            for (client, value) in clients.iter_mut().zip(values) {
                *client = client.clone().set(column, value);
            }
        };
        let mut flag = |column: &str, rng: &mut ChaCha8Rng| {
            let rate = [0.0, 0.5, 1.0][rng.gen_range(0..3)];
            let flags: Vec<_> = (0..n).map(|_| rng.gen_bool(rate)).collect();
            set(column, flags.iter().map(|flag| (*flag).into()).collect());
            flags.into_iter().filter(|flag| *flag).count() as u64
        };
        match self {
            Self::Count => {
                let count = flag(name, rng);
                Statistic::Count { count, rate: count as f64 / n as f64 }
            }
            Self::Flags(count) => {
                let labels = Self::labels(name, *count).into_iter();
                Statistic::Counts {
                    counts: labels.map(|label| (label.clone(), flag(&label, rng))).collect(),
                }
            }
            Self::Histogram(count) => {
                let labels = Self::labels(name, *count);
                let picks: Vec<_> = (0..n).map(|_| &labels[rng.gen_range(0..*count)]).collect();
                set(name, picks.iter().map(|pick| pick.as_str().into()).collect());
                let tally = |label| picks.iter().filter(|pick| **pick == label).count() as u64;
                Statistic::Counts {
                    counts: labels.iter().map(|label| (label.clone(), tally(label))).collect(),
                }
            }
            Self::Number { min, max } => {
                let mut number = || [*min, *max, rng.gen_range(*min..=*max)][rng.gen_range(0..3)];
                let numbers: Vec<_> = (0..n).map(|_| number()).collect();
                set(name, numbers.iter().map(|number| (*number).into()).collect());
                let sum: i64 = numbers.iter().sum();
                Statistic::Number { sum: sum.into(), mean: sum as f64 / n as f64 }
            }
        }
    }
}

fn private_totals(
    task: &Task,
    set: &SlotSet,
    clients: &[Values],
    rng: &mut ChaCha8Rng,
) -> Vec<u64> {
    let round = task.round(&"round".parse().unwrap());
    let [aggregator, decryptor] = [(); 2].map(|()| ShareSecret::new(&rng.r#gen()));
    let reports = set.slots().iter().zip(clients).map(|(slot, values)| {
        let key = &aggregator.share(slot) + &decryptor.share(slot);
        let bytes = round.encrypt(&key, slot, &task.definition().witness(values).unwrap(), rng);
        Report::decode(&round, slot, &key.commit().encode(), &bytes).unwrap()
    });
    let mut sum = Aggregate::empty(&round);
    for report in verify_batch(&round, reports.collect(), rng) {
        sum.add(&report.unwrap());
    }

    let own = aggregator.sum_over(set, |_| None);
    let release = round.release(&decryptor.sum_over(set, |_| None), set, rng);
    let theirs =
        Mask::verify(&round, &(sum.commitment() - own.commit()), set, &release, rng).unwrap();
    sum.open(&round, &[Mask::own(&round, &own), theirs], set.slots().len()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_result_is_the_plain_result(
        metrics in prop::collection::vec(Metric::any(), 1..5),
        // The slots that report. They straddle two blocks, and the rest have dropped out.
        slots in prop::collection::btree_set(65_520..65_550u32, 2..20),
        seed: u64,
    ) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut file = "name = 't'\nschedule = 'manual'\nmax_clients = 30\n\
                        privacy = { min_participants = 2, max_dropout = 1 }\n".to_owned();
        let mut clients = vec![Values::new(); slots.len()];
        let mut expected = Vec::new();
        for (index, metric) in metrics.iter().enumerate() {
            let name = format!("m{index}");
            file += &metric.toml(&name);
            expected.push((name.clone(), metric.draw(&name, &mut clients, rng)));
        }

        let task = Task::new(&Digest(rng.r#gen()), Definition::from_toml(&file).unwrap());
        let totals = private_totals(&task, &slots.into_iter().collect(), &clients, rng);
        let statistics = task.definition().statistics(&totals, clients.len() as u64).unwrap();
        prop_assert_eq!(Vec::from_iter(statistics), expected);
    }
}

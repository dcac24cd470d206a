//! A round's cryptography, with no servers.

use heli_crypto::{Aggregate, Digest, Mask, Noise, Report, ShareSecret, SlotSet, verify_batch};
use heli_task::{Definition, Outcome, Task, Values};
use rand::Rng;
use rand_chacha::ChaCha8Rng;

pub(crate) fn definition(keys: &str, privacy: &str, metrics: &str) -> Definition {
    let privacy = if privacy.is_empty() { "exact = true" } else { privacy };
    let file = format!(
        "name = 't'\nschedule = 'manual'\nmax_clients = 100_000\n{keys}\nmetrics = [{metrics}]\n\
         [privacy]\nmin_participants = 2\nmax_dropout = 1\n{privacy}"
    );
    Definition::from_toml(&file).unwrap_or_else(|error| panic!("{error}\n{file}"))
}

/// Encrypts, verifies, sums, releases and opens.
pub(crate) fn totals(
    definition: &Definition,
    set: &SlotSet,
    clients: &[Values],
    rng: &mut ChaCha8Rng,
) -> Vec<i64> {
    let round = Task::new(&Digest(rng.r#gen()), definition.clone())
        .metrics()
        .unwrap()
        .round(&"r".parse().unwrap());
    let [aggregator, decryptor] = [(); 2].map(|()| ShareSecret::new(&rng.r#gen()));
    let reports = set.slots().iter().zip(clients).map(|(slot, values)| {
        let key = &aggregator.share(slot) + &decryptor.share(slot);
        let bytes =
            round.encrypt(&key, slot, &definition.metrics().unwrap().witness(values).unwrap(), rng);
        Report::decode(&round, slot, &key.commit().encode(), &bytes).unwrap()
    });
    let mut sum = Aggregate::empty(&round);
    for report in verify_batch(&round, reports.collect(), rng) {
        sum.add(&report.unwrap());
    }

    let own = aggregator.sum_over(set, |_| None);
    let release = round.release(&decryptor.sum_over(set, |_| None), set, &Noise::none(), rng);
    let theirs =
        Mask::verify(&round, &(sum.commitment() - own.commit()), set, &release, rng).unwrap();
    sum.open(&round, &[Mask::own(&round, &own, &Noise::none()), theirs], set.slots().len()).unwrap()
}

/// The same totals, without the cryptography.
pub(crate) fn open_totals(definition: &Definition, clients: &[Values]) -> Vec<i64> {
    let mut totals = vec![0; definition.metrics().unwrap().circuit().output_count()];
    for values in clients {
        let outputs = definition
            .metrics()
            .unwrap()
            .circuit()
            .outputs_of(definition.metrics().unwrap().witness(values).unwrap().wires());
        totals.iter_mut().zip(&*outputs).for_each(|(total, output)| *total += *output as i64);
    }
    totals
}

/// The `metrics` of a result's JSON.
pub(crate) fn metrics(
    definition: &Definition,
    totals: Vec<i64>,
    clients: usize,
) -> serde_json::Value {
    let round = "r".parse().unwrap();
    let participants = clients as u64;
    let outcome = Outcome {
        round,
        participants,
        late_participants: 0,
        dropouts: 0,
        decryptors: 1,
        sealed_totals: Vec::new(),
        weight: participants,
        totals,
    };
    let json =
        serde_json::to_string(&heli_stats::round_result(definition, &outcome).unwrap().metrics)
            .unwrap();
    serde_json::from_str(&json).unwrap()
}

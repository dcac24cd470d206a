//! `heli task check`: what a task reads, reveals and costs.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use heli_crypto::{
    BabySteps, Digest, EncodedReport, InvalidInput, Report, Search, ShareSecret, Witness,
    verify_batch,
};
use heli_display::figures::rounded;
use heli_display::preview;
use heli_task::{Definition, MetricsPlan, Name, Proof, Task};
use rand::thread_rng;

use crate::output::{count, counted, print, print_blocks, table};

/// Reports are made for about this long, and then verified as one batch.
const MEASURING: Duration = Duration::from_millis(300);
const MOST_REPORTS: usize = 256;
/// The steps of a search that are timed.
const TIMED_STEPS: u64 = 3 << 17;

pub(super) fn check(
    task: &Definition,
    clients: Option<NonZeroU32>,
    decryptors: usize,
) -> anyhow::Result<()> {
    let clients =
        preview::participants(task, clients).map_err(|error| anyhow!("--clients {error}"))?;
    let mut blocks = vec![format!("Task {} is valid.", task.name()).into()];
    blocks.extend(preview::describe(task, clients, decryptors as u32)?);
    print_blocks(blocks)?;
    // The rest takes a while to measure.
    let Ok(plan) = task.metrics() else { return Ok(()) };
    print(format_args!("\n{}\n\n{}", search_time(task, plan, clients, decryptors), costs(task)?))
}

/// The longest that a round can search for its totals, which is when they are the largest possible.
fn search_time(task: &Definition, plan: &MetricsPlan, clients: u32, decryptors: usize) -> String {
    let start = Instant::now();
    BabySteps::new(TIMED_STEPS).fill(TIMED_STEPS);
    let seconds_per_step = start.elapsed().as_secs_f64() / TIMED_STEPS as f64;
    let time_for = |clients: u64| {
        let weight = clients * task.max_weight().map_or(1, |weight| weight.get().into());
        let steps = Search::most_steps(plan.circuit(), weight, decryptors as u64 + 1);
        match steps as f64 * seconds_per_step {
            ..1.0 => "under a second".to_owned(),
            seconds @ ..120.0 => format!("up to {seconds:.0} s"),
            seconds => format!("up to {:.0} minutes", seconds / 60.0),
        }
    };
    format!(
        "On this machine, the search for a round's totals takes {} with {}, and {} with {}.",
        time_for(clients.into()),
        counted(clients.into(), "client"),
        time_for(task.max_clients()),
        count(task.max_clients())
    )
}

fn costs(task: &Definition) -> anyhow::Result<String> {
    let mut rows = Vec::new();
    let with_bits = task.with_proof(Proof::Bits).ok();
    for proof in [Proof::Bits, Proof::Compact, Proof::Bulletproofs] {
        let [size, upload, client, aggregator, note] = match task.with_proof(proof) {
            Ok(variant)
                if ![task.proof(), Proof::Bits].contains(&proof)
                    && with_bits.as_ref().is_some_and(|bits| is_alike(bits, &variant)) =>
            {
                ["", "", "", "", "the same as bits"].map(String::from)
            }
            Ok(variant) => cost(variant, if proof == task.proof() { "this task" } else { "" })?,
            Err(_) => ["", "", "", "", "past the limit of wires"].map(String::from),
        };
        rows.push([proof.as_str().into(), size, upload, client, aggregator, note]);
    }
    let table = table(["proof", "size", "upload", "to make", "to verify", ""], &[1, 2, 3, 4], rows);
    Ok(format!("One report, on this machine:\n\n{table}"))
}

fn cost(definition: Definition, note: &str) -> anyhow::Result<[String; 5]> {
    // Reports of zeros are what is timed, and a rule may forbid those.
    let (timed, note) = match zeros(definition.metrics()?) {
        Ok(_) => (definition.clone(), note.to_owned()),
        Err(_) => (definition.without_rules()?, format!("{note} (timed without its rules)")),
    };
    let [task, timed] = [definition, timed].map(|task| Task::new(&Digest([0; 32]), task));
    let [client, aggregator] = measure(&timed, &"2000-01-01".parse()?)?
        .map(|time| format!("{} ms", rounded(time.as_secs_f64() * 1e3)));
    let size = count(task.metrics()?.circuit().size() as u64);
    Ok([
        size,
        format!("{} B", count(preview::upload_bytes(task.definition().metrics()?)?)),
        client,
        aggregator,
        note,
    ])
}

/// Whether two forms of one task make reports of the same shape.
fn is_alike(first: &Definition, second: &Definition) -> bool {
    let shape = |task: &Definition| {
        let circuit = task.metrics().ok()?.circuit();
        Some((circuit.report_wires(), circuit.report_len(), circuit.gate_generator_count()))
    };
    shape(first) == shape(second)
}

fn zeros(plan: &MetricsPlan) -> Result<Witness, InvalidInput> {
    plan.circuit().assign(&vec![0; plan.circuit().input_count()])
}

/// The time to make a report, and to verify one in a batch.
fn measure(task: &Task, round: &Name) -> anyhow::Result<[Duration; 2]> {
    let task = task.metrics()?;
    let witness = zeros(&task)?;
    let rng = &mut thread_rng();
    let key = ShareSecret::new(&rand::random()).share(0);

    let start = Instant::now();
    let mut bodies = Vec::new();
    while bodies.is_empty() || (start.elapsed() < MEASURING && bodies.len() < MOST_REPORTS) {
        bodies.push(task.round(round).encrypt(&key, 0, &witness, rng));
    }
    let making = start.elapsed();

    let commitment = key.commit().encode();
    let start = Instant::now();
    let round = task.round(round);
    let encoded = bodies.iter().map(|bytes| EncodedReport { slot: 0, commitment, bytes });
    let decoded = Report::decode_batch(&round, &Vec::from_iter(encoded));
    let decoded = decoded.into_iter().collect::<Result<_, _>>()?;
    verify_batch(&round, decoded, rng).into_iter().try_for_each(|verdict| verdict.map(drop))?;
    Ok([making, start.elapsed()].map(|time| time / bodies.len() as u32))
}

//! `heli task check`: what a task reads, reveals and costs.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use heli_api::Header;
use heli_crypto::{
    BabySteps, Digest, EncodedReport, InvalidInput, Report, Search, ShareSecret, Witness,
    verify_batch,
};
use heli_stats::{Detectable, Entry, detectable, forecast};
use heli_task::{Definition, Kind, MetricsPlan, Name, Proof, Task};
use rand::thread_rng;

use super::{check_stream, check_vector};
use crate::output::{count, counted, entry_name, print, rounded, table};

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
    let clients = clients.map_or(task.policy().min_participants, NonZeroU32::get);
    anyhow::ensure!(
        (task.policy().min_participants.into()..=task.max_clients()).contains(&clients.into()),
        "--clients must be from the task's min_participants ({}) to its max_clients ({})",
        task.policy().min_participants,
        task.max_clients()
    );
    let description = match task.kind() {
        Kind::Metrics(plan) => return check_metrics(task, plan, clients, decryptors),
        Kind::Lattice(plan) => check_vector::lattice(task, plan)?,
        Kind::Cohort(plan) => check_vector::cohort(task, plan, clients as usize),
        Kind::Stream(plan) => check_stream::describe(task, plan),
    };
    print(format_args!("Task {} is valid.\n\n{description}", task.name()))
}

/// Prints in two parts, because the second takes a while to measure.
fn check_metrics(
    task: &Definition,
    plan: &MetricsPlan,
    clients: u32,
    decryptors: usize,
) -> anyhow::Result<()> {
    print(format_args!(
        "Task {} is valid.\n\n{}\n\n{}\n\n{}\n\n{}\n",
        task.name(),
        columns(task, plan),
        revealed(task, plan),
        noise(task, plan, clients, decryptors as u32),
        effects(plan, clients, decryptors as u32)
    ))?;
    print(format_args!("{}\n\n{}", search_time(task, plan, clients, decryptors), costs(task)?))
}

fn columns(task: &Definition, plan: &MetricsPlan) -> String {
    let rows = plan.columns().map(|column| {
        [
            column.name.clone(),
            column.allowed.clone() + if column.is_optional { ", or missing" } else { "" },
        ]
    });
    let rules =
        task.rules().iter().map(|rule| format!("\nA report proves that {}", rule.escape_debug()));
    table(["column", "values"], &[], rows) + &String::from_iter(rules)
}

fn revealed(task: &Definition, plan: &MetricsPlan) -> String {
    let rows = plan.revealed().into_iter().map(|(what, totals)| [count(totals as u64), what]);
    format!(
        "A round reveals who took part{}{}, and these totals{}.\n\
         It needs {}, but a total of one group or one answer may be of far fewer:\n\n{}",
        if task.max_weight().is_some() { " with what weight" } else { "" },
        if task.is_audited() { " (by slot, also to anyone with its transcript)" } else { "" },
        if task.collector().is_some() { " (to its collector alone)" } else { "" },
        counted(task.policy().min_participants.into(), "client"),
        table(["totals", ""], &[0], rows)
    )
}

fn noise(task: &Definition, plan: &MetricsPlan, clients: u32, decryptors: u32) -> String {
    let Some(epsilon) = task.policy().epsilon else {
        return "The totals are exact, with no noise. So comparing rounds can reveal a value that does not change,\n\
                and a small group of a breakdown shows its members' values. `epsilon` bounds what each round shows."
            .into();
    };
    let mut rows = Vec::new();
    for (metric, statistic) in forecast(plan, clients, decryptors) {
        // The groups, buckets and elements of a metric have about the same error, so one stands for all.
        let mut shown = Vec::new();
        for entry in statistic.entries() {
            let label =
                entry.label.clone().filter(|label| entry.field == "coefficients" || label == "p50");
            let kind = (entry.groups.len(), entry.field, label.clone());
            if shown.contains(&kind) || (entry.field == "quantiles" && label.is_none()) {
                continue;
            }
            let errors = match (entry.figure.noise(), entry.figure.why_undefined()) {
                (Some(noise), _) => {
                    let margin = noise.margin();
                    let unfitted =
                        noise.raw.filter(|raw| rounded(raw.stddev) != rounded(noise.stddev));
                    [
                        rounded(noise.stddev),
                        if margin.is_finite() {
                            format!("±{}", rounded(margin))
                        } else {
                            "unbounded".into()
                        },
                        unfitted.map_or(String::new(), |raw| {
                            format!("stddev {} before the fit", rounded(raw.stddev))
                        }),
                    ]
                }
                (None, Some(reason)) => [String::new(), "undefined".into(), reason.into()],
                (None, None) => continue,
            };
            let name = if shown.is_empty() { metric.clone() } else { String::new() };
            let [stddev, margin, note] = errors;
            let groups = vec!["a group"; entry.groups.len()];
            rows.push([name, entry_name(&Entry { groups, label, ..entry }), stddev, margin, note]);
            shown.push(kind);
        }
    }
    let late = if task.schedule().late() > 0 {
        "\n\nOnce a round's late reports are added, its errors are 1.41 times these. `late = \"0s\"` takes none."
    } else {
        ""
    };
    format!(
        "Each of {} servers adds noise for epsilon = {epsilon}{}, which every round spends anew.\n\
         The expected error with {}{}, if values are spread evenly and independently:\n\n{}{late}",
        decryptors + 1,
        task.policy().delta.map_or(String::new(), |delta| format!(" and delta = {delta}")),
        counted(clients.into(), "client"),
        if task.max_weight().is_some() { " of weight 1" } else { "" },
        table(["metric", "", "noise stddev", "95% error", ""], &[2, 3], rows)
    )
}

/// The size of effect that `heli compare` is likely to find.
fn effects(plan: &MetricsPlan, clients: u32, decryptors: u32) -> String {
    let row = |Detectable { metric, field, is_between_groups, difference }| {
        let between = if is_between_groups { "two groups" } else { "two rounds" };
        [metric, field.into(), between.into(), difference.map_or_else(|| "none".into(), rounded)]
    };
    let rows = detectable(plan, clients, decryptors).into_iter().map(row);
    format!(
        "With {} in a round, `heli compare` finds a true difference of this size four times in five:\n\n{}",
        counted(clients.into(), "client"),
        table(["metric", "", "between", "detectable"], &[3], rows)
    )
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
    let header = Header { task: task.digest(), slot: 0, round: "2000-01-01".parse()? };
    let [client, aggregator] = measure(&timed, &header.round)?
        .map(|time| format!("{} ms", rounded(time.as_secs_f64() * 1e3)));
    let size = count(task.metrics()?.circuit().size() as u64);
    Ok([
        size,
        format!("{} B", count(header.sealed_len(task.definition().metrics()?) as u64)),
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

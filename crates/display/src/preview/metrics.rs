//! The preview of a task with `[[metrics]]`.

use heli_api::Header;
use heli_crypto::Digest;
use heli_stats::{Detectable, Entry, detectable, forecast};
use heli_task::{Definition, MetricsPlan, count, counted};

use crate::block::{Block, Table};
use crate::figures::{entry_name, rounded};

pub(super) fn describe(
    task: &Definition,
    plan: &MetricsPlan,
    clients: u32,
    decryptors: u32,
) -> Vec<Block> {
    let mut blocks = columns(task, plan);
    blocks.extend(revealed(task, plan));
    blocks.extend(noise(task, plan, clients, decryptors));
    blocks.extend(effects(plan, clients, decryptors));
    blocks
}

/// The size of one sealed report, in a round with a name of usual length.
pub fn upload_bytes(plan: &MetricsPlan) -> anyhow::Result<u64> {
    let header = Header { task: Digest([0; 32]), slot: 0, round: "2000-01-01".parse()? };
    Ok(header.sealed_len(plan) as u64)
}

fn columns(task: &Definition, plan: &MetricsPlan) -> Vec<Block> {
    let rows = plan.columns().map(|column| {
        [
            column.name.clone(),
            column.allowed.clone() + if column.is_optional { ", or missing" } else { "" },
        ]
    });
    let mut blocks = vec![Table::new(["column", "values"], &[], rows).into()];
    for rule in task.rules() {
        blocks.push(format!("A report proves that {}", rule.escape_debug()).into());
    }
    blocks
}

fn revealed(task: &Definition, plan: &MetricsPlan) -> Vec<Block> {
    let rows = plan.revealed().into_iter().map(|(what, totals)| [count(totals as u64), what]);
    let text = format!(
        "A round reveals who took part{}{}, and these totals{}.\n\
         It needs {}, but a total of one group or one answer may be of far fewer:",
        if task.max_weight().is_some() { " with what weight" } else { "" },
        if task.is_audited() { " (by slot, also to anyone with its transcript)" } else { "" },
        if task.collector().is_some() { " (to its collector alone)" } else { "" },
        counted(task.policy().min_participants.into(), "client"),
    );
    vec![text.into(), Table::new(["totals", ""], &[0], rows).into()]
}

fn noise(task: &Definition, plan: &MetricsPlan, clients: u32, decryptors: u32) -> Vec<Block> {
    let Some(epsilon) = task.policy().epsilon else {
        let text = "The totals are exact, with no noise. So comparing rounds can reveal a value that does not change,\n\
                and a small group of a breakdown shows its members' values. `epsilon` bounds what each round shows.";
        return vec![Block::Text(text.into())];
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
    let text = format!(
        "Each of {} servers adds noise for epsilon = {epsilon}{}, which every round spends anew.\n\
         The expected error with {}{}, if values are spread evenly and independently:",
        decryptors + 1,
        task.policy().delta.map_or(String::new(), |delta| format!(" and delta = {delta}")),
        counted(clients.into(), "client"),
        if task.max_weight().is_some() { " of weight 1" } else { "" },
    );
    let table = Table::new(["metric", "", "noise stddev", "95% error", ""], &[2, 3], rows);
    let mut blocks = vec![text.into(), table.into()];
    if task.schedule().late() > 0 {
        let late = "Once a round's late reports are added, its errors are 1.41 times these. `late = \"0s\"` takes none.";
        blocks.push(Block::Text(late.into()));
    }
    blocks
}

/// The size of effect that `heli compare` is likely to find.
fn effects(plan: &MetricsPlan, clients: u32, decryptors: u32) -> Vec<Block> {
    let row = |Detectable { metric, field, is_between_groups, difference }| {
        let between = if is_between_groups { "two groups" } else { "two rounds" };
        [metric, field.into(), between.into(), difference.map_or_else(|| "none".into(), rounded)]
    };
    let rows = detectable(plan, clients, decryptors).into_iter().map(row);
    let text = format!(
        "With {} in a round, `heli compare` finds a true difference of this size four times in five:",
        counted(clients.into(), "client"),
    );
    vec![text.into(), Table::new(["metric", "", "between", "detectable"], &[3], rows).into()]
}

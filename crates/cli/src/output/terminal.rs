//! Results as tables of text.

use std::{iter, slice};

use heli_stats::{Amount, Field, Figure, RoundResult, Statistic};

use super::{count, counted, table};
use heli_display::figures::{
    self, Listed, Series, describe, describe_interval, entry_name, round_name, value,
};

const BAR_CELLS: f64 = 30.0;

pub(super) fn round(result: &RoundResult) -> String {
    let RoundResult { task, round, participants, dropouts, weight, metrics, .. } = result;
    let mut rows = Vec::new();
    for (name, statistic) in metrics {
        let lines = lines(statistic, "", weight.unwrap_or(*participants) as f64);
        let names = iter::once(name.clone()).chain(iter::repeat(String::new()));
        rows.extend(names.zip(lines).map(|(name, [label, figure, interval, share, bar])| {
            [name, label, figure, interval, share, bar]
        }));
    }
    let (round, counts) = match result.rolled_up {
        Some(_) => (round.to_string(), "report"),
        None => (format!("round {round}"), "participant"),
    };
    let title = format!(
        "{task}, {round}{}: {}{}, {}{}",
        Some(figures::remarks(result))
            .filter(|remarks| !remarks.is_empty())
            .map_or(String::new(), |remarks| format!(" ({remarks})")),
        counted(*participants, counts),
        weight.map_or(String::new(), |weight| format!(" of weight {}", count(weight))),
        counted(*dropouts, "dropout"),
        noise_note(result),
    );
    let table = match result.epsilon {
        Some(_) => table(["metric", "", "value", "95% interval", "share", ""], &[2, 3, 4], rows),
        None => {
            let rows = rows
                .into_iter()
                .map(|[name, label, figure, _, share, bar]| [name, label, figure, share, bar]);
            table(["metric", "", "value", "share", ""], &[2, 3], rows)
        }
    };
    format!("{title}\n\n{table}{}", notes(slice::from_ref(result)))
}

/// A label, a value, an interval, a share of `clients`, and a bar or why the value is undefined.
fn lines(Statistic(fields): &Statistic, indent: &str, clients: f64) -> Vec<[String; 5]> {
    let size = |name| match fields.get(name) {
        // A share of a group that the noise hides would be noise too.
        Some(Field::One(figure)) => Some(figure.clearly_positive().unwrap_or(0.0)),
        _ => None,
    };
    let clients = size("present").or(size("participants")).unwrap_or(clients);
    let line = |field: &str, label: String, figure: Figure| {
        let is_share = matches!(field, "count" | "counts") && clients > 0.0;
        let share = value(figure).filter(|_| is_share).map(|total| (total / clients).min(1.0));
        [
            format!("{indent}{label}"),
            describe(figure),
            describe_interval(figure),
            share.map_or(String::new(), |share| format!("{:.1}%", 100.0 * share)),
            figure.why_undefined().map_or_else(|| share.map_or(String::new(), bar), String::from),
        ]
    };

    let mut all = Vec::new();
    for (field, content) in fields {
        match (*field, content) {
            ("adjusted", Field::One(Figure::Known { amount: Amount::Whole(0), noise: None })) => {}
            // The share of `count` shows it.
            ("rate", _) => {}
            ("count", Field::One(figure)) if fields.len() == 2 => {
                all.push(line(field, String::new(), *figure))
            }
            (_, Field::One(figure)) => all.push(line(field, (*field).into(), *figure)),
            (_, Field::ByLabel(figures)) => {
                all.extend(
                    figures.iter().map(|(label, figure)| line(field, label.clone(), *figure)),
                );
            }
            (_, Field::List(figures)) => all.extend(
                figures
                    .iter()
                    .enumerate()
                    .map(|(index, figure)| line(field, format!("{field}[{index}]"), *figure)),
            ),
            (_, Field::Groups(groups)) => {
                for (group, statistic) in groups {
                    let mut heading = <[String; 5]>::default();
                    heading[0] = format!("{indent}{group}");
                    all.push(heading);
                    all.extend(lines(statistic, &format!("{indent}  "), clients));
                }
            }
        }
    }
    all
}

/// Each figure, round by round, with bars that are scaled to its largest.
pub(super) fn history(newest: &RoundResult, results: &[RoundResult]) -> String {
    let participation = Listed::all(results).into_iter().map(|round| match round {
        Listed::Published(result) => [
            round.name(),
            count(result.participants),
            count(result.dropouts),
            figures::remarks(result),
        ],
        Listed::Gap(gap) => {
            [round.name(), String::new(), String::new(), format!("{}: {}", gap.state, gap.reason)]
        }
    });
    let mut rows = Vec::new();
    for metric in figures::metric_names(results) {
        for Series { entry, figures } in figures::series(metric, results) {
            let largest = figures.iter().filter_map(|figure| value(*figure)).fold(0.0, f64::max);
            let mut names = [metric.clone(), entry_name(&entry)];
            for (result, figure) in iter::zip(results, figures) {
                let [metric, name] = std::mem::take(&mut names);
                let bar =
                    value(figure).filter(|value| *value > 0.0).map(|value| bar(value / largest));
                let last = figure.why_undefined().map(String::from).or(bar).unwrap_or_default();
                rows.push([
                    metric,
                    name,
                    round_name(result),
                    describe(figure),
                    describe_interval(figure),
                    last,
                ]);
            }
        }
    }
    let interval = if newest.epsilon.is_some() { "95% interval" } else { "" };
    let noun = figures::noun(newest);
    format!(
        "{}: {}{}\n\n{}\n\n{}{}",
        newest.task,
        counted(results.len() as u64, noun),
        noise_note(newest),
        table([noun, "participants", "dropouts", ""], &[1, 2], participation),
        table(["metric", "", noun, "value", interval, ""], &[3, 4], rows),
        notes(results)
    )
}

/// The notes of roll-ups, after an empty line.
fn notes(results: &[RoundResult]) -> String {
    let notes = figures::notes(results);
    if notes.is_empty() { String::new() } else { format!("\n\n{}", notes.join("\n")) }
}

fn noise_note(result: &RoundResult) -> String {
    let Some(epsilon) = result.epsilon else { return String::new() };
    let delta = result.delta.map_or(String::new(), |delta| format!(" and delta = {delta}"));
    let over = |rounds| format!(" over {}", counted(u64::from(rounds), "round"));
    let rounds = result.epsilon_rounds.map_or(String::new(), over);
    format!(", with noise for epsilon = {epsilon}{delta}{rounds}")
}

/// In eighths of a cell, rounded up, so that only zero is empty.
fn bar(share: f64) -> String {
    let eighths = (share.clamp(0.0, 1.0) * BAR_CELLS * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

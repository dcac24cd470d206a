//! A comparison in words and a table.

use heli_stats::{Comparison, Difference};
use heli_task::counted;

use crate::block::{Block, Table};
use crate::figures::rounded;

/// What was compared, each difference, and the notes on them.
pub fn describe(comparison: &Comparison) -> Vec<Block> {
    let Comparison { task, baseline, variant, rounds, participants, differences, notes } =
        comparison;
    let title = format!(
        "{task}: {variant} against {baseline}, from {} with {}",
        counted(*rounds, "round"),
        counted(*participants, "report"),
    );
    let header =
        ["metric", "", baseline, variant, "difference", "95% interval", "lift", "95% interval", ""];
    let table = Table::new(header, &[2, 3, 4, 5, 6, 7], differences.iter().map(row));
    let mut remarks = "The intervals hold both the sampling error and any noise.".to_owned();
    for note in notes {
        remarks += &format!("\n{note}");
    }
    vec![title.into(), table.into(), remarks.into()]
}

fn row(line: &Difference) -> [String; 9] {
    let group = line.group.as_ref().map_or(String::new(), |group| format!("{group}: "));
    let label = line.label.as_ref().map_or(String::new(), |label| format!(", {label}"));
    let percent = |fraction: f64| format!("{:+.1}%", 100.0 * fraction);
    [
        line.metric.clone(),
        format!("{group}{}{label}", line.field),
        line.baseline.map(rounded).unwrap_or_default(),
        line.variant.map(rounded).unwrap_or_default(),
        line.difference.map_or_else(|| "undefined".into(), rounded),
        interval(line.low, line.high, rounded),
        line.lift.map(percent).unwrap_or_default(),
        interval(line.lift_low, line.lift_high, percent),
        line.note.unwrap_or_default().into(),
    ]
}

fn interval(low: Option<f64>, high: Option<f64>, describe: fn(f64) -> String) -> String {
    let ends = low.zip(high);
    ends.map_or(String::new(), |(low, high)| format!("{} to {}", describe(low), describe(high)))
}

//! A comparison as a table of text, or as CSV.

use heli_stats::{Comparison, Difference};

use super::figures::rounded;
use super::spreadsheet::as_text;
use super::{counted, table};

pub(crate) fn text(comparison: &Comparison) -> String {
    let Comparison { task, baseline, variant, rounds, participants, differences, notes } =
        comparison;
    let header =
        ["metric", "", baseline, variant, "difference", "95% interval", "lift", "95% interval", ""];
    let mut text = format!(
        "{task}: {variant} against {baseline}, from {} with {}\n\n{}\n\n\
         The intervals hold both the sampling error and any noise.",
        counted(*rounds, "round"),
        counted(*participants, "report"),
        table(header, &[2, 3, 4, 5, 6, 7], differences.iter().map(row)),
    );
    for note in notes {
        text += &format!("\n{note}");
    }
    text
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

pub(crate) fn csv(comparison: Comparison) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for mut line in comparison.differences {
        line.metric = as_text(&line.metric);
        line.group = line.group.as_deref().map(as_text);
        line.label = line.label.as_deref().map(as_text);
        writer.serialize(line)?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

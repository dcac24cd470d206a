//! Results and comparisons as CSV.

use heli_stats::{Comparison, Difference, RoundResult};
use serde::Serialize;

pub(super) fn csv(results: &[RoundResult]) -> anyhow::Result<String> {
    write(results.iter().flat_map(|result| result.rows(as_text)))
}

pub(crate) fn comparison_csv(comparison: Comparison) -> anyhow::Result<String> {
    let escape = |line: Difference| Difference {
        metric: as_text(&line.metric),
        group: line.group.as_deref().map(as_text),
        label: line.label.as_deref().map(as_text),
        ..line
    };
    write(comparison.differences.into_iter().map(escape))
}

fn write(mut rows: impl Iterator<Item = impl Serialize>) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.try_for_each(|row| writer.serialize(row))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// An apostrophe keeps a spreadsheet from running a label as a formula. Where the delimiter is a
/// semicolon, a cell also starts after each of those.
pub(super) fn as_text(label: &str) -> String {
    let guard = |part: &str| {
        if part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) {
            format!("'{part}")
        } else {
            part.to_owned()
        }
    };
    Vec::from_iter(label.split(';').map(guard)).join(";")
}

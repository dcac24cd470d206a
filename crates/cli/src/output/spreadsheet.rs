//! Results as CSV, in the long form that pivot tables and data frames take.

use heli_task::{Amount, Entry, Epsilon, RoundResult, Time};
use serde::Serialize;

#[derive(Serialize)]
struct Record<'a> {
    task: &'a str,
    round: &'a str,
    starts_at: Option<Time>,
    participants: u64,
    dropouts: u64,
    weight: Option<u64>,
    epsilon: Option<Epsilon>,
    metric: String,
    group: Option<String>,
    group_2: Option<String>,
    group_3: Option<String>,
    field: &'a str,
    label: Option<String>,
    value: Option<Amount>,
    noise_stddev: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    undefined: Option<&'a str>,
}

pub(super) fn csv(results: &[RoundResult]) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for result in results {
        for (metric, statistic) in &result.metrics {
            for Entry { groups, field, label, figure } in statistic.entries() {
                let [group, group_2, group_3] =
                    [0, 1, 2].map(|depth| groups.get(depth).copied().map(as_text));
                let [low, high] = [0, 1].map(|end| {
                    figure.noise().map(|noise| noise.interval[end]).filter(|end| end.is_finite())
                });
                writer.serialize(Record {
                    task: result.task.as_str(),
                    round: result.round.as_str(),
                    starts_at: result.starts_at,
                    participants: result.participants,
                    dropouts: result.dropouts,
                    weight: result.weight,
                    epsilon: result.epsilon,
                    metric: as_text(metric),
                    group,
                    group_2,
                    group_3,
                    field,
                    label: label.as_deref().map(as_text),
                    value: figure.amount(),
                    noise_stddev: figure.noise().map(|noise| noise.stddev),
                    low,
                    high,
                    undefined: figure.why_undefined(),
                })?;
            }
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// An apostrophe keeps a spreadsheet from running a label as a formula. Where the delimiter is a
/// semicolon, a cell also starts after each of those.
fn as_text(label: &str) -> String {
    let guard =
        |part: &str| match part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) {
            true => format!("'{part}"),
            false => part.to_owned(),
        };
    Vec::from_iter(label.split(';').map(guard)).join(";")
}

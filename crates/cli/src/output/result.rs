use heli_task::{RoundResult, Statistic};

use super::{count, counted, print, table};

const BAR_CELLS: f64 = 30.0;

pub(crate) fn print_result(result: &RoundResult, as_json: bool) -> anyhow::Result<()> {
    match as_json {
        true => print(serde_json::to_string_pretty(result)?),
        false => print(render(result)),
    }
}

fn render(result: &RoundResult) -> String {
    let RoundResult { task, round, participants, dropouts, metrics } = result;
    let share = |label: &str, total: u64| {
        let share = total as f64 / *participants as f64;
        [label.to_owned(), count(total), format!("{:.1}%", 100.0 * share), bar(share)]
    };
    let figure =
        |label: &str, figure: String| [label.to_owned(), figure, String::new(), String::new()];

    let rows = metrics.iter().flat_map(|(name, statistic)| {
        let rows = match statistic {
            Statistic::Count { count, .. } => vec![share("", *count)],
            Statistic::Counts { counts } => {
                counts.iter().map(|(label, total)| share(label, *total)).collect()
            }
            Statistic::Number { sum, mean } => {
                vec![figure("sum", signed_count(*sum)), figure("mean", rounded(*mean))]
            }
        };
        let names = [name.clone()].into_iter().chain(std::iter::repeat(String::new()));
        names.zip(rows).map(|(name, [label, figure, share, bar])| [name, label, figure, share, bar])
    });
    format!(
        "{task}, round {round}: {}, {}\n\n{}",
        counted(*participants, "participant"),
        counted(*dropouts, "dropout"),
        table(["metric", "", "value", "share", ""], &[2, 3], rows)
    )
}

/// In eighths of a cell, rounded up, so that only zero is empty.
fn bar(share: f64) -> String {
    let eighths = (share * BAR_CELLS * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

fn signed_count(sum: i128) -> String {
    let sign = if sum < 0 { "-" } else { "" };
    u64::try_from(sum.unsigned_abs())
        .map_or_else(|_| sum.to_string(), |size| format!("{sign}{}", count(size)))
}

/// Two decimals, and more for a mean below one, so that three digits show.
fn rounded(mean: f64) -> String {
    let leading_zeros = if mean == 0.0 { 0.0 } else { -mean.abs().log10().floor() };
    format!("{mean:.*}", 2 + leading_zeros.max(0.0) as usize)
}

//! One metric's card: its charts, and a table of its figures.

use heli_display::Table;
use heli_display::figures::{
    Series, describe, describe_interval, entry_name, round_name, series, series_by_field, value,
};
use heli_stats::{Entry, RoundResult};
use maud::{Markup, html};

use super::blocks::short_table;
use super::chart::{Line, MOST_LINES, Timeline, chart};

/// `results` are those of the timeline. `compared` are the newest round, and the total of all.
pub(super) fn metric(
    name: &str,
    timeline: &Timeline,
    results: &[RoundResult],
    compared: &[RoundResult; 2],
) -> Markup {
    let fields = series_by_field(name, results);
    let names = Vec::from_iter(fields.iter().map(|field| field[0].entry.field));
    let charted = fields.into_iter().filter(|field| is_worth_a_chart(field[0].entry.field, &names));
    html! {
        section.card.metric {
            h2 { bdi { (name) } }
            .columns {
                div { @for field in charted { (field_chart(field, timeline)) } }
                div { (short_table(&figures(name, compared))) }
            }
        }
    }
}

/// A count mostly follows the number of participants, so its rate is drawn in its place, and a mean for a sum.
fn is_worth_a_chart(field: &str, all: &[&str]) -> bool {
    match field {
        "participants" | "present" | "adjusted" | "length" => false,
        "count" => !all.contains(&"rate"),
        "sum" => !all.contains(&"mean"),
        "variance" => !all.contains(&"stddev"),
        _ => true,
    }
}

fn field_chart(mut field: Vec<Series>, timeline: &Timeline) -> Markup {
    let mut caption = field[0].entry.field.to_owned();
    if field.len() > MOST_LINES {
        caption += &format!(", the largest {MOST_LINES} of {}", field.len());
        let size = |series: &Series| value(series.entry.figure).unwrap_or(f64::NEG_INFINITY);
        field.sort_by(|one, other| size(other).total_cmp(&size(one)));
        field.truncate(MOST_LINES);
    }
    let line = |Series { entry, figures }| Line { name: line_name(&entry), figures };
    chart(&caption, timeline, &Vec::from_iter(field.into_iter().map(line)))
}

fn line_name(entry: &Entry) -> String {
    let parts = Vec::from_iter(entry.groups.iter().copied().chain(entry.label.as_deref()));
    if parts.is_empty() { entry.field.into() } else { parts.join(", ") }
}

fn figures(metric: &str, compared: &[RoundResult; 2]) -> Table {
    let row = |Series { entry, figures }| {
        let [newest, total] = [0, 1].map(|column| {
            let figure = figures[column];
            let margin = if figure.noise().is_some() {
                format!("({})", describe_interval(figure))
            } else {
                String::new()
            };
            format!("{}\n{margin}", describe(figure))
        });
        [entry_name(&entry), newest, total]
    };
    let header = ["", &round_name(&compared[0]), "All rounds shown"];
    Table::new(header, &[1, 2], series(metric, compared).into_iter().map(row))
}

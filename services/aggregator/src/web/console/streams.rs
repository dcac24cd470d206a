//! A stream's stored totals, as series over its windows.

use heli_admin::{GroupResult, StreamResult, WindowResult};
use heli_console::Problem;
use heli_console::parts::{empty, table, text};
use heli_stats::{Amount, Figure, Uncertainty};
use heli_task::count;
use indexmap::IndexSet;
use maud::{Markup, html};

use super::chart::{Line, MOST_LINES, Timeline, chart};
use super::task_page::TaskPage;

/// The page shows about so many of the newest totals, and draws so many charts of them.
const MOST_TOTALS: usize = 2000;
const MOST_CHARTS: usize = 8;

pub(super) async fn series(page: &TaskPage) -> Result<Markup, Problem> {
    let StreamResult { windows, .. } = page.admin.series(&page.task, MOST_TOTALS).await?;
    if windows.is_empty() {
        let note = "No window has been totalled yet. Ask for totals with heli query, and they appear here.";
        return Ok(html! { section.card { (empty(note)) } });
    }
    // A total over several windows is on another scale, so only the table has it.
    let single = Vec::from_iter(windows.iter().filter(|part| part.window == part.last_window));
    Ok(html! {
        @if !single.is_empty() { section.card #series { h2 { "Totals by window" } (charts(&single)) } }
        section.card #totals {
            h2 { "Newest totals" }
            (totals(&windows))
            p.note {
                @match page.task.policy().epsilon {
                    Some(epsilon) => { "Each window has noise for epsilon = " (epsilon) ". Bands and intervals hold that noise with 95% confidence. " }
                    None => "The totals are for the readings that were not left out, with no noise. ",
                }
                "For all totals, run heli query with --stored."
            }
        }
    })
}

fn charts(windows: &[&WindowResult]) -> Markup {
    let places = windows.iter().map(|part| (part.window - windows[0].window).cast_signed());
    let timeline = Timeline::at(places.collect(), windows.iter().map(|part| name(part)).collect());
    let names = IndexSet::<_>::from_iter(windows.iter().flat_map(|part| part.groups.keys()));
    let line = |name: &&String| Line {
        name: name.to_string(),
        figures: windows.iter().map(|part| figure(part.groups.get(*name))).collect(),
    };
    let lines = Vec::from_iter(names.iter().take(MOST_CHARTS * MOST_LINES).map(line));
    html! {
        @for lines in lines.chunks(MOST_LINES) {
            (chart(if let [only] = lines { &only.name } else { "sums" }, &timeline, lines))
        }
        @if lines.len() < names.len() { p.note { "The charts have the first " (lines.len()) " of " (names.len()) " series." } }
    }
}

fn figure(group: Option<&GroupResult>) -> Figure {
    let Some(group) = group else { return Figure::Undefined("not asked for") };
    let Some(sum) = group.sum else { return Figure::Undefined("withheld") };
    let noise = group.noise.map(|noise| Uncertainty {
        stddev: noise.noise_stddev,
        interval: noise.interval.map(|end| end as f64),
        raw: None,
    });
    Figure::Known { amount: Amount::Whole(sum.into()), noise }
}

fn totals(windows: &[WindowResult]) -> Markup {
    let rows = windows.iter().rev().flat_map(|part| {
        part.groups.iter().map(move |(series, group)| {
            let interval = group.noise.map(|noise| noise.interval.map(count).join(" to "));
            let remark = interval.or_else(|| group.withheld.clone()).unwrap_or_default();
            let cells = [
                name(part),
                series.clone(),
                group.sum.map_or("withheld".into(), count),
                remark,
                part.participants.map_or(String::new(), count),
                part.left_out_in_words(),
            ];
            cells.map(text).into()
        })
    });
    table(&["Window", "Series", "Sum", "", "Participants", "Readings left out"], &[2, 4], rows)
}

/// A window goes by its start if it has one, since its index then says little.
fn name(part: &WindowResult) -> String {
    let first = heli_display::figures::start_or_name(part.starts_at, &part.window.to_string());
    match part.last_window - part.window {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

//! A task's results over time.

use std::num::NonZeroUsize;

use axum::extract::Query;
use axum::response::IntoResponse;
use heli_admin::{CalendarUnit, RoundChoice, totals_in_a_round};
use heli_console::parts::stat;
use heli_console::{Answer, Problem};
use heli_display::figures::{self, round_name};
use heli_display::outline;
use heli_stats::{Amount, Figure, Published, RoundResult};
use heli_task::{DAY, Definition, count};
use maud::{Markup, html};

use super::chart::{Line, Timeline, chart};
use super::metrics::metric;
use super::streams;
use super::task_page::TaskPage;
use crate::web::MOST_TOTALS;
use crate::web::selection::{Grouping, Selection};

const USUAL_ROUNDS: usize = 30;
/// Past this many points, a chart is clearer by a longer period.
const MOST_POINTS: u64 = 100;

pub(super) async fn show(page: TaskPage, Query(selection): Query<Selection>) -> Answer {
    if let Some(form) = page.ask_for_results_token("") {
        return Ok(form);
    }
    if totals_in_a_round(&page.task) == 0 {
        return Ok(page.show("", &streams::series(&page).await?));
    }
    let controls = controls(&page.task, &selection);
    Ok(match history(&page, &selection).await {
        Ok(history) => page.show("", &html! { (controls) (history) }),
        Err(Problem { status, message, .. }) => {
            (status, page.show("", &html! { (controls) p.alert role="alert" { (message) } }))
                .into_response()
        }
    })
}

fn usual_rounds(task: &Definition) -> usize {
    // A total gives up to about four figures, such as a count, a rate and their group's size.
    (MOST_TOTALS / 4 / totals_in_a_round(task)).clamp(1, USUAL_ROUNDS)
}

fn controls(task: &Definition, selection: &Selection) -> Markup {
    let groupings = [
        ("", "what fits"),
        ("round", "round"),
        ("day", "day"),
        ("week", "week"),
        ("month", "month"),
    ];
    let has_dates = !selection.from.is_empty() || !selection.to.is_empty();
    let usual = if has_dates { "all".into() } else { usual_rounds(task).to_string() };
    html! {
        form.controls {
            label { "Newest rounds" input type="number" name="last" min="1" max="100000" value=(selection.last) placeholder=(usual); }
            @if task.schedule().period().is_some() {
                label { "From" input type="date" name="from" value=(selection.from); }
                label { "To" input type="date" name="to" value=(selection.to); }
                label { "By" select name="by" {
                    @for (value, label) in groupings { option value=(value) selected[value == selection.by] { (label) } }
                } }
            }
            button { "Show" }
        }
    }
}

async fn history(page: &TaskPage, selection: &Selection) -> Result<Markup, Problem> {
    let mut choice: RoundChoice = selection.choice()?;
    if !choice.has_dates() {
        choice.last = choice.last.or(NonZeroUsize::new(usual_rounds(&page.task)));
    }
    let rounds = page.admin.published(page.task.name(), choice).await?;
    let Some(newest) = rounds.last() else {
        return Ok(html! {
            section.card { p.empty { "No round has a result here. " a href=(page.path("/rounds")) { "See how far the rounds are" } } }
        });
    };
    let grouping = selection.grouping()?.unwrap_or_else(|| grouping_that_fits(&rounds));
    let results = Vec::from_iter(grouping.results(&rounds)?.iter().map(outline));
    let total = outline(&Grouping::Total.results(&rounds)?[0]);
    let newest = outline(&Grouping::Round.results(std::slice::from_ref(newest))?[0]);
    let timeline = Timeline::of(&results, seconds_in(grouping, &page.task));
    let compared = [newest, total];
    Ok(html! {
        .columns {
            (summary(&compared, grouping))
            section.card #participation {
                h2 { "Participation" }
                (participation(&timeline, &results))
                @if timeline.has_gaps() {
                    p.note { "A break in a line is a time with no result. " a href=(page.path("/rounds")) { "See why" } }
                }
            }
        }
        @for name in figures::metric_names(&results) { (metric(name, &timeline, &results, &compared)) }
    })
}

fn grouping_that_fits(rounds: &[Published]) -> Grouping {
    let [first, last] =
        [rounds.first(), rounds.last()].map(|round| round.and_then(Published::starts_at));
    let days = match first.zip(last) {
        Some((first, last)) if rounds.len() as u64 > MOST_POINTS => (last.0 - first.0) / DAY,
        _ => return Grouping::Round,
    };
    match days {
        0..7 => Grouping::Round,
        _ if days < MOST_POINTS => Grouping::Period(CalendarUnit::Day),
        _ if days < 7 * MOST_POINTS => Grouping::Period(CalendarUnit::Week),
        _ => Grouping::Period(CalendarUnit::Month),
    }
}

/// About how far apart two results are, if there is none missing between them.
fn seconds_in(grouping: Grouping, task: &Definition) -> u64 {
    let period = match grouping {
        Grouping::Round | Grouping::Total => 1,
        Grouping::Period(CalendarUnit::Day) => DAY,
        Grouping::Period(CalendarUnit::Week) => 7 * DAY,
        Grouping::Period(CalendarUnit::Month) => 30 * DAY,
    };
    period.max(task.schedule().period().unwrap_or(1))
}

fn summary([newest, total]: &[RoundResult; 2], grouping: Grouping) -> Markup {
    let rounds = total.rolled_up.as_ref().map_or(1, |rolled_up| rolled_up.rounds);
    html! {
        section.card {
            h2 { "Summary" }
            .stats.pairs {
                (stat("Newest result", &round_name(newest)))
                (stat("Its participants", &count(newest.participants)))
                (stat("Rounds shown", &count(rounds)))
                (stat("Their reports", &count(total.participants)))
            }
            p.note {
                @match newest.epsilon {
                    Some(epsilon) => {
                        "Each round has noise for epsilon = " (epsilon)
                        @if let Some(rounds) = newest.epsilon_rounds { ", over all " (rounds) " rounds together" }
                        ". "
                        "Bands and intervals hold that noise with 95% confidence, and not the sampling error. "
                    }
                    None => "The figures are for those who took part, with no noise. ",
                }
                @if grouping != Grouping::Round { "Each point adds up a period's rounds. The first and last periods may be partial. " }
                @for note in figures::notes(std::slice::from_ref(total)) { (note) " " }
            }
        }
    }
}

fn participation(timeline: &Timeline, results: &[RoundResult]) -> Markup {
    let line = |name: &str, clients: fn(&RoundResult) -> u64| {
        let figure =
            |result| Figure::Known { amount: Amount::Whole(clients(result).into()), noise: None };
        Line { name: name.into(), figures: results.iter().map(figure).collect() }
    };
    let lines = [
        line("took part", |result| result.participants),
        line("on the roster and silent", |result| result.dropouts),
    ];
    chart("devices", timeline, &lines)
}

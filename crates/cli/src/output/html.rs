//! Results as one page, which loads nothing and runs nothing. `maud` escapes every name.

use heli_stats::RoundResult;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts::{self, Axis};
use super::{count, counted};
use heli_display::figures::{self, Listed, Series, describe, describe_interval, round_name};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// `results` are oldest first, and end with `newest`.
pub(super) fn page(newest: &RoundResult, results: &[RoundResult]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (newest.task) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (summary(newest, results))
                (participation(newest, results))
                @for name in figures::metric_names(results) { (metric(name, newest, results)) }
            }
        }
    };
    page.into_string()
}

fn summary(newest: &RoundResult, results: &[RoundResult]) -> Markup {
    html! {
        header {
            h1 { (newest.task) }
            p {
                @if let Some(rolled_up) = &newest.rolled_up {
                    strong { (round_name(newest)) } ", of " (counted(rolled_up.rounds, "round"))
                    ", with " (counted(newest.participants, "report"))
                } @else {
                    "Round " strong { (round_name(newest)) } ", with " (counted(newest.participants, "participant"))
                }
                @if let Some(weight) = newest.weight { " of total weight " (count(weight)) }
                "."
                @if let [oldest, _, ..] = results {
                    " Trends cover " (counted(results.len() as u64, figures::noun(newest))) ", from " (round_name(oldest)) "."
                }
            }
            p.note {
                @match newest.epsilon {
                    Some(epsilon) => {
                        "Each round has noise for differential privacy, with epsilon = " (epsilon)
                        @if let Some(delta) = newest.delta { " and delta = " (delta) }
                        @if let Some(rounds) = newest.epsilon_rounds { ", over all " (rounds) " rounds together" }
                        ". "
                        "The 95% intervals, whiskers and bands show that noise, and not sampling error."
                    }
                    None => "The figures are for those who took part, with no noise.",
                }
            }
            @for note in figures::notes(results) { p.note { (note) } }
        }
    }
}

fn participation(newest: &RoundResult, results: &[RoundResult]) -> Markup {
    let share = |result: &RoundResult| {
        result.participants as f64 / (result.participants as f64 + result.dropouts as f64).max(1.0)
    };
    let rounds = Listed::all(results);
    let gaps = (rounds.len() - results.len()) as u64;
    html! {
        section #participation {
            h2 { "Participation" }
            @if gaps > 0 {
                p.note { "The charts pass over " (counted(gaps, "round")) " with no result, listed below." }
            }
            @if let [oldest, _, ..] = results {
                (charts::participation(results))
                p.legend {
                    span { (round_name(oldest)) }
                    span { i.value {} "participants" i.dropouts {} "dropouts" }
                    span { (round_name(newest)) }
                }
            }
            details open[results.len() <= 8 || gaps > 0] {
                summary { "By " (figures::noun(newest)) }
                table {
                    tr { th { "Round" } th.number { "Participants" } th.number { "Dropouts" } th.number { "Took part" } th {} }
                    @for round in rounds.iter().rev() {
                        tr {
                            td { (round.name()) }
                            @match round {
                                Listed::Published(result) => {
                                    td.number { (count(result.participants)) }
                                    td.number { (count(result.dropouts)) }
                                    td.number { (format!("{:.1}%", 100.0 * share(result))) }
                                    td.note { (figures::remarks(result)) }
                                }
                                Listed::Gap(gap) => td.note colspan="4" { (gap.state) ": " (gap.reason) },
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The figures of one field share an axis, across all groups.
fn metric(name: &str, newest: &RoundResult, results: &[RoundResult]) -> Markup {
    let fields = figures::series_by_field(name, results);
    html! {
        section.metric {
            h2 { (name) }
            table {
                thead { tr {
                    th.label {} th.number { "Value" }
                    @if newest.epsilon.is_some() { th.number.interval { "95% interval" } }
                    th {}
                    @if results.len() > 1 { th { "Trend" } }
                } }
                @for field in &fields { (rows(field, newest, results)) }
            }
        }
    }
}

fn rows(field: &[Series], newest: &RoundResult, results: &[RoundResult]) -> Markup {
    let first = &field[0].entry;
    let is_single = first.groups.is_empty() && first.label.is_none();
    let is_fraction = matches!(first.field, "rate" | "r2");
    let axis = Axis::around(
        field.iter().map(|series| series.entry.figure),
        &[0.0, f64::from(is_fraction)][..],
    );
    html! {
        tbody {
            @if !is_single { tr.field { th colspan="2" { (first.field) } } }
            @for Series { entry, figures } in field {
                tr {
                    th scope="row" {
                        @if is_single { (entry.field) }
                        @for part in entry.groups.iter().copied().chain(entry.label.as_deref()) { bdi { (part) } }
                    }
                    td.number { (describe(entry.figure)) }
                    @if newest.epsilon.is_some() { td.number.note { (describe_interval(entry.figure)) } }
                    @match entry.figure.why_undefined() {
                        Some(reason) => td.note { (reason) },
                        None => td { @if is_fraction || !is_single { (charts::bar(entry.figure, axis)) } },
                    }
                    @if results.len() > 1 { td { (charts::trend(figures, results)) } }
                }
            }
        }
    }
}

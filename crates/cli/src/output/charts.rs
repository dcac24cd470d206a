//! Charts as inline SVG. Positions are percentages, so they fit any width and need no script.

use heli_stats::{Figure, RoundResult};
use maud::{Markup, html};

use super::count;
use heli_display::figures::{describe, describe_interval, like, round_name, value};

/// With more rounds than this, dots would run together.
const MOST_DOTS: usize = 40;

/// A range that holds some figures and their intervals.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    low: f64,
    high: f64,
}

impl Axis {
    pub(super) fn around(figures: impl Iterator<Item = Figure>, also: &[f64]) -> Self {
        let ends = figures.flat_map(|figure| {
            value(figure)
                .into_iter()
                .chain(figure.noise().into_iter().flat_map(|noise| noise.interval))
        });
        let empty = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };
        (ends.chain(also.iter().copied()).filter(|end| end.is_finite()))
            .fold(empty, |axis, end| Self { low: axis.low.min(end), high: axis.high.max(end) })
    }

    /// From 0 to 100, or `flat` if the range is one point.
    fn place(self, value: f64, flat: f64) -> f64 {
        if self.high > self.low {
            (100.0 * (value - self.low) / (self.high - self.low)).clamp(0.0, 100.0)
        } else {
            flat
        }
    }
}

fn percent(place: f64) -> String {
    format!("{place:.2}%")
}

/// A bar from zero, with a whisker for its interval.
pub(super) fn bar(figure: Figure, axis: Axis) -> Markup {
    let place = |value| axis.place(value, 0.0);
    let zero = place(0.0);
    let end = place(value(figure).unwrap_or(0.0));
    html! {
        svg.bar aria-hidden="true" {
            rect.value x=(percent(zero.min(end))) width=(percent((end - zero).abs())) y="3" height="14" {}
            line.zero x1=(percent(zero)) x2=(percent(zero)) y1="0" y2="20" {}
            @if let Some([low, high]) = figure.noise().map(|noise| noise.interval.map(place).map(percent)) {
                line.whisker x1=(low) x2=(high) y1="10" y2="10" {}
                @for end in [low, high] { line.whisker x1=(end) x2=(end) y1="6" y2="14" {} }
            }
        }
    }
}

/// A line through the rounds, with a band for the intervals. Both break at an undefined figure.
pub(super) fn trend(figures: &[Figure], results: &[RoundResult]) -> Markup {
    let Some(style) = figures.iter().find_map(|figure| figure.amount()) else { return html! {} };
    let axis = Axis::around(figures.iter().copied(), &[]);
    let step = 100.0 / figures.len() as f64;
    let x = |round: usize| step * (round as f64 + 0.5);
    let y = |value| 100.0 - axis.place(value, 50.0);
    let rounds = Vec::from_iter(figures.iter().copied().enumerate());
    let runs = rounds.split(|(_, figure)| figure.amount().is_none()).filter(|run| !run.is_empty());
    let points = |run: &[(usize, Figure)], height: fn(Figure) -> Option<f64>| {
        Vec::from_iter(run.iter().filter_map(|(round, figure)| {
            Some(format!("{:.2},{:.2}", x(*round), y(height(*figure)?)))
        }))
    };
    html! {
        .trend {
            svg role="img" aria-label="Each round's value" {
                svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                    @for run in runs {
                        @let low = points(run, |figure| Some(figure.noise()?.interval[0]));
                        @let high = points(run, |figure| Some(figure.noise()?.interval[1]));
                        @if !low.is_empty() {
                            polygon.band points=(Vec::from_iter(low.into_iter().chain(high.into_iter().rev())).join(" ")) {}
                        }
                        polyline points=(points(run, value).join(" ")) {}
                    }
                }
                @for (round, figure) in &rounds {
                    @if let Some(value) = value(*figure).filter(|_| rounds.len() <= MOST_DOTS) {
                        circle cx=(percent(x(*round))) cy=(percent(y(value))) r="2.5" {}
                    }
                    rect.hover x=(percent(step * *round as f64)) width=(percent(step)) height="100%" {
                        title { (round_name(&results[*round])) ": " (describe(*figure))
                            @if figure.noise().is_some() { " (" (describe_interval(*figure)) ")" } }
                    }
                }
            }
            .scale { span { (like(style, axis.high)) } span { (like(style, axis.low)) } }
        }
    }
}

/// A column for each round: its participants, and its dropouts on top.
pub(super) fn participation(results: &[RoundResult]) -> Markup {
    let roster = |result: &RoundResult| result.participants.saturating_add(result.dropouts);
    let largest = results.iter().map(roster).max().unwrap_or(0);
    let height = |clients: u64| Axis { low: 0.0, high: largest as f64 }.place(clients as f64, 0.0);
    let step = 100.0 / results.len() as f64;
    html! {
        .trend.participation {
            svg role="img" aria-label="Participants and dropouts in each round" {
                @for (round, result) in results.iter().enumerate() {
                    g {
                        title { (round_name(result)) ": " (count(result.participants)) " of " (count(roster(result))) }
                        @for (class, clients) in [("dropouts", roster(result)), ("value", result.participants)] {
                            rect class=(class) x=(percent(step * (round as f64 + 0.1))) width=(percent(step * 0.8))
                                y=(percent(100.0 - height(clients))) height=(percent(height(clients))) {}
                        }
                    }
                }
            }
            .scale { span { (count(largest)) } span { "0" } }
        }
    }
}

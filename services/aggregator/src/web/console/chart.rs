//! Lines over time with bands for their intervals, as SVG that needs no script.

use std::iter;
use std::ops::Range;

use heli_console::parts::{table, text};
use heli_display::figures::{describe, like, round_name, value};
use heli_stats::{Amount, Figure, RoundResult};
use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

/// They stand out on both themes, and are told apart with the common kinds of colour blindness.
const COLOURS: [RGBColor; MOST_LINES] = [
    RGBColor(0x3b, 0x82, 0xe0),
    RGBColor(0xe0, 0x82, 0x14),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x66, 0xa7),
    RGBColor(0x8f, 0x7a, 0x50),
    RGBColor(0x56, 0xb4, 0xc9),
];
pub(super) const MOST_LINES: usize = 6;
/// The style sheet replaces this colour by the theme's.
const RULE: RGBColor = RGBColor(0x80, 0x80, 0x80);
const SIZE: (u32, u32) = (480, 230);
/// With more points than this, dots would run together, and a table of them would be too long.
const MOST_DOTS: usize = 100;

/// The horizontal axis that all of a page's charts share.
pub(super) struct Timeline {
    /// Each result's place, from 0. Neighbours are 1 apart, unless a result is missing between them.
    places: Vec<i64>,
    names: Vec<String>,
}

/// One figure through the results of a timeline.
pub(super) struct Line {
    pub(super) name: String,
    pub(super) figures: Vec<Figure>,
}

impl Timeline {
    /// `results` are oldest first. Those with a start are about `step` seconds apart.
    pub(super) fn of(results: &[RoundResult], step: u64) -> Self {
        let mut places = vec![0];
        for [earlier, later] in results.array_windows() {
            let seconds = earlier
                .starts_at
                .zip(later.starts_at)
                .map_or(0, |(from, to)| to.0.saturating_sub(from.0));
            let steps = ((seconds + step / 2) / step).max(1);
            places.push(places[places.len() - 1] + steps.cast_signed());
        }
        Self { places, names: results.iter().map(round_name).collect() }
    }

    /// `places` ascend from 0, and each has a name with no character of markup.
    pub(super) fn at(places: Vec<i64>, names: Vec<String>) -> Self {
        Self { places, names }
    }

    pub(super) fn has_gaps(&self) -> bool {
        self.last_place() >= self.places.len() as i64
    }

    fn last_place(&self) -> i64 {
        self.places[self.places.len() - 1]
    }

    fn name_at(&self, place: i64) -> String {
        self.places.binary_search(&place).map_or(String::new(), |index| self.names[index].clone())
    }
}

/// A chart of up to [`MOST_LINES`] lines, with its legend and its values.
pub(super) fn chart(caption: &str, timeline: &Timeline, lines: &[Line]) -> Markup {
    let mut svg = String::new();
    if let Err(error) = draw(&mut svg, timeline, lines) {
        return html! { p.alert { "The chart could not be drawn: " (error) } };
    }
    html! {
        figure.chart {
            figcaption { (caption) }
            // It holds only numbers and rounds' names, which have no character of markup.
            .drawing role="img" aria-label={ "A chart of " (caption) " over time" } { (PreEscaped(svg)) }
            @if lines.len() > 1 { (legend(lines)) }
            @if timeline.names.len() <= MOST_DOTS { details { summary.note { "Values" } (values(timeline, lines)) } }
        }
    }
}

fn legend(lines: &[Line]) -> Markup {
    html! {
        ul.legend {
            @for (line, RGBColor(red, green, blue)) in iter::zip(lines, COLOURS) {
                li {
                    svg width="10" height="10" aria-hidden="true" {
                        circle cx="5" cy="5" r="5" fill=(format!("rgb({red} {green} {blue})")) {}
                    }
                    (text(&line.name))
                }
            }
        }
    }
}

fn values(timeline: &Timeline, lines: &[Line]) -> Markup {
    let header = Vec::from_iter(iter::once("").chain(lines.iter().map(|line| line.name.as_str())));
    let row = |(index, name): (usize, &String)| {
        iter::once(text(name))
            .chain(lines.iter().map(|line| text(describe(line.figures[index]))))
            .collect()
    };
    table(
        &header,
        &Vec::from_iter(1..header.len()),
        timeline.names.iter().enumerate().rev().map(row),
    )
}

fn draw(svg: &mut String, timeline: &Timeline, lines: &[Line]) -> anyhow::Result<()> {
    let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
    let heights = heights(lines);
    // The library never ends its search for the ticks of an axis whose length overflows.
    anyhow::ensure!(heights.end - heights.start < 1e100, "its values are too large");
    let places = if timeline.last_place() == 0 { -1..1 } else { 0..timeline.last_place() };
    let mut chart = ChartBuilder::on(&area)
        .margin_top(10)
        .margin_right(40)
        .x_label_area_size(26)
        .y_label_area_size(64)
        .build_cartesian_2d(places, heights.clone())?;
    let has_long_names = timeline.names.iter().any(|name| name.len() > 12);
    chart
        .configure_mesh()
        .disable_x_mesh()
        // Asked for no minor lines, the library never ends its search for their places.
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(RULE)
        .axis_style(RULE)
        .label_style(("sans-serif", 16))
        .x_labels(if has_long_names { 2 } else { 4 })
        .y_labels(6)
        .x_label_formatter(&|place| timeline.name_at(*place))
        .y_label_formatter(&|height| tick(*height))
        .draw()?;

    for (line, colour) in iter::zip(lines, COLOURS) {
        let points = iter::zip(&timeline.places, &line.figures);
        let points = Vec::from_iter(
            points.filter_map(|(place, figure)| Some((*place, value(*figure)?, *figure))),
        );
        // A line and its band break where a result is missing, or a figure is undefined.
        for run in points.chunk_by(|one, next| next.0 == one.0 + 1) {
            let edge = |end: usize| {
                let heights = &heights;
                run.iter().map(move |(place, height, figure)| {
                    let edge = figure.noise().map_or(*height, |noise| noise.interval[end]);
                    (*place, edge.clamp(heights.start, heights.end))
                })
            };
            let band = Vec::from_iter(edge(0).chain(edge(1).rev()));
            let path = Vec::from_iter(run.iter().map(|(place, height, _)| (*place, *height)));
            if run.len() == 1 {
                chart.draw_series([PathElement::new(band, colour.mix(0.3).stroke_width(8))])?;
            } else {
                chart.draw_series([Polygon::new(band, colour.mix(0.2))])?;
            }
            if run.len() == 1 || points.len() <= MOST_DOTS {
                chart.draw_series(
                    path.iter().map(|point| Circle::new(*point, 2, colour.filled())),
                )?;
            }
            chart.draw_series([PathElement::new(path, colour.stroke_width(2))])?;
        }
    }
    Ok(area.present()?)
}

/// A range that holds zero, every value and every finite end of an interval.
fn heights(lines: &[Line]) -> Range<f64> {
    let mut low = 0.0_f64;
    let mut high = 0.0_f64;
    for figure in lines.iter().flat_map(|line| &line.figures) {
        let ends = figure.noise().into_iter().flat_map(|noise| noise.interval);
        for height in value(*figure).into_iter().chain(ends).filter(|height| height.is_finite()) {
            low = low.min(height);
            high = high.max(height);
        }
    }
    let margin = if high - low > 1e-100 { (high - low) / 20.0 } else { 1.0 };
    low..high + margin
}

fn tick(height: f64) -> String {
    match height.abs() {
        0.0 => "0".into(),
        ..1e-5 | 1e7.. => format!("{height:.1e}"),
        _ if height.fract() == 0.0 => like(Amount::Whole(0), height),
        _ => like(Amount::Real(0.0), height).trim_end_matches('0').trim_end_matches('.').to_owned(),
    }
}

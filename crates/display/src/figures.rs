//! Figures as people read them.

use std::collections::HashSet;
use std::iter;

use heli_stats::{Amount, Entry, Figure, Gap, RoundResult, Statistic, Uncertainty};
use heli_task::{Time, count, counted};
use indexmap::{IndexMap, IndexSet};

/// One figure of a metric, through the rounds.
pub struct Series<'a> {
    /// In the newest round.
    pub entry: Entry<'a>,
    /// In each round, oldest first.
    pub figures: Vec<Figure>,
}

/// The names of the newest result's metrics, and then of those that only earlier versions have.
pub fn metric_names(results: &[RoundResult]) -> IndexSet<&String> {
    results.iter().rev().flat_map(|result| result.metrics.keys()).collect()
}

/// Each figure of a metric, in the order of the result that has the most figures.
///
/// An exact result has no `other` if no client is in it, so a round may lack what another has.
/// So may a round of another version of the task.
pub fn series<'a>(metric: &str, results: &'a [RoundResult]) -> Vec<Series<'a>> {
    let key = |entry: &Entry<'a>| (entry.groups.clone(), entry.field, entry.label.clone());
    let entries = |result: &'a RoundResult| {
        result.metrics.get(metric).map_or_else(Vec::new, Statistic::entries)
    };
    let rounds = Vec::from_iter(results.iter().map(entries));
    let mut asked = HashSet::new();
    for (result, entries) in iter::zip(results, &rounds) {
        asked.extend(entries.iter().map(|entry| (result.version, key(entry))));
    }
    let mut all = IndexMap::new();
    let fullest = rounds.iter().max_by_key(|entries| entries.len());
    for entry in fullest.into_iter().chain(&rounds).flatten() {
        all.entry(key(entry)).or_insert_with(|| {
            let absent = |result: &RoundResult| {
                if is_of_other(entry)
                    && result.metrics.contains_key(metric)
                    && asked.contains(&(result.version, key(entry)))
                {
                    of_no_clients(entry.field)
                } else {
                    Figure::Undefined("this version of the task does not have it")
                }
            };
            Series { entry: entry.clone(), figures: results.iter().map(absent).collect() }
        });
    }
    for (round, entries) in rounds.iter().enumerate() {
        for entry in entries {
            all[&key(entry)].figures[round] = entry.figure;
        }
    }
    for series in all.values_mut() {
        series.entry.figure = series.figures[rounds.len() - 1];
    }
    // Like a single round's table, a history is silent about adjustments if there were none.
    let none = of_no_clients("count");
    all.retain(|_, Series { entry, figures }| {
        entry.field != "adjusted"
            || figures.iter().any(|figure| *figure != none && figure.amount().is_some())
    });
    all.into_values().collect()
}

/// A metric's series, with those of one field and one depth of groups together. They can share an axis.
pub fn series_by_field<'a>(metric: &str, results: &'a [RoundResult]) -> Vec<Vec<Series<'a>>> {
    let mut fields = IndexMap::<_, Vec<Series>>::new();
    for series in series(metric, results) {
        fields.entry((series.entry.field, series.entry.groups.len())).or_default().push(series);
    }
    fields.into_values().collect()
}

/// Only such a figure is left out for being of no clients. A roll-up's version does not tell what else it lacks.
fn is_of_other(entry: &Entry) -> bool {
    entry.groups.iter().copied().chain(entry.label.as_deref()).any(|name| name == "other")
}

fn of_no_clients(field: &str) -> Figure {
    match field {
        "participants" | "present" | "count" | "counts" | "sum" => {
            Figure::Known { amount: Amount::Whole(0), noise: None }
        }
        _ => Figure::Undefined("no participant has a value here"),
    }
}

/// Such as `linux: counts, true`.
pub fn entry_name(Entry { groups, field, label, .. }: &Entry) -> String {
    let groups = String::from_iter(groups.iter().map(|group| format!("{group}: ")));
    format!("{groups}{field}{}", label.as_ref().map_or(String::new(), |label| format!(", {label}")))
}

/// What to call a round. A scheduled one goes by its start, since its name is an index that says little.
pub fn round_name(result: &RoundResult) -> String {
    if result.rolled_up.is_some() {
        return result.round.to_string();
    }
    start_or_name(result.starts_at, result.round.as_str())
}

/// What sets a round apart from others in a history, in words.
pub fn remarks(result: &RoundResult) -> String {
    let version = result.version.map(|version| format!("version {version}"));
    let late = result.late_participants.map(|late| format!("{} came late", count(late)));
    let rounds = result.rolled_up.as_ref().map(|rolled_up| counted(rolled_up.rounds, "round"));
    Vec::from_iter(rounds.into_iter().chain(version).chain(late)).join(", ")
}

/// What one line of a history is called.
pub fn noun(result: &RoundResult) -> &'static str {
    if result.rolled_up.is_some() { "period" } else { "round" }
}

/// The notes of roll-ups. One that all of them have comes once, and any other has its period's name.
pub fn notes(results: &[RoundResult]) -> Vec<String> {
    let mut periods_by_note = IndexMap::<&str, Vec<&str>>::new();
    for result in results {
        for note in result.rolled_up.iter().flat_map(|rolled_up| &rolled_up.notes) {
            periods_by_note.entry(note).or_default().push(result.round.as_str());
        }
    }
    let line = |(note, periods): (&str, Vec<&str>)| {
        if periods.len() == results.len() {
            note.to_owned()
        } else {
            format!("{}: {note}", periods.join(", "))
        }
    };
    periods_by_note.into_iter().map(line).collect()
}

/// A round's start, with no time of day if that is midnight, or else its name.
pub fn start_or_name(starts_at: Option<Time>, name: &str) -> String {
    match starts_at {
        Some(time) => time.to_string().trim_end_matches("T00:00:00Z").to_owned(),
        None => name.to_owned(),
    }
}

/// One round of a history.
pub enum Listed<'a> {
    /// A round with a result.
    Published(&'a RoundResult),
    /// A round that will never have one.
    Gap(&'a Gap),
}

impl Listed<'_> {
    /// The results with the gaps among them, oldest first.
    pub fn all(results: &[RoundResult]) -> Vec<Listed<'_>> {
        let mut all = Vec::new();
        for result in results {
            all.extend(result.gaps_before.iter().map(Listed::Gap));
            all.push(Listed::Published(result));
            all.extend(result.gaps_after.iter().map(Listed::Gap));
        }
        all
    }

    /// What to call the round.
    pub fn name(&self) -> String {
        match self {
            Self::Published(result) => round_name(result),
            Self::Gap(gap) => start_or_name(gap.starts_at, &gap.round),
        }
    }
}

/// A figure's number, unless it is undefined.
pub fn value(figure: Figure) -> Option<f64> {
    figure.amount().map(f64::from)
}

/// A figure's number as text.
pub fn describe(figure: Figure) -> String {
    figure.amount().map_or("undefined".into(), |amount| like(amount, amount.into()))
}

/// A figure's 95% interval as text, which is empty if it has no noise.
pub fn describe_interval(figure: Figure) -> String {
    let Figure::Known { amount, noise: Some(Uncertainty { interval, .. }) } = figure else {
        return String::new();
    };
    let [low, high] =
        interval.map(|end| if end.is_finite() { like(amount, end) } else { "?".into() });
    format!("{low} to {high}")
}

/// `number`, in the style of `amount`.
pub fn like(amount: Amount, number: f64) -> String {
    match amount {
        Amount::Whole(whole) if whole as f64 == number => signed_count(whole),
        Amount::Whole(_) => signed_count(number.round() as i128),
        Amount::Real(_) => rounded(number),
    }
}

fn signed_count(whole: i128) -> String {
    let sign = if whole < 0 { "-" } else { "" };
    u64::try_from(whole.unsigned_abs())
        .map_or_else(|_| whole.to_string(), |size| format!("{sign}{}", count(size)))
}

/// Two decimals, and more for a number below one, so that three digits show.
pub fn rounded(number: f64) -> String {
    match number.abs() {
        0.0 => "0.00".into(),
        ..1e-5 => format!("{number:.2e}"),
        size @ ..1.0 => format!("{number:.*}", 2 + -size.log10().floor() as usize),
        _ => {
            let digits = format!("{number:.2}");
            let (whole, decimals) = digits.split_at(digits.len() - 3);
            whole.parse().map_or_else(|_| digits.clone(), |whole| signed_count(whole) + decimals)
        }
    }
}

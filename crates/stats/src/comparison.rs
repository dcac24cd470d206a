//! Compares two groups of a breakdown, as in an experiment, or two periods.

use std::collections::HashSet;

use heli_metrics::model::{Question, Translation};
use heli_task::{Definition, Name};
use indexmap::IndexSet;
use serde::Serialize;
use thiserror::Error;

use crate::roll_up::{
    Published, left_out_note, missing_rounds, range_notes, sum_of, sums_by_version,
};
use crate::round::WrongTotals;
use crate::statistics::{Difference, between_groups, between_periods};

const INDEPENDENT_REPORTS: &str = "The intervals take each report for another device. \
    If the same devices report in several rounds, their true sampling error differs.";

/// How the averages of a variant differ from those of a baseline.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The task's name.
    pub task: Name,
    /// The group or the period that the other is held against.
    pub baseline: String,
    /// The other group or period.
    pub variant: String,
    /// How many rounds it reads.
    pub rounds: u64,
    /// How many reports those rounds have.
    pub participants: u64,
    /// One line for each rate, share and mean.
    pub differences: Vec<Difference>,
    /// What a reader must know to read it rightly, in sentences.
    pub notes: Vec<String>,
}

/// Why two sides cannot be compared.
#[derive(Debug, Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum NotComparable {
    #[error("only a task with metrics can be compared")]
    NoMetrics,
    #[error("the two sides must differ, and two periods must share no round")]
    Overlap,
    #[error(
        "no breakdown of a count, a histogram or a number has both groups; the groups are: {0}"
    )]
    UnknownGroups(String),
    #[error(transparent)]
    WrongTotals(#[from] WrongTotals),
}

/// Compares two groups over `rounds`, in every breakdown that has both. The baseline is first.
pub fn compare_groups(
    rounds: &[Published],
    groups: [&str; 2],
) -> Result<Comparison, NotComparable> {
    if groups[0] == groups[1] {
        return Err(NotComparable::Overlap);
    }
    let newest = newest(rounds)?;
    let (_, sums) = sums_by_version(rounds)?;
    let differences = between_groups(&sums, groups, max_weight(rounds));
    if differences.is_empty() {
        return Err(NotComparable::UnknownGroups(known_groups(newest)));
    }
    let mut compared = comparison(rounds, groups, differences)?;
    compared.notes.extend(missing_rounds(rounds));
    Ok(compared)
}

/// Compares every metric between two periods, each with its name and its rounds. The baseline is first.
pub fn compare_periods(periods: [(&str, &[Published]); 2]) -> Result<Comparison, NotComparable> {
    let [(baseline, earlier), (variant, later)] = periods;
    let rounds = [earlier, later].concat();
    let names = HashSet::<_>::from_iter(rounds.iter().map(|round| &round.outcome.round));
    if names.len() < rounds.len() {
        return Err(NotComparable::Overlap);
    }
    let plan = newest(&rounds)?.task.metrics().map_err(|_| NotComparable::NoMetrics)?.model();
    let (_, earlier) = sums_by_version(earlier)?;
    let (_, later) = sums_by_version(later)?;
    let differences = between_periods(plan, [&earlier, &later], max_weight(&rounds));
    let mut compared = comparison(&rounds, [baseline, variant], differences)?;
    for (name, rounds) in periods {
        compared.notes.extend(missing_rounds(rounds).map(|note| format!("{name}: {note}")));
    }
    Ok(compared)
}

/// A round of the newest version.
fn newest(rounds: &[Published]) -> Result<&Published, NotComparable> {
    let newest = rounds.iter().max_by_key(|round| round.task.version());
    newest.filter(|round| round.task.metrics().is_ok()).ok_or(NotComparable::NoMetrics)
}

fn max_weight(rounds: &[Published]) -> f64 {
    let weights = rounds.iter().filter_map(|round| round.task.max_weight());
    weights.map(|weight| f64::from(weight.get())).fold(1.0, f64::max)
}

/// The groups that a task's breakdowns have, each once.
pub fn groups_of(task: &Definition) -> Vec<String> {
    let mut labels = IndexSet::new();
    for plan in task.metrics().iter().map(|plan| plan.model()) {
        for question in plan.questions.values() {
            if let Question::Breakdown { by, .. } = question {
                labels.extend(plan.sources[*by].labels());
            }
        }
    }
    labels.into_iter().collect()
}

/// The first groups of a round's breakdowns, for a message.
fn known_groups(round: &Published) -> String {
    const MOST_SHOWN: usize = 20;
    let labels = groups_of(&round.task);
    if labels.is_empty() {
        return "none, since the task has no breakdown".into();
    }
    let more = if labels.len() > MOST_SHOWN { ", and more" } else { "" };
    Vec::from_iter(labels.into_iter().take(MOST_SHOWN)).join(", ") + more
}

fn comparison(
    rounds: &[Published],
    [baseline, variant]: [&str; 2],
    differences: Vec<Difference>,
) -> Result<Comparison, NotComparable> {
    let task = &newest(rounds)?.task;
    let mut notes = Vec::new();
    if rounds.len() > 1 {
        notes.push(INDEPENDENT_REPORTS.to_owned());
    }
    if task.max_weight().is_some() {
        notes.push("The intervals allow for every report to have the largest weight.".into());
    }
    let plan = task.metrics().map_err(|_| NotComparable::NoMetrics)?.model();
    let compared = HashSet::<_>::from_iter(differences.iter().map(|line| &line.metric));
    let (versions, sums) = sums_by_version(rounds)?;
    notes.extend(range_notes(&versions, &sums));
    for (version, sum) in versions.into_iter().zip(sums) {
        let translation = Translation::new(plan, sum.plan);
        for (name, question) in &plan.questions {
            if compared.contains(name) && !translation.answers(question) {
                notes.push(left_out_note(name, version));
            }
        }
    }
    Ok(Comparison {
        task: task.name().clone(),
        baseline: baseline.into(),
        variant: variant.into(),
        rounds: rounds.len() as u64,
        participants: sum_of(rounds, |outcome| outcome.participants)?,
        differences,
        notes,
    })
}

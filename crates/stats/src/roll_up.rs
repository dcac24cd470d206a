//! Adds up the totals of many rounds, and gives their result in the shape of one round's.
//!
//! The figures follow from the summed totals, and not from each round's figures. So a variance or a
//! quantile is that of all the reports together, and a small count keeps no bias from being shown as zero.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::iter;
use std::sync::Arc;

use heli_metrics::model::Translation;
use heli_task::{Definition, Kind, Name, Outcome, Time};
use heli_vector::Totals;

use crate::result::{RolledUp, RoundResult};
use crate::round::{WrongTotals, checked_sum, heading, set_vector, vector_totals};
use crate::statistics::{Answer, RoundSum, answers};

const COUNTS_REPORTS: &str = "A roll-up counts reports, and not distinct devices. \
    A device counts once for each round in which it reported.";

/// A round's totals, with the version of the task that gives them their meaning.
#[derive(Clone, Debug)]
pub struct Published {
    /// The version of the task that the round is of.
    pub task: Arc<Definition>,
    /// The round's totals. A collector's have been opened.
    pub outcome: Outcome,
}

impl Published {
    /// The round's start, if the task has a period.
    pub fn starts_at(&self) -> Option<Time> {
        let window = self.task.schedule().window(&self.outcome.round).ok()?;
        window.closes_at.map(|_| Time(window.starts_at))
    }
}

/// Adds up one or more rounds of a task, oldest first. The result has `name` in place of a round's.
pub fn roll_up(name: Name, rounds: &[Published]) -> Result<RoundResult, WrongTotals> {
    let oldest = rounds.first().ok_or(WrongTotals)?;
    let newest = rounds.last().ok_or(WrongTotals)?;
    let mut result = heading(&newest.task, &newest.outcome)?;
    result.round = name;
    result.starts_at = oldest.starts_at();
    result.participants = sum_of(rounds, |outcome| outcome.participants)?;
    result.dropouts = sum_of(rounds, |outcome| outcome.dropouts)?;
    let late = sum_of(rounds, |outcome| outcome.late_participants)?;
    result.late_participants = Some(late).filter(|late| *late > 0);

    let mut notes = vec![COUNTS_REPORTS.to_owned()];
    notes.extend(missing_rounds(rounds));
    notes.extend(set_noise(&mut result, rounds));
    match newest.task.kind() {
        Kind::Metrics(_) => {
            let weight = sum_of(rounds, |outcome| outcome.weight)?;
            result.weight = newest.task.max_weight().map(|_| weight);
            notes.extend(set_metrics(&mut result, rounds)?);
        }
        Kind::Lattice(_) | Kind::Cohort(_) => {
            set_vector(&mut result, &newest.task, mean_of_vectors(&newest.task, rounds)?);
        }
        Kind::Stream(_) => return Err(WrongTotals),
    }
    result.rolled_up = Some(RolledUp {
        rounds: rounds.len() as u64,
        first_round: oldest.outcome.round.clone(),
        last_round: newest.outcome.round.clone(),
        notes,
    });
    Ok(result)
}

pub(crate) fn sum_of(rounds: &[Published], count: fn(&Outcome) -> u64) -> Result<u64, WrongTotals> {
    let mut counts = rounds.iter().map(|round| count(&round.outcome));
    counts.try_fold(0, u64::checked_add).ok_or(WrongTotals)
}

/// A note on the scheduled rounds between the first and the last that have no result.
pub(crate) fn missing_rounds(rounds: &[Published]) -> Option<String> {
    // A scheduled round's name is the index of its period.
    let index = |round: &Published| {
        round.task.schedule().period()?;
        round.outcome.round.as_str().parse::<u64>().ok()
    };
    let periods = index(rounds.last()?)?.checked_sub(index(rounds.first()?)?)? + 1;
    let missing = periods.saturating_sub(rounds.len() as u64);
    (missing > 0).then(|| {
        format!(
            "There is no result for {missing} of the {periods} rounds from the first to the last."
        )
    })
}

/// Gives the result the largest `epsilon` and `delta` of any round, with a note if the rounds differ.
fn set_noise(result: &mut RoundResult, rounds: &[Published]) -> Option<String> {
    let mut is_mixed = false;
    for policy in rounds.iter().map(|round| round.task.policy()) {
        is_mixed |= (policy.epsilon, policy.delta) != (result.epsilon, result.delta);
        if policy.epsilon > result.epsilon {
            result.epsilon = policy.epsilon;
        }
        if policy.delta > result.delta {
            result.delta = policy.delta;
        }
    }
    is_mixed
        .then(|| "The versions differ in their noise. The intervals allow for each one's.".into())
}

/// Gives the result its metrics, and returns a note for each version that cannot answer one in full.
fn set_metrics(result: &mut RoundResult, rounds: &[Published]) -> Result<Vec<String>, WrongTotals> {
    let (versions, sums) = sums_by_version(rounds)?;
    let mut notes = Vec::new();
    for (name, Answer { statistic, left_out, unlisted }) in answers(&sums) {
        for place in left_out {
            notes.push(left_out_note(&name, versions[place]));
        }
        for (place, labels) in unlisted {
            notes.push(format!(
                "In {name}, the rounds of version {} add nothing to {}, which that version does not list.",
                versions[place],
                labels.join(", ")
            ));
        }
        result.metrics.insert(name, statistic);
    }
    notes.extend(range_notes(&versions, &sums));
    Ok(notes)
}

/// A note for each number that an earlier version took in a narrower range than the last.
pub(crate) fn range_notes(versions: &[u16], sums: &[RoundSum]) -> Vec<String> {
    let Some(RoundSum { plan, .. }) = sums.last() else { return Vec::new() };
    let mut notes = Vec::new();
    for (version, sum) in iter::zip(versions, sums) {
        let translation = Translation::new(plan, sum.plan);
        for (name, question) in &plan.questions {
            if question.source().is_some_and(|source| translation.has_narrower_range(source)) {
                notes.push(format!(
                    "{name} had a narrower range in version {version}, and a value outside it counts as its nearer end. \
                     That alone can move the figures."
                ));
            }
        }
    }
    notes
}

pub(crate) fn left_out_note(metric: &str, version: u16) -> String {
    format!("{metric} leaves out the rounds of version {version}, whose totals cannot answer it.")
}

/// The versions that the rounds have, oldest first, and the sum of each one's rounds.
pub(crate) fn sums_by_version(
    rounds: &[Published],
) -> Result<(Vec<u16>, Vec<RoundSum<'_>>), WrongTotals> {
    // The versions' weights are added up later, so their sum must fit.
    sum_of(rounds, |outcome| outcome.weight)?;
    let mut by_version = BTreeMap::<u16, RoundSum>::new();
    for Published { task, outcome } in rounds {
        let round = checked_sum(task.metrics().map_err(|_| WrongTotals)?, outcome)?;
        match by_version.entry(task.version()) {
            Entry::Vacant(entry) => {
                entry.insert(round);
            }
            Entry::Occupied(mut entry) => add(entry.get_mut(), &round)?,
        }
    }
    Ok(by_version.into_iter().unzip())
}

/// Adds a round to the sum of its version. Each round has noise of its own, so their samples add up.
fn add(sum: &mut RoundSum, round: &RoundSum) -> Result<(), WrongTotals> {
    for (total, more) in iter::zip(&mut sum.totals, &round.totals) {
        *total += more;
    }
    sum.weight = sum.weight.checked_add(round.weight).ok_or(WrongTotals)?;
    sum.samples = sum.samples.checked_add(round.samples).ok_or(WrongTotals)?;
    Ok(())
}

/// The mean of all rounds' vectors, in which each round counts by its weight.
fn mean_of_vectors(task: &Definition, rounds: &[Published]) -> Result<Totals, WrongTotals> {
    let mut all = vector_totals(task, &rounds[0].outcome)?;
    for round in &rounds[1..] {
        let round = vector_totals(task, &round.outcome)?;
        all.weight = all.weight.checked_add(round.weight).ok_or(WrongTotals)?;
        let share = round.weight as f64 / all.weight as f64;
        for (mean, of_round) in iter::zip(&mut all.mean, round.mean) {
            *mean += share * (of_round - *mean);
        }
        for (sum, more) in iter::zip(all.sum.iter_mut().flatten(), round.sum.into_iter().flatten())
        {
            *sum = sum.checked_add(more).ok_or(WrongTotals)?;
        }
        // Each round has noise of its own, so the variances add.
        let both = all.noise_stddev.zip(round.noise_stddev);
        all.noise_stddev =
            both.map(|(before, own)| f64::hypot((1.0 - share) * before, share * own));
        let both = all.weight_stddev.zip(round.weight_stddev);
        all.weight_stddev = both.map(|(before, own)| f64::hypot(before, own));
    }
    Ok(all)
}

//! The rounds that have no result, so that no list or history passes over them in silence.

use std::cmp::Reverse;
use std::collections::HashMap;

use heli_api::proto::{Round, RoundState};
use heli_stats::{Gap, RoundResult};
use heli_task::{Schedule, Time};

/// A long outage of a task with short periods would otherwise make a list of millions.
const MOST_MISSED_IN_A_ROW: u64 = 1000;

/// Adds a round for each period between two scheduled rounds. All are newest first.
pub fn with_missed(mut rounds: Vec<Round>) -> Vec<Round> {
    // Only a scheduled round closes by itself, and its name is the index of its period.
    let index = |round: &Round| round.name.parse::<u64>().ok();
    if !rounds.iter().all(|round| round.closes_at > 0) {
        return rounds;
    }
    let mut indices = Vec::from_iter(rounds.iter().filter_map(index));
    indices.sort_unstable();
    for [earlier, later] in indices.array_windows() {
        let shown = (earlier + 1).max(later.saturating_sub(MOST_MISSED_IN_A_ROW))..*later;
        let mut last_error =
            "it never opened: the aggregator was down, or had just been restored".to_owned();
        if shown.start > earlier + 1 {
            last_error += &format!("; nor did any other round after {earlier}");
        }
        rounds.extend(shown.map(|index| Round {
            name: index.to_string(),
            state: RoundState::Missed.into(),
            last_error: last_error.clone(),
            ..Round::default()
        }));
    }
    // A late part comes just below its round.
    let leading_index = |round: &Round| round.name.split('.').next()?.parse::<u64>().ok();
    rounds.sort_by_cached_key(|round| (Reverse(leading_index(round)), round.is_late_part));
    rounds
}

/// Whether a history lacks a result because of `round`. A late part has none of its own.
pub(crate) fn is_gap(round: &Round) -> bool {
    !round.is_late_part && matches!(round.state(), RoundState::Abandoned | RoundState::Missed)
}

/// Gives each result the gaps that lead up to it, and the newest those that follow it.
///
/// `rounds` are newest first. Gaps before the oldest result count only if the history `is_whole`.
pub(crate) fn attach(
    results: &mut [RoundResult],
    rounds: &[Round],
    schedule: Schedule,
    is_whole: bool,
) {
    let places: HashMap<_, _> =
        results.iter().map(|result| result.round.to_string()).zip(0..).collect();
    let mut gaps = Vec::new();
    for round in rounds.iter().rev() {
        match places.get(&round.name) {
            Some(0) if !is_whole => gaps.clear(),
            Some(place) => results[*place].gaps_before = std::mem::take(&mut gaps),
            None if is_gap(round) => gaps.push(gap(round, schedule)),
            None => {}
        }
    }
    if let Some(newest) = results.last_mut() {
        newest.gaps_after = gaps;
    }
}

fn gap(round: &Round, schedule: Schedule) -> Gap {
    let window = round.name.parse().ok().and_then(|name| schedule.window(&name).ok());
    Gap {
        round: round.name.clone(),
        starts_at: window
            .filter(|window| window.closes_at.is_some())
            .map(|window| Time(window.starts_at)),
        state: round.state().name(),
        reason: round.last_error.clone(),
    }
}

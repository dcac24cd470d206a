//! Keeps a query from using up its windows when too few streams would count towards its groups.
//!
//! Whether a stream counts depends on the others' ticks, so one odd stream can keep all the others from
//! counting. The aggregator knows every stream's ticks, and can tell before anything is closed.

use std::collections::HashMap;
use std::ops::Range;

use heli_api::{Reason, Refusal};
use heli_service::streams::{Members, Query};
use heli_stream::{Readings, Release, Tick};

/// In a total over several windows, one stream in so many may fail to count.
const RARE: usize = 10;

/// Whether enough of the `members` count.
pub(super) fn is_enough(query: &Query, members: &Members) -> bool {
    let counting = members.counting(&query.plan).len();
    // Those that do not count may be a whole group, which joined late. Its windows would be used up
    // for nothing, where each could be totalled by itself.
    let others = members.count() - counting;
    let may_hide_a_group = query.plan.function.release() == Release::TwoWayGate
        && query.windows.count() > 1
        && others >= query.minimum()
        && others > members.count() / RARE;
    !may_hide_a_group && is_even_enough(query, counting, members.count())
}

/// The refusal of a query in which too few streams count.
pub(super) fn too_few(query: &Query, members: &Members) -> Refusal {
    let counting = members.counting(&query.plan).len();
    let rule = match query.plan.function.release() {
        Release::OneWayGate => {
            "have the task's min_coverage of the longest stream's readings".into()
        }
        _ => format!(
            "have a reading for every tick of the total, and for at least {}",
            query.plan.least_ticks()
        ),
    };
    let message = format!(
        "only {counting} streams {rule}, so groups could be withheld; nothing was closed. \
         Wait for the devices' last ticks, or ask for fewer windows at once"
    );
    Refusal::new(Reason::TooFewParticipants, message)
}

/// Says of each sum in one window whether it can stay, so that enough of those that stay count.
pub(super) fn can_stay(query: &Query, window: &[&Readings]) -> Vec<bool> {
    if query.plan.function.release() == Release::OneWayGate {
        let longest = longest_length(query, window);
        return window.iter().map(|readings| readings.count() <= longest).collect();
    }
    let shared = shared_ticks(query, window);
    let is_shared = |run: &Range<Tick>| {
        let next = shared.partition_point(|shared| shared.end < run.end);
        shared.get(next).is_some_and(|shared| shared.start <= run.start)
    };
    window.iter().map(|readings| readings.runs().iter().all(is_shared)).collect()
}

/// The most ticks of a window that enough streams have, and no others. There are none if fewer than
/// `min_participants` streams have the same ticks.
fn shared_ticks<'a>(query: &Query, window: &[&'a Readings]) -> &'a [Range<Tick>] {
    let mut holders = HashMap::<_, usize>::new();
    for readings in window {
        *holders.entry(readings.runs()).or_default() += 1;
    }
    // The bounds settle a tie, so that a repeat of the query has the same readings.
    let rank = |(runs, holders): &(&[Range<Tick>], usize)| {
        let ticks: u64 = runs.iter().map(|run| run.end - run.start).sum();
        let bounds = Vec::from_iter(runs.iter().map(|run| (run.start, run.end)));
        (is_even_enough(query, *holders, window.len()), ticks, bounds)
    };
    let candidates = holders.into_iter().filter(|(_, holders)| *holders >= query.minimum());
    candidates.max_by_key(rank).map_or(&[], |(runs, _)| runs)
}

/// For a task of version 1, the most readings that a stream can have while enough others count.
fn longest_length(query: &Query, window: &[&Readings]) -> u64 {
    let mut lengths = Vec::from_iter(window.iter().map(|readings| readings.count()));
    lengths.sort_unstable();
    while let Some(&longest) = lengths.last() {
        let least = query.plan.min_coverage.of(longest);
        let counting = lengths.len() - lengths.partition_point(|length| *length < least);
        if is_even_enough(query, counting, lengths.len()) {
            return longest;
        }
        lengths.truncate(lengths.partition_point(|length| *length < longest));
    }
    0
}

/// Whether so many `counting` are enough among so many `streams`. Half of them always are.
fn is_even_enough(query: &Query, counting: usize, streams: usize) -> bool {
    let enough = match query.plan.function.release() {
        Release::OneWayGate => query.minimum() * query.groups.cells().len(),
        _ => query.task.definition().policy().required(streams as u64) as usize,
    };
    counting >= query.minimum() && (counting >= enough || 2 * counting >= streams)
}

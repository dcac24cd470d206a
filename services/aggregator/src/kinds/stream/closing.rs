//! Fixes the readings of a query.

use heli_api::limits::{MAX_GATE_TRANSFERS, MAX_RELEASE_BYTES};
use heli_api::{Reason, Refusal};
use heli_service::streams::{QueriedGroup, Query};
use heli_service::{Error, Ledger, Node};
use heli_stream::{RUNS_WITH_ROOM, TooLarge};
use prost::Message;
use sqlx::PgPool;

use super::selection::{Selected, Ticks};
use super::{coverage, store};
use crate::store::tasks::StoredTask;

/// The streams times the windows of a query, each of which is a row to read.
const MAX_SUMS: u64 = 5_000_000;
/// What the transfers, the task and the groups leave of a call to the decryptor.
const MAX_READINGS_BYTES: usize = MAX_RELEASE_BYTES - 16 * MAX_GATE_TRANSFERS - (1 << 20);
/// A stream with more is left out, if the query would otherwise be refused.
const USUAL_RUNS: usize = 256;

/// A query whose windows are closed, so that its readings can no longer change.
pub(super) struct Closed {
    /// The ledger's record of each of its groups.
    pub(super) recorded: Vec<QueriedGroup>,
    pub(super) selected: Selected,
    pub(super) roster: u64,
}

/// Closes the windows and records the groups, unless the query would be refused.
pub(super) async fn close(node: &Node, task: &StoredTask, query: &Query) -> Result<Closed, Error> {
    let pool = &node.pool();
    let now = node.clock.unix_seconds();
    let [first, last] = query.bounds();
    let roster = query.roster(pool).await?;
    query.check_times(&mut *pool.acquire().await?, now).await?;
    if roster * (last - first + 1) as u64 > MAX_SUMS {
        let message =
            format!("a total over {roster} streams has at most {} windows", MAX_SUMS / roster);
        return Err(Refusal::new(Reason::TooLarge, message).into());
    }
    // Readings that were read while a window was open only say whether to close it.
    loop {
        let was_closed = is_closed(pool, task, query).await?;
        let selected = select(pool, task, query, roster).await?;

        // Closing waits for batches of readings, and must not hold up other openings meanwhile.
        let mut transaction = node.journal.begin().await?;
        store::close_windows(&mut transaction, task, query.bounds(), now as i64).await?;
        let mut ledger = Ledger::lock_within(transaction, &query.population).await?;
        let recorded = query.record(&mut ledger, &[], now).await?;
        ledger.commit().await?;
        if was_closed {
            return Ok(Closed { recorded, selected, roster });
        }
    }
}

/// The readings to evaluate. It refuses if they are too few, or too many.
async fn select(
    pool: &PgPool,
    task: &StoredTask,
    query: &Query,
    roster: u64,
) -> Result<Selected, Error> {
    let read = async |ticks| -> Result<Selected, Error> {
        let mut selected = Selected::read(pool, task, query, ticks).await?;
        // Retention may have taken a window meanwhile.
        is_closed(pool, task, query).await?;
        leave_out_gaps(query, &mut selected);
        check_size(query, &selected).map_err(Refusal::from)?;
        Ok(selected)
    };
    let all = read(Ticks::All).await?;
    let members = all.members();
    query.check_participants(members.count(), roster)?;
    if coverage::is_enough(query, &members) && query.thin_tick(pool, &all.streams).await?.is_none()
    {
        return Ok(all);
    }
    drop(all);
    let shared = read(Ticks::Shared).await?;
    let members = shared.members();
    if !coverage::is_enough(query, &members) {
        return Err(coverage::too_few(query, &members).into());
    }
    query.check_participants(members.count(), roster)?;
    match query.thin_tick(pool, &shared.streams).await? {
        Some(refusal) => Err(refusal.into()),
        None => Ok(shared),
    }
}

/// Leaves out the streams with the most gaps, if the query is too large with them.
///
/// One window of a purpose, or of a checked task, has no smaller parts. There it goes on until the query fits.
fn leave_out_gaps(query: &Query, selected: &mut Selected) {
    let [first, last] = query.bounds();
    let is_smallest = first == last && query.plan.function.has_least_query();
    let fewest_runs = if is_smallest { RUNS_WITH_ROOM } else { USUAL_RUNS };
    let mut most_runs = USUAL_RUNS;
    while most_runs >= fewest_runs
        && matches!(check_size(query, selected), Err(TooLarge::Gaps | TooLarge::Work))
    {
        selected.left_out.gaps += selected.remove(|readings| readings.runs().len() > most_runs);
        most_runs /= 2;
    }
}

fn check_size(query: &Query, selected: &Selected) -> Result<(), TooLarge> {
    query.plan.function.check(&query.groups, selected.streams.values(), query.plan.max)?;
    let framed = selected.messages().map(|message| message.encoded_len() + 4);
    (framed.sum::<usize>() <= MAX_READINGS_BYTES).then_some(()).ok_or(TooLarge::Gaps)
}

/// Whether all of the query's windows are closed. It refuses if one has expired.
async fn is_closed(pool: &PgPool, task: &StoredTask, query: &Query) -> Result<bool, Error> {
    let [first, last] = query.bounds();
    let states = store::window_states(pool, task, [first, last]).await?;
    if let Some(window) = states.last_purged {
        let message = format!("the readings of window {window} are past their retention");
        return Err(Refusal::new(Reason::WindowExpired, message).into());
    }
    Ok(states.closed == last - first + 1)
}

//! Rounds, as their owner and the operator read them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use heli_api::Refusal;
use heli_api::proto::{Round, RoundState};
use heli_crypto::Digest;
use heli_service::{Background, Error, Node};
use heli_task::Name;
use sqlx::PgPool;

use crate::kinds::Schemes;
use crate::store::rounds::State;
use crate::store::status::{self, StatusRow};
use crate::store::tasks::StoredTask;
use crate::tally::REPEAT;
use crate::tasks::Tasks;

const GAUGE_PAUSE: Duration = Duration::from_secs(5);

/// The newest rounds, or only the one named, which must exist.
pub(crate) async fn list(
    pool: &PgPool,
    tasks: &Tasks,
    schemes: &Schemes,
    task: &StoredTask,
    only: Option<Name>,
    before: Option<Name>,
) -> Result<Vec<Round>, Error> {
    let rows = status::list(pool, task, only.as_ref(), before.as_ref()).await?;
    if let Some(name) = only
        && rows.is_empty()
    {
        return Err(Refusal::unknown_round(&name).into());
    }
    let mut rounds = Vec::new();
    for row in rows {
        let StatusRow { id, state, .. } = row;
        let task = &*tasks.by_digest(Digest(row.digest)).await?;
        let mut round = describe(task, row);
        if let Some(scheme) = schemes.of(task)
            && state == State::Open
        {
            scheme.describe(task, id, &mut round).await?;
        }
        rounds.push(round);
    }
    Ok(rounds)
}

fn describe(task: &StoredTask, row: StatusRow) -> Round {
    let counts = row.counts.into_iter().map(|(outcome, count)| (outcome, count as u64));
    let mut refused = HashMap::from_iter(counts);
    let definition = task.definition();
    let name: Option<Name> = row.name.parse().ok();
    let required = name.as_ref().map_or(0, |name| definition.required(name, row.roster));
    let missing = required.saturating_sub(row.participants);
    Round {
        name: row.name,
        is_late_part: name
            .is_some_and(|name| definition.schedule().owner_of_late_part(&name).is_some()),
        state: RoundState::from(row.state).into(),
        participants: row.participants,
        roster: row.roster,
        needed: if row.state == State::Open { missing } else { 0 },
        last_error: row.last_error.unwrap_or_default(),
        closes_at: row.closes_at,
        repeats: refused.remove(REPEAT).unwrap_or(0),
        refused,
        search_percent: row.search_percent.map(i32::cast_unsigned),
        excluded_slots: row.excluded_slots.into_iter().map(|slot| slot as u32).collect(),
        ..Round::default()
    }
}

/// Keeps the gauges of rounds up to date. Every replica reports the same figures, which are the database's.
pub(crate) fn spawn_gauges(node: &Arc<Node>, background: &Background) {
    let counts =
        node.metrics.gauge("heli_rounds", "Rounds that retention has not purged.", &["state"]);
    let ages = node.metrics.gauge(
        "heli_round_age_seconds",
        "The longest that one has been in its state.",
        &["state"],
    );
    let node = node.clone();
    background.repeat("counting rounds", GAUGE_PAUSE, move || {
        let node = node.clone();
        let counts = counts.clone();
        let ages = ages.clone();
        async move {
            for count in status::count_by_state(&node.pool(), node.now()).await? {
                counts.with_label_values(&[&count.state]).set(count.rounds);
                ages.with_label_values(&[&count.state]).set(count.age);
            }
            Ok(())
        }
    });
}

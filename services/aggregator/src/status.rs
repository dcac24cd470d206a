//! Rounds and results, as their owner and the operator read them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use heli_api::proto::{GetResultResponse, Round, RoundState};
use heli_api::{Reason, Refusal};
use heli_service::{Background, Error, Node};
use heli_task::{Name, RoundResult};
use sqlx::{FromRow, PgPool};

use crate::rounds::{self, Standing, State};
use crate::tally::REPEAT;
use crate::tasks::StoredTask;

const PAGE: i64 = 100;
const GAUGE_PAUSE: Duration = Duration::from_secs(5);

/// The newest rounds, or only the one named, which must exist.
pub(crate) async fn list(
    pool: &PgPool,
    task: &StoredTask,
    only: Option<Name>,
    before: Option<Name>,
) -> Result<Vec<Round>, Error> {
    let rows: Vec<Status> = sqlx::query_as(
        "SELECT r.name, state, last_error, coalesce(closes_at, 0) AS closes_at,
             coalesce(roster, roster_size(population, CASE WHEN closes_at IS NOT NULL THEN ends_at END)) AS roster,
             coalesce(participants, (SELECT sum(participants) FROM partial_sums WHERE round = r.id), 0) AS participants,
             ARRAY(SELECT (outcome, count) FROM round_counts WHERE round = r.id) AS counts
         FROM rounds r JOIN tasks t ON t.id = task
         WHERE task = $1 AND ($2::text IS NULL OR r.name = $2)
             AND ($3::text IS NULL OR r.id < (SELECT id FROM rounds WHERE task = $1 AND name = $3))
         ORDER BY r.id DESC LIMIT $4",
    )
    .bind(task.row)
    .bind(only.as_ref().map(Name::as_str))
    .bind(before.as_ref().map(Name::as_str))
    .bind(PAGE)
    .fetch_all(pool)
    .await?;
    if let (Some(name), []) = (only, rows.as_slice()) {
        return Err(rounds::unknown(&name).into());
    }
    let policy = task.task.definition().policy();
    let round = |Status { name, state, participants, roster, last_error, closes_at, counts }| {
        let mut refused: HashMap<_, _> =
            counts.into_iter().map(|(outcome, count)| (outcome, count as u64)).collect();
        Round {
            name,
            state: RoundState::from(state).into(),
            participants,
            roster,
            needed: if state == State::Open {
                policy.required(roster).saturating_sub(participants)
            } else {
                0
            },
            last_error: last_error.unwrap_or_default(),
            closes_at,
            repeats: refused.remove(REPEAT).unwrap_or(0),
            refused,
        }
    };
    Ok(rows.into_iter().map(round).collect())
}

#[derive(FromRow)]
struct Status {
    name: String,
    state: State,
    #[sqlx(try_from = "i64")]
    participants: u64,
    #[sqlx(try_from = "i64")]
    roster: u64,
    last_error: Option<String>,
    #[sqlx(try_from = "i64")]
    closes_at: u64,
    counts: Vec<(String, i64)>,
}

/// The result of the round named, or of the newest that has one.
pub(crate) async fn result(
    pool: &PgPool,
    task: &StoredTask,
    round: Option<Name>,
) -> Result<GetResultResponse, Error> {
    let published: Option<(String, i64, i64, Vec<i64>)> = sqlx::query_as(
        "SELECT name, participants, roster, totals FROM rounds
         WHERE task = $1 AND state = 'published' AND ($2::text IS NULL OR name = $2)
         ORDER BY id DESC LIMIT 1",
    )
    .bind(task.row)
    .bind(round.as_ref().map(Name::as_str))
    .fetch_optional(pool)
    .await?;
    let Some((name, participants, roster, totals)) = published else {
        return Err(no_result(pool, task, round).await?.into());
    };

    // One who reported and was then revoked is a participant, and not on the roster.
    let (participants, dropouts) = (participants as u64, (roster - participants).max(0) as u64);
    let totals: Vec<_> = totals.into_iter().map(|total| total as u64).collect();
    let result = RoundResult {
        task: task.task.name().clone(),
        round: name.parse().map_err(Error::corrupt("round name"))?,
        participants,
        dropouts,
        metrics: task
            .task
            .definition()
            .statistics(&totals, participants)
            .map_err(Error::corrupt("result"))?,
    };
    let json = serde_json::to_string(&result).map_err(Error::corrupt("result"))?;
    Ok(GetResultResponse {
        round: name,
        participants,
        dropouts,
        totals,
        json,
        definition: task.task.definition().to_toml(),
    })
}

async fn no_result(pool: &PgPool, task: &StoredTask, round: Option<Name>) -> sqlx::Result<Refusal> {
    let message = match round {
        None => format!("no round of task {} has been closed and published", task.task.name()),
        Some(name) => match Standing::of(pool, task, &name).await?.state {
            None => return Ok(rounds::unknown(&name)),
            Some(State::Open) => format!("round {name} is still open, so close it first"),
            Some(State::Abandoned) => {
                format!("round {name} was abandoned, and its status says why")
            }
            Some(_) => format!("round {name} is closing, and its status shows how far it has come"),
        },
    };
    Ok(Refusal::new(Reason::NotPublished, message))
}

/// Every replica reports the same figures, which are the database's.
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
        let (node, counts, ages) = (node.clone(), counts.clone(), ages.clone());
        async move {
            let states = sqlx::query_as(
                "SELECT every.state::text, count(id), coalesce($1 - min(changed_at), 0)
                 FROM unnest(enum_range(NULL::round_state)) AS every (state)
                 LEFT JOIN rounds r ON r.state = every.state AND NOT is_purged GROUP BY 1",
            );
            let states: Vec<(String, i64, i64)> =
                states.bind(node.clock.unix_seconds() as i64).fetch_all(&node.pool).await?;
            for (state, count, age) in states {
                counts.with_label_values(&[&state]).set(count);
                ages.with_label_values(&[&state]).set(age);
            }
            Ok(())
        }
    });
}

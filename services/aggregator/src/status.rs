//! Rounds and results, as their owner reads them.

use heli_api::proto::{GetResultResponse, Round, RoundState};
use heli_api::{Reason, Refusal};
use heli_service::Error;
use heli_task::{Name, RoundResult};
use sqlx::{FromRow, PgPool};

use crate::rounds::{self, State};
use crate::tasks::StoredTask;

const PAGE: i64 = 100;

/// The newest rounds, or only the one named, which must exist.
pub(crate) async fn list(
    pool: &PgPool,
    task: &StoredTask,
    only: Option<Name>,
    before: Option<Name>,
) -> Result<Vec<Round>, Error> {
    let rows: Vec<Status> = sqlx::query_as(
        "SELECT r.name, state, last_error, coalesce(roster, size) AS roster, coalesce(
             participants, (SELECT sum(participants) FROM partial_sums WHERE round = r.id), 0
         ) AS participants
         FROM rounds r JOIN tasks t ON t.id = task JOIN rosters USING (population)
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
    let round = |Status { name, state, participants, roster, last_error }| Round {
        name,
        state: RoundState::from(state).into(),
        participants,
        roster,
        needed: policy.required(roster).saturating_sub(participants),
        last_error: last_error.unwrap_or_default(),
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

    let (participants, dropouts) = (participants as u64, (roster - participants) as u64);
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
    Ok(GetResultResponse { round: name, participants, dropouts, totals, json })
}

async fn no_result(pool: &PgPool, task: &StoredTask, round: Option<Name>) -> sqlx::Result<Refusal> {
    let message = match round {
        None => format!("no round of task {} has been closed and published", task.task.name()),
        Some(name) => match rounds::find(pool, task, &name).await?.map(|round| round.state) {
            None => return Ok(rounds::unknown(&name)),
            Some(State::Open) => format!("round {name} is still open, so close it first"),
            Some(_) => format!("round {name} is closing, and its status shows how far it has come"),
        },
    };
    Ok(Refusal::new(Reason::NotPublished, message))
}

//! Rounds as their owner and the operator read them, with the counts of what was refused.

use std::collections::HashMap;

use heli_task::Name;
use sqlx::{FromRow, PgPool};

use super::rounds::State;
use super::tasks::StoredTask;

const PAGE: i64 = 100;

/// One round's status.
#[derive(FromRow)]
pub(crate) struct StatusRow {
    pub(crate) id: i64,
    /// The digest of its version of the task.
    pub(crate) digest: [u8; 32],
    pub(crate) name: String,
    pub(crate) state: State,
    #[sqlx(try_from = "i64")]
    pub(crate) participants: u64,
    #[sqlx(try_from = "i64")]
    pub(crate) roster: u64,
    pub(crate) last_error: Option<String>,
    #[sqlx(try_from = "i64")]
    pub(crate) closes_at: u64,
    /// Each outcome of a report that did not add to the round, with its count.
    pub(crate) counts: Vec<(String, i64)>,
    pub(crate) search_percent: Option<i32>,
    /// The first of the slots whose uploads of a vector failed their proofs.
    pub(crate) excluded_slots: Vec<i64>,
}

/// The rounds of all versions of a task, newest first: `only` one, or a page from `before` one.
pub(crate) async fn list(
    pool: &PgPool,
    task: &StoredTask,
    only: Option<&Name>,
    before: Option<&Name>,
) -> sqlx::Result<Vec<StatusRow>> {
    sqlx::query_as(
        "SELECT r.id, digest, r.name, state, last_error, coalesce(closes_at, 0) AS closes_at,
             CASE WHEN state = 'released' THEN search_percent END AS search_percent,
             coalesce(roster, roster_size(population, CASE WHEN closes_at IS NOT NULL THEN ends_at END)) AS roster,
             coalesce(participants, (SELECT sum(participants) FROM partial_sums WHERE round = r.id), 0) AS participants,
             ARRAY(SELECT (outcome, count) FROM round_counts WHERE round = r.id) AS counts,
             ARRAY(
                 SELECT slot FROM excluded_slots WHERE round = r.id
                 UNION SELECT slot FROM cohort_bars WHERE round = r.id ORDER BY slot LIMIT $4
             ) AS excluded_slots
         FROM rounds r JOIN tasks t ON t.id = task
         WHERE (population, t.name) = (SELECT population, name FROM tasks WHERE id = $1) AND ($2::text IS NULL OR r.name = $2)
             AND ($3::text IS NULL OR r.id < (SELECT min(round) FROM task_rounds WHERE task = $1 AND name = $3))
         ORDER BY r.id DESC LIMIT $4",
    )
    .bind(task.row)
    .bind(only.map(Name::as_str))
    .bind(before.map(Name::as_str))
    .bind(PAGE)
    .fetch_all(pool)
    .await
}

/// The rounds in one state that retention has not purged.
#[derive(FromRow)]
pub(crate) struct StateCount {
    pub(crate) state: String,
    pub(crate) rounds: i64,
    /// The most seconds for which one of them has been in the state.
    pub(crate) age: i64,
}

pub(crate) async fn count_by_state(pool: &PgPool, now: i64) -> sqlx::Result<Vec<StateCount>> {
    sqlx::query_as(
        "SELECT every.state::text, count(id) AS rounds, coalesce(max(abs($1 - changed_at)), 0) AS age
         FROM unnest(enum_range(NULL::round_state)) AS every (state)
         LEFT JOIN rounds r ON r.state = every.state AND NOT is_purged GROUP BY 1",
    )
    .bind(now)
    .fetch_all(pool)
    .await
}

/// How many reports had each outcome, by a task's row, a round's name and the outcome.
pub(crate) type OutcomeCounts = HashMap<(i32, Name, &'static str), i64>;

/// Adds to the rounds' counts. Those of a round that does not exist are dropped.
pub(crate) async fn add_counts(pool: &PgPool, counts: &OutcomeCounts) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO round_counts AS old (round, outcome, count)
         SELECT id, outcome, count FROM unnest($1, $2, $3, $4) AS new (task, name, outcome, count)
         JOIN rounds USING (task, name) ORDER BY id, outcome
         ON CONFLICT (round, outcome) DO UPDATE SET count = old.count + excluded.count",
    )
    .bind(Vec::from_iter(counts.keys().map(|(task, ..)| *task)))
    .bind(Vec::from_iter(counts.keys().map(|(_, round, _)| round.as_str())))
    .bind(Vec::from_iter(counts.keys().map(|(.., outcome)| *outcome)))
    .bind(Vec::from_iter(counts.values().copied()))
    .execute(pool)
    .await?;
    Ok(())
}

//! `CreateTask`: the checks that a task must pass in its population, and its storing.

use heli_api::proto::log_entry::Event;
use heli_api::{Quotas, Reason, Refusal, proto};
use heli_service::{Error, Node, Population, check_not_barred};
use heli_task::{Budget, CohortPlan, Definition, LatticePlan, Schedule, Task};
use sqlx::PgConnection;

use crate::audit::log;
use crate::store::tasks::StoredTask;
use crate::store::{self, clients};
use crate::tasks::Tasks;

const DAY: f64 = 86_400.0;

/// Stores a task. Creating the same task again is no error.
pub(crate) async fn create(
    node: &Node,
    tasks: &Tasks,
    population: &Population,
    task: &Task,
) -> Result<proto::Task, Error> {
    let pool = node.pool();
    // Read before the versions. Otherwise another call could store this very task between the two
    // reads, and it would pass for a different task of the same name.
    let newest = tasks.by_name(population, task.name(), None).await?;
    let versions = store::tasks::list(&pool, population.row, Some(task.name())).await?;
    if let Some(stored) = versions.iter().find(|stored| stored.digest == task.digest().0) {
        return Ok(stored.clone());
    }
    if let Some(first) = versions.first()
        && is_restated(task, first)?
    {
        return Ok(first.clone());
    }
    check_version(task, newest.as_deref())?;
    population.check_task_size(task)?;
    check_schedule(node, population, task).await?;
    check_roster(task, clients::roster_size(&pool, population.row, None).await?)?;

    let mut transaction = pool.begin().await?;
    let starts_at = match &newest {
        Some(newest) => take_over(&mut transaction, newest, node.clock.unix_seconds()).await?,
        None => 0,
    };
    if store::tasks::insert(&mut transaction, population.row, task, starts_at).await? {
        if task.definition().is_audited() {
            let entry = proto::LogEntry::new(task.digest(), Event::Created(proto::TaskEvent {}));
            log::append(&mut transaction, population.row, &[entry]).await?;
        }
        transaction.commit().await?;
    } else {
        transaction.rollback().await?;
    }
    // Another call may have got there first, with this task or another.
    let mut versions =
        store::tasks::list(&pool, population.row, Some(task.name())).await?.into_iter();
    let stored = versions.find(|stored| stored.digest == task.digest().0);
    Ok(stored.ok_or_else(|| name_taken(task, task.definition().version()))?)
}

/// Whether `stored` is of edition 1, and was made from the same file as `task`.
///
/// An upgrade gives that file another digest, and must not turn creating it again into an error.
fn is_restated(task: &Task, stored: &proto::Task) -> Result<bool, Error> {
    let stored = Definition::from_stored(&stored.definition).map_err(Error::corrupt("task"))?;
    Ok(stored.edition().is_v1() && task.definition().restates(&stored))
}

/// Refuses a task that is neither the first of its name, nor fit to follow the `newest` of that name.
fn check_version(task: &Task, newest: Option<&StoredTask>) -> Result<(), Refusal> {
    let version = task.definition().version();
    let last = newest.map_or(0, |newest| newest.definition().version());
    if version <= last {
        return Err(name_taken(task, last));
    }
    let problem = if version - last > 1 {
        format!("the next version of task {} is {}, and not {version}", task.name(), last + 1)
    } else if newest.is_some_and(|newest| !can_follow(task.definition(), newest.definition())) {
        "a new version must have the same `schedule`, and both must have [[metrics]]".to_owned()
    } else {
        return Ok(());
    };
    Err(Refusal::new(Reason::InvalidTask, problem))
}

/// The two must name their rounds alike, so that one history can have both.
///
/// A file with a `version` has metrics, or it would not have been read.
fn can_follow(new: &Definition, old: &Definition) -> bool {
    old.metrics().is_ok() && new.schedule().period() == old.schedule().period()
}

fn name_taken(task: &Task, last_version: u16) -> Refusal {
    let name = task.name();
    let next = u32::from(last_version) + 1;
    let message = format!(
        "a different task is named {name}; tasks never change, so pick a new name, \
         or follow it with `version = {next}` at the top of the file"
    );
    Refusal::new(Reason::NameTaken, message)
}

/// Ends the time of the version `old`, and returns the start of the next version's first round.
///
/// A scheduled task changes between two rounds, so that no round's reports are split.
async fn take_over(db: &mut PgConnection, old: &StoredTask, now: u64) -> Result<u64, Error> {
    let handover = store::tasks::handover(db, old).await?;
    let starts_at = match (old.definition().schedule().period(), handover.open_round) {
        (Some(period), _) => (now + 1).next_multiple_of(period).max(handover.busy_until),
        (None, None) => 0,
        (None, Some(round)) => {
            let message = format!(
                "round {round} is still open; close or abandon it, and then create the new version"
            );
            return Err(Refusal::new(Reason::InvalidTask, message).into());
        }
    };
    store::tasks::supersede(db, old, starts_at).await?;
    Ok(starts_at)
}

/// Refuses a task of which no round could close, because the roster needs more than `max_clients`.
fn check_roster(task: &Task, roster: u64) -> Result<(), Refusal> {
    let required = task.definition().policy().required(roster);
    if required > task.definition().max_clients() {
        let message = format!(
            "no round could close: a roster of {roster} needs {required} participants, which is past max_clients"
        );
        return Err(Refusal::new(Reason::InvalidTask, message));
    }
    if let Ok(plan) = task.definition().plan::<CohortPlan>()
        && plan.least_members(roster) > plan.max_members
    {
        let message = format!(
            "no round could close: a roster of {roster} needs {required} participants, \
             and this scheme's cohorts have at most {}; raise max_dropout",
            plan.max_members
        );
        return Err(Refusal::new(Reason::InvalidTask, message));
    }
    Ok(())
}

/// Each round is a table here and a release at the decryptor, so schedules share a quota.
/// They also share each device's budget.
async fn check_schedule(node: &Node, population: &Population, task: &Task) -> Result<(), Error> {
    if task.definition().pace().is_none() {
        let any_round =
            task.definition().schedule().window(task.name()).map_err(Error::corrupt("schedule"))?;
        return Ok(check_not_barred(&any_round, population.barred_at)?);
    }
    let mut live = vec![task.definition().clone()];
    for other in store::tasks::list(&node.pool(), population.row, None).await? {
        if !other.ended && other.superseded_at.is_none() && other.name != task.name().as_str() {
            live.push(Definition::from_stored(&other.definition).map_err(Error::corrupt("task"))?);
        }
    }
    live.retain(|task| task.pace().is_some());
    if let Some(budget) = &population.descriptor.budget {
        check_budget(budget, &live)?;
    }
    let rounds: f64 =
        live.iter().map(|task| rounds_per_day(task.schedule()) * release_count(task)).sum();
    let quota = population.quotas.releases_per_day;
    if rounds > quota.into() {
        let message = format!(
            "the population's schedules would need {rounds:.0} releases a day, and its quota is {quota}"
        );
        return Err(Refusal::new(Reason::QuotaExceeded, message).into());
    }
    Ok(())
}

/// Refuses scheduled tasks that a device could not all answer.
fn check_budget(budget: &Budget, tasks: &[Definition]) -> Result<(), Refusal> {
    let cost = tasks.iter().map(|task| task.cost_in(budget)).sum();
    if budget.allows(cost) {
        return Ok(());
    }
    let names = Vec::from_iter(tasks.iter().map(|task| task.name().as_str())).join(", ");
    let message = format!(
        "the tasks {names:.300} would together take epsilon = {:.2}, and a device's budget is {budget}; \
         lower this task's `epsilon`, or end another task",
        budget.epsilon_of(cost)
    );
    Err(Refusal::new(Reason::OverBudget, message))
}

/// How many releases one of the task's counts as at a decryptor.
fn release_count(task: &Definition) -> f64 {
    let of_metrics = task.metrics().map(|plan| plan.circuit().release_len());
    let of_vector = task.plan::<LatticePlan>().map(|plan| plan.parameters.release_len());
    let bytes = of_metrics.or(of_vector).unwrap_or(0);
    (1 + bytes / Quotas::RELEASE_BYTES) as f64
}

fn rounds_per_day(schedule: Schedule) -> f64 {
    match schedule {
        Schedule::Manual { .. } => 0.0,
        Schedule::Every { period, late: 0, .. } => DAY / period as f64,
        // Its late part is a round too.
        Schedule::Every { period, .. } => 2.0 * DAY / period as f64,
    }
}

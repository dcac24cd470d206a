//! What a task takes of a device's budget, in words.

use heli_task::{Budget, Cost, Definition, StreamPlan, counted};

/// The most rounds of a manual task that are counted.
const MOST_ROUNDS: u64 = 1000;

/// Describes a task that fits `budget`.
pub fn share_of_budget(task: &Definition, budget: &Budget) -> String {
    let epsilon = budget.epsilon_of(task.cost_in(budget));
    let round = if task.plan::<StreamPlan>().is_ok() { "window" } else { "round" };
    let taken = match task.pace() {
        _ if task.is_once() => {
            format!(
                "A device answers it once, which takes epsilon = {epsilon:.2}. \
                 So each round needs {} devices that have not answered, or their answers are lost",
                task.policy().min_participants
            )
        }
        Some(_) => format!(
            "Its {} in {} take epsilon = {epsilon:.2}",
            counted(task.rounds_in(budget), round),
            budget.period
        ),
        None => format!("One {round} takes epsilon = {epsilon:.2}"),
    };
    let fits = |count: &u64| budget.allows(Cost::of(task.policy()).times(*count));
    let rounds = (1..=MOST_ROUNDS).take_while(fits).count() as u64;
    let is_manual = task.schedule().period().is_none();
    let shortfall = match task.policy().rounds {
        Some(run) if is_manual && !fits(&run.get().into()) => {
            format!(" So its {run} rounds take a device more than one period.")
        }
        _ => String::new(),
    };
    format!(
        "A device's budget is {budget}, for all tasks together.\n{taken}. The budget holds {}{} like this task's.{shortfall}",
        if rounds == MOST_ROUNDS { "at least " } else { "" },
        counted(rounds, round)
    )
}

/// Says whether an app that has shipped without the task will answer it.
pub fn who_answers(task: &Definition) -> String {
    match task.check_fetchable() {
        Ok(()) => "An app that offers its columns answers it with no new release.".into(),
        Err(obstacle) => format!("Only an app that pins it can answer it, because {obstacle}."),
    }
}

/// The epsilon that a device spends in the budget's period, if it reports in every round of the scheduled `tasks`.
pub fn epsilon_of_scheduled(tasks: &[Definition], budget: &Budget) -> f64 {
    let scheduled = tasks.iter().filter(|task| task.pace().is_some());
    budget.epsilon_of(scheduled.map(|task| task.cost_in(budget)).sum())
}

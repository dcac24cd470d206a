//! Holds a device's reports to its population's budget, and to each task's `once`.

use heli_task::{Cost, Task};

use super::Device;
use crate::{Error, ReportId, Spent};

impl Device {
    /// What the device has spent of its budget, if it has one. `now` is in seconds since 1970.
    pub fn spent(&self, now: u64) -> Option<Spent> {
        let budget = self.config.population.budget?;
        Some(Spent {
            epsilon: self.spending.epsilon_spent(&budget, now),
            budget_epsilon: budget.epsilon.into(),
            delta: budget.delta.into(),
            period: std::time::Duration::from_secs(budget.period.0),
        })
    }

    /// Takes a time that every decryptor has signed.
    pub(crate) fn learn_time(&mut self, signed_time: u64, now: u64) {
        if let Some(budget) = &self.config.population.budget {
            self.spending.learn_time(budget, signed_time, now);
        }
    }

    /// Whether it has answered `task`, or an earlier version of it, for the one time that it may.
    pub(super) fn has_answered_once(&self, task: &Task) -> bool {
        let is_named = |name: &String| name == task.name().as_str();
        task.definition().is_once() && self.answered_once.iter().any(is_named)
    }

    /// Whether the device has yet to report to a round. It fails if the device cannot do that now.
    pub(super) fn is_due(&self, task: &Task, id: &ReportId, now: u64) -> Result<bool, Error> {
        self.registered_keys()?;
        if self.has_reported(id)? || self.has_answered_once(task) {
            return Ok(false);
        }
        self.log.check_room(id)?;
        self.check_budget(task, now)?;
        Ok(true)
    }

    /// Refuses a report to `task` that does not fit in the budget at `now`.
    pub(super) fn check_budget(&self, task: &Task, now: u64) -> Result<(), Error> {
        let cost = Cost::of(task.definition().policy());
        let budget = self.config.population.budget;
        let fits = budget.is_none_or(|budget| self.spending.has_room(&budget, cost, now));
        if fits { Ok(()) } else { Err(Error::OverBudget) }
    }

    /// Refuses a round past those that the task's epsilon covers. An upload counts whatever its
    /// verdict was, because a dishonest aggregator can use one that it has refused.
    #[cfg(any(feature = "lattice", feature = "cohort"))]
    pub(super) fn check_rounds_left(&self, task: &Task) -> Result<(), Error> {
        use heli_api::{Reason, Refusal};

        match task.definition().policy().rounds {
            Some(rounds) if self.log.round_count(task.digest()) >= rounds.get().into() => {
                let message = format!(
                    "this device has reported to all {rounds} rounds that the task's epsilon covers"
                );
                Err(Error::refused(Refusal::new(Reason::NoRoundsLeft, message)))
            }
            _ => Ok(()),
        }
    }

    /// Accounts for a report that is about to be made. What it decides depends on no value.
    pub(super) fn reserve(&mut self, task: &Task, id: &ReportId, now: u64) -> Result<(), Error> {
        if let Some(budget) = &self.config.population.budget
            && !self.spending.reserve(budget, id, Cost::of(task.definition().policy()), now)
        {
            return Err(Error::OverBudget);
        }
        if task.definition().is_once() {
            self.answered_once.push(task.name().to_string());
        }
        Ok(())
    }

    /// Pays for a saved report unless that has been done, and returns whether it may be sent.
    pub(crate) fn pay(&mut self, id: &ReportId) -> bool {
        self.config.population.budget.is_none_or(|budget| self.spending.pay(&budget, id))
    }
}

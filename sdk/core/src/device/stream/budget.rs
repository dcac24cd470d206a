//! Holds a stream to the device's budget. A window with readings costs what one report would.

use heli_task::{StreamPlan, Task};

use super::idle::Run;
use super::{current, stream_task};
use crate::{Device, Error, ReportId};

impl Device {
    /// Sets the cost of a run's window aside, unless that has been done.
    pub(super) fn reserve_window(
        &mut self,
        task: &Task,
        plan: &StreamPlan,
        run: &Run,
        now: u64,
    ) -> Result<(), Error> {
        let window = run.start / plan.window;
        if current(&mut self.streams, task)?.charged_window == Some(window) {
            return Ok(());
        }
        // A window of a clock counts on its own day, however late its readings are handed over.
        let when = if plan.tick.is_some() { plan.times(window).starts_at } else { now };
        self.reserve(task, &window_id(task, window), when)?;
        current(&mut self.streams, task)?.charged_window = Some(window);
        Ok(())
    }

    /// Whether any saved reading of the task still has to be paid for.
    pub(crate) fn owes_for_readings(&self, task: &str) -> Result<bool, Error> {
        Ok(self.spending.owes(stream_task(&self.config, task)?.0.digest()))
    }

    /// Pays for the window of the next call, and returns whether that call may be sent.
    pub(crate) fn pay_for_readings(&mut self, name: &str) -> Result<bool, Error> {
        let (task, plan) = stream_task(&self.config, name)?;
        let Some((_, _, last)) = self.next_call(task, plan) else { return Ok(true) };
        let id = window_id(task, last / plan.window);
        Ok(self.pay(&id))
    }
}

fn window_id(task: &Task, window: u64) -> ReportId {
    ReportId {
        task: task.digest(),
        round: window.to_string().parse().expect("digits are a valid name"),
    }
}

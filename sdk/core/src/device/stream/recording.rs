//! Adds up amounts on the device, and makes them readings once their ticks have ended.
//!
//! A device that sends when something happens shows when that was. One that records it, and sends by
//! the clock, makes the same calls whatever happens.

use heli_stream::Tick;
use heli_task::{StreamPlan, Task};
use rand_core::CryptoRngCore;

use super::{current, idle, stream_task};
use crate::{Device, Error};

/// The most windows and ticks that one call catches up on. It passes over older ones, whatever is in them.
const MAX_WINDOWS: u64 = 1000;
const MAX_TICKS: u64 = 100_000;

impl Device {
    /// Adds `amount` to the reading of the tick that `now` is in. The reading stops at the task's `max`.
    pub fn record_reading(&mut self, name: &str, amount: u64, now: u64) -> Result<(), Error> {
        let tick = self.current_tick(name, now)?;
        let (task, plan) = stream_task(&self.config, name)?;
        let stream = current(&mut self.streams, task)?;
        stream.check_clock(plan, tick)?;
        stream.is_recording = true;
        // The amount belongs to a window that the stream sits out.
        if stream.awaits_first_window(plan, tick) {
            return Ok(());
        }
        // A tick that is used cannot change, so the amount goes with the next.
        let tick = tick.max(stream.next_tick);
        plan.check_reading(tick, 0)?;
        let mut recorded = stream.recorded_readings();
        let reading = recorded.entry(tick).or_default();
        *reading = reading.saturating_add(amount).min(plan.max);
        stream.set_recorded(recorded);
        Ok(())
    }

    /// Encrypts a reading for each tick that has ended by `now`: what was recorded in it, or zero.
    ///
    /// It returns how many ticks it has passed over, as too old or as over the budget.
    pub fn end_ticks(
        &mut self,
        name: &str,
        now: u64,
        rng: &mut impl CryptoRngCore,
    ) -> Result<usize, Error> {
        let tick = self.current_tick(name, now)?;
        let config = self.config.clone();
        let (task, plan) = stream_task(&config, name)?;
        self.encrypt_before(task, plan, tick, now, rng)
    }

    /// Encrypts a reading for each unused tick before `end`, and returns how many it has passed over.
    pub(super) fn encrypt_before(
        &mut self,
        task: &Task,
        plan: &StreamPlan,
        end: Tick,
        now: u64,
        rng: &mut impl CryptoRngCore,
    ) -> Result<usize, Error> {
        let stream = current(&mut self.streams, task)?;
        stream.is_recording = true;
        if end <= stream.next_tick {
            return Ok(0);
        }
        // Which ticks are sent follows from the clock alone.
        let windows = MAX_WINDOWS.min(MAX_TICKS / plan.window);
        let first = stream.next_tick.max((end / plan.window).saturating_sub(windows) * plan.window);
        let mut skipped = (first - stream.next_tick) as usize;
        let mut ended = stream.recorded_readings().split_off(&first);
        stream.set_recorded(ended.split_off(&end));
        ended.entry(end - 1).or_default();
        for run in idle::runs(first, &Vec::from_iter(ended), plan.window, windows) {
            match self.reserve_window(task, plan, &run, now) {
                // To wait with only the windows that have amounts would show which those are.
                Err(Error::OverBudget) => skipped += run.values.len(),
                reserved => reserved.and_then(|()| self.encrypt_run(task, plan, &run, rng))?,
            }
        }
        current(&mut self.streams, task)?.next_tick = end;
        Ok(skipped)
    }
}

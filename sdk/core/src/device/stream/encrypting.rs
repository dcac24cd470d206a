//! Turns a device's readings into the ciphertexts that it saves.

use heli_api::streams::encode_reading;
use heli_stream::Tick;
use heli_task::{StreamPlan, Task};
use rand_core::CryptoRngCore;

use super::idle::{self, Run};
use super::{current, stream_task, unfit};
use crate::{Device, Error};

/// After a longer silence, the windows in between stay empty. The device's absence has shown anyway.
const MAX_IDLE_WINDOWS: u64 = 7;

impl Device {
    /// Encrypts each reading whose tick is after the last, and returns how many others there were.
    ///
    /// The ticks that it passes over, after the device's first reading, read zero.
    pub fn add_readings(
        &mut self,
        task: &str,
        readings: &mut [(Tick, u64)],
        now: u64,
        rng: &mut impl CryptoRngCore,
    ) -> Result<usize, Error> {
        let config = self.config.clone();
        let (task, plan) = stream_task(&config, task)?;
        readings.iter().try_for_each(|(tick, value)| plan.check_reading(*tick, *value))?;
        readings.sort_by_key(|(tick, _)| *tick);
        let stream = current(&mut self.streams, task)?;
        let Some(&(last, _)) = readings.last() else { return Ok(0) };
        if let Some(current) = plan.tick_at(now) {
            if last > current {
                return Err(unfit("a tick has not begun by this device's clock"));
            }
            stream.check_clock(plan, current)?;
        }
        if !stream.recorded.is_empty() {
            return Err(unfit(
                "this device has recorded amounts for the task, which `send_ticks` sends",
            ));
        }

        let mut fresh = readings.to_vec();
        fresh.retain(|(tick, _)| *tick >= stream.next_tick);
        fresh.dedup_by_key(|(tick, _)| *tick);
        let Some(&(first, _)) = fresh.first() else { return Ok(readings.len()) };
        // An app that was reinstalled knows nothing of earlier ticks, which may have readings.
        let next = if stream.has_read() { stream.next_tick } else { first };
        for run in idle::runs(next, &fresh, plan.window, MAX_IDLE_WINDOWS) {
            // With no clock, an idle window would take the budget that the readings after it need.
            let is_idle = run.given == 0;
            let is_new_window = run.start.is_multiple_of(plan.window);
            if is_idle && is_new_window && plan.tick.is_none() && config.population.budget.is_some()
            {
                continue;
            }
            match self.reserve_window(task, plan, &run, now) {
                Err(Error::OverBudget) if is_idle => continue,
                reserved => reserved?,
            }
            self.encrypt_run(task, plan, &run, rng)?;
        }
        Ok(readings.len() - fresh.len())
    }

    /// Encrypts a run with the task's current stream, and uses up its ticks.
    pub(super) fn encrypt_run(
        &mut self,
        task: &Task,
        plan: &StreamPlan,
        run: &Run,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(), Error> {
        let stream = current(&mut self.streams, task)?;
        let writer = stream.secret(plan)?.writer();
        stream.next_tick = run.ticks().end;
        stream.is_paused = false;
        if plan.function.has_proofs() {
            let proved = writer.prove(run.start, &run.values, plan.max_weighted(), rng);
            stream.proved.push(proved.encode());
            return Ok(());
        }
        for (tick, value) in run.ticks().zip(&run.values) {
            encode_reading(writer.encrypt(tick, *value), &mut stream.pending);
        }
        Ok(())
    }

    /// The tick that `now` is in, for a task that has a `tick`.
    pub fn current_tick(&self, task: &str, now: u64) -> Result<Tick, Error> {
        let tick = stream_task(&self.config, task)?.1.tick_at(now);
        tick.ok_or_else(|| unfit("the task has no `tick`, so each reading needs its tick's number"))
    }

    /// The lowest tick that the device can still use, if it has started the task's stream.
    pub fn next_tick(&mut self, task: &str) -> Result<Option<Tick>, Error> {
        let (task, _) = stream_task(&self.config, task)?;
        Ok(current(&mut self.streams, task).ok().map(|stream| stream.next_tick))
    }
}

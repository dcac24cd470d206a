//! Turns a device's readings into the ciphertexts that it saves.

use heli_api::streams::encode_reading;
use heli_stream::Tick;

use super::{current, stream_task, unfit};
use crate::{Device, Error};

impl Device {
    /// Encrypts each reading whose tick is after the last, and returns how many others there were.
    pub fn add_readings(
        &mut self,
        task: &str,
        readings: &mut [(Tick, u64)],
        now: u64,
    ) -> Result<usize, Error> {
        let (task, plan) = stream_task(&self.config, task)?;
        readings.iter().try_for_each(|(tick, value)| plan.check_reading(*tick, *value))?;
        readings.sort_by_key(|(tick, _)| *tick);
        if readings
            .last()
            .zip(plan.tick_at(now))
            .is_some_and(|((last, _), current)| *last > current)
        {
            return Err(unfit("a tick has not begun by this device's clock"));
        }
        let stream = current(&mut self.streams, task)?;
        if !readings.is_empty()
            && plan.tick_at(now).is_some_and(|current| stream.next_tick > current + 1)
        {
            return Err(unfit(
                "this device's clock is behind a tick that it has used; wait for that tick, or start from new state",
            ));
        }
        let writer = stream.secret(plan)?.writer();
        let mut skipped = 0;
        for &mut (tick, value) in readings {
            if tick < stream.next_tick {
                skipped += 1;
                continue;
            }
            stream.next_tick = tick + 1;
            encode_reading(writer.encrypt(tick, value), &mut stream.pending);
        }
        Ok(skipped)
    }

    /// The tick that `now` is in, for a task that has a `tick`.
    pub fn current_tick(&self, task: &str, now: u64) -> Result<Tick, Error> {
        let tick = stream_task(&self.config, task)?.1.tick_at(now);
        tick.ok_or_else(|| unfit("the task has no `tick`, so each reading needs its tick's number"))
    }
}

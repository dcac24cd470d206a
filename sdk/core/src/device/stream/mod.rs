//! Reporting to a task with a `[stream]`.
//!
//! A device has one current stream in a task, which is the last in its list. An earlier one stays
//! only until its readings are delivered.

mod budget;
mod encrypting;
mod idle;
mod recording;
mod sending;
mod starting;

use std::collections::BTreeMap;

use heli_api::ClientConfig;
use heli_stream::{Secret, Tick};
use heli_task::{StreamPlan, Task, ValueError};

use super::task_named;
use crate::Error;
use crate::saved::Stream;

impl Stream {
    fn is_of(&self, task: &Task) -> bool {
        self.task == task.digest().0
    }

    fn secret(&self, plan: &StreamPlan) -> Result<Secret, Error> {
        // No task takes a weight of 0.
        let weight = u16::try_from(self.weight.unwrap_or(1)).unwrap_or(0);
        let points = Vec::from_iter(self.points.iter().map(|cell| (*cell, weight)));
        let secret =
            self.seed.first_chunk().and_then(|seed| Secret::new(plan.function, &points, seed));
        secret.ok_or_else(|| {
            Error::State(std::io::Error::other("a saved stream does not fit its task"))
        })
    }

    /// Refuses to go on in the tick `current` of the device's clock, if a later one is used.
    fn check_clock(&self, plan: &StreamPlan, current: Tick) -> Result<(), Error> {
        if self.next_tick <= current + 1 || self.awaits_first_window(plan, current) {
            return Ok(());
        }
        Err(unfit(
            "this device's clock is behind a tick that it has used; wait for that tick, or start from new state",
        ))
    }

    /// Whether it has got new keys, which it may use only from the window after the tick `current`.
    fn awaits_first_window(&self, plan: &StreamPlan, current: Tick) -> bool {
        let next_window = (current + 1).next_multiple_of(plan.window);
        self.is_paused && self.first_tick == next_window && self.next_tick == next_window
    }

    /// The amounts that it has recorded, by tick.
    fn recorded_readings(&self) -> BTreeMap<Tick, u64> {
        self.recorded.as_chunks().0.iter().map(|&[tick, reading]| (tick, reading)).collect()
    }

    fn set_recorded(&mut self, readings: BTreeMap<Tick, u64>) {
        self.recorded = readings.into_iter().flat_map(|(tick, reading)| [tick, reading]).collect();
    }

    /// Whether its next tick follows a reading, in this stream or in the one that it replaced.
    fn has_read(&self) -> bool {
        !self.is_paused && (self.follows_readings || self.next_tick > self.first_tick)
    }
}

fn stream_task<'a>(
    config: &'a ClientConfig,
    name: &str,
) -> Result<(&'a Task, &'a StreamPlan), Error> {
    let task = task_named(config, name)?;
    Ok((task, task.definition().plan().map_err(|_| unfit("the task has no [stream]"))?))
}

/// The stream that takes the device's next readings.
fn current<'a>(streams: &'a mut [Stream], task: &Task) -> Result<&'a mut Stream, Error> {
    streams.iter_mut().rfind(|stream| stream.is_of(task)).ok_or_else(|| {
        unfit("this device has not started the task's stream, or has lost that state")
    })
}

/// Drops the task's earlier streams that have nothing left to send.
fn drop_finished(streams: &mut Vec<Stream>, task: &Task) {
    let of_task = streams.iter().filter(|stream| stream.is_of(task));
    let newest = of_task.map(|stream| stream.generation).max();
    streams.retain(|stream| {
        !stream.is_of(task) || Some(stream.generation) == newest || stream.unsent() > 0
    });
}

fn unfit(problem: &str) -> Error {
    ValueError::Stream(problem.into()).into()
}

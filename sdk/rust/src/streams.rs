//! What a client can do in a task with a `[stream]`.

use heli_sdk_core::{Error, StreamSubmission};
use heli_task::Values;

use crate::Client;

impl Client {
    /// Gives each server its share of this device's attributes or policy.
    /// Call it at every start: once both servers have theirs, it sends nothing.
    ///
    /// Call it with other values when they change. Each reading counts under the values that the
    /// device had when it was given that reading.
    ///
    /// Readings can have ticks from `first_tick`, and the device is a dropout in any later window that
    /// it has none in. The default is the current tick, or 0 for a task that has no `tick`.
    pub async fn start_stream(
        &self,
        task: &str,
        values: &Values,
        first_tick: Option<u64>,
    ) -> Result<(), Error> {
        self.0.start_stream(task, values, first_tick).await
    }

    /// [Sends](Self::send_readings) one reading, for the tick that this device's clock is in.
    pub async fn send_reading(&self, task: &str, value: u64) -> Result<StreamSubmission, Error> {
        self.0.send_reading(task, value).await
    }

    /// Encrypts a value for each tick, and returns once the aggregator has committed them.
    ///
    /// A device uses a tick once, and never goes back: a reading that is not after its last is
    /// skipped. The ticks in between read zero. After [`Error::Deferred`] the readings are saved, and
    /// travel with the next.
    pub async fn send_readings(
        &self,
        task: &str,
        readings: impl IntoIterator<Item = (u64, u64)>,
    ) -> Result<StreamSubmission, Error> {
        let readings = readings.into_iter().collect();
        self.0.send_readings(task, readings).await
    }

    /// Adds `amount` to the reading of the tick that this device's clock is in, and sends nothing.
    ///
    /// It is for events, whose times a call to [`send_reading`](Self::send_reading) would show. A
    /// reading stops at the task's `max`.
    pub async fn record_reading(&self, task: &str, amount: u64) -> Result<(), Error> {
        self.0.record_reading(task, amount).await
    }

    /// Sends a reading for each tick that has ended: what was [recorded](Self::record_reading) in it, or zero.
    ///
    /// Call it from a timer, at least once in a window, and never because of an event.
    pub async fn send_ticks(&self, task: &str) -> Result<StreamSubmission, Error> {
        self.0.send_ticks(task).await
    }

    /// The lowest tick that this device can still use, or `None` if it has not started the task's stream.
    pub async fn next_tick(&self, task: &str) -> Result<Option<u64>, Error> {
        self.0.next_tick(task).await
    }
}

//! Hands out a stream's saved readings, oldest first, and records the verdicts on them.

use heli_api::limits::MAX_READINGS_PER_CALL;
use heli_api::proto::SubmitReadingsRequest;
use heli_api::streams::{READING_BYTES, StreamId, decode_reading, proved_ticks, readings_header};
use heli_api::{Reason, Refusal};
use heli_stream::Tick;
use heli_task::{StreamPlan, Task};
use rand_core::CryptoRngCore;

use super::{drop_finished, stream_task};
use crate::device::is_final;
use crate::saved::Stream;
use crate::{Device, Error};

impl Device {
    /// The oldest readings that have no verdict, and the last of their ticks.
    pub fn next_readings(
        &mut self,
        task: &str,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Option<(SubmitReadingsRequest, Tick)>, Error> {
        let (task, plan) = stream_task(&self.config, task)?;
        let keys = self.keys.as_ref().ok_or(Error::NotRegistered)?;
        let Some((generation, body, last)) = self.next_call(task, plan) else { return Ok(None) };
        let header = readings_header(task.digest(), StreamId::new(keys.slot, generation));
        let sealed_readings = header.seal(&keys.report_key, body, rng);
        Ok(Some((SubmitReadingsRequest { sealed_readings, generation }, last)))
    }

    /// Whether the next call would be of a stream whose keys the servers do not both have.
    pub(crate) fn lacks_keys_for_readings(&self, task: &str) -> Result<bool, Error> {
        let (task, _) = stream_task(&self.config, task)?;
        Ok(self.sender(task).is_some_and(|stream| !stream.is_started))
    }

    /// The task's oldest stream that has something to send.
    fn sender(&self, task: &Task) -> Option<&Stream> {
        self.streams.iter().find(|stream| stream.is_of(task) && stream.unsent() > 0)
    }

    /// The generation of the stream that sends next, the body of its call, and the last tick in that.
    pub(super) fn next_call(&self, task: &Task, plan: &StreamPlan) -> Option<(u32, &[u8], Tick)> {
        let stream = self.sender(task)?;
        if let Some(call) = stream.proved.first() {
            return Some((stream.generation, call, proved_ticks(call).end.saturating_sub(1)));
        }
        let pending = stream.pending.as_chunks::<READING_BYTES>().0;
        let mut oldest = &pending[..pending.len().min(MAX_READINGS_PER_CALL)];
        if self.config.population.budget.is_some() {
            // Each window is paid for by itself.
            let window = |reading: &[u8; READING_BYTES]| decode_reading(reading).tick / plan.window;
            let first = window(oldest.first()?);
            oldest = &oldest[..oldest.partition_point(|reading| window(reading) == first)];
        }
        Some((stream.generation, oldest.as_flattened(), decode_reading(oldest.last()?).tick))
    }

    /// Records the aggregator's verdict on the readings up to `last`. Their ticks stay used, whatever it is.
    pub fn settle_readings(
        &mut self,
        task: &str,
        last: Tick,
        verdict: Result<(), Refusal>,
    ) -> Result<(), Error> {
        let (task, _) = stream_task(&self.config, task)?;
        let reason = verdict.as_ref().err().map(|refusal| refusal.reason);
        let is_settled = reason.is_none_or(is_final);
        for stream in self.streams.iter_mut().filter(|stream| stream.is_of(task)) {
            // The stream has expired, or the aggregator was restored from before it started.
            stream.is_started &= reason != Some(Reason::NoStream);
            if is_settled {
                stream.forget_through(last);
            }
        }
        drop_finished(&mut self.streams, task);
        verdict.map_err(if is_settled { Error::refused } else { Error::deferred })
    }
}

impl Stream {
    /// Drops the saved readings up to the tick `last`.
    fn forget_through(&mut self, last: Tick) {
        let pending = self.pending.as_chunks().0;
        let sent = pending.partition_point(|reading| decode_reading(reading).tick <= last);
        self.pending.drain(..sent * READING_BYTES);
        self.proved.retain(|call| proved_ticks(call).start > last);
    }
}

//! Reporting to a task with a `[stream]`.

use ed25519_dalek::Signer;
use heli_api::limits::MAX_READINGS_PER_CALL;
use heli_api::proto::{StartStreamRequest, SubmitReadingsRequest};
use heli_api::streams::{READING_BYTES, decode_reading, encode_reading, readings_header};
use heli_api::{ClientConfig, Reason, Refusal, Role};
use heli_stream::{Secret, Tick};
use heli_task::{StreamPlan, Task, ValueError, Values};
use rand_core::CryptoRngCore;

use super::{Device, is_final, task_named};
use crate::Error;
use crate::saved::Stream;

impl Device {
    /// Fixes the device's attributes or policy for the task. `now` is in seconds since 1970.
    pub fn begin_stream(
        &mut self,
        task: &str,
        values: &Values,
        first_tick: Option<Tick>,
        now: u64,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(), Error> {
        let (task, plan) = stream_task(&self.config, task)?;
        let points = plan.points(values)?;
        let weight = plan.max_weight.and(Some(plan.weight(values)?.into()));
        let first_tick = first_tick.or(plan.tick_at(now)).unwrap_or(0);
        plan.check_reading(first_tick, 0)?;
        self.keys.as_ref().ok_or(Error::NotRegistered)?;
        match self.streams.iter().find(|stream| stream.task == task.digest().0) {
            Some(stream) if stream.points == points && stream.weight == weight => return Ok(()),
            Some(_) => {
                return Err(unfit(
                    "this device's stream has started with other values, which cannot change",
                ));
            }
            None => {}
        }
        let task = task.digest().0.into();
        let mut seed = vec![0; 16];
        rng.fill_bytes(&mut seed);
        self.streams.push(Stream {
            task,
            seed,
            points,
            first_tick,
            next_tick: first_tick,
            is_started: false,
            pending: Vec::new(),
            weight,
        });
        Ok(())
    }

    /// The requests that give their keys to the aggregator and to the decryptor, unless both have their keys.
    pub fn start_requests(&mut self, task: &str) -> Result<Option<[StartStreamRequest; 2]>, Error> {
        let (task, plan) = stream_task(&self.config, task)?;
        let slot = self.keys.as_ref().ok_or(Error::NotRegistered)?.slot;
        let stream = find(&mut self.streams, task)?;
        if stream.is_started {
            return Ok(None);
        }
        let keys = stream.secret(plan)?.keys();
        let population = &self.config.population;
        Ok(Some([(Role::Aggregator, &keys[0]), (Role::Decryptor, &keys[1])].map(|(role, key)| {
            let request = StartStreamRequest {
                population_id: population.id().0.into(),
                task_definition: task.definition().to_toml(),
                slot,
                first_tick: stream.first_tick,
                key: key.encode().to_vec(),
                ..StartStreamRequest::default()
            };
            let signature =
                self.device_key.sign(request.signed(&population.holder(role).signing_key).as_ref());
            StartStreamRequest { signature: signature.to_vec(), ..request }
        })))
    }

    /// Records how giving the keys fared: the last server's verdict, or the first refusal.
    pub fn settle_start(
        &mut self,
        task: &str,
        verdict: Result<(), (Role, Refusal)>,
    ) -> Result<(), Error> {
        match verdict {
            Ok(()) => {
                find(&mut self.streams, stream_task(&self.config, task)?.0)?.is_started = true
            }
            Err((Role::Aggregator, refusal)) if refusal.reason == Reason::NotEnrolled => {
                return Err(self.forget_enrolment());
            }
            Err((_, refusal)) => return Err(Error::of_refusal(refusal)),
        }
        Ok(())
    }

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
        let stream = find(&mut self.streams, task)?;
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

    /// The oldest readings that have no verdict, and the last of their ticks.
    pub fn next_readings(
        &mut self,
        task: &str,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Option<(SubmitReadingsRequest, Tick)>, Error> {
        let task = stream_task(&self.config, task)?.0;
        let keys = self.keys.as_ref().ok_or(Error::NotRegistered)?;
        let pending = find(&mut self.streams, task)?.pending.as_chunks::<READING_BYTES>().0;
        let oldest = &pending[..pending.len().min(MAX_READINGS_PER_CALL)];
        Ok(oldest.last().map(|last| {
            let sealed_readings = readings_header(task.digest(), keys.slot).seal(
                &keys.report_key,
                oldest.as_flattened(),
                rng,
            );
            (SubmitReadingsRequest { sealed_readings }, decode_reading(last).tick)
        }))
    }

    /// Records the aggregator's verdict on the readings up to `last`. Their ticks stay used, whatever it is.
    pub fn settle_readings(
        &mut self,
        task: &str,
        last: Tick,
        verdict: Result<(), Refusal>,
    ) -> Result<(), Error> {
        let stream = find(&mut self.streams, stream_task(&self.config, task)?.0)?;
        let reason = verdict.as_ref().err().map(|refusal| refusal.reason);
        // The aggregator was restored from before the stream started.
        stream.is_started &= reason != Some(Reason::NoStream);
        let is_settled = reason.is_none_or(is_final);
        if is_settled {
            let sent = stream
                .pending
                .as_chunks()
                .0
                .partition_point(|reading| decode_reading(reading).tick <= last);
            stream.pending.drain(..sent * READING_BYTES);
        }
        verdict.map_err(if is_settled { Error::refused } else { Error::deferred })
    }
}

impl Stream {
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
}

fn stream_task<'a>(
    config: &'a ClientConfig,
    name: &str,
) -> Result<(&'a Task, &'a StreamPlan), Error> {
    let task = task_named(config, name)?;
    Ok((task, task.definition().plan().map_err(|_| unfit("the task has no [stream]"))?))
}

fn find<'a>(streams: &'a mut [Stream], task: &Task) -> Result<&'a mut Stream, Error> {
    let stream = streams.iter_mut().find(|stream| stream.task == task.digest().0);
    stream.ok_or_else(|| {
        unfit("this device has not started the task's stream, or has lost that state")
    })
}

fn unfit(problem: &str) -> Error {
    ValueError::Stream(problem.into()).into()
}

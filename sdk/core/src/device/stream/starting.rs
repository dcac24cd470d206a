//! Starting a stream, and replacing it when the device's attributes change.

use ed25519_dalek::Signer;
use heli_api::proto::{RelayKeyRequest, StartStreamRequest};
use heli_api::streams::{relay_header, relay_key};
use heli_api::{Reason, Refusal, Role};
use heli_stream::Tick;
use heli_task::Values;
use prost::Message;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use super::{current, drop_finished, stream_task};
use crate::saved::Stream;
use crate::{Device, Error};

impl Device {
    /// Sets the attributes or the policy of the device's next readings. `now` is in seconds since 1970.
    ///
    /// If they differ from those of its stream, a new stream goes on from that one's next tick.
    pub fn begin_stream(
        &mut self,
        name: &str,
        values: &Values,
        first_tick: Option<Tick>,
        now: u64,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(), Error> {
        let config = self.config.clone();
        let (task, plan) = stream_task(&config, name)?;
        let mut stream = Stream::default();
        stream.task = task.digest().0.into();
        stream.points = plan.points(values)?;
        stream.weight = plan.max_weight.and(Some(plan.weight(values)?.into()));
        stream.first_tick = first_tick.or(plan.tick_at(now)).unwrap_or(0);
        plan.check_reading(stream.first_tick, 0)?;
        self.keys.as_ref().ok_or(Error::NotRegistered)?;

        if let Ok(old) = current(&mut self.streams, task) {
            if old.points == stream.points && old.weight == stream.weight {
                return Ok(());
            }
            // What it has recorded in ticks that have ended belongs to the old values.
            if let Some(tick) = plan.tick_at(now).filter(|_| old.is_recording) {
                self.encrypt_before(task, plan, tick, now, rng)?;
            }
            let old = current(&mut self.streams, task)?;
            stream.recorded = std::mem::take(&mut old.recorded);
            stream.charged_window = old.charged_window;
            stream.is_recording = old.is_recording;
            stream.is_paused = old.is_paused;
            stream.generation = old.generation + 1;
            stream.first_tick = old.next_tick;
            stream.follows_readings = old.has_read();
        }
        stream.next_tick = stream.first_tick;
        stream.seed = vec![0; 16];
        rng.fill_bytes(&mut stream.seed);
        self.streams.push(stream);
        drop_finished(&mut self.streams, task);
        Ok(())
    }

    /// The requests that give their keys to the aggregator and to the decryptor, for the task's oldest
    /// stream of which they lack one.
    pub fn start_requests(&mut self, task: &str) -> Result<Option<[StartStreamRequest; 2]>, Error> {
        let (task, plan) = stream_task(&self.config, task)?;
        let slot = self.keys.as_ref().ok_or(Error::NotRegistered)?.slot;
        current(&mut self.streams, task)?;
        let is_waiting = |stream: &&Stream| stream.is_of(task) && !stream.is_started;
        let Some(stream) = self.streams.iter().find(is_waiting) else { return Ok(None) };
        let keys = stream.secret(plan)?.keys();
        let population = &self.config.population;
        Ok(Some([(Role::Aggregator, &keys[0]), (Role::Decryptor, &keys[1])].map(|(role, key)| {
            let request = StartStreamRequest {
                population_id: population.id().0.into(),
                task_definition: task.definition().to_toml(),
                slot,
                generation: stream.generation,
                first_tick: stream.first_tick,
                key: key.encode().to_vec(),
                ..StartStreamRequest::default()
            };
            let signature =
                self.device_key.sign(request.signed(&population.holder(role).signing_key).as_ref());
            StartStreamRequest { signature: signature.to_vec(), ..request }
        })))
    }

    /// Wraps the decryptor's `request`, so that the aggregator can pass it on and not read its key.
    pub(crate) fn relayed(
        &self,
        task: &str,
        mut request: StartStreamRequest,
        rng: &mut impl CryptoRngCore,
    ) -> Result<RelayKeyRequest, Error> {
        let (task, _) = stream_task(&self.config, task)?;
        let (keys, seed) =
            self.keys.as_ref().zip(self.seeds.first()).ok_or(Error::NotRegistered)?;
        let header = relay_header(task.digest(), keys.slot);
        let key = Zeroizing::new(std::mem::take(&mut request.key));
        request.sealed_key = header.seal(&relay_key(&seed.0), &key, rng);
        Ok(RelayKeyRequest {
            sealed_request: header.seal(&keys.report_key, &request.encode_to_vec(), rng),
        })
    }

    /// Records how giving one stream's keys fared: the last server's verdict, or the first refusal.
    pub fn settle_start(
        &mut self,
        task: &str,
        generation: u32,
        verdict: Result<(), (Role, Refusal)>,
    ) -> Result<(), Error> {
        match verdict {
            Ok(()) => {
                let (task, _) = stream_task(&self.config, task)?;
                for stream in self.streams.iter_mut().filter(|stream| stream.is_of(task)) {
                    stream.is_started |= stream.generation == generation;
                }
                Ok(())
            }
            Err((Role::Aggregator, refusal)) if refusal.reason == Reason::NotEnrolled => {
                Err(self.forget_enrolment())
            }
            Err((_, refusal)) => Err(Error::of_refusal(refusal)),
        }
    }
}

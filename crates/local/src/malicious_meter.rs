//! A device that tries to spoil the totals of a task with a `[stream]`.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Context;
use heli_api::proto::{StartStreamRequest, SubmitReadingsRequest};
use heli_api::streams::{StreamId, encode_reading, readings_header};
use heli_api::{ClientConfig, Refusal, call};
use heli_sdk_core::Device;
use heli_stream::{Secret, Tick};
use heli_task::{StreamPlan, Task, Values};
use rand::rngs::{OsRng, StdRng};
use rand::{Rng, RngCore, SeedableRng};

use crate::MaliciousClient;

/// A way to cheat in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamForgery {
    /// Readings far above the task's `max`, proved as an honest device would prove them.
    Oversized,
    /// A true proof beside ciphertexts that decrypt to junk.
    Junk,
    /// Keys for the two servers that are not a pair.
    MismatchedKeys,
    /// Readings with a wrong tag.
    WrongTag,
}

impl StreamForgery {
    /// Every forgery.
    pub const ALL: [Self; 4] = [Self::Oversized, Self::Junk, Self::MismatchedKeys, Self::WrongTag];
}

/// A device that has started a stream, and sends whatever it is told to.
pub struct MaliciousMeter {
    /// The client that it is.
    pub client: MaliciousClient,
    task: Task,
    forgery: Option<StreamForgery>,
    /// What it encrypts with.
    secret: Secret,
}

impl MaliciousMeter {
    /// Starts the stream of a `client` that has joined with `config`. With no forgery, it is honest.
    pub async fn start(
        client: MaliciousClient,
        config: &ClientConfig,
        task: &Task,
        (values, first_tick): (&Values, Tick),
        forgery: Option<StreamForgery>,
    ) -> anyhow::Result<Self> {
        let plan: &StreamPlan = task.definition().plan()?;
        let requests = |rng: &StdRng| -> anyhow::Result<_> {
            let mut device = Device::restore(Arc::new(config.clone()), &client.state)?;
            device.begin_stream(
                task.name().as_str(),
                values,
                Some(first_tick),
                0,
                &mut rng.clone(),
            )?;
            device.start_requests(task.name().as_str())?.context("the stream is new")
        };
        let mut rng = StdRng::from_seed(OsRng.r#gen());
        let [for_aggregator, mut for_decryptor] = requests(&rng)?;
        // The device took its stream's seed from the start of the generator.
        let mut seed = [0; 16];
        rng.fill_bytes(&mut seed);
        if forgery == Some(StreamForgery::MismatchedKeys) {
            [_, for_decryptor] = requests(&rng)?;
        }

        let endorsement = Some(call(client.aggregator.clone(), for_aggregator).await?);
        let endorsed = StartStreamRequest { endorsement, ..for_decryptor };
        let verdict = call(config.decryptors[0].channel()?, endorsed).await;
        // It sends its readings whatever the decryptor says.
        if forgery != Some(StreamForgery::MismatchedKeys) {
            verdict?;
        }

        let mut cell = plan.points(values)?[0];
        if forgery == Some(StreamForgery::Junk) {
            // Another cell's pads keep the tags right. If there is no other cell, the tags fail too.
            cell = u32::from(cell == 0);
        }
        let secret = Secret::new(plan.function, &[(cell, 1)], &seed)
            .or_else(|| Secret::new(plan.function, &[(0, 1)], &rng.r#gen()))
            .context("every task has a first cell")?;
        Ok(Self { client, task: task.clone(), forgery, secret })
    }

    /// Sends `value` for each of `ticks` in one call, which in a checked task must be within one window.
    pub async fn send(&self, ticks: Range<Tick>, value: u64) -> Result<(), Refusal> {
        let plan: &StreamPlan = self.task.definition().plan()?;
        if !plan.function.has_proofs() {
            return self.send_plain(ticks, value).await;
        }
        let is_oversized = self.forgery == Some(StreamForgery::Oversized);
        let value = if is_oversized { 1000 * plan.max_weighted() } else { value };
        let values = vec![value; ticks.clone().count()];
        let mut proved =
            self.secret.writer().prove(ticks.start, &values, plan.max_weighted(), &mut OsRng);
        if self.forgery == Some(StreamForgery::WrongTag) {
            // Only the sum of a stream's tags is checked, so errors of both signs could cancel.
            proved.readings.tag += 1;
        }
        self.submit(&proved.encode()).await
    }

    /// Sends `value` for each of `ticks` with no proof, and nothing for the ticks in between.
    pub async fn send_plain(
        &self,
        ticks: impl Iterator<Item = Tick>,
        value: u64,
    ) -> Result<(), Refusal> {
        let writer = self.secret.writer();
        let mut body = Vec::new();
        ticks.for_each(|tick| encode_reading(writer.encrypt(tick, value), &mut body));
        self.submit(&body).await
    }

    async fn submit(&self, body: &[u8]) -> Result<(), Refusal> {
        let keys = &self.client.keys;
        let header = readings_header(self.task.digest(), StreamId::new(keys.slot, 0));
        let sealed_readings = header.seal(&keys.report_key, body, &mut OsRng);
        let request = SubmitReadingsRequest { sealed_readings, generation: 0 };
        call(self.client.aggregator.clone(), request).await.map(drop)
    }
}

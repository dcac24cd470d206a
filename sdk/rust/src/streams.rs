//! What a client can do in a task with a `[stream]`.

use heli_api::proto::{StartStreamRequest, StartStreamResponse};
use heli_api::{Reason, Refusal, Role};
use heli_sdk_core::{Device, Error, StreamSubmission, stream_submission};
use heli_task::Values;
use rand::rngs::OsRng;

use crate::Client;
use crate::client::unix_seconds;
use crate::retry::retry;

impl Client {
    /// Gives each server its share of this device's attributes or policy, which can never change.
    /// Call it at every start: once both servers have theirs, it sends nothing.
    ///
    /// Readings can have ticks from `first_tick`, and the device is a dropout in any later window that
    /// it has none in. The default is the current tick, or 0 for a task that has no `tick`.
    pub async fn start_stream(
        &self,
        task: &str,
        values: &Values,
        first_tick: Option<u64>,
    ) -> Result<(), Error> {
        let values = values.clone();
        self.in_stream(task, move |device, task| {
            device.begin_stream(task, &values, first_tick, unix_seconds(), &mut OsRng)
        })
        .await?;
        self.give_keys(task).await
    }

    /// Like [`send_readings`](Self::send_readings), for the tick that this device's clock is in.
    pub async fn send_reading(&self, task: &str, value: u64) -> Result<StreamSubmission, Error> {
        let tick =
            self.in_stream(task, |device, task| device.current_tick(task, unix_seconds())).await?;
        self.send_readings(task, [(tick, value)]).await
    }

    /// Encrypts a value for each tick, and returns once the aggregator has committed them.
    ///
    /// A device uses a tick once, and never goes back: a reading that is not after its last is
    /// skipped. After [`Error::Deferred`] the readings are saved, and travel with the next.
    pub async fn send_readings(
        &self,
        task: &str,
        readings: impl IntoIterator<Item = (u64, u64)>,
    ) -> Result<StreamSubmission, Error> {
        let mut readings = Vec::from_iter(readings);
        let skipped = self
            .in_stream(task, move |device, task| {
                device.add_readings(task, &mut readings, unix_seconds())
            })
            .await?;
        let late = match self.deliver(task).await {
            Err(Error::Deferred { reason, .. }) if reason == Reason::NoStream.name() => {
                self.deliver(task).await
            }
            outcome => outcome,
        };
        Ok(stream_submission(skipped, late?))
    }

    /// Returns how many readings still have no verdict.
    pub(crate) async fn flush_streams(&self) -> Result<usize, Error> {
        let unsent = || self.store.update(|device| Ok(Vec::from_iter(device.unsent_readings())));
        for (task, _) in unsent().await? {
            match self.send_readings(&task, []).await {
                Ok(_) | Err(Error::Refused { .. } | Error::Deferred { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(unsent().await?.iter().map(|(_, readings)| readings).sum())
    }

    /// Sends the saved readings, and returns how many came too late.
    async fn deliver(&self, task: &str) -> Result<usize, Error> {
        self.give_keys(task).await?;
        let mut late = 0;
        while let Some((request, last)) =
            self.in_stream(task, |device, task| device.next_readings(task, &mut OsRng)).await?
        {
            let submit = || async {
                Ok(self.readings.clone().submit_readings(request.clone()).await?.into_inner())
            };
            let verdict =
                retry(self.patience, submit).await.map(|response| late += response.late as usize);
            self.in_stream(task, move |device, task| device.settle_readings(task, last, verdict))
                .await?;
        }
        Ok(late)
    }

    async fn give_keys(&self, task: &str) -> Result<(), Error> {
        let Some([first, second]) = self.in_stream(task, Device::start_requests).await? else {
            return Ok(());
        };
        let give = async {
            let endorsement =
                Some(self.give_key(0, first).await.map_err(|refusal| (Role::Aggregator, refusal))?);
            let second = StartStreamRequest { endorsement, ..second };
            self.give_key(1, second).await.map(drop).map_err(|refusal| (Role::Decryptor, refusal))
        };
        let verdict = give.await;
        self.in_stream(task, |device, task| device.settle_start(task, verdict)).await
    }

    async fn give_key(
        &self,
        server: usize,
        request: StartStreamRequest,
    ) -> Result<StartStreamResponse, Refusal> {
        let start = || async {
            Ok(self.streams[server].clone().start_stream(request.clone()).await?.into_inner())
        };
        retry(self.patience, start).await
    }

    async fn in_stream<T: Send + 'static>(
        &self,
        task: &str,
        change: impl FnOnce(&mut Device, &str) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let task = task.to_owned();
        self.store.update(move |device| change(device, &task)).await
    }
}

//! Starting a stream, and sending its readings.

use heli_api::proto::StartStreamRequest;
use heli_api::{Reason, Refusal, Role};
use heli_task::Values;

use super::budget::waits_for_budget;
use super::{Client, ignore_refusal};
use crate::{Device, Error, Platform, StreamSubmission};

impl<P: Platform> Client<P> {
    /// Gives each server its share of the device's attributes or policy, unless both have theirs.
    ///
    /// Other values than before hold for the readings that the device is given from then on.
    pub async fn start_stream(
        &self,
        task: &str,
        values: &Values,
        first_tick: Option<u64>,
    ) -> Result<(), Error> {
        self.join_if_open().await?;
        let values = values.clone();
        let now = self.platform.unix_seconds();
        self.update_stream(task, move |device, task, rng| {
            device.begin_stream(task, &values, first_tick, now, rng)
        })
        .await?;
        self.give_keys(task).await
    }

    /// Sends one reading, for the tick that the device's clock is in. See
    /// [`send_readings`](Self::send_readings).
    pub async fn send_reading(&self, task: &str, value: u64) -> Result<StreamSubmission, Error> {
        let now = self.platform.unix_seconds();
        let tick =
            self.update_stream(task, move |device, task, _| device.current_tick(task, now)).await?;
        self.send_readings(task, vec![(tick, value)]).await
    }

    /// Encrypts a value for each tick, and returns once the aggregator has committed them and all saved ones.
    pub async fn send_readings(
        &self,
        task: &str,
        mut readings: Vec<(u64, u64)>,
    ) -> Result<StreamSubmission, Error> {
        let now = self.platform.unix_seconds();
        let skipped = self
            .update_stream(task, move |device, task, rng| {
                device.add_readings(task, &mut readings, now, rng)
            })
            .await?;
        Ok(StreamSubmission { skipped, late: self.send_saved(task).await? })
    }

    /// Adds `amount` to the reading of the tick that the device's clock is in, and sends nothing.
    pub async fn record_reading(&self, task: &str, amount: u64) -> Result<(), Error> {
        let now = self.platform.unix_seconds();
        self.update_stream(task, move |device, task, _| device.record_reading(task, amount, now))
            .await
    }

    /// Sends a reading for each tick that has ended: what was recorded in it, or zero.
    pub async fn send_ticks(&self, task: &str) -> Result<StreamSubmission, Error> {
        let now = self.platform.unix_seconds();
        let skipped = self
            .update_stream(task, move |device, task, rng| device.end_ticks(task, now, rng))
            .await?;
        Ok(StreamSubmission { skipped, late: self.send_saved(task).await? })
    }

    /// The lowest tick that the device can still use, or `None` if it has not started the task's stream.
    pub async fn next_tick(&self, task: &str) -> Result<Option<u64>, Error> {
        self.update_stream(task, |device, task, _| device.next_tick(task)).await
    }

    /// Sends the saved readings, and returns how many came too late.
    async fn send_saved(&self, task: &str) -> Result<usize, Error> {
        match self.deliver(task).await {
            // The stream has expired, or the aggregator was restored. The second try gives the keys again.
            Err(error) if is_for(&error, Reason::NoStream) => self.deliver(task).await,
            outcome => outcome,
        }
    }

    pub(super) async fn flush_readings(&self) -> Result<(), Error> {
        for (task, _) in
            self.update(|device, _| Ok(Vec::from_iter(device.unsent_readings()))).await?
        {
            ignore_refusal(self.send_saved(&task).await)?;
        }
        Ok(())
    }

    /// One try of [`Self::send_saved`].
    async fn deliver(&self, task: &str) -> Result<usize, Error> {
        self.join_if_open().await?;
        // A new stream that has no room must not hold up the readings of the one before.
        let no_room = match self.give_keys(task).await {
            Err(error) if is_for(&error, Reason::QuotaExceeded) => Some(error),
            started => started.map(|()| None)?,
        };
        if self.update_stream(task, |device, task, _| device.owes_for_readings(task)).await? {
            self.check_in(false, self.retry_timeout).await?;
        }
        let next = |device: &mut Device, task: &str, rng: &mut P::Rng| {
            if device.lacks_keys_for_readings(task)? {
                Ok(None)
            } else if device.pay_for_readings(task)? {
                device.next_readings(task, rng)
            } else {
                Err(waits_for_budget())
            }
        };
        let mut late = 0;
        while let Some((request, last_tick)) = self.update_stream(task, next).await? {
            let response = self.call(Role::Aggregator, request).await;
            late += response.as_ref().map_or(0, |response| response.late as usize);
            let verdict = response.map(drop);
            self.update_stream(task, move |device, task, _| {
                device.settle_readings(task, last_tick, verdict)
            })
            .await?;
        }
        no_room.map_or(Ok(late), Err)
    }

    async fn give_keys(&self, task: &str) -> Result<(), Error> {
        while let Some(requests) =
            self.update_stream(task, |device, task, _| device.start_requests(task)).await?
        {
            let generation = requests[0].generation;
            let mut verdict = self.send_keys(task, requests.clone()).await?;
            let is_off_roster =
                verdict.as_ref().is_err_and(|(_, refusal)| refusal.reason == Reason::NotEnrolled);
            if is_off_roster && self.return_to_roster().await? {
                verdict = self.send_keys(task, requests).await?;
            }
            self.update_stream(task, move |device, task, _| {
                device.settle_start(task, generation, verdict)
            })
            .await?;
        }
        Ok(())
    }

    /// Returns the first refusal, with the server that it is from.
    ///
    /// The aggregator comes first, because the decryptor needs its endorsement of the keys.
    async fn send_keys(
        &self,
        task: &str,
        [for_aggregator, for_decryptor]: [StartStreamRequest; 2],
    ) -> Result<Result<(), (Role, Refusal)>, Error> {
        let endorsement = match self.call(Role::Aggregator, for_aggregator).await {
            Ok(endorsement) => Some(endorsement),
            Err(refusal) => return Ok(Err((Role::Aggregator, refusal))),
        };
        let endorsed = StartStreamRequest { endorsement, ..for_decryptor };
        let verdict = if self.config.population.admission.is_independent() {
            self.call(Role::Decryptor, endorsed).await.map(drop)
        } else {
            let relayed =
                self.update_stream(task, |device, task, rng| device.relayed(task, endorsed, rng));
            self.call(Role::Aggregator, relayed.await?).await.map(drop)
        };
        Ok(verdict.map_err(|refusal| (Role::Decryptor, refusal)))
    }

    /// Like `update`, and lends `change` the task's name. Every step of a stream needs consent.
    async fn update_stream<T: Send + 'static>(
        &self,
        task: &str,
        change: impl FnOnce(&mut Device, &str, &mut P::Rng) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let task = task.to_owned();
        self.update(move |device, rng| {
            device.check_consent()?;
            change(device, &task, rng)
        })
        .await
    }
}

/// Whether a server has refused or deferred a call for this reason.
fn is_for(error: &Error, cause: Reason) -> bool {
    matches!(error, Error::Refused { reason, .. } | Error::Deferred { reason, .. } if reason == cause.name())
}

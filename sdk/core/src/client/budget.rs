//! Getting the decryptors' time, against which a device's budget renews.

use std::time::Duration;

use heli_api::proto::{CheckInRequest, SignedTime};
use heli_api::{Reason, Refusal, Role};

use super::Client;
use crate::{Error, Platform, Spent};

impl<P: Platform> Client<P> {
    /// What the device has spent of its budget, or `None` if its population has none.
    ///
    /// Without a connection, it may still count reports that have expired.
    pub async fn spent(&self) -> Result<Option<Spent>, Error> {
        self.try_to_check_in(false).await?;
        let now = self.platform.unix_seconds();
        self.update(move |device, _| Ok(device.spent(now))).await
    }

    /// [Checks in](Self::check_in) with one try, and returns whether the aggregator has answered.
    pub(super) async fn try_to_check_in(&self, with_tasks: bool) -> Result<bool, Error> {
        match self.check_in(with_tasks, Duration::ZERO).await {
            Ok(()) => Ok(true),
            Err(Error::Deferred { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Gets the signed time from the aggregator, and the live tasks if asked, and saves them.
    ///
    /// With no budget there is nothing to get, and without consent it asks nothing.
    pub(super) async fn check_in(&self, with_tasks: bool, timeout: Duration) -> Result<(), Error> {
        let population = &self.config.population;
        if population.budget.is_none() || !self.has_consent().await? {
            return Ok(());
        }
        let request = CheckInRequest { population_id: population.id().0.into(), with_tasks };
        let response =
            self.retry(timeout, || self.platform.call(Role::Aggregator, request.clone()));
        let response = response.await.map_err(Error::of_refusal)?;

        // There are no times while a decryptor is down. The device then goes on with the last that it had.
        let mut signed_time = None;
        if !response.times.is_empty() {
            let earliest = SignedTime::earliest(&response.times, population);
            signed_time = Some(earliest.map_err(|refusal| Error::Protocol(refusal.message))?);
        }
        let now = self.platform.unix_seconds();
        self.update(move |device, _| {
            if let Some(signed_time) = signed_time {
                device.learn_time(signed_time, now);
            }
            #[cfg(feature = "metrics")]
            if with_tasks {
                device.set_live_tasks(response.tasks)?;
            }
            Ok(())
        })
        .await
    }
}

/// The error for a saved report that cannot be paid for yet.
pub(super) fn waits_for_budget() -> Error {
    let message = "the report waits until the decryptors' time has renewed the device's budget";
    Error::deferred(Refusal::new(Reason::OverBudget, message))
}

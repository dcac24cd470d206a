//! The order of a client's steps. Each step changes the [`Device`] and saves it, or calls a server.
//!
//! Nothing is sent before the state that it came from is saved.

#[cfg(feature = "metrics")]
mod audit;
mod budget;
#[cfg(feature = "cohort")]
mod cohort;
#[cfg(feature = "metrics")]
mod fetched;
mod joining;
#[cfg(feature = "lattice")]
mod lattice;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "metrics")]
mod recorder;
mod retry;
#[cfg(feature = "stream")]
mod stream;
#[cfg(any(feature = "lattice", feature = "cohort"))]
mod vectors;

use std::sync::Arc;
use std::time::Duration;

use heli_api::ClientConfig;

use crate::{Device, Error, Platform, RoundChoice, UploadStore};

const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_secs(60);

/// One device in one population, on the platform `P`.
#[derive(Clone)]
pub struct Client<P> {
    config: Arc<ClientConfig>,
    platform: P,
    retry_timeout: Duration,
}

impl<P: Platform> Client<P> {
    /// A client that retries each call for a minute. It contacts no server.
    pub fn new(config: Arc<ClientConfig>, platform: P) -> Self {
        Self { config, platform, retry_timeout: DEFAULT_RETRY_TIMEOUT }
    }

    /// Sets how long a call is retried before it gives [`Error::Deferred`].
    #[must_use]
    pub fn retry_for(self, retry_timeout: Duration) -> Self {
        Self { retry_timeout, ..self }
    }

    /// A client with the same config and settings on another platform, and so another device.
    #[must_use]
    pub fn on(&self, platform: P) -> Self {
        Self { config: self.config.clone(), platform, retry_timeout: self.retry_timeout }
    }

    /// All that it trusts.
    pub fn config(&self) -> &Arc<ClientConfig> {
        &self.config
    }

    /// The platform that it runs on.
    pub fn platform(&self) -> &P {
        &self.platform
    }

    /// Sends all that is saved and has no verdict yet. Returns how many items still have none.
    pub async fn flush(&self) -> Result<usize, Error> {
        #[cfg(feature = "metrics")]
        self.flush_reports().await?;
        #[cfg(feature = "lattice")]
        self.flush_uploads().await?;
        #[cfg(feature = "stream")]
        self.flush_readings().await?;
        self.update(|device, _| Ok(device.unsettled())).await
    }

    /// Gives or withdraws the user's consent, which a new device has.
    ///
    /// Withdrawing it erases all that is recorded or unsent. The device then contacts no server.
    pub async fn set_consent(&self, is_given: bool) -> Result<(), Error> {
        let now = self.platform.unix_seconds();
        let change = move |device: &mut Device, uploads: &dyn UploadStore| {
            device.set_consent(is_given, now, uploads);
            Ok(())
        };
        self.platform.update(change).await
    }

    /// Whether the user has not withdrawn consent.
    pub async fn has_consent(&self) -> Result<bool, Error> {
        self.update(|device, _| Ok(device.has_consent())).await
    }

    /// Changes the device under the storage's lock, and returns once it is saved.
    async fn update<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Device, &mut P::Rng) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let mut rng = self.platform.rng();
        self.platform.update(move |device, _| change(device, &mut rng)).await
    }

    /// The round named, or with no name the one that the device's clock is in.
    fn round(&self, name: Option<&str>) -> RoundChoice {
        match name {
            Some(name) => RoundChoice::Named(name.to_owned()),
            None => RoundChoice::At(self.platform.unix_seconds()),
        }
    }
}

/// Lets a flush go on past a refusal, which the device has recorded. Any other error stops it.
fn ignore_refusal<T>(outcome: Result<T, Error>) -> Result<(), Error> {
    match outcome {
        Ok(_) | Err(Error::Refused { .. } | Error::Deferred { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}

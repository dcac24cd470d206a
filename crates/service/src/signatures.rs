//! Checks the signatures of devices that join, and those on their tickets, in batches.

use std::time::Duration;

use heli_api::Refusal;
use heli_crypto::{Backend, Digest, Signed};
use tokio::task::spawn_blocking;

use crate::{
    Background, BatchHandler, BatchLimits, Batcher, Error, ExtraWait, Metrics, Population,
};

/// A signature weighs the KiB that it and its message take.
const LIMITS: BatchLimits =
    BatchLimits { items: 256, linger: Duration::from_millis(2), workers: 4, capacity: 16_384 };

/// The queue of signatures to be checked. In a batch, one costs a fraction of what it does alone.
pub struct Signatures(Batcher<Checker>);

impl Signatures {
    pub(crate) fn spawn(metrics: &Metrics, background: &Background) -> Self {
        Self(Batcher::spawn(Checker, LIMITS, metrics, background))
    }

    /// Whether the signature holds. It is refused if the population's share of the queue is full.
    pub async fn holds(&self, population: &Population, signed: Signed) -> Result<bool, Refusal> {
        let bytes = signed.message.len() + signed.signature.len();
        let permit = self.0.reserve(population, bytes.div_ceil(1024))?;
        self.0.submit(permit, population.id, signed).await
    }
}

struct Checker;

impl BatchHandler for Checker {
    const NAME: &str = "signatures";
    const EXTRA_WAIT: Option<ExtraWait> = Some(ExtraWait {
        gap: Duration::from_millis(5),
        longest: Duration::from_millis(40),
        enough_items: 128,
        enough_weight: 1024,
    });
    /// A population, so that forgeries sent to one do not spoil another's batches.
    type Key = Digest;
    type Item = Signed;
    type Output = bool;

    async fn handle(
        &self,
        _: Digest,
        batch: Vec<Signed>,
    ) -> Result<Vec<Result<bool, Refusal>>, Error> {
        let check = move || Backend::current().check_signatures(&batch, &mut rand::thread_rng());
        Ok(spawn_blocking(check).await?.into_iter().map(Ok).collect())
    }
}

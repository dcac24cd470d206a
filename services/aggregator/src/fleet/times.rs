//! The decryptors' signed times, which are fetched a few times an hour and given to every device that asks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use heli_api::proto::{SignTimeRequest, SignedTime};
use heli_crypto::Digest;
use heli_service::{Error, Node, Population};
use heli_task::Budget;
use moka::sync::Cache;
use tokio::sync::Mutex;

use crate::decryptors::Decryptors;
use crate::decryptors::failure;

const CACHED_POPULATIONS: u64 = 100_000;
/// A wrong time from a decryptor is replaced this often.
const FETCHES_PER_STEP: u64 = 48;
/// Devices wait for a fetch, so it is given up soon.
const FETCH_TIMEOUT: Duration = Duration::from_secs(3);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

pub(super) struct Times {
    node: Arc<Node>,
    decryptors: Arc<Decryptors>,
    known: Cache<Digest, Arc<Mutex<Known>>>,
}

/// What a replica has for one population.
#[derive(Default)]
struct Known {
    times: Vec<SignedTime>,
    /// When it got them, by its own clock.
    fetched_at: u64,
    failed_at: Option<Instant>,
}

impl Known {
    /// A device's budget renews when the signed time enters a new step. So the times are fetched
    /// again as soon as a step begins, and each second until every decryptor has reached it.
    fn is_fresh(&self, budget: &Budget, now: u64) -> bool {
        let step = budget.step();
        let lags = self.times.iter().any(|signed| signed.time / step < now / step);
        let most_age = if lags { 0 } else { step / FETCHES_PER_STEP };
        now.abs_diff(self.fetched_at) <= most_age
    }
}

impl Times {
    pub(super) fn new(node: Arc<Node>, decryptors: Arc<Decryptors>) -> Self {
        Self { node, decryptors, known: Cache::new(CACHED_POPULATIONS) }
    }

    /// A time from each decryptor. While one cannot be reached, they are old, or there are none.
    pub(super) async fn get(&self, population: &Population, budget: &Budget) -> Vec<SignedTime> {
        let entry = self.known.get_with(population.id, Arc::default);
        let mut known = entry.lock().await;
        let now = self.node.clock.unix_seconds();
        let is_fresh = known.is_fresh(budget, now);
        let has_just_failed = known.failed_at.is_some_and(|at| at.elapsed() < PAUSE_AFTER_FAILURE);
        if !is_fresh && !has_just_failed {
            match tokio::time::timeout(FETCH_TIMEOUT, self.fetch(population)).await {
                Ok(Ok(times)) => *known = Known { times, fetched_at: now, failed_at: None },
                _ => {
                    tracing::warn!(population = population.name, "cannot get the decryptors' time");
                    known.failed_at = Some(Instant::now());
                }
            }
        }
        known.times.clone()
    }

    async fn fetch(&self, population: &Population) -> Result<Vec<SignedTime>, Error> {
        let mut times = Vec::new();
        for (role, mut client) in self.decryptors.relay_clients(population)? {
            let request = SignTimeRequest { population_id: population.id.0.into() };
            let response = client.sign_time(request).await.map_err(failure(population, role))?;
            times.extend(response.into_inner().time);
        }
        SignedTime::earliest(&times, &population.descriptor)?;
        Ok(times)
    }
}

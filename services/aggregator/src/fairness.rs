//! Keeps one client from filling a queue. Each round that it names is a batch of its own, which
//! costs far more than the report.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use heli_api::Refusal;
use heli_crypto::Slot;
use heli_service::overloaded;

/// A population's row, and a slot in it.
type ClientKey = (i32, Slot);

/// Counts what each client has in one queue.
#[derive(Clone)]
pub(crate) struct Fairness {
    limit: u32,
    counts: Arc<Mutex<HashMap<ClientKey, u32>>>,
}

impl Fairness {
    pub(crate) fn new(limit: u32) -> Self {
        Self { limit, counts: Arc::default() }
    }

    /// Refuses a client that has its limit in the queue already.
    pub(crate) fn admit(&self, population: i32, slot: Slot) -> Result<ClientPermit, Refusal> {
        let mut counts = self.counts();
        let count = counts.entry((population, slot)).or_default();
        if *count >= self.limit {
            return Err(overloaded());
        }
        *count += 1;
        Ok(ClientPermit { fairness: self.clone(), client: (population, slot) })
    }

    /// How many clients have something in the queue.
    pub(crate) fn clients(&self) -> usize {
        self.counts().len()
    }

    fn counts(&self) -> MutexGuard<'_, HashMap<ClientKey, u32>> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts against its client until it is dropped.
pub(crate) struct ClientPermit {
    fairness: Fairness,
    client: ClientKey,
}

impl Drop for ClientPermit {
    fn drop(&mut self) {
        if let Entry::Occupied(mut count) = self.fairness.counts().entry(self.client) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

//! The aggregator's part as a key holder: it checks the decryptor's mask, adds its own, and opens
//! a round's sum.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;

use futures::TryStreamExt;
use heli_crypto::{Aggregate, Key, Mask, Round, Slot, SlotSet, Weights};
use heli_service::{Error, Population};
use heli_task::{Name, Task};
use rand::rngs::OsRng;
use roaring::RoaringBitmap;
use sqlx::PgPool;

/// A frozen round's participants, and the sum of their reports.
pub(crate) struct Merged {
    pub(crate) set: SlotSet,
    pub(crate) sum: Aggregate,
}

/// The slots that were bound after each recovery.
type Epochs = HashMap<u64, RoaringBitmap>;

pub(crate) struct Unmasking {
    population: Arc<Population>,
    merged: Merged,
    later_epochs: Epochs,
    weights: Weights,
}

impl Unmasking {
    pub(crate) async fn load(
        pool: &PgPool,
        population: Arc<Population>,
        task: &Task,
        merged: Merged,
    ) -> Result<Self, Error> {
        let slots =
            sqlx::query_as("SELECT epoch, slot FROM slots WHERE population = $1 AND epoch <> 0");
        let add = |mut epochs: Epochs, (epoch, slot): (i64, i64)| {
            epochs.entry(epoch as u64).or_default().insert(slot as Slot);
            ready(Ok(epochs))
        };
        let later_epochs =
            slots.bind(population.row).fetch(pool).try_fold(Epochs::new(), add).await?;
        let weights = population.weights(pool, task, &merged.set).await?;
        Ok(Self { population, merged, later_epochs, weights })
    }

    pub(crate) fn weight(&self) -> u64 {
        self.weights.total(&self.merged.set)
    }

    /// The totals, with both key holders' noise.
    pub(crate) fn open(
        self,
        task: &Task,
        name: &Name,
        round: &Round,
        release: &[u8],
    ) -> Result<Vec<i64>, Error> {
        let ((own, theirs), weight) = (self.verify(round, release)?, self.weight());
        let noise = self.population.secrets.noise(task, name, &self.merged.set);
        let masks = [Mask::own(round, &own, &noise), theirs];
        self.merged.sum.open(round, &masks, weight).map_err(Error::corrupt("sum"))
    }

    /// Returns the sum of the aggregator's shares, and the decryptor's mask. The decryptor's share
    /// commitments are what is left of the clients' commitments without the aggregator's own.
    pub(crate) fn verify(&self, round: &Round, release: &[u8]) -> Result<(Key, Mask), Error> {
        let Merged { set, sum } = &self.merged;
        let own = self.weights.key_sum(set, |slots| self.plain_key_sum(slots.slots()));
        let theirs =
            Mask::verify(round, &(sum.commitment() - own.commit()), set, release, &mut OsRng)
                .map_err(|error| {
                    Error::Internal(format!("the decryptor's release is wrong: {error}"))
                })?;
        Ok((own, theirs))
    }

    fn plain_key_sum(&self, set: &RoaringBitmap) -> Key {
        let sum = |epoch, slots| {
            self.population.secrets.shares_of_epoch(epoch).sum_over(&SlotSet::new(slots), |_| None)
        };
        let first_epoch = self.later_epochs.values().fold(set.clone(), |rest, later| rest - later);
        (self.later_epochs.iter())
            .fold(sum(0, first_epoch), |own, (epoch, slots)| &own + &sum(*epoch, set & slots))
    }
}

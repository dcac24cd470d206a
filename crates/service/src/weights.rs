//! The weights that this server recorded when clients joined. It takes none from another.

use futures::TryStreamExt;
use heli_api::{Reason, Refusal};
use heli_crypto::{Slot, SlotSet, Weight, Weights};
use heli_task::Task;
use sqlx::PgExecutor;

use crate::{Error, Population};

impl Population {
    /// What each slot of `set` weighs in `task`.
    pub(crate) async fn weights(
        &self,
        db: impl PgExecutor<'_>,
        task: &Task,
        set: &SlotSet,
    ) -> Result<Weights, Error> {
        let mut weights = Weights::default();
        if task.definition().max_weight().is_none() {
            return Ok(weights);
        }
        let heavy =
            sqlx::query_as("SELECT slot, weight FROM slots WHERE population = $1 AND weight <> 1");
        let mut heavy = heavy.bind(self.row).fetch(db);
        while let Some::<(i64, StoredWeight)>((slot, weight)) = heavy.try_next().await? {
            if set.slots().contains(slot as Slot) {
                weights.insert(slot as Slot, weight_in(task, weight.into())?);
            }
        }
        Ok(weights)
    }
}

/// How often a client of `weight` counts in `task`. The task's noise would not hide a heavier one.
pub fn weight_in(task: &Task, weight: Weight) -> Result<Weight, Refusal> {
    match task.definition().max_weight() {
        None => Ok(Weight::MIN),
        Some(max_weight) if weight <= max_weight => Ok(weight),
        Some(max_weight) => Err(Refusal::new(
            Reason::TooHeavy,
            format!("a client weighs more than the task's max_weight of {max_weight}"),
        )),
    }
}

/// A weight's 32 bits, in PostgreSQL's signed `integer`.
#[derive(Clone, Copy, sqlx::Type)]
#[sqlx(transparent)]
pub struct StoredWeight(std::num::NonZeroI32);

impl From<StoredWeight> for Weight {
    fn from(stored: StoredWeight) -> Self {
        stored.0.cast_unsigned()
    }
}

impl From<Weight> for StoredWeight {
    fn from(weight: Weight) -> Self {
        Self(weight.cast_signed())
    }
}

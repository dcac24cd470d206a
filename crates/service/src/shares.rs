//! This server's shares of a round's participants.

use std::collections::HashMap;

use heli_api::Role;
use heli_crypto::{Block, Key, SlotSet, Weight, Weights};
use heli_task::{LatticePlan, Name, Task, TaskOf};
use heli_vector::lattice::{Release, Secret, Seed};
use roaring::RoaringBitmap;
use sqlx::PgConnection;

use crate::store::{retired, slots};
use crate::weights::{weight_in, weights_of};
use crate::{Error, Population};

/// What the database knows that the sum of the shares depends on.
pub struct Shares {
    /// The weight of each slot in the set.
    pub weights: Weights,
    /// The slots that were bound after each recovery.
    later_epochs: HashMap<u64, RoaringBitmap>,
}

impl Shares {
    /// Reads what the sum of this server's shares over `set` depends on: weights, and epochs.
    pub async fn load(
        db: &mut PgConnection,
        population: &Population,
        task: &Task,
        set: &SlotSet,
    ) -> Result<Self, Error> {
        // A device can return to the roster or leave it meanwhile, so the retired are read before and after.
        let mut retired = retired::groups(db, population.row, None).await?;
        let mut weights = weights_of(db, population, task, set).await?;
        // After a restore, the first decryptor skips slots in place of changing its shares.
        let has_epochs = population.role != Role::Decryptor;
        let mut later_epochs = HashMap::new();
        if has_epochs {
            later_epochs = slots::later_epochs(db, population.row).await?;
        }
        retired.extend(retired::groups(db, population.row, None).await?);
        for group in retired {
            let slots = group.slots & set.slots();
            if group.weight != Weight::MIN {
                for slot in &slots {
                    weights.insert(slot, weight_in(task, group.weight)?);
                }
            }
            if has_epochs && group.epoch != 0 {
                *later_epochs.entry(group.epoch).or_default() |= slots;
            }
        }
        Ok(Self { weights, later_epochs })
    }

    /// This server's release of a vector's round: its shares of the participants' secrets, and any noise.
    pub fn vector_release(
        &self,
        population: &Population,
        task: TaskOf<LatticePlan>,
        name: &Name,
        set: &SlotSet,
    ) -> Release {
        let secrets = &population.secrets;
        let later = Vec::from_iter(
            self.later_epochs.iter().map(|(epoch, slots)| (secrets.shares_of_epoch(*epoch), slots)),
        );
        let seed = |slot| {
            let shares = later.iter().find(|(_, slots)| slots.contains(slot));
            Seed::of_share(&shares.map_or(&secrets.shares, |(shares, _)| shares).share(slot))
        };
        let round = task.round(name);
        let sum = Secret::derive(round.id(), set.slots().iter().map(seed));
        round.release(sum, &secrets.noise_seed(task.task(), name, set))
    }

    /// `block_sums` are of the shares from before any recovery, and only save time.
    pub fn sum(
        &self,
        population: &Population,
        set: &SlotSet,
        block_sums: &HashMap<Block, Key>,
    ) -> Key {
        let secrets = &population.secrets;
        let first_epoch =
            |set: &SlotSet| secrets.shares.sum_over(set, |block| block_sums.get(&block));
        self.weights.key_sum(set, |set| {
            if self.later_epochs.is_empty() {
                return first_epoch(set);
            }
            let rest =
                self.later_epochs.values().fold(set.slots().clone(), |rest, later| rest - later);
            self.later_epochs.iter().fold(
                first_epoch(&SlotSet::new(rest)),
                |sum, (epoch, later)| {
                    let later = SlotSet::new(set.slots() & later);
                    &sum + &secrets.shares_of_epoch(*epoch).sum_over(&later, |_| None)
                },
            )
        })
    }
}

//! Finds the seed that this server and one device share for vectors.

use heli_crypto::{Block, Slot};
use heli_vector::lattice::Seed;
use sqlx::PgPool;

use crate::Population;
use crate::store::{retired, slots};

impl Population {
    /// This server's seed for `slot`. It asks the database only if a restore has changed its shares.
    pub async fn vector_seed(&self, pool: &PgPool, slot: Slot) -> sqlx::Result<Seed> {
        let epoch = if self.epoch == 0 { 0 } else { self.share_epoch(pool, slot).await? };
        Ok(Seed::of_share(&self.secrets.shares_of_epoch(epoch).share(slot)))
    }

    /// As in a release, a slot that is neither bound nor retired has the first epoch.
    async fn share_epoch(&self, pool: &PgPool, slot: Slot) -> sqlx::Result<u64> {
        if let Some(epoch) = slots::share_epoch(pool, self.row, slot).await? {
            return Ok(epoch);
        }
        let mut db = pool.acquire().await?;
        let groups = retired::groups(&mut db, self.row, Some(&[Block::of(slot)])).await?;
        Ok(groups.iter().find(|group| group.slots.contains(slot)).map_or(0, |group| group.epoch))
    }
}

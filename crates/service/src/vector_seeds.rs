//! Finds the seed that this server and one device share for vectors.

use heli_crypto::Slot;
use heli_vector::lattice::Seed;
use sqlx::PgPool;

use crate::Population;
use crate::store::slots;

impl Population {
    /// This server's seed for `slot`. It asks the database only if a restore has changed its shares.
    pub async fn vector_seed(&self, pool: &PgPool, slot: Slot) -> sqlx::Result<Seed> {
        let mut epoch = 0;
        if self.epoch != 0 {
            epoch = slots::share_epoch(pool, self.row, slot).await?.unwrap_or(0);
        }
        Ok(Seed::of_share(&self.secrets.shares_of_epoch(epoch).share(slot)))
    }
}

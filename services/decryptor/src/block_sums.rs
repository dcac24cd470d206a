//! Stored sums of shares, one for each block of slots. They only save time: a block without one
//! is summed slot by slot.

use std::collections::HashMap;

use heli_crypto::{Block, Key};
use heli_service::{Error, Population};
use sqlx::{PgConnection, PgPool};

pub(crate) async fn store(
    pool: &PgPool,
    population: &Population,
    block: Block,
) -> Result<(), Error> {
    let sum = population.secrets.shares.block_sum(block);
    sqlx::query("INSERT INTO block_sums VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
        .bind(population.row)
        .bind(i32::from(block.0))
        .bind(*sum.encode())
        .execute(pool)
        .await?;
    Ok(())
}

pub(crate) async fn load(
    db: &mut PgConnection,
    population: &Population,
) -> Result<HashMap<Block, Key>, Error> {
    let rows: Vec<(i32, [u8; 32])> =
        sqlx::query_as("SELECT block, key_sum FROM block_sums WHERE population = $1")
            .bind(population.row)
            .fetch_all(db)
            .await?;
    let decode = |(block, sum)| {
        Ok((Block(block as u16), Key::decode(&sum).map_err(Error::corrupt("block sum"))?))
    };
    rows.into_iter().map(decode).collect()
}

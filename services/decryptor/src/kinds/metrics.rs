//! The release of a round of metrics.

use std::collections::HashMap;
use std::sync::Arc;

use heli_api::ReleaseRequest;
use heli_api::proto::ReleaseResponse;
use heli_crypto::{Block, Canonical, Key};
use heli_service::{Error, Node, Population, Shares};
use rand::rngs::OsRng;
use sqlx::{PgConnection, PgPool};
use tokio::task::spawn_blocking;

use super::large_proofs;
use crate::store::block_sums;

/// A proof of noise up to this size takes a fraction of a second, and waits for no other.
const SMALL_PROOF_WIRES: usize = 8192;

/// Gives this server's mask for the participants, with its noise, and proves both.
///
/// The sum of the participants' shares stays here. The mask is that sum times the round's bases.
pub(super) async fn release(
    db: &mut PgConnection,
    node: Arc<Node>,
    population: Arc<Population>,
    request: Arc<ReleaseRequest>,
) -> Result<ReleaseResponse, Error> {
    let shares = Shares::load(db, &population, &request.task, &request.set).await?;
    let block_sums = load_block_sums(db, &population).await?;
    let wires = request.task.metrics()?.circuit().noise_wires();
    let prove = {
        let population = population.clone();
        let request = request.clone();
        move || {
            let ReleaseRequest { task, round, set, .. } = &*request;
            let task = task.metrics()?;
            let key_sum = shares.sum(&population, set, &block_sums);
            let noise = population.secrets.noise(task, round, set);
            Ok(request.answer(&task.round(round), &key_sum, &noise, &node.signing_key, &mut OsRng))
        }
    };
    if wires > SMALL_PROOF_WIRES {
        return large_proofs::answer(db, &population, request, prove).await;
    }
    spawn_blocking(prove).await?
}

/// Stores the sum of the shares of a block of slots. It only saves time: a block without one is
/// summed slot by slot.
pub(crate) async fn store_block_sum(
    pool: &PgPool,
    population: &Population,
    block: Block,
) -> sqlx::Result<()> {
    let sum = population.secrets.shares.block_sum(block);
    let sealed = population.secrets.seal(&block_aad(block), &*sum.encode());
    block_sums::insert(pool, population.row, block, &sealed).await
}

async fn load_block_sums(
    db: &mut PgConnection,
    population: &Population,
) -> Result<HashMap<Block, Key>, Error> {
    let mut sums = HashMap::new();
    for (block, sealed) in block_sums::all(db, population.row).await? {
        let sum = population.secrets.open_key(&block_aad(block), &sealed)?;
        sums.insert(block, Key::decode(&sum).map_err(Error::corrupt("block sum"))?);
    }
    Ok(sums)
}

/// What the seal of a block's sum is bound to.
fn block_aad(block: Block) -> Canonical {
    Canonical::new("block sum").number(block.0.into())
}

//! Proofs of wide noise, which may take longer than the call that asks for them.
//!
//! Such a proof goes on when its call ends, and the aggregator's next try picks it up. It is sent only
//! by a call that has passed every check again, and that stores it in the ledger.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use heli_api::proto::ReleaseResponse;
use heli_api::{Reason, Refusal, ReleaseRequest};
use heli_crypto::Digest;
use heli_service::{Error, Population};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use sqlx::PgConnection;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::store::releases;

/// How long a call waits for its proof. Meanwhile it holds a connection to the database.
const WAIT: Duration = Duration::from_secs(15);
/// How long a proof is kept for an aggregator that does not come back for it.
const KEPT_FOR: Duration = Duration::from_secs(900);
const KEPT_BYTES: u64 = 256 << 20;

/// The proofs that all populations may have under way. They share the cores.
static RUNNING: Semaphore = Semaphore::const_new(4);

/// Each population's newest large proof, by the population's id and this server's row for it.
static NEWEST: LazyLock<Cache<(Digest, i32), Proof>> = LazyLock::new(|| {
    let cache = Cache::builder().weigher(|_, proof: &Proof| proof.bytes).max_capacity(KEPT_BYTES);
    cache.eviction_policy(EvictionPolicy::lru()).time_to_live(KEPT_FOR).build()
});

#[derive(Clone)]
struct Proof {
    request: Arc<ReleaseRequest>,
    bytes: u32,
    answer: Shared<BoxFuture<'static, Result<ReleaseResponse, Refusal>>>,
}

/// Gives what `prove` makes for `request`, or asks the caller to try again while that is under way.
///
/// A population has one such proof at a time, until it is in the ledger. Otherwise an aggregator could
/// keep the server busy with proofs that it never takes, and that its quota never counts.
pub(super) async fn answer(
    db: &mut PgConnection,
    population: &Population,
    request: Arc<ReleaseRequest>,
    prove: impl FnOnce() -> Result<ReleaseResponse, Error> + Send + 'static,
) -> Result<ReleaseResponse, Error> {
    let key = (population.id, population.row);
    let proof = match NEWEST.get(&key) {
        Some(proof) if is_same(&proof.request, &request) => proof,
        Some(other) if releases::find(db, &other.request).await?.is_none() => {
            return Err(try_again("another large release of the population comes first").into());
        }
        _ => {
            let proof = start(request, prove)?;
            NEWEST.insert(key, proof.clone());
            proof
        }
    };
    let answer = timeout(WAIT, proof.answer).await;
    Ok(answer.map_err(|_| try_again("the release is still being proved"))??)
}

fn start(
    request: Arc<ReleaseRequest>,
    prove: impl FnOnce() -> Result<ReleaseResponse, Error> + Send + 'static,
) -> Result<Proof, Error> {
    let bytes = request.task.metrics()?.circuit().release_len() + request.set.encoded().len();
    let work = tokio::spawn(async {
        let _permit = RUNNING.acquire().await;
        spawn_blocking(prove).await?
    });
    let answer = async { Ok(work.await.map_err(Error::from)??) };
    Ok(Proof { request, bytes: bytes as u32, answer: answer.boxed().shared() })
}

/// Whether two requests have the same answer.
fn is_same(first: &ReleaseRequest, second: &ReleaseRequest) -> bool {
    first.task.digest() == second.task.digest()
        && first.round == second.round
        && first.set.digest() == second.set.digest()
        && first.reports == second.reports
}

fn try_again(cause: &str) -> Refusal {
    Refusal::new(Reason::Unavailable, cause).retry_after(Duration::from_secs(2))
}

//! The release of a vector's round under the lattice scheme, and this server's part in its proofs.

use std::sync::Arc;

use heli_api::proto::{LinkUploadRequest, LinkUploadResponse, ReleaseResponse};
use heli_api::{Reason, Refusal, ReleaseRequest, fixed};
use heli_crypto::Digest;
use heli_service::{Error, Node, Population, Shares};
use heli_task::LatticePlan;
use heli_vector::lattice::answer_query;
use sqlx::PgConnection;
use tokio::task::spawn_blocking;

use crate::store::releases;

/// Each participant costs work here, so the task's limit on them is enforced.
pub(super) fn check_size(request: &ReleaseRequest) -> Result<(), Refusal> {
    if request.set.slots().len() > request.task.definition().max_clients() {
        return Err(Refusal::invalid("the set is larger than the task's max_clients"));
    }
    Ok(())
}

/// Gives the sum of this server's shares of the participants' secrets, which serve this round alone.
///
/// A noisy task's epsilon covers only so many releases, so it refuses any more.
pub(super) async fn release(
    db: &mut PgConnection,
    node: Arc<Node>,
    population: Arc<Population>,
    request: Arc<ReleaseRequest>,
) -> Result<ReleaseResponse, Error> {
    if let Some(rounds) = request.task.definition().policy().rounds
        && releases::count_of_task(db, request.task.digest()).await? >= rounds.get().into()
    {
        let message = format!("all {rounds} rounds that the task's epsilon covers are released");
        return Err(Refusal::new(Reason::NoRoundsLeft, message).into());
    }
    let shares = Shares::load(db, &population, &request.task, &request.set).await?;
    let add_shares = move || {
        let task = request.task.of_kind::<LatticePlan>()?;
        let release = shares.vector_release(&population, task, &request.round, &request.set);
        Ok(request.answer_for_vector(&release, &node.signing_key))
    };
    spawn_blocking(add_shares).await?
}

/// Answers `LinkUpload`. The answer hides this server's share from any query, so no ledger records it.
///
/// It takes a fraction of a millisecond, which is less than handing it to another thread is worth.
pub(crate) async fn link_upload(
    node: &Node,
    population: &Population,
    request: LinkUploadRequest,
) -> Result<LinkUploadResponse, Error> {
    let round = Digest(fixed("round_id", &request.round_id)?);
    let seed = population.vector_seed(&node.pool(), request.slot).await?;
    let commitments = answer_query(round, &seed, &request.query)
        .map_err(|error| Refusal::invalid(format!("query: {error}")))?;
    Ok(LinkUploadResponse { commitments })
}

//! From a vector round's releases to its totals.

use futures::TryStreamExt;
use heli_api::proto::ReleaseResponse;
use heli_api::{Descriptor, ReleaseRequest};
use heli_service::{Error, Node, Shares};
use heli_task::VectorPlan;
use heli_vector::Spoiled;
use heli_vector::lattice::{ChunkSum, Parameters, Secret};
use sqlx::PgPool;
use tokio::task::spawn_blocking;

use super::totals;
use crate::closing::Attempt;

/// Each decryptor's sum of shares. Only their form and their signatures can be checked.
pub(crate) fn released_shares(
    population: &Descriptor,
    request: &ReleaseRequest,
    releases: &[ReleaseResponse],
) -> Result<Vec<Secret>, Error> {
    let shares = population
        .decryptors()
        .zip(releases)
        .map(|(author, release)| request.shares_in(release, (population, author)));
    shares.collect::<Result<_, _>>().map_err(|wrong| Error::Internal(wrong.to_string()))
}

/// A round whose sum is spoiled is abandoned. It changes nothing if another replica has got there first.
pub(crate) async fn publish(
    node: &Node,
    attempt: &Attempt,
    plan: VectorPlan,
    request: ReleaseRequest,
    releases: &[ReleaseResponse],
) -> Result<(), Error> {
    let population = attempt.population.clone();
    let released = released_shares(&population.descriptor, &request, releases)?;
    let shares =
        Shares::load(&mut *node.pool.acquire().await?, &population, &request.task, &request.set)
            .await?;
    let sum = merged_sum(&node.pool, attempt.id, &plan.lattice).await?;
    let open = move || {
        let (round, participants) = (
            plan.lattice.round(request.task.digest(), request.round.as_str().as_bytes()),
            request.set.slots().len(),
        );
        let mut secret = shares.vector_sum(&population, &round, &request.set);
        released.iter().for_each(|shares| secret.add(shares));
        let totals = round.open(sum, &secret, participants)?;
        Ok((plan.encoding.weight_of(&totals, participants)?, totals))
    };
    let opened: Result<_, Spoiled> = spawn_blocking(open).await?;

    let mut transaction = node.pool.begin().await?;
    let update = attempt.update(
        "UPDATE rounds SET state = CASE WHEN $4::text IS NULL THEN 'published' ELSE 'abandoned' END::round_state,
             weight = $3, last_error = $4, totals = '{}', sealed_totals = '', changed_at = $5, due_at = NULL
         WHERE id = $1 AND attempt = $2 AND state = 'released'",
    );
    let update = update
        .bind(opened.as_ref().ok().map(|(weight, _)| *weight as i64))
        .bind(opened.as_ref().err().map(Spoiled::to_string))
        .bind(node.clock.unix_seconds() as i64);
    if update.execute(&mut *transaction).await?.rows_affected() == 0 {
        return Ok(());
    }
    if let Ok((_, totals)) = &opened {
        totals::store(&mut transaction, attempt.id, totals).await?;
    }
    sqlx::query("DELETE FROM vector_sums WHERE round = $1")
        .bind(attempt.id)
        .execute(&mut *transaction)
        .await?;
    transaction.commit().await?;
    let (population, task, is_spoiled) =
        (&attempt.population.name, attempt.task.task.name(), opened.is_err());
    tracing::info!(population, %task, round = %attempt.name, is_spoiled, "opened a vector's sum");
    Ok(())
}

async fn merged_sum(
    pool: &PgPool,
    round: i64,
    lattice: &Parameters,
) -> Result<Vec<ChunkSum>, Error> {
    let mut sums =
        Vec::from_iter((0..lattice.chunk_count()).map(|chunk| ChunkSum::zero(lattice, chunk)));
    let mut rows = sqlx::query_as("SELECT chunk, sum FROM vector_sums WHERE round = $1")
        .bind(round)
        .fetch(pool);
    while let Some::<(i32, Vec<u8>)>((chunk, partial)) = rows.try_next().await? {
        let sum = sums
            .get_mut(chunk as usize)
            .ok_or("it is past the vector's end")
            .map_err(Error::corrupt("partial sum"))?;
        sum.add(&partial).map_err(Error::corrupt("partial sum"))?;
    }
    Ok(sums)
}

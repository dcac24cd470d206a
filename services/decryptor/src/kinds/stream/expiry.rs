//! Deletes the decryptor's keys of streams, once the aggregator has deleted its own.

use heli_api::proto::{ExpireStreamsRequest, ExpireStreamsResponse};
use heli_api::streams::StreamId;
use heli_service::streams::activity::{Expired, delete_keys, existing, idle_since};
use heli_service::{Error, Node, Population};

use crate::store::{queried_tasks, stopped_tasks};

/// Deletes those of the named keys that are idle by this server's own records, or all of an ended task's.
///
/// Each stream that goes makes the roster smaller. So the aggregator's word is not enough, unless the
/// task has no more queries.
pub(super) async fn expire(
    node: &Node,
    population: &Population,
    request: ExpireStreamsRequest,
) -> Result<ExpireStreamsResponse, Error> {
    let task = population.descriptor.task_from_toml(&request.task_definition)?;
    let ids = Vec::from_iter(request.streams.into_iter().map(StreamId));
    let mut transaction = node.pool().begin().await?;
    let expired = if request.has_ended {
        Expired::All
    } else {
        // An exact total needs its roster. A stream must have been missing from a query that kept to
        // `max_dropout`, so that a month with no query does not let the aggregator drop them all.
        let (idle_until, candidates) = match task.definition().policy().epsilon {
            Some(_) => (node.now(), ids.clone()),
            None => queried_tasks::last_roster(&mut transaction, task.digest(), &ids).await?,
        };
        Expired::Idle { ids: candidates, since: idle_since(idle_until) }
    };
    let deleted = delete_keys(&mut transaction, population.row, task.digest(), expired).await?;
    if request.has_ended && !deleted.is_empty() {
        stopped_tasks::insert(&mut transaction, &task.digest().0, stopped_tasks::ENDED).await?;
    }
    let kept = existing(&mut transaction, task.digest(), &ids).await?;
    transaction.commit().await?;
    tracing::info!(population = population.name, task = %task.name(), keys = deleted.len(), "deleted the keys of streams");
    Ok(ExpireStreamsResponse { kept: kept.into_iter().map(|id| id.0).collect() })
}

//! Deletes the keys of idle streams and of tasks that have ended, here and then at the decryptor.
//!
//! This server goes first. A device that comes back is then told to give both servers its keys again,
//! so it never sends readings that only one of them can evaluate.

use std::time::Duration;

use heli_api::proto::ExpireStreamsRequest;
use heli_crypto::Digest;
use heli_service::Error;
use heli_service::streams::activity::{Expired, delete_keys, idle_since};
use heli_task::DAY;

use super::opening::{connect, refused};
use super::store::expiry::{self, Due};
use crate::kinds::Context;

const PAUSE: Duration = Duration::from_secs(5);

pub(super) fn spawn(context: &Context) {
    let own = context.clone();
    context
        .background
        .repeat("deleting the keys of streams", PAUSE, move || sweep_one(own.clone()));
}

/// Sweeps one task that is due. What a failure leaves undone, the next day's sweep does.
async fn sweep_one(context: Context) -> Result<(), Error> {
    let Context { node, tasks, decryptors, stream_retention, .. } = &context;
    if !node.clock.is_sure_of(stream_retention.0) {
        return Ok(());
    }
    let now = node.now();
    let ended_by = now - stream_retention.0.cast_signed();
    let Some(Due { task, is_over }) =
        expiry::claim(&node.pool(), now, DAY as i64, ended_by).await?
    else {
        return Ok(());
    };
    let task = tasks.by_digest(Digest(task)).await?;
    let population = node.populations.by_id(task.population).await?;

    let mut transaction = node.pool().begin().await?;
    let expired = if is_over {
        Expired::All
    } else {
        let since = idle_since(now);
        Expired::Idle { ids: expiry::idle(&mut transaction, &task, since).await?, since }
    };
    let deleted = delete_keys(&mut transaction, population.row, task.digest(), expired).await?;
    let mut untold = Vec::new();
    if !is_over {
        untold = expiry::add_untold(&mut transaction, task.digest(), &deleted).await?;
    }
    transaction.commit().await?;
    if !deleted.is_empty() {
        tracing::info!(task = %task.name(), keys = deleted.len(), "deleted the keys of streams");
    }
    if !is_over && untold.is_empty() {
        return Ok(());
    }

    let request = ExpireStreamsRequest {
        population_id: population.id.0.into(),
        task_definition: task.definition().to_toml(),
        streams: untold.clone(),
        has_ended: is_over,
    };
    let answer =
        connect(decryptors, &population)?.expire_streams(request).await.map_err(refused)?;
    if is_over {
        expiry::forget_task(&node.pool(), task.digest()).await?;
    } else {
        expiry::forget_told(&node.pool(), task.digest(), &untold, &answer.get_ref().kept).await?;
    }
    Ok(())
}

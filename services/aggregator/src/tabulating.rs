//! Works out the figures of published rounds, for the SQL views.
//!
//! It is apart from publishing, so that it cannot hold a round up, and so that it covers older rounds too.

use std::sync::Arc;
use std::time::Duration;

use heli_crypto::Digest;
use heli_service::Error;
use heli_stats::round_result;
use heli_task::{Name, Outcome};
use sqlx::PgConnection;
use tokio::task::spawn_blocking;

use crate::kinds::Context;
use crate::store::figures::{self, Untabulated};
use crate::store::results;
use crate::store::tasks::StoredTask;

const PAUSE: Duration = Duration::from_secs(2);
/// A chore has a time limit, so a long history takes several turns.
const ROUNDS_IN_A_TURN: usize = 500;

pub(crate) fn spawn(context: &Context) {
    let own = context.clone();
    context.background.repeat("tabulating results", PAUSE, move || tabulate_some(own.clone()));
}

async fn tabulate_some(context: Context) -> Result<(), Error> {
    for _ in 0..ROUNDS_IN_A_TURN {
        let mut transaction = context.node.pool().begin().await?;
        let Some(round) = figures::take_round(&mut transaction).await? else { break };
        match tabulate(&context, &mut transaction, &round).await {
            // One damaged round must not keep all later ones out of the views.
            Err(Error::Internal(error)) => {
                tracing::error!(round = round.name, error, "cannot tabulate a round")
            }
            outcome => outcome?,
        }
        transaction.commit().await?;
    }
    Ok(())
}

async fn tabulate(
    context: &Context,
    db: &mut PgConnection,
    round: &Untabulated,
) -> Result<(), Error> {
    let task = context.tasks.by_digest(Digest(round.task_digest)).await?;
    // A vector has no metrics, and only a collector can open its totals.
    if task.metrics().is_err() || task.definition().collector().is_some() {
        return Ok(());
    }
    let name: Name = round.name.parse().map_err(Error::corrupt("round name"))?;
    let name = task.definition().schedule().owner_of_late_part(&name).unwrap_or(name);
    let Some(id) = figures::lock_round(db, task.row, &name).await? else { return Ok(()) };
    let Some(outcome) = results::outcome(&mut *db, &task, Some(&name)).await? else {
        return Ok(());
    };
    let rows = spawn_blocking(|| rows_of(task, outcome)).await??;
    Ok(figures::replace(db, id, &rows).await?)
}

fn rows_of(task: Arc<StoredTask>, outcome: Outcome) -> Result<String, Error> {
    let result = round_result(task.definition(), &outcome).map_err(Error::corrupt("result"))?;
    let rows = Vec::from_iter(result.rows(str::to_owned));
    serde_json::to_string(&rows).map_err(Error::corrupt("result"))
}

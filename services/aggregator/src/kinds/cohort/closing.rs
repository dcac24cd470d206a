//! From a frozen round's answers to its totals.

use std::sync::Arc;

use heli_api::proto::{self, Stage};
use heli_cohort::{Opened, Opening, Unopened};
use heli_crypto::Slot;
use heli_service::{Error, Node};
use heli_task::Name;
use sqlx::PgConnection;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use super::stages::Stages;
use super::store::answers::{self, Answers};
use super::store::cohorts;
use super::store::stages::{self, StageRow};
use crate::kinds::Context;
use crate::rounds::{Attempt, Freeze, MERGE_TIMEOUT, Progress, RoundScheme};
use crate::store::tasks::StoredTask;
use crate::vector_totals::{self, VectorTotals};

pub(crate) struct CohortRounds {
    node: Arc<Node>,
    vector_permits: Arc<Semaphore>,
}

#[tonic::async_trait]
impl RoundScheme for CohortRounds {
    /// Only ends the gathering. The round is frozen when its last stage ends.
    async fn freeze(&self, task: &StoredTask, name: &Name, freeze: Freeze) -> Result<(), Error> {
        Stages::new(&self.node, task, name)?.close(freeze.if_too_small).await
    }

    async fn finish(
        &self,
        attempt: Attempt,
        _: Progress,
        permit: OwnedSemaphorePermit,
    ) -> Result<(), Error> {
        drop(permit);
        let _vector_permit = self.vector_permits.acquire().await;
        self.node.database.give_up_after(MERGE_TIMEOUT, self.publish(&attempt)).await
    }

    async fn describe(
        &self,
        task: &StoredTask,
        id: i64,
        status: &mut proto::Round,
    ) -> Result<(), Error> {
        let mut db = self.node.pool().acquire().await?;
        let Some(row) = stages::load(&mut db, id).await? else { return Ok(()) };
        status.stage = row.stage.into();
        status.participants = row.answered as u64;
        status.needed = if row.stage == Stage::Gather {
            let name = status.name.parse().map_err(Error::corrupt("round's name"))?;
            let refusal = Stages::new(&self.node, task, &name)?.too_few(&mut db, &row).await?;
            refusal.and_then(|refusal| refusal.needed).unwrap_or(0)
        } else {
            (row.required as u64).saturating_sub(status.participants)
        };
        Ok(())
    }

    /// A round's answers are deleted as soon as it has finished, so none are left by now.
    async fn purge(&self, _: &mut PgConnection, _: i64) -> sqlx::Result<()> {
        Ok(())
    }
}

impl CohortRounds {
    pub(crate) fn new(context: &Context, vector_permits: Arc<Semaphore>) -> Self {
        Self { node: context.node.clone(), vector_permits }
    }

    async fn publish(&self, attempt: &Attempt) -> Result<(), Error> {
        let stages = Stages::new(&self.node, &attempt.task, &attempt.name)?;
        let mut db = self.node.pool().acquire().await?;
        let row = stages::load(&mut db, attempt.id).await?;
        let row = row.ok_or_else(|| Error::Internal("the round's answers are gone".into()))?;
        let uploaders = Answers::to(&row, Stage::Upload).count(&mut db).await? as u64;
        let roster = cohorts::roster(&mut db, row.cohort).await?;
        let opening = Opening::new(stages.protocol(&row), &roster);
        let opening = add_answers(&mut db, &row, opening).await?;
        drop(db);

        let encoding = stages.plan.encoding;
        let Opened { totals, findings } = match opening {
            Ok(opening) => spawn_blocking(|| opening.finish(&mut rand::thread_rng())).await?,
            Err(unopened) => Opened { totals: Err(unopened), findings: Vec::new() },
        };
        let opened = totals.and_then(|totals| {
            let weight = encoding.weight_of(&totals, uploaders).map_err(|_| Unopened::Spoiled)?;
            Ok(VectorTotals { weight, totals })
        });
        let opened = opened.map_err(|cause| match cause {
            Unopened::Shares(position) => {
                format!("{cause}; that member has slot {}", row.slots[position])
            }
            Unopened::Spoiled => cause.to_string(),
        });
        let mut transaction = self.node.pool().begin().await?;
        for finding in findings {
            stages.bar(&mut transaction, &row, finding).await?;
        }
        vector_totals::publish(&mut transaction, attempt, opened, self.node.now()).await?;
        Ok(transaction.commit().await?)
    }
}

/// Adds every answer to `opening`, with one hidden vector in memory at a time.
async fn add_answers(
    db: &mut PgConnection,
    row: &StageRow,
    mut opening: Opening,
) -> Result<Result<Opening, Unopened>, Error> {
    for stage in [Stage::Share, Stage::Upload, Stage::Reveal] {
        for (slot, body) in Answers::to(row, stage).bodies(db).await? {
            let position = row.position(slot as Slot).ok_or("it is from no member");
            let position = position.map_err(Error::corrupt("answer"))?;
            let pieces = answers::pieces(db, row.round, stage, slot).await?;
            let add = move || opening.add(stage, position, body, pieces.concat()).map(|()| opening);
            opening = match spawn_blocking(add).await? {
                Ok(opening) => opening,
                Err(unopened) => return Ok(Err(unopened)),
            };
        }
    }
    Ok(Ok(opening))
}

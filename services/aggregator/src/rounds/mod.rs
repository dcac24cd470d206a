//! What the rounds of all kinds have in common. `store::transitions` has their state machine.

mod attempt;
mod freezing;
mod intake;
mod refused;
mod releasing;

use std::time::Duration;

use heli_api::proto;
use heli_service::Error;
use heli_task::Name;
use sqlx::PgConnection;
use tokio::sync::OwnedSemaphorePermit;

pub(crate) use self::attempt::{Attempt, Merged, Progress, decode_releases};
pub(crate) use self::freezing::{Freeze, IfTooSmall, abandon, freeze_by_policy};
pub(crate) use self::intake::Intake;
pub(crate) use self::releasing::{ReleasedScheme, Releasing};
use crate::store::tasks::StoredTask;

/// A replica keeps its lease while it waits, so every wait has an end. Only a search has none.
pub(crate) const QUERY_TIMEOUT: Duration = Duration::from_secs(120);
/// The same, for a step that reads all of a round.
pub(crate) const MERGE_TIMEOUT: Duration = Duration::from_secs(3600);

/// What a kind of task that has rounds does with them.
#[tonic::async_trait]
pub(crate) trait RoundScheme: Send + Sync {
    /// Stops an open round's intake. It does nothing to a round that is not open.
    async fn freeze(&self, task: &StoredTask, name: &Name, freeze: Freeze) -> Result<(), Error>;

    /// Takes a round that is frozen or released as far as it can go: to its result, or back to open.
    ///
    /// Any replica may do this, any number of times. See `LeasedWork::work` for the `permit`.
    async fn finish(
        &self,
        attempt: Attempt,
        progress: Progress,
        permit: OwnedSemaphorePermit,
    ) -> Result<(), Error>;

    /// Adds what only this kind knows to the status of the open round `id`.
    async fn describe(
        &self,
        task: &StoredTask,
        id: i64,
        status: &mut proto::Round,
    ) -> Result<(), Error>;

    /// Deletes what its own tables hold of a round that is past its retention. The round may be of any kind.
    async fn purge(&self, db: &mut PgConnection, id: i64) -> sqlx::Result<()>;
}

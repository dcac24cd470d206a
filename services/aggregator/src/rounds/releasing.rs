//! The steps from a frozen round to its result, for the kinds that need the decryptors' releases.
//!
//! Each step reads the round, works, and commits only if the round is still where it was found.
//! So any replica can take any step, any number of times.

use std::sync::Arc;

use heli_api::proto::ReleaseResponse;
use heli_api::{Reason, Refusal};
use heli_service::{Error, Ledger, Node, Opening};
use prost::Message;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::spawn_blocking;

use super::attempt::{Attempt, Merged, Progress};
use super::refused::{Fate, fate};
use super::{MERGE_TIMEOUT, QUERY_TIMEOUT};
use crate::decryptors::Decryptors;
use crate::leasing::describe;
use crate::store::rounds::{self, MergedRow};
use crate::store::transitions::{Transition, transition};
use crate::store::{schedule, tasks};
use crate::tasks::Tasks;

/// A kind whose rounds open with a release from each decryptor.
pub(crate) trait ReleasedScheme: Sync {
    /// Adds up a frozen round's batches.
    fn merge(&self, attempt: &Attempt) -> impl Future<Output = Result<MergedRow, Error>> + Send;

    /// Refuses releases that are wrong, as far as the kind can tell.
    fn check(
        &self,
        attempt: &Attempt,
        merged: Merged,
        releases: Vec<ReleaseResponse>,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// Opens the sum with the releases and this server's own shares, and publishes the round.
    fn publish(
        &self,
        attempt: &Attempt,
        merged: Merged,
        releases: Vec<ReleaseResponse>,
        permit: OwnedSemaphorePermit,
    ) -> impl Future<Output = Result<(), Error>> + Send;
}

/// Takes the rounds of a [`ReleasedScheme`] kind through their steps.
#[derive(Clone)]
pub(crate) struct Releasing {
    pub(crate) node: Arc<Node>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) decryptors: Arc<Decryptors>,
}

impl Releasing {
    /// Takes step after step, until the round is published, open or abandoned.
    pub(crate) async fn finish(
        &self,
        kind: &impl ReleasedScheme,
        attempt: Attempt,
        progress: Progress,
        permit: OwnedSemaphorePermit,
    ) -> Result<(), Error> {
        let database = &self.node.database;
        let mut next = Some((attempt, progress));
        while let Some((attempt, progress)) = next {
            match progress {
                Progress::Frozen => {
                    database.give_up_after(MERGE_TIMEOUT, self.merge(kind, &attempt)).await?
                }
                Progress::Merged(merged) => {
                    database
                        .give_up_after(QUERY_TIMEOUT, self.obtain_releases(kind, &attempt, merged))
                        .await?;
                }
                Progress::Released(merged, releases) => {
                    // This server's own shares serve one set alone, so the mark must have the release
                    // first. The replica that stored it may have died before it could see to that.
                    let marked = async { self.node.journal.begin().await?.commit().await };
                    database.give_up_after(QUERY_TIMEOUT, marked).await?;
                    return kind.publish(&attempt, merged, releases, permit).await;
                }
            }
            next = Attempt::load(&self.node, &self.tasks, attempt.id).await?;
        }
        Ok(())
    }

    /// Commits the set and the sum, before any decryptor hears of them.
    async fn merge(&self, kind: &impl ReleasedScheme, attempt: &Attempt) -> Result<(), Error> {
        let merged = kind.merge(attempt).await?;
        Ok(rounds::set_merged(&self.node.pool(), attempt.id, attempt.number, merged).await?)
    }

    async fn obtain_releases(
        &self,
        kind: &impl ReleasedScheme,
        attempt: &Attempt,
        merged: Merged,
    ) -> Result<(), Error> {
        let population = &attempt.population;
        let mut request = merged.request.sign(&self.node.signing_key, population.id);
        let request = spawn_blocking(move || {
            request.pack();
            request
        });
        let request = request.await?;
        let mut releases = Vec::new();
        // One after another, so that a refusal by the first leaves the round unused at them all.
        for decryptor in self.decryptors.connect(population)? {
            match self.decryptors.release(decryptor, request.clone()).await {
                Ok(release) => releases.push(release),
                Err(refusal) => {
                    return self.handle_refusal(attempt, refusal, releases.is_empty()).await;
                }
            }
        }
        let step = Transition::Release(releases.iter().map(Message::encode_to_vec).collect());
        kind.check(attempt, merged, releases).await?;

        let mut ledger = Ledger::lock(&self.node, population).await?;
        if transition(&mut *ledger, attempt.subject(), step, self.node.now()).await? {
            ledger.spend(Opening::Round(&attempt.task, &attempt.name)).await?;
        }
        ledger.commit().await
    }

    /// Reopens or abandons the round if the refusal is final, and otherwise returns it as an error.
    async fn handle_refusal(
        &self,
        attempt: &Attempt,
        refusal: Refusal,
        is_unused: bool,
    ) -> Result<(), Error> {
        let window = attempt.task.definition().schedule().window(&attempt.name);
        let window = window.map_err(Error::corrupt("round name"))?;
        let Some(fate) = fate(refusal.reason, &window, is_unused, &self.node.clock) else {
            return Err(refusal.into());
        };
        if refusal.reason == Reason::NoRoundsLeft {
            // A round that was released and never published has kept the task from ending by itself.
            tasks::end(&self.node.pool(), &attempt.task, self.node.now()).await?;
        }
        let cause = &describe(&refusal.into());
        let now = self.node.now();
        let mut transaction = self.node.pool().begin().await?;
        let reopens = fate == Fate::Reopen
            && rounds::has_time_left(&mut *transaction, attempt.id, now).await?;
        let step = if reopens {
            Transition::Reopen(cause)
        } else {
            Transition::Abandon { cause, count: None }
        };
        if !transition(&mut *transaction, attempt.subject(), step, now).await? {
            return Ok(());
        }
        if reopens {
            // A clock that froze the round early has also put off the task's next round.
            schedule::rewind_to_end_of(&mut transaction, attempt.id).await?;
        }
        transaction.commit().await?;
        let act = if reopens { "reopened" } else { "abandoned" };
        tracing::warn!(task = %attempt.task.name(), round = %attempt.name, cause, "{act} a round");
        Ok(())
    }
}

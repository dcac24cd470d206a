//! What a client can do in a task with a `[vector]`.

use heli_sdk_core::{Error, Step, VectorSubmission};
use heli_task::Vector;

use crate::Client;

impl Client {
    /// Like [`submit`](Self::submit), for a task with a `[vector]`.
    ///
    /// The upload is saved until it has a verdict. If that is [`Error::Deferred`], the next call
    /// for a vector sends it again, as does [`flush`](Self::flush).
    ///
    /// With masks or Joye-Libert it stays for all the round's stages, so the other members must
    /// call it at about the same time. After [`Error::Deferred`], calling it again goes on from there.
    pub async fn submit_vector(
        &self,
        task: &str,
        round: &str,
        vector: Vector,
    ) -> Result<VectorSubmission, Error> {
        self.0.submit_vector(task, Some(round), vector).await
    }

    /// [Submits](Self::submit_vector) a vector for the round of a scheduled task that this device's
    /// clock is in.
    pub async fn submit_vector_scheduled(
        &self,
        task: &str,
        vector: Vector,
    ) -> Result<VectorSubmission, Error> {
        self.0.submit_vector(task, None, vector).await
    }

    /// Answers the stage that a cohort's round is in, and does not wait for the next. It is for
    /// frameworks that call on a device once for each stage. Other apps use [`submit_vector`](Self::submit_vector).
    ///
    /// `round` is `None` for a scheduled task. Only the upload stage needs `vector`.
    pub async fn advance(
        &self,
        task: &str,
        round: Option<&str>,
        vector: Option<Vector>,
    ) -> Result<Step, Error> {
        self.0.advance(task, round, vector).await
    }

    /// Does the slow part of the next Joye-Libert upload now. Call it while the device is idle
    /// between rounds. It contacts no server, and does nothing for masks or before the first round.
    pub async fn prepare(&self, task: &str) -> Result<(), Error> {
        self.0.prepare(task).await
    }

    /// The public key by which a client config pins this device among the `members` of its cohorts.
    ///
    /// It contacts no server, and stays the same until the device's state is lost, copied or restored.
    pub async fn member_key(&self) -> Result<String, Error> {
        self.0.member_key().await
    }
}

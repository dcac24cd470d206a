//! What a client can do in a task with a `[vector]`.

use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use heli_api::proto::UploadVectorRequest;
use heli_sdk_core::{Device, Error, ReportId, RoundChoice, VectorSubmission};
use heli_task::Vector;
use rand::rngs::OsRng;

use crate::Client;
use crate::client::current_round;
use crate::retry::retry;

type Chunks = Arc<[Vec<u8>]>;

impl Client {
    /// Like [`submit`](Self::submit), for a task with a `[vector]`.
    ///
    /// The upload is saved until it has a verdict. If that is [`Error::Deferred`], the next call
    /// for a vector sends it again, as does [`flush`](Self::flush).
    pub async fn submit_vector(
        &self,
        task: &str,
        round: &str,
        vector: Vector,
    ) -> Result<VectorSubmission, Error> {
        self.submit_vector_to(task, RoundChoice::Named(round.to_owned()), vector).await
    }

    /// Like [`submit_vector`](Self::submit_vector), for the round of a scheduled task that this device's clock is in.
    pub async fn submit_vector_scheduled(
        &self,
        task: &str,
        vector: Vector,
    ) -> Result<VectorSubmission, Error> {
        self.submit_vector_to(task, current_round(), vector).await
    }

    async fn submit_vector_to(
        &self,
        task: &str,
        round: RoundChoice,
        vector: Vector,
    ) -> Result<VectorSubmission, Error> {
        let task = task.to_owned();
        let report = move |device: &mut Device| {
            Ok((device.report_vector(&task, round, &vector, &mut OsRng)?, uploads(device)))
        };
        let ((id, submission), uploads) = self.store.update(report).await?;
        let (own, earlier): (Vec<_>, Vec<_>) =
            uploads.into_iter().partition(|(pending, _)| *pending == id);
        for (id, chunks) in own {
            self.upload(id, chunks).await?;
        }
        // Most are of rounds that have closed, which their first chunk finds out. That frees their space.
        self.clone().retry_for(Duration::ZERO).upload_all(earlier).await?;
        Ok(submission)
    }

    pub(crate) async fn flush_vectors(&self) -> Result<(), Error> {
        self.upload_all(self.store.update(|device| Ok(uploads(device))).await?).await
    }

    async fn upload_all(&self, uploads: Vec<(ReportId, Chunks)>) -> Result<(), Error> {
        for (id, chunks) in uploads {
            match self.upload(id, chunks).await {
                Ok(()) | Err(Error::Refused { .. } | Error::Deferred { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn upload(&self, id: ReportId, chunks: Chunks) -> Result<(), Error> {
        let attempt = || async {
            let chunks = chunks.clone();
            let messages = (0..chunks.len())
                .map(move |index| UploadVectorRequest { sealed_chunk: chunks[index].clone() });
            Ok(self.vectors.clone().upload_vector(stream::iter(messages)).await.map(drop)?)
        };
        let verdict = retry(self.patience, attempt).await;
        self.store.update(move |device| device.settle(&id, verdict)).await
    }
}

fn uploads(device: &Device) -> Vec<(ReportId, Chunks)> {
    device
        .pending()
        .filter_map(|(id, _)| Some((id.clone(), device.upload(id)?.map(Vec::from).collect())))
        .collect()
}

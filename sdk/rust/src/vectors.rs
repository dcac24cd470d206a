//! What a client can do in a task with a `[vector]`.

use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use heli_api::proto::UploadVectorRequest;
use heli_api::{Reason, Refusal, UploadId};
use heli_sdk_core::{Device, Error, PendingUpload, RoundChoice, VectorSubmission};
use heli_task::Vector;
use rand::rngs::OsRng;

use crate::Client;
use crate::client::current_round;
use crate::retry::retry;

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
        if let Some(plan) = self.config.task(task).and_then(|task| task.definition().cohort()) {
            return self.take_part(task, plan, round, vector).await;
        }
        let (task, shelf) = (task.to_owned(), self.store.shelf());
        let report = move |device: &mut Device| {
            let mut fresh = None;
            let keep = |id, upload: Vec<u8>| {
                shelf.put(id, fresh.insert(upload.into())).map_err(Error::State)
            };
            let report = device.report_vector(&task, round, &vector, keep, &mut OsRng)?;
            Ok((report, fresh, Vec::from_iter(device.uploading())))
        };
        let ((id, submission), fresh, mut uploads) = self.store.update(report).await?;
        if let Some(own) = uploads.iter().position(|upload| upload.report == id) {
            self.upload(uploads.swap_remove(own), fresh).await?;
        }
        // Most others are of rounds that have closed, which their first chunk finds out. That frees their space.
        self.clone().retry_for(Duration::ZERO).upload_all(uploads).await?;
        Ok(submission)
    }

    pub(crate) async fn flush_vectors(&self) -> Result<(), Error> {
        self.upload_all(self.store.update(|device| Ok(device.uploading().collect())).await?).await
    }

    async fn upload_all(&self, uploads: Vec<PendingUpload>) -> Result<(), Error> {
        for upload in uploads {
            match self.upload(upload, None).await {
                Ok(()) | Err(Error::Refused { .. } | Error::Deferred { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Takes its bytes from the shelf, unless they are `fresh`.
    async fn upload(&self, upload: PendingUpload, fresh: Option<Bytes>) -> Result<(), Error> {
        let (PendingUpload { report, id, chunk_len }, shelf) = (upload, self.store.shelf());
        let load = move |_: &mut Device| shelf.get(id).map_err(Error::State);
        let sealed = if fresh.is_some() { fresh } else { self.store.update(load).await? };
        let attempt = || async {
            let lost =
                || Refusal::new(Reason::MalformedReport, "this device has lost the round's upload");
            let sealed = sealed.as_ref().ok_or_else(lost)?;
            let message = |chunk| UploadVectorRequest { sealed_chunk: sealed.slice_ref(chunk) };
            let messages = stream::iter(Vec::from_iter(sealed.chunks(chunk_len).map(message)));
            Ok(self.vectors.clone().upload_vector(messages).await.map(drop)?)
        };
        let (verdict, shelf) = (retry(self.patience, attempt).await, self.store.shelf());
        let settle = move |device: &mut Device| {
            let before = Vec::from_iter(device.uploading().map(|upload| upload.id));
            let outcome = device.settle(&report, verdict);
            let is_settled = |id: &UploadId| device.uploading().all(|upload| upload.id != *id);
            before.into_iter().filter(is_settled).for_each(|id| shelf.remove(id));
            outcome
        };
        self.store.update(settle).await
    }
}

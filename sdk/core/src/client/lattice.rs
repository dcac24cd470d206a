//! Uploading vectors under the lattice scheme.

use std::time::Duration;

use heli_api::{Reason, Refusal, UploadId};
use heli_task::Vector;
use prost::bytes::Bytes;

use super::budget::waits_for_budget;
use super::{Client, ignore_refusal};
use crate::device::PendingUpload;
use crate::{Device, Error, Platform, RoundChoice, UploadStore, VectorSubmission};

impl<P: Platform> Client<P> {
    /// Encrypts `vector` unless the device has for this round, and uploads it until it has a verdict.
    pub(super) async fn upload_vector(
        &self,
        task: &str,
        round: RoundChoice,
        vector: Vector,
    ) -> Result<VectorSubmission, Error> {
        self.join_if_open().await?;
        let task = task.to_owned();
        let now = self.platform.unix_seconds();
        let mut rng = self.platform.rng();
        let encrypt = move |device: &mut Device, store: &dyn UploadStore| {
            // A new upload stays in memory too, so that it need not be read back.
            let mut fresh = None;
            let keep = |id, upload: Vec<u8>| {
                store.put(id, fresh.insert(upload.into())).map_err(Error::State)
            };
            let (id, submission) =
                device.report_vector(&task, round, &vector, now, keep, &mut rng)?;
            Ok((id, submission, fresh, Vec::from_iter(device.uploading())))
        };
        let (id, submission, fresh, mut uploads) = self.platform.update(encrypt).await?;

        if let Some(own) = uploads.iter().position(|upload| upload.report == id) {
            self.upload(uploads.swap_remove(own), fresh, self.retry_timeout).await?;
        }
        // Most others are of rounds that have closed, which their first chunk finds out. That frees their space.
        for upload in uploads {
            ignore_refusal(self.upload(upload, None, Duration::ZERO).await)?;
        }
        Ok(submission)
    }

    pub(super) async fn flush_uploads(&self) -> Result<(), Error> {
        for upload in self.update(|device, _| Ok(Vec::from_iter(device.uploading()))).await? {
            ignore_refusal(self.upload(upload, None, self.retry_timeout).await)?;
        }
        Ok(())
    }

    /// Sends one upload, and saves its verdict. Its bytes come from the storage unless they are `fresh`.
    async fn upload(
        &self,
        upload: PendingUpload,
        fresh: Option<Bytes>,
        timeout: Duration,
    ) -> Result<(), Error> {
        if !self.pay_for(&upload, timeout).await? {
            return Ok(());
        }
        let sealed = match fresh {
            Some(sealed) => Some(sealed),
            None => self.platform.load_upload(upload.id).await.map_err(Error::State)?,
        };
        let verdict = match sealed {
            Some(sealed) => {
                let chunks = upload.header.cut_upload(&upload.parameters, sealed);
                let send = || self.retry(timeout, || self.platform.upload(chunks.clone()));
                let verdict = send().await;
                let is_off_roster =
                    verdict.as_ref().is_err_and(|refusal| refusal.reason == Reason::NotEnrolled);
                if is_off_roster && self.return_to_roster().await? { send().await } else { verdict }
            }
            None => Err(Refusal::malformed("this device has lost the round's upload")),
        };
        let settle = move |device: &mut Device, store: &dyn UploadStore| {
            // One verdict can settle them all: that the aggregator has forgotten this device.
            let before = upload_ids(device);
            let outcome = device.settle(&upload.report, verdict);
            let after = upload_ids(device);
            before.into_iter().filter(|id| !after.contains(id)).for_each(|id| store.remove(id));
            outcome
        };
        self.platform.update(settle).await
    }

    /// Pays for an upload out of any budget, by a time that the decryptors have just signed.
    ///
    /// It returns whether the upload is still to be sent.
    async fn pay_for(&self, upload: &PendingUpload, timeout: Duration) -> Result<bool, Error> {
        if self.config.population.budget.is_none() {
            return Ok(true);
        }
        self.check_in(false, timeout).await?;
        let report = upload.report.clone();
        let pay = move |device: &mut Device, _: &mut P::Rng| {
            // Withdrawing consent during the check-in cancels the charge, and ends the upload.
            if !device.uploading().any(|waiting| waiting.report == report) {
                device.check_consent()?;
                return Ok(false);
            }
            if device.pay(&report) { Ok(true) } else { Err(waits_for_budget()) }
        };
        self.update(pay).await
    }
}

fn upload_ids(device: &Device) -> Vec<UploadId> {
    device.uploading().map(|upload| upload.id).collect()
}

//! What a client can do in an audited task.

use heli_api::Reason;
use heli_api::proto::GetInclusionRequest;
use heli_sdk_core::{Error, Receipt, receipt_message, refusal_error};
use heli_task::Values;
use rand::rngs::OsRng;

use crate::Client;
use crate::retry::retry;

impl Client {
    /// Commits to this device's values for a task's `records`, by name, and returns once that is logged.
    ///
    /// A device commits once for a task, and can then [`submit`](Self::submit) only those values,
    /// each to the round of its record's name. It can never report a record that it leaves out.
    pub async fn commit<N: Into<String>>(
        &self,
        task: &str,
        records: impl IntoIterator<Item = (N, Values)>,
    ) -> Result<(), Error> {
        let records =
            Vec::from_iter(records.into_iter().map(|(name, values)| (name.into(), values)));
        let task = task.to_owned();
        let Some((id, request)) =
            self.store.update(move |device| device.commit(&task, &records, &mut OsRng)).await?
        else {
            return Ok(());
        };
        let send = || async {
            Ok(self.aggregator.clone().commit_records(request.clone()).await.map(drop)?)
        };
        let answer = retry(self.patience, send).await;
        self.store.update(move |device| device.settle_commitment(id, answer)).await
    }

    /// One for each report that the aggregator has accepted for an audited task, oldest first.
    pub async fn receipts(&self, task: &str) -> Result<Vec<Receipt>, Error> {
        let task = task.to_owned();
        self.store.update(move |device| device.receipts(&task)).await
    }

    /// Checks that the report is in its round, as every key holder has signed that into the log.
    ///
    /// It gives [`Error::Deferred`] until the round is published, [`Error::Refused`] if the round
    /// was abandoned, and [`Error::Protocol`] if the aggregator cannot show the report.
    pub async fn check_counted(&self, receipt: &Receipt) -> Result<(), Error> {
        let receipt = receipt_message(receipt);
        let ask = || async {
            let request = GetInclusionRequest { receipt: Some(receipt.clone()) };
            Ok(self.aggregator.clone().get_inclusion(request).await?.into_inner())
        };
        let proof = retry(self.patience, ask).await.map_err(|refusal| {
            let is_final = !refusal.is_transient() && refusal.reason != Reason::NotPublished;
            refusal_error(refusal, is_final)
        })?;
        receipt
            .check_inclusion(&self.config.population, proof)
            .map_err(|refusal| Error::Protocol(refusal.message))
    }
}

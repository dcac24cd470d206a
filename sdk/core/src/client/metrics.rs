//! Sending reports of named values.

use std::iter;

use heli_api::limits::{MAX_MESSAGE_BYTES, MAX_REPORTS_PER_CALL};
use heli_api::proto::{SubmitReportsRequest, Verdict};
use heli_api::{Reason, Refusal, Role};
use heli_task::Values;

use super::budget::waits_for_budget;
use super::{Client, ignore_refusal};
use crate::{Device, Error, Platform, ReportId, Submission};

/// A sealed report that has no verdict yet.
pub(super) struct Outgoing {
    id: ReportId,
    sealed: Vec<u8>,
}

impl<P: Platform> Client<P> {
    /// Encrypts `values` for a round unless the device has, and returns once the aggregator has committed them.
    ///
    /// `round` is `None` for a scheduled task. Saved reports of other rounds travel along.
    pub async fn submit(
        &self,
        task: &str,
        round: Option<&str>,
        values: &Values,
    ) -> Result<Submission, Error> {
        self.join_if_open().await?;
        let is_online = self.try_to_check_in(false).await?;
        let task = task.to_owned();
        let round = self.round(round);
        let values = values.clone();
        let now = self.platform.unix_seconds();
        let encrypt = move |device: &mut Device, rng: &mut P::Rng| {
            let (id, submission) = device.report(&task, round, &values, now, rng)?;
            let is_pending = device.pending().any(|(pending, _)| *pending == id);
            Ok((id, submission, is_pending, is_online.then(|| pay_for_outbox(device))))
        };
        let (id, submission, is_pending, outbox) = self.update(encrypt).await?;
        if !is_pending {
            return Ok(submission);
        }
        let mut outbox = match outbox {
            Some(outbox) => outbox,
            None => self.check_in_for_outbox().await?,
        };

        // This round's report goes first.
        outbox.sort_by_key(|report| report.id != id);
        if outbox.first().is_none_or(|first| first.id != id) {
            return Err(waits_for_budget());
        }
        outbox.truncate(reports_per_call(&outbox));
        self.send(&outbox).await?;
        Ok(submission)
    }

    pub(super) async fn flush_reports(&self) -> Result<(), Error> {
        if self.update(|device, _| Ok(device.pending().count())).await? == 0 {
            return Ok(());
        }
        match self.check_in_for_outbox().await {
            Ok(outbox) => self.send_all(&outbox).await,
            failure => ignore_refusal(failure),
        }
    }

    /// The reports that may be sent now. A report is paid for only just after a check-in, or it could
    /// count in a step that has long passed.
    async fn check_in_for_outbox(&self) -> Result<Vec<Outgoing>, Error> {
        self.check_in(false, self.retry_timeout).await?;
        self.update(|device, _| Ok(pay_for_outbox(device))).await
    }

    /// Sends reports in as few calls as they fit in. Those that have no verdict afterwards stay saved.
    pub(super) async fn send_all(&self, outbox: &[Outgoing]) -> Result<(), Error> {
        for reports in outbox.chunks(reports_per_call(outbox)) {
            ignore_refusal(self.send(reports).await)?;
        }
        Ok(())
    }

    /// Sends `reports` in one call, saves their verdicts, and returns that of the first.
    async fn send(&self, reports: &[Outgoing]) -> Result<(), Error> {
        let request = SubmitReportsRequest {
            reports: reports.iter().map(|report| report.sealed.clone()).collect(),
        };
        let send = || self.retry(self.retry_timeout, || self.try_to_send(request.clone()));
        let mut verdicts = send().await.map_err(Error::deferred)?;
        let is_off_roster = verdicts.iter().any(|verdict| verdict.reason() == Reason::NotEnrolled);
        if is_off_roster && self.return_to_roster().await? {
            verdicts = send().await.map_err(Error::deferred)?;
        }
        if verdicts.len() != reports.len() {
            return Err(Error::Protocol("it does not have one verdict for each report".into()));
        }
        let ids = Vec::from_iter(reports.iter().map(|report| report.id.clone()));
        self.update(move |device, _| {
            let outcomes =
                iter::zip(ids, verdicts).map(|(id, verdict)| device.settle_report(&id, verdict));
            Vec::from_iter(outcomes).swap_remove(0)
        })
        .await
    }

    /// The first report is the one that the caller waits for, so its transient refusal is the call's.
    async fn try_to_send(&self, request: SubmitReportsRequest) -> Result<Vec<Verdict>, Refusal> {
        let verdicts = self.platform.call(Role::Aggregator, request).await?.verdicts;
        match verdicts.first().cloned().map(Verdict::into_result) {
            Some(Err(refusal)) if refusal.is_transient() => Err(refusal),
            _ => Ok(verdicts),
        }
    }
}

/// The saved reports that the budget lets leave the device. Every report of metrics is sent from this list.
pub(super) fn pay_for_outbox(device: &mut Device) -> Vec<Outgoing> {
    let outgoing =
        |(id, sealed): (&ReportId, &[u8])| Outgoing { id: id.clone(), sealed: sealed.to_vec() };
    let mut paid = Vec::new();
    for report in Vec::from_iter(device.pending().map(outgoing)) {
        if device.pay(&report.id) {
            paid.push(report);
        }
    }
    paid
}

/// How many of these reports fit in a call that stays well within the aggregator's limits.
fn reports_per_call(outbox: &[Outgoing]) -> usize {
    let largest = outbox.iter().map(|report| report.sealed.len()).max().unwrap_or(0);
    (MAX_MESSAGE_BYTES / 2 / (largest + 1)).clamp(1, MAX_REPORTS_PER_CALL)
}

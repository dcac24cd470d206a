//! Reporting to a task with `[[metrics]]`.

use std::mem;

use heli_api::Header;
use heli_api::proto::Verdict;
use heli_crypto::Witness;
use heli_task::{MetricsPlan, TaskOf, Values};
use rand_core::CryptoRngCore;

use super::{Device, Keys, task_named};
use crate::log::Delivery;
use crate::{Error, ReportId, RoundChoice, Submission};

impl Device {
    /// Logs a sealed report of `values`, unless the log has one for this round already.
    ///
    /// `now` is the device's time, in seconds since 1970.
    pub fn report(
        &mut self,
        task: &str,
        round: RoundChoice,
        values: &Values,
        now: u64,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(ReportId, Submission), Error> {
        let config = self.config.clone();
        let task = task_named(&config, task)?;
        let id = round.of(task)?;
        let metrics = task.metrics().map_err(Error::of_kind)?;
        let submission = self.encrypt(metrics, &id, &metrics.witness(values)?, now, rng)?;
        Ok((id, submission))
    }

    pub(super) fn encrypt(
        &mut self,
        metrics: TaskOf<MetricsPlan>,
        id: &ReportId,
        witness: &Witness,
        now: u64,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Submission, Error> {
        let task = metrics.task();
        if !self.is_due(task, id, now)? {
            return Ok(Submission::Repeat);
        }
        let Keys { slot, key, report_key } = self.registered_keys()?;
        let mut body = metrics.round(&id.round).encrypt(key, *slot, witness, rng);
        body.extend(self.record_path(task, &id.round, &body)?);
        let header = Header { task: id.task, slot: *slot, round: id.round.clone() };
        let sealed = header.seal(report_key, &body, rng);
        self.reserve(task, id, now)?;
        self.log.begin_round(task, id.clone(), Delivery::Pending(sealed));
        Ok(Submission::First)
    }

    /// Like [`settle`](Self::settle), and keeps the receipt of a report that an audited task has accepted.
    pub(crate) fn settle_report(
        &mut self,
        id: &ReportId,
        mut verdict: Verdict,
    ) -> Result<(), Error> {
        if verdict.accepted {
            self.keep_receipt(id, mem::take(&mut verdict.receipt_signature))?;
        }
        self.settle(id, verdict.into_result())
    }
}

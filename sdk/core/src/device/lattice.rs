//! Reporting to a task whose `[vector]` is under the lattice scheme.

use heli_api::{Header, UploadId};
use heli_task::{Encoding, LatticePlan, ValueError, Vector, vector_parts};
use heli_vector::InvalidVector;
use heli_vector::lattice::{Parameters, Secret, Seeds};
use rand_core::CryptoRngCore;

use super::{Device, Keys, task_named};
use crate::log::Delivery;
use crate::{Error, ReportId, RoundChoice, Submission, VectorSubmission};

impl Device {
    /// Encrypts and seals `vector`, unless the log has an upload for this round already.
    ///
    /// The log has only an upload's id, so a new one is given to `keep`. `now` is the device's time,
    /// in seconds since 1970.
    pub fn report_vector(
        &mut self,
        task: &str,
        round: RoundChoice,
        vector: &Vector,
        now: u64,
        keep: impl FnOnce(UploadId, Vec<u8>) -> Result<(), Error>,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(ReportId, VectorSubmission), Error> {
        let config = self.config.clone();
        let task = task_named(&config, task)?;
        let id = round.of(task)?;
        let plan = task.of_kind::<LatticePlan>().map_err(Error::of_kind)?;
        let (values, weight) = vector_parts(vector);
        if !self.is_due(task, &id, now)? {
            let clipped = plan.encoding.check(values, weight).map_err(unfit)?;
            return Ok((id, VectorSubmission { submission: Submission::Repeat, clipped }));
        }
        self.check_rounds_left(task)?;

        let Keys { slot, report_key, .. } = self.registered_keys()?;
        let seeds = self.vector_seeds().ok_or(Error::NotRegistered)?;
        let header = Header { task: id.task, slot: *slot, round: id.round.clone() };
        let round = plan.round(&id.round);
        let clipped;
        let (upload, sealed) = match plan.encoding {
            Encoding::Levels(encoding) => {
                let words = encoding.encode(values, weight, rng).map_err(unfit)?;
                clipped = words.clipped;
                let secret = Secret::derive(round.id(), seeds.all().cloned());
                header.seal_upload(report_key, round.encrypt(&secret, words, rng), rng)
            }
            Encoding::Norm(encoding) => {
                let scaled = encoding.encode(values, weight).map_err(unfit)?;
                clipped = scaled.clipped;
                let round = round.with_norm().expect("the round's encoding is the plan's");
                let chunks = round.encrypt_and_prove(*slot, seeds, &scaled.words, rng);
                header.seal_upload(report_key, chunks.into_iter(), rng)
            }
        };
        keep(upload, sealed)?;
        self.reserve(task, &id, now)?;
        self.log.begin_round(task, id.clone(), Delivery::Uploading(upload));
        Ok((id, VectorSubmission { submission: Submission::First, clipped }))
    }

    /// The seed that it shares with each key holder, once it has joined.
    pub fn vector_seeds(&self) -> Option<Seeds<'_>> {
        let (aggregator, decryptors) = self.seeds.split_last()?;
        Some(Seeds { aggregator, decryptors })
    }

    /// The uploads that have no verdict yet.
    pub fn uploading(&self) -> impl Iterator<Item = PendingUpload> {
        self.log.listed.iter().filter_map(|(id, delivery)| {
            let Delivery::Uploading(upload) = delivery else { return None };
            let task = self.config.tasks.iter().find(|task| task.digest() == id.task)?;
            let header =
                Header { task: id.task, slot: self.keys.as_ref()?.slot, round: id.round.clone() };
            let parameters = task.of_kind::<LatticePlan>().ok()?.parameters;
            Some(PendingUpload { report: id.clone(), id: *upload, header, parameters })
        })
    }
}

fn unfit(error: InvalidVector) -> ValueError {
    ValueError::Vector(error.to_string())
}

/// An upload that has no verdict yet.
pub struct PendingUpload {
    /// Its round.
    pub report: ReportId,
    /// The id under which the platform keeps its bytes.
    pub id: UploadId,
    /// The header of each of its chunks.
    pub header: Header,
    /// The sizes of its chunks.
    pub parameters: Parameters,
}

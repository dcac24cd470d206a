//! Reporting to a task with a `[vector]`.

use heli_api::Header;
use heli_task::{ValueError, Vector};
use heli_vector::Encoded;
use heli_vector::lattice::Secret;
use rand_core::CryptoRngCore;

use crate::device::Delivery;
use crate::{Device, Error, Keys, ReportId, RoundChoice, Submission};

/// What became of a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VectorSubmission {
    /// Whose values are in the round.
    pub submission: Submission,
    /// How many of this call's values are past the task's `clip`.
    pub clipped: usize,
}

impl Device {
    /// Like [`report`](Self::report).
    pub fn report_vector(
        &mut self,
        task: &str,
        round: RoundChoice,
        vector: &Vector,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(ReportId, VectorSubmission), Error> {
        let task = self.config.task(task).ok_or_else(|| Error::UnknownTask(task.to_owned()))?;
        let id = round.of(task)?;
        let (plan, round) = (task.definition().vector().zip(task.vector_round(&id.round)))
            .ok_or_else(|| {
                ValueError::Vector("the task takes named values, and not a vector".into())
            })?;
        let Encoded { words, clipped } =
            (plan.encoding.encode(vector.values(), vector.weight(), rng))
                .map_err(|error| ValueError::Vector(error.to_string()))?;
        let Keys { slot, report_key, .. } = self.keys.as_ref().ok_or(Error::NotRegistered)?;
        if self.has_reported(&id)? {
            return Ok((id, VectorSubmission { submission: Submission::Repeat, clipped }));
        }
        let chunks = round.encrypt(&Secret::derive(&round, self.seeds.clone()), &words, rng);
        let header = Header { task: id.task, slot: *slot, round: id.round.clone() };
        self.log.insert(id.clone(), Delivery::Pending(header.seal_upload(report_key, chunks, rng)));
        Ok((id, VectorSubmission { submission: Submission::First, clipped }))
    }

    /// The sealed chunks of what is [pending](Self::pending) under `id`, if that is an upload.
    pub fn upload(&self, id: &ReportId) -> Option<impl Iterator<Item = &[u8]> + use<'_>> {
        let task = self.config.tasks.iter().find(|task| task.digest() == id.task)?;
        let Delivery::Pending(sealed) = self.log.get(id)? else { return None };
        let header =
            Header { task: id.task, slot: self.keys.as_ref()?.slot, round: id.round.clone() };
        Some(sealed.chunks(header.sealed_chunk_len(&task.definition().vector()?.lattice)))
    }
}

//! The readings of one call, and how they are added to their stream's sums.

use std::collections::BTreeMap;

use heli_api::streams::{StreamId, decode_proved, decode_readings};
use heli_api::{Reason, Refusal};
use heli_stream::{Commitment, ProvedReadings, Reading, Tick};
use heli_task::StreamPlan;
use prometheus::IntCounterVec;
use rand::rngs::OsRng;

use super::store::sums::{Sum, SumKey};

/// The least weight of a call in a queue, for the memory that it takes besides its readings.
const LEAST_WEIGHT: usize = 32;
/// The weight of a call with a proof, which takes about a millisecond to check.
const PROOF_WEIGHT: usize = 128;

/// The unsealed readings of one call. There is at least one.
pub(super) struct Call {
    pub(super) stream: StreamId,
    body: Body,
    /// Whether its first tick is one that its identity has sent from an earlier install.
    pub(super) begins_with_a_repeat: bool,
}

enum Body {
    /// From a device that is trusted.
    Plain(Vec<Reading>),
    /// Within one window. It has a commitment once its proof has been found to hold.
    Proved(Box<(ProvedReadings, Option<Commitment>)>),
}

impl Call {
    pub(super) fn decode(
        stream: StreamId,
        body: &[u8],
        plan: &StreamPlan,
    ) -> Result<Self, Refusal> {
        let body = if plan.function.has_proofs() {
            Body::Proved(Box::new((decode_proved(body, plan)?, None)))
        } else {
            Body::Plain(decode_readings(body, plan)?)
        };
        Ok(Self { stream, body, begins_with_a_repeat: false })
    }

    pub(super) fn first_tick(&self) -> Tick {
        match &self.body {
            Body::Plain(readings) => readings[0].tick,
            Body::Proved(proved) => proved.0.ticks().start,
        }
    }

    pub(super) fn last_tick(&self) -> Tick {
        match &self.body {
            Body::Plain(readings) => readings[readings.len() - 1].tick,
            Body::Proved(proved) => proved.0.ticks().end - 1,
        }
    }

    /// The sums that it adds to. One may be named several times.
    pub(super) fn sum_keys(&self, plan: &StreamPlan) -> Vec<SumKey> {
        let key = |tick: Tick| (tick / plan.window, self.stream);
        match &self.body {
            Body::Plain(readings) => readings.iter().map(|reading| key(reading.tick)).collect(),
            Body::Proved(proved) => vec![key(proved.0.ticks().start)],
        }
    }

    /// How much of a queue it takes, in readings.
    pub(super) fn weight(&self) -> usize {
        match &self.body {
            Body::Plain(readings) => readings.len().max(LEAST_WEIGHT),
            Body::Proved(_) => PROOF_WEIGHT,
        }
    }

    /// Checks its proof, if it has one, for readings of up to `max`.
    pub(super) fn verify(&mut self, max: u64) {
        if let Body::Proved(proved) = &mut self.body {
            proved.1 = proved.0.verify(max, &mut OsRng);
        }
    }
}

/// What became of a batch's readings.
#[derive(Default)]
pub(super) struct Outcomes {
    accepted: u64,
    /// Their ticks were in the sum already.
    repeated: u64,
    /// Their windows were closed.
    late: u64,
    /// Their proof failed.
    invalid: u64,
}

impl Outcomes {
    /// Adds a verified call's readings to the `sums` of the open windows, and returns how many were late.
    pub(super) fn add(
        &mut self,
        plan: &StreamPlan,
        sums: &mut BTreeMap<SumKey, Sum>,
        call: &Call,
    ) -> Result<u32, Refusal> {
        let late_before = self.late;
        let key = |tick: Tick| (tick / plan.window, call.stream);
        match &call.body {
            Body::Plain(readings) => {
                let repeats = usize::from(call.begins_with_a_repeat);
                self.repeated += repeats as u64;
                for reading in &readings[repeats..] {
                    let sum = sums.get_mut(&key(reading.tick));
                    *self.count_of(sum.map(|sum| sum.readings.push(&plan.function, *reading))) += 1;
                }
            }
            // A proved run cannot be cut, so a longer one stays whole.
            Body::Proved(_)
                if call.begins_with_a_repeat && call.first_tick() == call.last_tick() =>
            {
                self.repeated += 1
            }
            Body::Proved(proved) => {
                let (proved, commitment) = &**proved;
                let sum = sums.get_mut(&key(proved.ticks().start));
                let is_new = sum.map(|sum| add_proved(plan, sum, proved, commitment.as_ref()));
                if commitment.is_none() {
                    self.invalid += proved.readings.count();
                    let message = "the proof that the readings are in range does not hold";
                    return Err(Refusal::new(Reason::InvalidProof, message));
                }
                *self.count_of(is_new) += proved.readings.count();
            }
        }
        Ok((self.late - late_before) as u32)
    }

    /// The count for readings that were new to their sum, or were not, or that found no open sum.
    fn count_of(&mut self, is_new: Option<bool>) -> &mut u64 {
        match is_new {
            Some(true) => &mut self.accepted,
            Some(false) => &mut self.repeated,
            None => &mut self.late,
        }
    }

    pub(super) fn count_in(&self, counter: &IntCounterVec) {
        counter.with_label_values(&["accepted"]).inc_by(self.accepted);
        counter.with_label_values(&["repeated"]).inc_by(self.repeated);
        counter.with_label_values(&["late"]).inc_by(self.late);
        counter.with_label_values(&["invalid"]).inc_by(self.invalid);
    }
}

/// Adds readings that are after all in `sum`, and returns whether they were.
///
/// With no `commitment` they spoil the sum, so that a query of the window names their device.
fn add_proved(
    plan: &StreamPlan,
    sum: &mut Sum,
    proved: &ProvedReadings,
    commitment: Option<&Commitment>,
) -> bool {
    if sum.readings.count() == 0 {
        sum.commitment = Some(Commitment::default());
    }
    if !sum.readings.append(&plan.function, &proved.readings) {
        return false;
    }
    match (&mut sum.commitment, commitment) {
        (Some(total), Some(commitment)) => total.add(commitment),
        (total, _) => *total = None,
    }
    true
}

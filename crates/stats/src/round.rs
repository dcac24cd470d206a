//! From a round's stored outcome to its result.

use heli_crypto::{CollectorSecret, MAX_TOTAL};
use heli_metrics::MetricsPlan;
use heli_task::{CohortPlan, Definition, Kind, MAX_DECRYPTORS, Outcome, Time};
use heli_vector::Totals;
use indexmap::IndexMap;
use thiserror::Error;

use crate::result::RoundResult;
use crate::statistics::{RoundSum, statistics};

/// The error for an outcome that no round of the task can have had.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("the totals do not belong to this task")]
pub struct WrongTotals;

/// Turns a round's totals into a statistic for each metric, or into the vector's mean.
pub fn round_result(task: &Definition, outcome: &Outcome) -> Result<RoundResult, WrongTotals> {
    let mut result = heading(task, outcome)?;
    match task.kind() {
        Kind::Metrics(plan) => {
            result.metrics = statistics(checked_sum(plan, outcome)?);
            result.weight = task.max_weight().map(|_| outcome.weight);
        }
        Kind::Lattice(_) | Kind::Cohort(_) => {
            set_vector(&mut result, task, vector_totals(task, outcome)?);
        }
        // A stream has queries, and no rounds.
        Kind::Stream(_) => return Err(WrongTotals),
    }
    Ok(result)
}

/// Fills in the totals of an outcome that was sealed for `collector`.
pub fn unseal(
    plan: &MetricsPlan,
    outcome: &mut Outcome,
    collector: &CollectorSecret,
) -> Result<(), WrongTotals> {
    let masks = 1 + u64::from(outcome.decryptors).min(MAX_DECRYPTORS as u64);
    let totals = collector.open(plan.circuit(), &outcome.sealed_totals, outcome.weight, masks);
    outcome.totals = totals.map_err(|_| WrongTotals)?;
    Ok(())
}

/// A round's result without its figures and its weight.
pub(crate) fn heading(task: &Definition, outcome: &Outcome) -> Result<RoundResult, WrongTotals> {
    let window = task.schedule().window(&outcome.round).map_err(|_| WrongTotals)?;
    Ok(RoundResult {
        task: task.name().clone(),
        version: Some(task.version()).filter(|version| *version > 1),
        round: outcome.round.clone(),
        starts_at: window.closes_at.map(|_| Time(window.starts_at)),
        participants: outcome.participants,
        late_participants: Some(outcome.late_participants).filter(|late| *late > 0),
        dropouts: outcome.dropouts,
        weight: None,
        epsilon: task.policy().epsilon,
        delta: task.policy().delta,
        epsilon_rounds: task.policy().rounds.map(u32::from),
        rolled_up: None,
        metrics: IndexMap::new(),
        vector: None,
        gaps_before: Vec::new(),
        gaps_after: Vec::new(),
    })
}

/// One round's totals, if a round of `plan` can have them.
pub(crate) fn checked_sum<'a>(
    plan: &'a MetricsPlan,
    outcome: &Outcome,
) -> Result<RoundSum<'a>, WrongTotals> {
    let Outcome { totals, weight, decryptors, .. } = outcome;
    let mut sizes = totals.iter().map(|total| total.unsigned_abs()).chain([*weight]);
    let most = MAX_TOTAL * u64::from(outcome.releases());
    if totals.len() != plan.circuit().output_count() || sizes.any(|size| size > most) {
        return Err(WrongTotals);
    }
    let samples = decryptors.saturating_add(1).saturating_mul(outcome.releases());
    let totals = totals.iter().copied().map(i128::from).collect();
    Ok(RoundSum { plan: plan.model(), totals, weight: *weight, samples })
}

pub(crate) fn vector_totals(task: &Definition, outcome: &Outcome) -> Result<Totals, WrongTotals> {
    let encoding = task.kind().common().vector_encoding().ok_or(WrongTotals)?;
    let words = Vec::from_iter(outcome.totals.iter().map(|total| total.cast_unsigned()));
    let noise_samples = match task.plan::<CohortPlan>() {
        Ok(plan) => {
            let members = outcome.participants.saturating_add(outcome.dropouts);
            let members = members.min(plan.max_members as u64) as usize;
            plan.member_encoding(members).noise_samples(outcome.participants)
        }
        Err(_) => outcome.decryptors.saturating_add(1).into(),
    };
    encoding.decode(&words, outcome.participants, noise_samples).map_err(|_| WrongTotals)
}

/// Gives the result a vector's mean, and its total weight if `task` has weights.
pub(crate) fn set_vector(result: &mut RoundResult, task: &Definition, totals: Totals) {
    let max_weight = task.kind().common().vector_encoding().and_then(|own| own.max_weight());
    result.weight = max_weight.map(|_| totals.weight);
    result.vector = Some(totals.into());
}

//! The decryptor's steps of a gate, through which its shares of exact totals leave.
//!
//! Between two calls its secrets travel with the aggregator, sealed, so any replica can go on.

use std::sync::Arc;

use heli_api::proto::*;
use heli_api::{Refusal, fixed};
use heli_crypto::{Canonical, Digest};
use heli_service::{Error, Ledger, Node, Population};
use heli_stream::{Builder, DecryptorGate, DecryptorTokens, Release};
use rand::rngs::OsRng;
use tokio::task::spawn_blocking;

use super::request::Asked;
use super::{check_not_stopped, offers, stopped};
use crate::store::stopped_tasks::{self, CHEATED};

/// Returns the decryptor's counters, once their groups are in the ledger.
pub(super) async fn pass(
    node: &Node,
    population: &Arc<Population>,
    request: PassGateRequest,
) -> Result<PassGateResponse, Error> {
    let PassGateRequest { query, nonce, transfers, offer, .. } = request;
    offers::use_up(node, population, &nonce).await?;
    let builder = Builder::new(&population.secrets.gate_seed(&nonce));
    let asked = Asked::read(node, population, query).await?;
    let query = &asked.query;
    let (shares, keys) = query.evaluate(&node.pool(), &query.groups, &asked.streams).await?;
    let rejected = asked.rejected(&keys);
    if !rejected.is_empty() {
        return Ok(PassGateResponse { rejected, ..PassGateResponse::default() });
    }
    let members = asked.check_members(node, &keys).await?.of_keys(&query.plan, &keys);

    let function = query.plan.function;
    let minimum = query.minimum();
    let aad = gate_aad(query.task.digest());
    let population = population.clone();
    let build = move || -> Result<_, Refusal> {
        let rng = &mut OsRng;
        let mut response = PassGateResponse::default();
        match function.release() {
            Release::OneWayGate => {
                response.counters = builder
                    .answer_one_way(&transfers, &function, &shares, &members, minimum, rng)?;
            }
            Release::TwoWayGate => {
                let gate;
                (gate, response.counters, response.transfers) = DecryptorGate::new(
                    builder, &transfers, &offer, &shares, &members, minimum, rng,
                )?;
                response.state = population.secrets.seal(&aad, &gate.encode());
            }
            Release::Noise => return Err(Refusal::invalid("a task with noise has no gate")),
        }
        Ok(response)
    };
    let response = spawn_blocking(build).await??;
    asked.record(node).await?;
    Ok(response)
}

/// Runs the aggregator's counters, and begins the comparison. The answer says nothing of the tokens.
pub(super) async fn run_counters(
    population: &Arc<Population>,
    request: RunCountersRequest,
) -> Result<RunCountersResponse, Error> {
    let population = population.clone();
    let run = move || -> Result<_, Refusal> {
        let task = Digest(fixed("task", &request.task)?);
        let state = population.secrets.open(&gate_aad(task), &request.state).ok();
        let gate =
            state.and_then(|state| DecryptorGate::decode(&state)).ok_or_else(foreign_state)?;
        let tokens = gate.run(&request.counters, &mut OsRng)?;
        let state = population.secrets.seal(&tokens_aad(task), &tokens.encode());
        Ok(RunCountersResponse { point: tokens.point().into(), state })
    };
    Ok(spawn_blocking(run).await??)
}

/// Gives the shares of the large groups if the tokens agree, and otherwise stops the task for good.
pub(super) async fn confirm(
    node: &Node,
    population: &Population,
    request: ConfirmGateRequest,
) -> Result<ConfirmGateResponse, Error> {
    let task = Digest(fixed("task", &request.task)?);
    let state = population.secrets.open(&tokens_aad(task), &request.state).ok();
    let tokens =
        state.and_then(|state| DecryptorTokens::decode(&state)).ok_or_else(foreign_state)?;

    // Under the lock, guesses that are sent at once take turns, so the first wrong one is the last.
    let mut ledger = Ledger::lock(node, population).await?;
    check_not_stopped(&mut *ledger, task).await?;
    let Some((confirmation, shares)) = tokens.confirm(&request.proposal) else {
        stopped_tasks::insert(&mut ledger, &task.0, CHEATED).await?;
        ledger.note_stopped(task).await?;
        // The log comes first, so that the operator hears of the cheat even if the commit fails.
        tracing::error!(population = population.name, %task, "stopped a task, because {CHEATED}");
        ledger.commit().await?;
        return Err(stopped(CHEATED).into());
    };
    ledger.commit().await?;
    Ok(ConfirmGateResponse { confirmation: confirmation.0.into(), shares })
}

fn gate_aad(task: Digest) -> Canonical {
    Canonical::new("gate state").bytes(task)
}

fn tokens_aad(task: Digest) -> Canonical {
    Canonical::new("gate tokens").bytes(task)
}

fn foreign_state() -> Refusal {
    Refusal::invalid("the state is not one that this server has sealed for this step and task")
}

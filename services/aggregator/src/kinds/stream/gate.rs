//! The aggregator's steps of a gate, which opens the exact totals of the groups that are large enough.
//!
//! A decryptor that has cheated can test one guess against the last request. So that request is stored
//! before it is sent, and the task has no other gate until the decryptor has confirmed that very one.
//! An outage only delays that. A decryptor whose guess was wrong can never do it.

use heli_api::proto::*;
use heli_api::streams::digest_of;
use heli_api::{Reason, Refusal};
use heli_service::Error;
use heli_stream::{AggregatorGate, AggregatorTokens, OneWayOpening, Proposal};
use rand::rngs::OsRng;
use tokio::task::spawn_blocking;

use super::opening::{Attempt, Decryptor, Opening, refused, wrong};
use super::store::gates::{self, Unconfirmed};

impl Opening<'_> {
    /// The gate that both servers build.
    pub(super) async fn pass_two_way_gate(
        &self,
        decryptor: &mut Decryptor,
    ) -> Result<Attempt, Error> {
        self.confirm_earlier_gate(decryptor).await?;
        let OfferGateResponse { nonce, offer, .. } = self.ask_for_offer(decryptor).await?;
        let (shares, keys) = self.evaluate().await?;
        let gate = spawn_blocking(move || AggregatorGate::new(&offer, shares, &mut OsRng));
        let (gate, transfers, offer) = gate.await?.map_err(wrong)?;

        let PassGateResponse { rejected, counters, transfers, state } =
            self.send_query(decryptor, nonce, transfers, offer).await?;
        if !rejected.is_empty() {
            return Ok(Attempt::Rejected(rejected));
        }
        let minimum = self.query.minimum();
        let members = self.selected.members().of_keys(&self.query.plan, &keys);
        let exchange = move || gate.exchange(&counters, &transfers, &members, minimum, &mut OsRng);
        let (tokens, counters) = spawn_blocking(exchange).await?.map_err(wrong)?;

        self.fix_readings().await?;
        let request = RunCountersRequest {
            population_id: self.population_id(),
            task: self.query.task.digest().0.into(),
            state,
            counters,
        };
        let ran = decryptor.run_counters(request).await.map_err(refused)?.into_inner();
        let shares = self.compare(decryptor, &tokens, ran).await?;
        Ok(Attempt::Done(self.exact_answers(tokens.totals(&shares).map_err(wrong)?)))
    }

    /// The gate of a version 1 task, which the decryptor builds alone.
    pub(super) async fn pass_one_way_gate(
        &self,
        decryptor: &mut Decryptor,
    ) -> Result<Attempt, Error> {
        let OfferGateResponse { nonce, offer, .. } = self.ask_for_offer(decryptor).await?;
        let (shares, _) = self.evaluate().await?;
        let function = self.query.plan.function;
        let gate =
            spawn_blocking(move || OneWayOpening::new(&offer, &function, shares, &mut OsRng));
        let (gate, transfers) = gate.await?.map_err(wrong)?;

        let PassGateResponse { rejected, counters, .. } =
            self.send_query(decryptor, nonce, transfers, Vec::new()).await?;
        if !rejected.is_empty() {
            return Ok(Attempt::Rejected(rejected));
        }
        let minimum = self.query.minimum();
        let totals = spawn_blocking(move || gate.totals(&counters, minimum)).await?;
        Ok(Attempt::Done(self.exact_answers(totals.map_err(wrong)?)))
    }

    async fn send_query(
        &self,
        decryptor: &mut Decryptor,
        nonce: Vec<u8>,
        transfers: Vec<u8>,
        offer: Vec<u8>,
    ) -> Result<PassGateResponse, Refusal> {
        let population_id = self.population_id();
        let query = Some(self.message());
        let request = PassGateRequest { population_id, query, nonce, transfers, offer };
        Ok(decryptor.pass_gate(request).await.map_err(refused)?.into_inner())
    }

    /// Refuses to count a group on other streams than before.
    ///
    /// A counter tells the decryptor whether its group is large. By rejecting other streams in each try,
    /// and then failing, the decryptor could find out which streams are in the group.
    async fn fix_readings(&self) -> Result<(), Error> {
        let readings = digest_of(&self.selected.streams);
        if gates::fix_readings(&self.node.pool(), self.rows, readings).await? {
            return Ok(());
        }
        let message =
            "an earlier try has counted these groups on other streams, and its answer was lost";
        Err(Refusal::new(Reason::AlreadyQueried, message).into())
    }

    /// Compares the tokens, and returns the decryptor's shares once it has shown the same ones.
    async fn compare(
        &self,
        decryptor: &mut Decryptor,
        tokens: &AggregatorTokens,
        RunCountersResponse { point, state }: RunCountersResponse,
    ) -> Result<Vec<u64>, Error> {
        let Proposal { message: proposal, expected } = tokens.propose(&point).map_err(wrong)?;
        let request = ConfirmGateRequest {
            population_id: self.population_id(),
            task: self.query.task.digest().0.into(),
            state,
            proposal,
        };
        let gate = Unconfirmed { request, expected };
        // Another query of the task may have come this far just now.
        while !gates::insert(&self.node.pool(), self.task, &gate).await? {
            self.confirm_earlier_gate(decryptor).await?;
        }
        self.confirm(decryptor, gate).await
    }

    async fn confirm_earlier_gate(&self, decryptor: &mut Decryptor) -> Result<(), Error> {
        if let Some(earlier) = gates::unconfirmed(&self.node.pool(), self.task).await? {
            self.confirm(decryptor, earlier).await?;
        }
        Ok(())
    }

    /// Sends a stored request, and forgets it if the decryptor confirms it. Returns the decryptor's shares.
    async fn confirm(
        &self,
        decryptor: &mut Decryptor,
        gate: Unconfirmed,
    ) -> Result<Vec<u64>, Error> {
        let answer = decryptor.confirm_gate(gate.request).await.map_err(refused)?.into_inner();
        if !gate.expected.matches(&answer.confirmation) {
            let cause = "the decryptor's counters did not agree with the aggregator's";
            tracing::error!(task = %self.query.task.name(), "stopped a task, because {cause}");
            let message = format!("the task has stopped for good, because {cause}");
            return Err(Refusal::new(Reason::TaskHalted, message).into());
        }
        gates::delete(&self.node.pool(), self.task, gate.expected).await?;
        Ok(answer.shares)
    }
}

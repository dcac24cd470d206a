//! Opens the totals of some groups with the decryptor, without the streams that it rejects.

use heli_api::limits::MAX_RELEASE_BYTES;
use heli_api::proto::gate_service_client::GateServiceClient;
use heli_api::proto::{
    Cells, Fault, GroupOutcome, OfferGateRequest, OfferGateResponse, StreamGroup, StreamQuery,
};
use heli_api::streams::StreamId;
use heli_api::{Refusal, Role};
use heli_service::streams::{Query, StreamKeyInfo};
use heli_service::{Error, Node, Population};
use heli_stream::{Groups, Release, Share};
use tonic::Status;

use super::selection::Selected;
use crate::decryptors::{Authorized, Decryptors, from};

/// The first may find streams to leave out, and a revocation may come before the second.
const TRIES: usize = 3;

/// One pass over some of a query's groups.
pub(super) struct Opening<'a> {
    pub(super) node: &'a Node,
    /// The task's row.
    pub(super) task: i32,
    pub(super) query: &'a Query,
    pub(super) groups: Groups,
    /// Each group's row in the ledger.
    pub(super) rows: &'a [i64],
    pub(super) selected: Selected,
    pub(super) roster: u64,
}

/// The result of one try.
pub(super) enum Attempt {
    /// Each group's answer.
    Done(Vec<StreamGroup>),
    /// The decryptor wants these streams left out.
    Rejected(Vec<u64>),
}

pub(super) type Decryptor = GateServiceClient<Authorized>;

/// Connects to the one decryptor that a population with streams has.
pub(super) fn connect(
    decryptors: &Decryptors,
    population: &Population,
) -> Result<Decryptor, Error> {
    let (_, channel) = decryptors.channels(population)?.swap_remove(0);
    Ok(GateServiceClient::new(channel).max_decoding_message_size(MAX_RELEASE_BYTES))
}

impl Opening<'_> {
    /// Each group's answer.
    pub(super) async fn open(
        &mut self,
        decryptor: &mut Decryptor,
    ) -> Result<Vec<StreamGroup>, Error> {
        if self.query.plan.function.has_proofs() {
            self.link(decryptor).await?;
        }
        for _ in 0..TRIES {
            match self.try_once(decryptor).await? {
                Attempt::Done(groups) => {
                    let participants = self.selected.members().count() as u64;
                    let left_out = Some(self.selected.left_out);
                    let complete = |group| StreamGroup { participants, left_out, ..group };
                    return Ok(groups.into_iter().map(complete).collect());
                }
                Attempt::Rejected(ids) => self.reject(ids)?,
            }
        }
        Err(wrong("it keeps rejecting streams"))
    }

    async fn try_once(&mut self, decryptor: &mut Decryptor) -> Result<Attempt, Error> {
        let Query { plan, task, windows, .. } = self.query;
        if let Some(noise) = plan.noise(task.definition().policy(), windows.count()) {
            self.open_with_noise(decryptor, noise).await
        } else if plan.function.release() == Release::OneWayGate {
            self.pass_one_way_gate(decryptor).await
        } else {
            self.pass_two_way_gate(decryptor).await
        }
    }

    fn reject(&mut self, ids: Vec<u64>) -> Result<(), Refusal> {
        for id in ids {
            self.selected.blame(StreamId(id), Fault::Rejected);
        }
        self.check_participants()
    }

    pub(super) fn check_participants(&self) -> Result<(), Refusal> {
        self.query.check_participants(self.selected.members().count(), self.roster)
    }

    /// This server's shares, and what it knows of each stream.
    pub(super) async fn evaluate(&self) -> Result<(Vec<Share>, Vec<StreamKeyInfo>), Error> {
        self.query.evaluate(&self.node.pool(), &self.groups, &self.selected.streams).await
    }

    pub(super) async fn ask_for_offer(
        &self,
        decryptor: &mut Decryptor,
    ) -> Result<OfferGateResponse, Refusal> {
        let request = OfferGateRequest { population_id: self.population_id() };
        Ok(decryptor.offer_gate(request).await.map_err(refused)?.into_inner())
    }

    pub(super) fn population_id(&self) -> Vec<u8> {
        self.query.population.id.0.into()
    }

    /// The groups and the readings, for the decryptor.
    pub(super) fn message(&self) -> StreamQuery {
        let (first_window, last_window) = self.query.windows.indices().into_inner();
        StreamQuery {
            task_definition: self.query.task.definition().to_toml(),
            first_window,
            last_window,
            groups: self
                .groups
                .cells()
                .iter()
                .map(|cells| Cells { cells: cells.clone() })
                .collect(),
            streams: self.selected.messages().collect(),
        }
    }

    /// What all the readings together could reach. A total above it shows that someone was dishonest.
    pub(super) fn largest_total(&self) -> u64 {
        let readings: u64 = self.selected.streams.values().map(|readings| readings.count()).sum();
        readings * self.query.plan.max_weighted()
    }

    /// The answers for exact totals.
    pub(super) fn exact_answers(&self, totals: Vec<Option<u64>>) -> Vec<StreamGroup> {
        let most = self.largest_total();
        let answer = |total| {
            let (outcome, sum) = match total {
                None => (GroupOutcome::TooSmall, 0),
                Some(sum) if sum > most => (GroupOutcome::Spoiled, 0),
                Some(sum) => (GroupOutcome::Opened, sum),
            };
            StreamGroup { outcome: outcome.into(), sum, ..StreamGroup::default() }
        };
        totals.into_iter().map(answer).collect()
    }
}

/// For `map_err`, so that the task's owner sees who refused.
pub(super) fn refused(status: Status) -> Refusal {
    from(Role::Decryptor)(status)
}

pub(super) fn wrong(problem: impl std::fmt::Display) -> Error {
    Error::Internal(format!("the decryptor's answer is wrong: {problem}"))
}

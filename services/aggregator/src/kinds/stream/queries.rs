//! `QueryService`. Each step is committed and safe to repeat, so a caller who gets no answer asks again.

use std::collections::HashSet;
use std::sync::Arc;

use heli_api::limits::{MAX_GATE_TRANSFERS, MAX_RELEASE_BYTES};
use heli_api::proto::gate_service_client::GateServiceClient;
use heli_api::proto::query_service_server::QueryService;
use heli_api::proto::*;
use heli_api::{Reason, Refusal};
use heli_service::streams::{QueriedGroup, Query};
use heli_service::{Error, Node};
use heli_stream::{Groups, OneWayOpening};
use heli_task::StreamPlan;
use prometheus::{Histogram, IntCounterVec};
use prost::Message;
use rand::rngs::OsRng;
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status};

use super::closing::{Closed, close};
use super::selection::Selected;
use super::store;
use crate::decryptors::{Decryptors, from};
use crate::kinds::Context;
use crate::store::tasks::StoredTask;
use crate::tasks::Tasks;

/// The first may find streams to leave out, and a revocation may come before the second.
const TRIES: usize = 3;

pub(super) struct QueryHandler {
    node: Arc<Node>,
    tasks: Arc<Tasks>,
    decryptors: Arc<Decryptors>,
    groups: IntCounterVec,
    seconds: Histogram,
}

#[tonic::async_trait]
impl QueryService for QueryHandler {
    async fn get_stream_task(
        &self,
        request: Request<GetStreamTaskRequest>,
    ) -> Result<Response<GetStreamTaskResponse>, Status> {
        let GetStreamTaskRequest { population, task } = request.get_ref();
        let task = self.tasks.owned(&request, population, task).await?;
        task.of_kind::<StreamPlan>().map_err(Refusal::from)?;
        Ok(Response::new(GetStreamTaskResponse { definition: task.definition().to_toml() }))
    }

    async fn query_streams(
        &self,
        request: Request<QueryStreamsRequest>,
    ) -> Result<Response<QueryStreamsResponse>, Status> {
        let QueryStreamsRequest {
            population,
            task,
            first_window,
            last_window,
            filter,
            group_by,
            leave_out_longest,
        } = request.get_ref();
        let task = self.tasks.owned(&request, population, task).await?;
        let population = self.node.populations.by_id(task.population).await?;
        let plan: &StreamPlan = task.definition().plan().map_err(Refusal::from)?;
        let groups =
            plan.select(filter, group_by).map_err(|error| Refusal::invalid(error.to_string()))?;
        let (values, cells): (Vec<_>, _) =
            groups.into_iter().map(|group| (group.values, group.cells)).unzip();
        let query =
            Query::new(population, task.task.clone(), [*first_window, *last_window], cells)?;

        let _timer = self.seconds.start_timer();
        let groups = self.advance(&task, &query, *leave_out_longest).await?.into_iter().zip(values);
        Ok(Response::new(QueryStreamsResponse {
            groups: groups.map(|(group, values)| StreamGroup { values, ..group }).collect(),
        }))
    }
}

impl QueryHandler {
    pub(super) fn new(context: &Context) -> Self {
        let Context { node, tasks, decryptors, .. } = context.clone();
        let metrics = &node.metrics;
        let groups = metrics.counter(
            "heli_stream_groups_total",
            "Groups of streams answered.",
            &["outcome"],
        );
        for outcome in [GroupOutcome::Opened, GroupOutcome::TooSmall, GroupOutcome::Spoiled] {
            groups.with_label_values(&[outcome.name()]);
        }
        let seconds =
            metrics.timer("heli_stream_query_seconds", "The time of a call that queries streams.");
        Self { node, tasks, decryptors, groups, seconds }
    }

    /// Answers as many of the pending groups as one call to the decryptor can.
    async fn advance(
        &self,
        task: &StoredTask,
        query: &Query,
        may_leave_out_longest: bool,
    ) -> Result<Vec<StreamGroup>, Error> {
        let pool = &self.node.pool();
        let _permit = query.population.opening_permits.acquire().await;
        let earlier = query.earlier_groups(&mut *pool.acquire().await?, &[]).await?;
        let mut answers = earlier.into_iter().map(answer_in).collect::<Result<Vec<_>, _>>()?;
        let mut pending = Vec::from_iter(
            (0..answers.len())
                .filter(|group| answers[*group].outcome() == GroupOutcome::Unspecified),
        );
        if pending.is_empty() {
            return Ok(answers);
        }
        let Closed { recorded, selected, roster } =
            close(&self.node, task, query, may_leave_out_longest).await?;
        pending.truncate(MAX_GATE_TRANSFERS / selected.streams.len());
        let cells = pending.iter().map(|group| query.groups.cells()[*group].clone()).collect();
        let groups = Groups::new(&query.plan.function, cells).map_err(Refusal::from)?;

        let fresh =
            self.ask_decryptor(query, &groups, selected, roster).await.map_err(explain_too_few)?;
        let rows = Vec::from_iter(pending.iter().map(|group| recorded[*group].id));
        store::set_answers(pool, &rows, &fresh).await?;
        for (group, answer) in pending.into_iter().zip(fresh) {
            self.groups.with_label_values(&[answer.outcome().name()]).inc();
            answers[group] = answer;
        }
        Ok(answers)
    }

    /// Passes the decryptor's threshold gate for `groups`, without the streams that it rejects.
    async fn ask_decryptor(
        &self,
        query: &Query,
        groups: &Groups,
        mut selected: Selected,
        roster: u64,
    ) -> Result<Vec<StreamGroup>, Error> {
        let (role, channel) = self.decryptors.channels(&query.population)?.swap_remove(0);
        let mut decryptor =
            GateServiceClient::new(channel).max_decoding_message_size(MAX_RELEASE_BYTES);
        let wrong = |problem: &dyn std::fmt::Display| {
            Error::Internal(format!("the decryptor's answer is wrong: {problem}"))
        };
        let population_id = query.population.id.0.to_vec();
        let function = query.plan.function;
        let minimum = query.minimum();
        for _ in 0..TRIES {
            let streams = Arc::new(selected.streams.clone());
            let offer = decryptor
                .offer_gate(OfferGateRequest { population_id: population_id.clone() })
                .await;
            let OfferGateResponse { nonce, offer } = offer.map_err(from(role))?.into_inner();
            let (shares, _) = query.evaluate(&self.node.pool(), groups, &streams).await?;
            let opening =
                spawn_blocking(move || OneWayOpening::new(&offer, &function, shares, &mut OsRng));
            let (opening, transfers) = opening.await?.map_err(|problem| wrong(&problem))?;
            let request = PassGateRequest {
                population_id: population_id.clone(),
                task_definition: query.task.definition().to_toml(),
                first_window: *query.windows.indices().start(),
                last_window: *query.windows.indices().end(),
                groups: groups.cells().iter().map(|cells| Cells { cells: cells.clone() }).collect(),
                streams: streams
                    .iter()
                    .map(|(id, readings)| StreamReadings::new(*id, readings))
                    .collect(),
                nonce,
                transfers,
            };
            let PassGateResponse { rejected, answer } =
                decryptor.pass_gate(request).await.map_err(from(role))?.into_inner();
            if rejected.is_empty() {
                let totals = spawn_blocking(move || opening.totals(&answer, minimum))
                    .await?
                    .map_err(|problem| wrong(&problem))?;
                let most = streams
                    .values()
                    .map(|readings| readings.count() * query.plan.max_weighted())
                    .sum();
                let common = StreamGroup {
                    participants: selected.members().count() as u64,
                    left_out: Some(selected.left_out),
                    ..StreamGroup::default()
                };
                return Ok(totals.into_iter().map(|total| group(total, most, &common)).collect());
            }
            let rejected = HashSet::<_>::from_iter(rejected);
            selected.left_out.rejected += selected.remove(|id, _| rejected.contains(&id.0));
            query.check_participants(selected.members().count(), roster)?;
        }
        Err(wrong(&"it keeps rejecting streams"))
    }
}

/// Says that a refusal for too few participants came after the windows were closed.
fn explain_too_few(error: Error) -> Error {
    match error {
        Error::Refused(refusal) if refusal.reason == Reason::TooFewParticipants => {
            let message =
                format!("{}, by the decryptor's records; the windows have closed", refusal.message);
            Refusal { message, ..refusal }.into()
        }
        error => error,
    }
}

/// A group's stored answer. One that has none yet gets an answer with no outcome.
fn answer_in(group: Option<QueriedGroup>) -> Result<StreamGroup, Error> {
    let answer = group.and_then(|group| group.answer).unwrap_or_default();
    StreamGroup::decode(&*answer).map_err(Error::corrupt("answer"))
}

/// One group's answer. A total above `most` shows that a device or the decryptor was dishonest.
fn group(total: Option<u64>, most: u64, common: &StreamGroup) -> StreamGroup {
    let (outcome, sum) = match total {
        None => (GroupOutcome::TooSmall, 0),
        Some(sum) if sum > most => (GroupOutcome::Spoiled, 0),
        Some(sum) => (GroupOutcome::Opened, sum),
    };
    StreamGroup { outcome: outcome.into(), sum, ..common.clone() }
}

//! `QueryService`. Each step is committed and safe to repeat, so a caller who gets no answer asks again.

use std::sync::Arc;

use heli_api::limits::MAX_GATE_TRANSFERS;
use heli_api::proto::query_service_server::QueryService;
use heli_api::proto::*;
use heli_api::{Reason, Refusal};
use heli_service::streams::{QueriedGroup, Query};
use heli_service::{Error, Node};
use heli_stream::Groups;
use heli_task::StreamPlan;
use prometheus::{Histogram, IntCounterVec};
use prost::Message;
use tonic::{Request, Response, Status};

use super::closing::{Closed, close};
use super::opening::{Opening, connect};
use super::series::name_some;
use super::store::{answers, series};
use crate::decryptors::Decryptors;
use crate::kinds::Context;
use crate::store::tasks::StoredTask;
use crate::tasks::Tasks;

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

    async fn list_stream_totals(
        &self,
        request: Request<ListStreamTotalsRequest>,
    ) -> Result<Response<ListStreamTotalsResponse>, Status> {
        let ListStreamTotalsRequest { population, task, after } = request.get_ref();
        let task = self.tasks.owned(&request, population, task).await?;
        // So a total is in the list as soon as its query has returned.
        while name_some(&self.node, &self.tasks, Some(task.digest())).await? {}
        let totals = series::page(&self.node.pool(), task.digest(), after.as_ref()).await?;
        Ok(Response::new(ListStreamTotalsResponse { totals }))
    }

    async fn query_streams(
        &self,
        request: Request<QueryStreamsRequest>,
    ) -> Result<Response<QueryStreamsResponse>, Status> {
        let QueryStreamsRequest { population, task, first_window, last_window, filter, group_by } =
            request.get_ref();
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
        let groups = self.advance(&task, &query).await?.into_iter().zip(values);
        Ok(Response::new(QueryStreamsResponse {
            groups: groups.map(|(group, values)| StreamGroup { values, ..group }).collect(),
            faults: answers::faults(&self.node.pool(), task.row, query.bounds())
                .await
                .map_err(Error::from)?,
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
    async fn advance(&self, task: &StoredTask, query: &Query) -> Result<Vec<StreamGroup>, Error> {
        let _permit = query.population.opening_permits.acquire().await;
        let stored = self.stored_answers(query).await?;
        let is_pending = |group: &usize| stored[*group].outcome() == GroupOutcome::Unspecified;
        let mut pending = Vec::from_iter((0..stored.len()).filter(is_pending));
        if pending.is_empty() {
            return Ok(stored);
        }
        let Closed { recorded, selected, roster } = close(&self.node, task, query).await?;
        pending.truncate(MAX_GATE_TRANSFERS / selected.streams.len());
        let cells = pending.iter().map(|group| query.groups.cells()[*group].clone()).collect();
        let groups = Groups::new(&query.plan.function, cells).map_err(Refusal::from)?;

        let rows = Vec::from_iter(pending.iter().map(|group| recorded[*group].id));
        let mut opening = Opening {
            node: &self.node,
            task: task.row,
            query,
            groups,
            rows: &rows,
            selected,
            roster,
        };
        let mut decryptor = connect(&self.decryptors, &query.population)?;
        let fresh = opening.open(&mut decryptor).await.map_err(explain_too_few)?;
        let mut transaction = self.node.pool().begin().await?;
        answers::set(&mut transaction, &rows, &fresh).await?;
        answers::add_faults(&mut transaction, task.row, query.bounds(), &opening.selected.faults)
            .await?;
        transaction.commit().await?;
        for answer in fresh {
            self.groups.with_label_values(&[answer.outcome().name()]).inc();
        }
        // If another call has answered a group meanwhile, only that answer is ever shown.
        self.stored_answers(query).await
    }

    async fn stored_answers(&self, query: &Query) -> Result<Vec<StreamGroup>, Error> {
        let earlier = query.earlier_groups(&mut *self.node.pool().acquire().await?, &[]).await?;
        earlier.into_iter().map(answer_in).collect()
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

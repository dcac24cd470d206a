//! `ReadingService`: adds each reading to its stream's sum for its window.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use heli_api::proto::reading_service_server::ReadingService;
use heli_api::proto::{
    RelayKeyRequest, RelayKeyResponse, SubmitReadingsRequest, SubmitReadingsResponse,
};
use heli_api::streams::{StreamId, readings_header};
use heli_api::{Reason, Refusal, SealedReport};
use heli_crypto::Digest;
use heli_service::streams::activity::note_active;
use heli_service::{BatchHandler, BatchLimits, Batcher, CLOCK_SKEW, Error};
use heli_task::{DAY, Span, StreamPlan};
use prometheus::IntCounterVec;
use sqlx::PgConnection;
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status};

use super::calls::{Call, Outcomes};
use super::relay::relay_key;
use super::store::sums::{self, SumKey};
use super::store::{self, Locked};
use crate::admission::Admission;
use crate::decryptors::Decryptors;
use crate::kinds::Context;
use crate::store::tasks::StoredTask;

/// The capacity is in readings.
const LIMITS: BatchLimits =
    BatchLimits { items: 256, linger: Duration::from_millis(10), workers: 2, capacity: 1 << 18 };

pub(super) struct ReadingHandler {
    admission: Admission,
    decryptors: Arc<Decryptors>,
    batcher: Batcher<ReadingWriter>,
}

#[tonic::async_trait]
impl ReadingService for ReadingHandler {
    async fn submit_readings(
        &self,
        request: Request<SubmitReadingsRequest>,
    ) -> Result<Response<SubmitReadingsResponse>, Status> {
        let late = self.submit(request.get_ref()).await?;
        Ok(Response::new(SubmitReadingsResponse { late }))
    }

    async fn relay_key(
        &self,
        request: Request<RelayKeyRequest>,
    ) -> Result<Response<RelayKeyResponse>, Status> {
        relay_key(&self.admission, &self.decryptors, &request.get_ref().sealed_request).await?;
        Ok(Response::new(RelayKeyResponse {}))
    }
}

impl ReadingHandler {
    pub(super) fn spawn(context: &Context) -> Self {
        let metrics = &context.node.metrics;
        let readings =
            metrics.counter("heli_stream_readings_total", "Readings of streams.", &["outcome"]);
        // Prometheus sees no increase in a series' first sample.
        Outcomes::default().count_in(&readings);
        let writer = ReadingWriter {
            admission: context.admission(),
            retention: context.stream_retention,
            readings,
        };
        Self {
            admission: context.admission(),
            decryptors: context.decryptors.clone(),
            batcher: Batcher::spawn(writer, LIMITS, metrics, &context.background),
        }
    }

    /// Returns how many readings came too late, once the others are committed.
    async fn submit(&self, request: &SubmitReadingsRequest) -> Result<u32, Error> {
        let sealed = SealedReport::decode(&request.sealed_readings)?;
        let slot = sealed.header.slot;
        let stream = StreamId::new(slot, request.generation);
        let target = self.admission.target(&sealed.header).await?;
        let plan: &StreamPlan = target.task.definition().plan()?;
        if sealed.header != readings_header(target.task.digest(), stream) {
            return Err(Refusal::malformed("the header is not that of readings").into());
        }
        let call = Call::decode(stream, &sealed.unseal(&target.key(slot)?)?, plan)?;
        let latest = plan.tick_at(self.admission.node.clock.unix_seconds() + CLOCK_SKEW);
        if latest.is_some_and(|latest| call.last_tick() > latest) {
            let message = "a tick has not begun by the aggregator's clock";
            return Err(Refusal::new(Reason::RoundNotStarted, message).into());
        }
        let permit = self.batcher.reserve(&target.population, call.weight())?;
        Ok(self.batcher.submit(permit, target.task.digest(), call).await?)
    }
}

struct ReadingWriter {
    admission: Admission,
    retention: Span,
    readings: IntCounterVec,
}

impl BatchHandler for ReadingWriter {
    const NAME: &str = "readings";
    /// A task.
    type Key = Digest;
    type Item = Call;
    /// How many readings came too late.
    type Output = u32;

    async fn handle(
        &self,
        task: Digest,
        calls: Vec<Call>,
    ) -> Result<Vec<Result<u32, Refusal>>, Error> {
        let Admission { node, tasks } = &self.admission;
        let task = tasks.by_digest(task).await?;
        let plan: &StreamPlan = task.definition().plan()?;
        let mut calls = verified(calls, plan).await?;
        node.journal.check()?;
        let mut db = node.pool().begin().await?;
        let has_ended = store::hold_windows_open(&mut db, &task).await?;
        if has_ended {
            return Err(Refusal::task_ended().into());
        }
        // Only an enrolled device can start a stream, so the stream's row says who the sender is.
        let ids = Vec::from_iter(calls.iter().map(|call| call.stream));
        let streams = store::lock_streams(&mut db, &task, &ids).await?;

        let mut keys = BTreeSet::new();
        for call in calls.iter().filter(|call| check_stream(&streams, call.stream).is_ok()) {
            keys.extend(call.sum_keys(plan));
        }
        // Most batches have no stream whose time of activity is a day old.
        if streams.values().any(|stream| stream.active_at < node.now() - DAY.cast_signed()) {
            note_active(&mut db, task.digest(), &ids, node.now(), DAY).await?;
        }
        self.keep_open_windows(&mut db, &task, plan, &mut keys).await?;
        let mut sums = sums::load(&mut db, &task, keys).await?;
        mark_repeats(&mut db, &task, plan, &streams, &mut calls).await?;

        let mut outcomes = Outcomes::default();
        let verdicts = Vec::from_iter(calls.iter().map(|call| {
            check_stream(&streams, call.stream)?;
            outcomes.add(plan, &mut sums, call)
        }));
        sums.retain(|_, sum| sum.readings.count() > 0);
        sums::store(&mut db, &task, &sums).await?;
        db.commit().await?;
        outcomes.count_in(&self.readings);
        Ok(verdicts)
    }
}

impl ReadingWriter {
    /// Takes out of `keys` the windows that a query has closed, and those that are past their retention.
    async fn keep_open_windows(
        &self,
        db: &mut PgConnection,
        task: &StoredTask,
        plan: &StreamPlan,
        keys: &mut BTreeSet<SumKey>,
    ) -> sqlx::Result<()> {
        let now = self.admission.node.clock.unix_seconds();
        let mut windows = BTreeMap::from_iter(
            keys.iter().map(|(window, _)| (*window, plan.times(*window).closes_at)),
        );
        windows.retain(|_, end| end.is_none_or(|end| now < end + self.retention.0));
        for closed in store::open_windows(db, task, &windows).await? {
            windows.remove(&closed);
        }
        keys.retain(|(window, _)| windows.contains_key(window));
        Ok(())
    }
}

/// Checks the calls' proofs, before their batch holds a connection or a lock.
async fn verified(mut calls: Vec<Call>, plan: &StreamPlan) -> Result<Vec<Call>, Error> {
    if !plan.function.has_proofs() {
        return Ok(calls);
    }
    let max = plan.max_weighted();
    let verify = move || {
        calls.iter_mut().for_each(|call| call.verify(max));
        calls
    };
    Ok(spawn_blocking(verify).await?)
}

/// Marks the calls that begin their stream with a tick which their identity has sent already.
///
/// An app that is reinstalled within a tick sends that tick again, which would cost it a whole window.
async fn mark_repeats(
    db: &mut PgConnection,
    task: &StoredTask,
    plan: &StreamPlan,
    streams: &HashMap<StreamId, Locked>,
    calls: &mut [Call],
) -> Result<(), Error> {
    let is_first = |call: &&mut Call| {
        streams.get(&call.stream).is_some_and(|stream| stream.first_tick == call.first_tick())
    };
    let first_calls = Vec::from_iter(calls.iter_mut().filter(is_first));
    if first_calls.is_empty() {
        return Ok(());
    }
    let first_ticks = first_calls.iter().map(|call| (call.stream, call.first_tick())).collect();
    let repeats = sums::sent_in_another_stream(db, task, plan.window, &first_ticks).await?;
    for call in first_calls {
        call.begins_with_a_repeat = repeats.contains(&call.stream);
    }
    Ok(())
}

fn check_stream(streams: &HashMap<StreamId, Locked>, id: StreamId) -> Result<(), Refusal> {
    match streams.get(&id) {
        None => Err(Refusal::new(Reason::NoStream, "the stream has not started, or has expired")),
        Some(stream) if stream.is_revoked => Err(Refusal::revoked()),
        Some(_) => Ok(()),
    }
}

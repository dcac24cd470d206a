//! `UploadVector`: gathers one client's chunks in memory, and queues them for a batch once they are whole.

use std::sync::Arc;
use std::time::{Duration, Instant};

use heli_api::proto::vector_service_server::VectorService;
use heli_api::proto::{UploadVectorRequest, UploadVectorResponse};
use heli_api::{Reason, Refusal, SealedReport, Upload};
use heli_crypto::Slot;
use heli_service::{BatchLimits, Batcher, Error};
use heli_task::LatticePlan;
use prost::bytes::Bytes;
use tokio::time::{sleep, timeout};
use tonic::{Request, Response, Status, Streaming};

use super::batch::{CompleteUpload, UploadWriter, check_repeat};
use super::proofs::ProofChecker;
use crate::admission::{Admission, Target};
use crate::fairness::Fairness;
use crate::kinds::Context;
use crate::store::reports;
use crate::tally::{Accepted, Tally};

const CHUNK_TIMEOUT: Duration = Duration::from_secs(20);
/// One to finish, and one more after a connection that died unnoticed.
const UPLOADS_PER_IDENTITY: u32 = 2;
const BATCH_LINGER: Duration = Duration::from_millis(10);
/// Storing a batch's sum costs as much as receiving several uploads, so long ones wait for company.
const GATHERING_NANOS_PER_BYTE: u64 = 100;
const MAX_GATHERING: Duration = Duration::from_secs(2);
const BATCH_UPLOADS: usize = 512;
/// What an upload holds besides its chunks.
const UPLOAD_OVERHEAD: usize = 4 << 10;

pub(super) struct VectorHandler {
    admission: Admission,
    tally: Arc<Tally>,
    fairness: Fairness,
    proofs: ProofChecker,
    batcher: Batcher<UploadWriter>,
    started: Instant,
}

#[tonic::async_trait]
impl VectorService for VectorHandler {
    async fn upload_vector(
        &self,
        request: Request<Streaming<UploadVectorRequest>>,
    ) -> Result<Response<UploadVectorResponse>, Status> {
        let mut chunks = request.into_inner();
        let first = next(&mut chunks).await?;
        let first = SealedReport::decode(&first)?;
        let target = Arc::new(self.admission.target(&first.header).await?);
        let verdict = self.receive(&target, &first, chunks).await.map_err(Refusal::from);
        self.tally.count(Some((target.task.row, first.header.round)), &verdict);
        verdict?;
        Ok(Response::new(UploadVectorResponse {}))
    }
}

impl VectorHandler {
    pub(super) fn spawn(context: &Context) -> Self {
        let limits = BatchLimits {
            items: BATCH_UPLOADS,
            linger: BATCH_LINGER,
            workers: 2,
            capacity: context.vector_memory,
        };
        let writer = UploadWriter { node: context.node.clone(), tasks: context.tasks.clone() };
        Self {
            admission: context.admission(),
            tally: context.tally.clone(),
            fairness: Fairness::new(UPLOADS_PER_IDENTITY),
            proofs: ProofChecker::new(context),
            batcher: Batcher::spawn(writer, limits, &context.node.metrics, &context.background),
            started: Instant::now(),
        }
    }

    /// All that can be refused without the other chunks is refused before they are read.
    async fn receive(
        &self,
        target: &Arc<Target>,
        first: &SealedReport<'_>,
        mut chunks: Streaming<UploadVectorRequest>,
    ) -> Result<Accepted, Error> {
        let Target { task, population, .. } = &**target;
        let slot = first.header.slot;
        let lattice = target.plan::<LatticePlan>()?.parameters;
        let mut upload = Upload::begin(first, lattice, target.key(slot)?)?;
        let bytes = lattice.part_lens().sum();
        let permit = self.batcher.reserve(population, bytes + UPLOAD_OVERHEAD)?;

        let senders = self.admission.senders(task, &[slot]).await?;
        let identity = senders.enrolled(slot)?.identity;
        let client_permit = self.fairness.admit(population.row, identity as Slot)?;
        let intake = self.admission.round(task, &first.header.round).await?;
        if let Some(round) = intake.id() {
            let turns = reports::turns(&self.admission.node.pool(), round, &[identity]).await?;
            if let Some(turn) = turns.get(&identity) {
                return Ok(check_repeat(turn, &upload)?);
            }
        }
        senders.active(slot)?;
        intake.takes_reports()?;

        while !upload.is_whole() {
            upload.push(&SealedReport::decode(&next(&mut chunks).await?)?)?;
        }
        let round = intake.open(&[identity]).await?;

        // The check goes on if the client hangs up, and keeps its permits. Otherwise a cheater could
        // have proofs checked without end, and never be left out.
        let proofs = self.proofs.clone();
        let target = target.clone();
        let check = tokio::spawn(async move {
            let checked = proofs.check(&target, round, identity, upload).await;
            checked.map(|upload| (upload, permit, client_permit))
        });
        let (upload, permit, _client_permit) = check.await??;

        sleep(self.time_to_next_batch(bytes)).await;
        let complete = CompleteUpload { identity, upload };
        Ok(self.batcher.submit(permit, (task.digest(), round), complete).await?)
    }

    /// How long an upload of `bytes` waits before it is queued.
    ///
    /// Uploads of one length all wait for the next multiple of the same period, and so share a batch.
    /// The only client that is uploading has no one to wait for.
    fn time_to_next_batch(&self, bytes: usize) -> Duration {
        if self.fairness.clients() == 1 {
            return Duration::ZERO;
        }
        let period =
            Duration::from_nanos(bytes as u64 * GATHERING_NANOS_PER_BYTE).min(MAX_GATHERING);
        let into_period = self.started.elapsed().as_nanos() % period.as_nanos();
        period - Duration::from_nanos(into_period as u64)
    }
}

/// The next sealed chunk.
async fn next(chunks: &mut Streaming<UploadVectorRequest>) -> Result<Bytes, Refusal> {
    match timeout(CHUNK_TIMEOUT, chunks.message()).await {
        Ok(Ok(Some(message))) => Ok(message.sealed_chunk),
        Ok(Err(status)) => Err(status.into()),
        // A connection that is cut can look like a stream that has ended.
        Ok(Ok(None)) | Err(_) => {
            Err(Refusal::new(Reason::Unavailable, "the upload broke off, and counts for nothing"))
        }
    }
}

//! `SubmitReports`: opens each report's seal, and queues it for a batch.

mod batch;
mod store;
mod verify;

use std::collections::{HashMap, HashSet};
use std::num::NonZero;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use heli_api::limits::MAX_REPORTS_PER_CALL;
use heli_api::proto::Verdict;
use heli_api::{Reason, Refusal, SealedReport};
use heli_crypto::Digest;
use heli_service::{Background, BatchLimits, Batcher, Error, Node, Population};

use self::batch::{Destination, Upload, Writer};
use self::verify::Verifier;
use crate::tasks::{self, StoredTask, Tasks};

/// Past this size, a larger batch verifies hardly faster.
const BATCH_REPORTS: usize = 512;
const BATCH_LINGER: Duration = Duration::from_millis(3);
/// Verification time follows a report's size, and a core clears this much in about a second.
const QUEUE_BYTES_PER_CORE: usize = 8 << 20;
/// What a report weighs in the queue besides its bytes.
const REPORT_OVERHEAD: usize = 256;

pub(crate) struct Ingest {
    node: Arc<Node>,
    tasks: Arc<Tasks>,
    batcher: Batcher<Writer>,
}

impl Ingest {
    pub(crate) fn spawn(
        node: Arc<Node>,
        tasks: Arc<Tasks>,
        background: &Background,
    ) -> anyhow::Result<Self> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let limits = BatchLimits {
            items: BATCH_REPORTS,
            linger: BATCH_LINGER,
            // One more than the cores, so that they stay busy while a batch commits.
            workers: cores + 1,
            capacity: cores * QUEUE_BYTES_PER_CORE,
        };
        let writer =
            Writer { node: node.clone(), tasks: tasks.clone(), verifier: Verifier::new(cores)? };
        Ok(Self { node, tasks, batcher: Batcher::spawn(writer, limits, background) })
    }

    pub(crate) async fn submit(&self, reports: Vec<Vec<u8>>) -> Result<Vec<Verdict>, Error> {
        if reports.len() > MAX_REPORTS_PER_CALL {
            let message = format!("one call takes at most {MAX_REPORTS_PER_CALL} reports");
            return Err(Refusal::new(Reason::TooLarge, message).into());
        }
        let sealed: Vec<_> = reports.iter().map(|bytes| SealedReport::decode(bytes)).collect();
        let targets = self
            .targets(sealed.iter().flatten().map(|report| report.header.task).collect())
            .await?;
        let queued: Vec<_> =
            sealed.into_iter().map(|report| self.enqueue(report?, &targets)).collect();
        drop(reports);

        let mut verdicts = Vec::with_capacity(queued.len());
        for answer in queued {
            verdicts.push(async { answer?.await }.await.into());
        }
        Ok(verdicts)
    }

    async fn targets(&self, digests: HashSet<Digest>) -> Result<Targets, Error> {
        let mut targets = HashMap::new();
        for (digest, task) in self.tasks.by_digests(digests).await? {
            let population = self.node.populations.by_id(task.population).await?;
            targets.insert(digest, (task, population));
        }
        Ok(targets)
    }

    fn enqueue(
        &self,
        report: SealedReport,
        targets: &Targets,
    ) -> Result<impl Future<Output = Result<(), Refusal>> + use<>, Refusal> {
        let (task, slot) = (report.header.task, report.header.slot);
        let (stored, population) = targets.get(&task).ok_or_else(|| tasks::unknown(&task))?;
        let body = report.open(&stored.task, &population.secrets.report_key(slot))?;
        let weight = (body.len() + REPORT_OVERHEAD) as u32;
        Ok(self.batcher.submit(
            Destination { task, round: report.header.round },
            Upload { slot, body },
            weight,
        ))
    }
}

type Targets = HashMap<Digest, (Arc<StoredTask>, Arc<Population>)>;

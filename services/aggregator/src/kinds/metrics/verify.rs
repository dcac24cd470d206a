//! Checks proofs on a bounded pool, off the async threads.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use heli_api::{Reason, Refusal};
use heli_crypto::{
    Backend, Digest, EncodedReport, Report, Round, Slot, VerifiedReport, Weight, verify_batch,
};
use heli_service::{Error, Metrics};
use heli_task::{MetricsPlan, Name, TaskOf};
use moka::sync::Cache;
use prometheus::Histogram;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::sync::oneshot;

use crate::fairness::ClientPermit;
use crate::store::clients::Client;
use crate::store::reports::NewTurn;
use crate::store::tasks::StoredTask;

/// An element's base takes 350 bytes, so the cache of rounds stays under 40 MB.
const CACHED_ELEMENTS: u64 = 100_000;
const CACHE_IDLE: Duration = Duration::from_secs(60);

/// The bases of recent rounds, by task and name. Hashing them costs more than verifying a small batch.
type Rounds = Cache<(Digest, Name), Arc<Round>>;

/// An unsealed report, known to come from the owner of its slot.
pub(super) struct Unsealed {
    pub(super) slot: Slot,
    pub(super) body: Vec<u8>,
    pub(super) _permit: ClientPermit,
}

/// A report that is worth verifying.
pub(super) struct Candidate {
    /// Its index in the batch.
    pub(super) index: usize,
    pub(super) client: Client,
    /// What its client weighs in this task.
    pub(super) weight: Weight,
}

/// What verifying a batch has found.
pub(super) struct Checked {
    pub(super) round: Arc<Round>,
    /// At most one for each identity.
    pub(super) turns: Vec<Turn>,
    /// By index in the batch.
    pub(super) faults: HashMap<usize, Refusal>,
}

/// An identity's one turn in a round, which an invalid proof also uses up.
pub(super) struct Turn {
    pub(super) identity: i64,
    pub(super) slot: Slot,
    pub(super) weight: Weight,
    /// It is `None` if the proof failed.
    pub(super) report: Option<VerifiedReport>,
    /// For an audited task, the whole report with its proof.
    body: Option<Vec<u8>>,
}

impl Turn {
    /// What is stored of it.
    pub(super) fn row(&self) -> NewTurn<'_> {
        let content =
            self.report.as_ref().map(|report| self.body.as_deref().unwrap_or(report.ciphertext()));
        NewTurn { identity: self.identity, slot: self.slot, content }
    }
}

pub(super) struct Verifier {
    pool: ThreadPool,
    rounds: Rounds,
    seconds: Histogram,
}

impl Verifier {
    pub(super) fn new(threads: usize, metrics: &Metrics) -> Result<Self, ThreadPoolBuildError> {
        let pool =
            ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("verify-{i}"));
        // Without a handler, a panic in one batch would abort the process.
        let pool = pool.panic_handler(drop).build()?;
        let seconds =
            metrics.timer("heli_verification_seconds", "Time to verify a batch of reports.");
        let rounds = Rounds::builder()
            .weigher(|_, round| round.element_count() as u32)
            .max_capacity(CACHED_ELEMENTS)
            .time_to_idle(CACHE_IDLE)
            .build();
        tracing::info!(backend = Backend::current().name(), "chose the curve arithmetic");
        Ok(Self { pool, rounds, seconds })
    }

    pub(super) async fn check(
        &self,
        task: Arc<StoredTask>,
        round: Name,
        batch: Arc<[Unsealed]>,
        candidates: Vec<Candidate>,
    ) -> Result<Checked, Error> {
        let (reply, checked) = oneshot::channel();
        let seconds = self.seconds.clone();
        let rounds = self.rounds.clone();
        let work = move || {
            task.metrics().map(|plan| {
                let key = (task.digest(), round.clone());
                let round = rounds.get_with(key, || Arc::new(plan.round(&round)));
                check(plan, round, &batch, candidates)
            })
        };
        self.pool.spawn(move || drop(reply.send(seconds.observe_closure_duration(work))));
        Ok(checked.await.map_err(|_| Error::Internal("verification panicked".into()))??)
    }
}

fn check(
    task: TaskOf<MetricsPlan>,
    round: Arc<Round>,
    batch: &[Unsealed],
    candidates: Vec<Candidate>,
) -> Checked {
    let mut faults = HashMap::new();
    let mut identities = HashSet::new();
    let mut reports = Vec::new();
    let mut decoded = Vec::new();
    let encoded = |Candidate { index, client, .. }: &Candidate| EncodedReport {
        slot: client.slot,
        commitment: client.commitment,
        bytes: task.proved_part(&batch[*index].body),
    };
    let outcomes = Report::decode_batch(&round, &Vec::from_iter(candidates.iter().map(encoded)));
    for (candidate, outcome) in candidates.into_iter().zip(outcomes) {
        let Candidate { index, client, .. } = candidate;
        // One report for each identity, so that one client cannot fill a batch with bad proofs.
        if identities.contains(&client.identity) {
            continue;
        }
        match outcome {
            Ok(report) => {
                identities.insert(client.identity);
                reports.push(report);
                decoded.push(candidate);
            }
            Err(error) => {
                faults.insert(index, Refusal::malformed(error));
            }
        }
    }

    let is_audited = task.task().definition().is_audited();
    let verdicts = verify_batch(&round, reports, &mut rand::thread_rng());
    let mut turns = Vec::with_capacity(decoded.len());
    for (verdict, Candidate { index, client, weight }) in verdicts.into_iter().zip(decoded) {
        if let Err(error) = &verdict {
            faults.insert(index, Refusal::new(Reason::InvalidProof, error.to_string()));
        }
        turns.push(Turn {
            identity: client.identity,
            slot: client.slot,
            weight,
            report: verdict.ok(),
            body: is_audited.then(|| batch[index].body.clone()),
        });
    }
    Checked { round, turns, faults }
}

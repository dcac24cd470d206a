//! Decides whether a round is released. Privacy against the aggregator rests on this file.
//!
//! Two masks of one round, for sets that differ by one device, would show that device's values. So
//! a round is released once, for one set, and only if that set meets the task's policy. A round's
//! late part is released in the same way under a name of its own, for a set that shares no device.

use std::sync::Arc;

use heli_api::proto::{self, ReleaseResponse};
use heli_api::{Reason, Refusal, ReleaseRequest, Role};
use heli_service::{Error, Ledger, Node, Opening, Population};
use heli_task::Schedule;
use prometheus::IntCounterVec;
use prost::Message;
use sqlx::PgConnection;
use tokio::task::spawn_blocking;

use crate::kinds::Releasable;
use crate::store::released_sets;
use crate::store::releases::{self, ReleaseKind};
use crate::{exact_sets, late_parts, policy};

/// Answers `Release`.
pub(crate) struct Releaser {
    node: Arc<Node>,
    releases: IntCounterVec,
}

impl Releaser {
    pub(crate) fn new(node: Arc<Node>) -> Self {
        let releases =
            node.metrics.counter("heli_releases_total", "Release requests answered.", &["outcome"]);
        for outcome in ["released", "repeated", "refused"] {
            releases.with_label_values(&[outcome]);
        }
        Self { node, releases }
    }

    /// Returns the round's release, once it is in the ledger and in the high-water mark.
    pub(crate) async fn release(
        &self,
        population: Arc<Population>,
        mut message: proto::ReleaseRequest,
    ) -> Result<ReleaseResponse, Error> {
        let _permit = population.opening_permits.acquire().await;
        let answer = async {
            // The aggregator must have signed the request, and its task must meet the population's floor.
            let descriptor = population.descriptor.clone();
            let request = spawn_blocking(move || {
                message.unpack()?;
                ReleaseRequest::verify(message, &descriptor)
            });
            let request = request.await??;
            self.node.metrics.database("release", self.decide(&population, Arc::new(request))).await
        };
        let answer = answer.await;
        if let Err(Error::Refused(refusal)) = &answer {
            self.releases.with_label_values(&["refused"]).inc();
            let reason = refusal.reason.name();
            tracing::warn!(population = population.name, reason, "refused a release");
        }
        answer
    }

    async fn decide(
        &self,
        population: &Arc<Population>,
        request: Arc<ReleaseRequest>,
    ) -> Result<ReleaseResponse, Error> {
        let ReleaseRequest { task, round, set, .. } = &*request;
        let releasable = Releasable::of(&request)?;
        let now = self.node.now();
        let mut ledger = Ledger::lock(&self.node, population).await?;

        // A repeat gets the first answer. This comes before the policy, since the roster may have grown.
        if let Some(release) = earlier_release(&mut ledger, &request).await? {
            ledger.commit().await?;
            self.releases.with_label_values(&["repeated"]).inc();
            tracing::info!(population = population.name, task = %task.name(), %round, "repeated a release");
            return Ok(release);
        }

        let kind = match check_new_release(&mut ledger, population, &request, now).await {
            Err(Error::Refused(refusal)) if reopens(refusal.reason, population, &request) => {
                releases::insert_refusal(&mut ledger, population.row, &request, now).await?;
                ledger.commit().await?;
                return Err(refusal.into());
            }
            verdict => verdict?,
        };
        // The aggregator has reopened the round since that refusal, so it cannot use this set's mask.
        if releases::was_refused(&mut ledger, &request).await? {
            let message = "this attempt was refused before, and its round was reopened";
            return Err(Refusal::new(Reason::TooFewParticipants, message).into());
        }

        let release = releasable
            .release(&mut ledger, self.node.clone(), population.clone(), request.clone())
            .await?;
        if task.definition().is_audited() {
            released_sets::insert(&mut ledger, &request).await?;
        }
        let permit = ledger.spend(Opening::Round(task, round)).await?;
        let encoded = release.encode_to_vec();
        releases::insert(&mut ledger, permit, population.row, &request, &encoded, kind, now)
            .await?;
        ledger.commit().await?;

        self.releases.with_label_values(&["released"]).inc();
        let participants = set.slots().len();
        tracing::info!(population = population.name, task = %task.name(), %round, participants, "released");
        Ok(release)
    }
}

/// The round's release, if it has one for this set. It refuses any other set.
async fn earlier_release(
    db: &mut PgConnection,
    request: &ReleaseRequest,
) -> Result<Option<ReleaseResponse>, Error> {
    let Some(earlier) = releases::find(db, request).await? else { return Ok(None) };
    if earlier.slot_set != request.set.digest().0 {
        let message = "the round was released for another set";
        return Err(Refusal::new(Reason::AlreadyReleased, message).into());
    }
    let release = ReleaseResponse::decode(&*earlier.release).map_err(Error::corrupt("release"))?;
    Ok(Some(release))
}

/// Applies every rule for a round that has no release yet, and spends an exact round's identities.
async fn check_new_release(
    db: &mut PgConnection,
    population: &Population,
    request: &ReleaseRequest,
    now: i64,
) -> Result<ReleaseKind, Error> {
    Opening::Round(&request.task, &request.round).check_not_lost(db).await?;
    // Rounds that were refused count too, because each keeps a row for a day.
    let quota = population.quotas.releases_per_day;
    if releases::count_recent(db, population.row, request, now).await? >= quota.into() {
        let message = format!(
            "the population has used its quota of {quota} releases in 24 hours, \
             in which a large release counts once more for each MiB"
        );
        return Err(Refusal::new(Reason::QuotaExceeded, message).into());
    }
    let identities = policy::check(db, population, request, now as u64).await?;
    late_parts::keep_apart(db, population, request, &identities, now).await?;
    exact_sets::spend(db, population, request, identities).await
}

/// Whether the aggregator gives up this attempt on such a refusal. A late copy of it must then fail too.
fn reopens(reason: Reason, population: &Population, request: &ReleaseRequest) -> bool {
    let is_manual = matches!(request.task.definition().schedule(), Schedule::Manual { .. });
    match reason {
        Reason::TooFewParticipants => true,
        Reason::OverlappingSet => is_manual && population.role == Role::Decryptor,
        _ => false,
    }
}

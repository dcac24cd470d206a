//! What the decryptor does for each kind of task.
//!
//! A cohort needs only its members' keys, which `heli_service::CohortKeyIssuer` deals.

mod large_proofs;
pub(crate) mod lattice;
pub(crate) mod metrics;
pub(crate) mod stream;

use std::sync::Arc;

use heli_api::proto::ReleaseResponse;
use heli_api::{Reason, Refusal, ReleaseRequest};
use heli_service::{Error, Node, Population};
use heli_task::Kind;
use sqlx::PgConnection;

/// A kind of task whose rounds open with a release. No other kind can get one.
#[derive(Clone, Copy)]
pub(crate) enum Releasable {
    Metrics,
    Lattice,
}

impl Releasable {
    /// Refuses a request whose task has no releases, or whose set is too large for its kind.
    pub(crate) fn of(request: &ReleaseRequest) -> Result<Self, Refusal> {
        match request.task.kind() {
            Kind::Metrics(_) => Ok(Self::Metrics),
            Kind::Lattice(_) => lattice::check_size(request).map(|()| Self::Lattice),
            Kind::Cohort(_) | Kind::Stream(_) => {
                let takes = request.task.kind().facts().takes;
                let message = format!("the task takes {takes}, so it has no releases");
                Err(Refusal::new(Reason::InvalidTask, message))
            }
        }
    }

    /// Works out this server's signed release. It must not leave before the ledger has it.
    pub(crate) async fn release(
        self,
        db: &mut PgConnection,
        node: Arc<Node>,
        population: Arc<Population>,
        request: Arc<ReleaseRequest>,
    ) -> Result<ReleaseResponse, Error> {
        match self {
            Self::Metrics => metrics::release(db, node, population, request).await,
            Self::Lattice => lattice::release(db, node, population, request).await,
        }
    }
}

//! The totals of a vector's round, which are stored and served in pages. Lattices and cohorts share this.

use std::fmt::Display;
use std::sync::Arc;

use heli_api::name;
use heli_api::proto::vector_result_service_server::VectorResultService;
use heli_api::proto::{GetVectorTotalsRequest, GetVectorTotalsResponse};
use heli_service::{Error, Node};
use prost::Message;
use sqlx::PgConnection;
use tonic::{Request, Response, Status};

use crate::results::no_result;
use crate::rounds::Attempt;
use crate::store::results;
use crate::store::transitions::{Publication, Transition, transition};
use crate::tasks::Tasks;

/// A total takes at most 10 bytes, so a page stays under gRPC's usual limit.
const TOTALS_PER_PAGE: usize = 1 << 18;

/// The opened sum of a round's vectors.
pub(crate) struct VectorTotals {
    /// The weight of all participants.
    pub(crate) weight: u64,
    /// The sum of each word.
    pub(crate) totals: Vec<u64>,
}

/// Publishes a round with its totals, or abandons it with the reason that it has none.
///
/// It returns whether it did. It does not if another replica has got there first.
pub(crate) async fn publish(
    db: &mut PgConnection,
    attempt: &Attempt,
    opened: Result<VectorTotals, impl Display>,
    now: i64,
) -> sqlx::Result<bool> {
    let opened = opened.map_err(|cause| cause.to_string());
    let step = match &opened {
        Ok(sum) => {
            Transition::Publish(Publication { weight: sum.weight, ..Publication::default() })
        }
        Err(cause) => Transition::Abandon { cause, count: None },
    };
    if !transition(&mut *db, attempt.subject(), step, now).await? {
        return Ok(false);
    }
    if let Ok(sum) = &opened {
        for (page, totals) in (0..).zip(sum.totals.chunks(TOTALS_PER_PAGE)) {
            let totals = GetVectorTotalsResponse { totals: totals.into() }.encode_to_vec();
            results::insert_vector_page(db, attempt.id, page, &totals).await?;
        }
    }
    if let Some(rounds) = attempt.task.definition().policy().rounds {
        results::end_task_after(db, attempt.task.row, rounds.get(), now).await?;
    }
    let population = &attempt.population.name;
    let is_spoiled = opened.is_err();
    tracing::info!(population, task = %attempt.task.name(), round = %attempt.name, is_spoiled, "opened a vector's sum");
    Ok(true)
}

pub(crate) struct VectorResultHandler {
    pub(crate) node: Arc<Node>,
    pub(crate) tasks: Arc<Tasks>,
}

#[tonic::async_trait]
impl VectorResultService for VectorResultHandler {
    async fn get_vector_totals(
        &self,
        request: Request<GetVectorTotalsRequest>,
    ) -> Result<Response<GetVectorTotalsResponse>, Status> {
        let GetVectorTotalsRequest { population, task, round, page } = request.get_ref();
        let task = self.tasks.owned(&request, population, task).await?;
        let round = name("round", round)?;
        let pool = self.node.pool();
        let Some(totals) =
            results::vector_page(&pool, &task, &round, *page).await.map_err(Error::from)?
        else {
            return Err(no_result(&pool, &task, Some(round)).await?.into());
        };
        Ok(Response::new(Message::decode(&*totals).map_err(Error::corrupt("vector"))?))
    }
}

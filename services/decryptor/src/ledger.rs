//! `LedgerService`: what has been released, for the operator.

use std::sync::Arc;

use heli_api::name;
use heli_api::proto::ledger_service_server::LedgerService;
use heli_api::proto::{ListReleasesRequest, ListReleasesResponse};
use heli_service::{Error, Node};
use tonic::{Request, Response, Status};

use crate::store::ledger;

pub(crate) struct LedgerHandler {
    pub(crate) node: Arc<Node>,
}

#[tonic::async_trait]
impl LedgerService for LedgerHandler {
    async fn list_releases(
        &self,
        request: Request<ListReleasesRequest>,
    ) -> Result<Response<ListReleasesResponse>, Status> {
        let ListReleasesRequest { population, skip } = request.get_ref();
        let row = self.node.populations.by_name(&name("population", population)?).await?.row;
        let pool = self.node.pool();
        let releases = ledger::list(&pool, row, *skip).await.map_err(Error::from)?;
        let used = ledger::used_today(&pool, row, self.node.now()).await.map_err(Error::from)?;
        Ok(Response::new(ListReleasesResponse { releases, used_today: used as u64 }))
    }
}

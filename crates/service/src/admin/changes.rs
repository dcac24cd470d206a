//! `ChangeService`.

use heli_api::optional_name;
use heli_api::proto::change_service_server::ChangeService;
use heli_api::proto::{ListChangesRequest, ListChangesResponse};
use tonic::{Request, Response, Status};

use super::AdminHandler;
use crate::store::changes;
use crate::{Error, Grant};

#[tonic::async_trait]
impl ChangeService for AdminHandler {
    async fn list_changes(
        &self,
        request: Request<ListChangesRequest>,
    ) -> Result<Response<ListChangesResponse>, Status> {
        let ListChangesRequest { population, before } = request.get_ref();
        // No tenant has the empty name, so only the operator lists them all.
        Grant::of(&request)?.check_name(population)?;
        optional_name("population", population)?;
        let before = if *before == 0 { i64::MAX } else { *before };
        let changes = changes::list(&self.node.pool(), population, before).await;
        Ok(Response::new(ListChangesResponse { changes: changes.map_err(Error::from)? }))
    }
}

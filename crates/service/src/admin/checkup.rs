//! `CheckupService`.

use heli_api::proto::checkup_service_server::CheckupService;
use heli_api::proto::{CheckServerRequest, CheckServerResponse};
use tonic::{Request, Response, Status};

use super::AdminHandler;
use crate::certificate::certificate_state;
use crate::store::server;
use crate::{Error, Grant};

#[tonic::async_trait]
impl CheckupService for AdminHandler {
    async fn check_server(
        &self,
        request: Request<CheckServerRequest>,
    ) -> Result<Response<CheckServerResponse>, Status> {
        let node = &self.node;
        let is_operator = Grant::of(&request)?.population().is_none();
        let offsets = node.clock.compare(server::time(&node.pool()).await.map_err(Error::from)?);
        let mark_problem = match node.journal.compare().await {
            Ok(()) => String::new(),
            // The mark's place is for the operator alone.
            Err(Error::Mark(problem)) if is_operator => problem,
            Err(error) => heli_api::Refusal::from(error).to_string(),
        };
        let config = &node.config;
        let files = config.tls_cert.as_ref().zip(config.tls_key.as_ref());
        Ok(Response::new(CheckServerResponse {
            time: node.clock.unix_seconds(),
            clock_difference: offsets.system - offsets.database,
            certificate: files.map(|(cert, key)| certificate_state(cert, key)),
            mark_problem,
            has_open_administration: config.admin_listen.is_none()
                && !config.listen.ip().is_loopback(),
        }))
    }
}

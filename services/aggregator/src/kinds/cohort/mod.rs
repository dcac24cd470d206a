//! Tasks whose clients protect one another.
//!
//! An open round gets its cohort from `gathering`, and goes through its `stages`. A member's messages
//! arrive at `relay`: `turns` tells it what the stage needs, and `answers` takes that once `judging` has
//! found it honest. `closing` then opens the sum, with no release.

mod answers;
mod closing;
mod deadlines;
mod gathering;
mod judging;
mod relay;
mod stages;
mod store;
mod turns;

use heli_api::proto::cohort_service_server::CohortServiceServer;
use heli_api::proto::stage_service_server::StageServiceServer;
use heli_service::CohortKeyIssuer;
use tonic::service::Routes;

pub(super) use self::closing::CohortRounds;
use self::deadlines::StageHandler;
use self::relay::CohortHandler;
use super::Context;

pub(super) fn serve_devices(routes: Routes, context: &Context) -> Routes {
    deadlines::spawn(context);
    routes
        .add_service(CohortServiceServer::new(CohortHandler::new(context)))
        .add_service(CohortKeyIssuer::service(context.node.clone()))
}

pub(super) fn serve_owners(routes: Routes, context: &Context) -> Routes {
    routes.add_service(StageServiceServer::new(StageHandler { context: context.clone() }))
}

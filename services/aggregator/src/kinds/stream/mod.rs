//! Tasks with a `[stream]`. They have windows and queries in place of rounds.
//!
//! `intake` adds readings to each stream's sum for their window. `queries` has `closing` fix the
//! `selection` of readings, and `opening` gets their totals with the decryptor.

mod calls;
mod closing;
mod coverage;
mod expiry;
mod gate;
mod intake;
mod linking;
mod noise;
mod opening;
mod queries;
mod relay;
mod retention;
mod selection;
mod series;
mod store;

use heli_api::proto::query_service_server::QueryServiceServer;
use heli_api::proto::reading_service_server::ReadingServiceServer;
use heli_service::streams::StreamHandler;
use tonic::service::Routes;

use self::intake::ReadingHandler;
use self::queries::QueryHandler;
use super::Context;

pub(super) fn serve_devices(routes: Routes, context: &Context) -> Routes {
    retention::spawn(&context.node, context.stream_retention, &context.background);
    expiry::spawn(context);
    series::spawn(context);
    routes
        .add_service(ReadingServiceServer::new(ReadingHandler::spawn(context)))
        .add_service(StreamHandler::service(&context.node, &context.background))
}

pub(super) fn serve_owners(routes: Routes, context: &Context) -> Routes {
    routes.add_service(QueryServiceServer::new(QueryHandler::new(context)))
}

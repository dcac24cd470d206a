//! Tasks whose `[vector]` is under the lattice scheme.
//!
//! An upload goes from `uploads` through `proofs` and `batch` into its round's sum, which `closing` opens.

mod batch;
mod closing;
mod proofs;
mod store;
mod uploads;

use heli_api::limits::MAX_VECTOR_CHUNK_BYTES;
use heli_api::proto::vector_service_server::VectorServiceServer;
use tonic::service::Routes;

pub(super) use self::closing::LatticeRounds;
use self::uploads::VectorHandler;
use super::Context;

pub(super) fn serve_devices(routes: Routes, context: &Context) -> Routes {
    let service = VectorServiceServer::new(VectorHandler::spawn(context));
    routes.add_service(service.max_decoding_message_size(MAX_VECTOR_CHUNK_BYTES))
}

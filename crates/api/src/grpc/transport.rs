//! The way from an administrator to a server: a connection, or a call within the server's own process.

use http::uri::PathAndQuery;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use super::bearer::Bearer;
use crate::methods::Call;

/// Anything that carries gRPC calls to one server.
pub type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

/// A transport that puts a token on every call.
pub type Authorized = InterceptedService<Transport, Bearer>;

/// Makes a transport of a connection.
pub fn transport_over(channel: Channel) -> Transport {
    Transport::new(channel.map_err(|error| Status::from_error(error.into())))
}

/// Sends `request` once, with a token. The answer may have any size, as an administrator's lists do.
pub async fn call_as<C: Call>(
    caller: Authorized,
    request: C,
) -> Result<Response<C::Response>, Status> {
    let mut client = Grpc::new(caller).max_decoding_message_size(usize::MAX);
    client.ready().await?;
    let path = PathAndQuery::from_static(C::METHOD.path);
    client.unary(Request::new(request), path, ProstCodec::default()).await
}

//! gRPC-Web, for browsers and for the HTTP clients of phones. It reaches only the calls of devices.

use std::convert::Infallible;
use std::sync::Arc;

use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{self, Request, StatusCode, Version};
use futures::FutureExt;
use hyper::body::Incoming;
use tonic::body::Body;
use tonic_web::GrpcWebLayer;
use tower::{Layer, ServiceExt, service_fn};

use super::Response;
use super::filter::RequestFilter;
use super::listener::Peer;
use crate::Link;

/// Any page may ask. A preflight does not say which population a call is for, so the call itself is
/// checked against that population's origins. A page that is refused can so read why.
const CORS: [(HeaderName, &str); 4] = [
    (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
    (header::ACCESS_CONTROL_ALLOW_HEADERS, "content-type, grpc-timeout, x-grpc-web, x-user-agent"),
    (header::ACCESS_CONTROL_EXPOSE_HEADERS, "grpc-status, grpc-message, grpc-status-details-bin"),
    (header::ACCESS_CONTROL_MAX_AGE, "86400"),
];

/// Whether a request is anything but plain gRPC from a program.
pub(super) fn is_from_web(peer: Peer, request: &Request<Incoming>) -> bool {
    let headers = request.headers();
    let is_web = |kind: &HeaderValue| kind.as_bytes().starts_with(b"application/grpc-web");
    peer.is_web_only
        || request.version() != Version::HTTP_2
        || headers.contains_key(header::ORIGIN)
        || headers.get(header::CONTENT_TYPE).is_some_and(is_web)
}

/// Answers a preflight, or translates a call to gRPC and its answer back.
pub(super) async fn answer(
    filter: Arc<RequestFilter>,
    peer: Peer,
    request: Request<Incoming>,
) -> Response {
    if !filter.is_for_web(request.uri().path()) || !filter.allows(peer, Link::Web) {
        return empty(StatusCode::NOT_FOUND);
    }
    let mut response = if request.method() == http::Method::OPTIONS {
        empty(StatusCode::NO_CONTENT)
    } else {
        let grpc = service_fn(|call| filter.answer::<Body>(peer, call).map(Ok::<_, Infallible>));
        let Ok(response) = GrpcWebLayer::new().layer(grpc).oneshot(request).await;
        response
    };
    response.headers_mut().extend(CORS.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

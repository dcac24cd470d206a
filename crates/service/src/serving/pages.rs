//! Serves the console and the JSON API, on the address that has the administration.
//!
//! A page has no power of its own. It calls the server's gRPC methods within the process, with its
//! visitor's token, so every call passes the same filter as one from the CLI.

use std::sync::Arc;

use axum::Router;
use axum::http::{Request, StatusCode};
use axum::response::IntoResponse;
use heli_api::limits::CALL_TIMEOUT;
use heli_api::{Reason, Refusal, Transport};
use hyper::body::Incoming;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tonic::body::Body;
use tower::{ServiceExt, service_fn};

use super::filter::RequestFilter;
use super::listener::Peer;
use super::recording::FromConsole;
use super::{Origin, Response, web};
use crate::{Error, Link, Node};

/// A form with the largest task file, in which every byte is escaped.
const MAX_BODY_BYTES: usize = 1 << 20;
const PAGES_AT_ONCE: usize = 8;

/// A page's way to its own server. It is in the extensions of the page's request.
#[derive(Clone)]
pub struct Loopback {
    filter: Arc<RequestFilter>,
    peer: Peer,
    origin: Origin,
}

impl Loopback {
    /// The replica that serves the page.
    pub fn node(&self) -> &Node {
        &self.filter.node
    }

    /// Carries calls to the server's administration, as from the visitor's address.
    pub fn transport(&self) -> Transport {
        let loopback = self.clone();
        Transport::new(service_fn(move |mut call: Request<Body>| {
            let Self { filter, peer, origin } = loopback.clone();
            call.extensions_mut().insert(FromConsole);
            async move { Ok(filter.pass(peer, origin, call).await) }
        }))
    }
}

/// One address's pages.
pub(super) struct Pages {
    router: Router,
    filter: Arc<RequestFilter>,
    turns: Arc<Semaphore>,
}

impl Pages {
    pub(super) fn new(router: Router, filter: Arc<RequestFilter>) -> Arc<Self> {
        Arc::new(Self { router, filter, turns: Semaphore::new(PAGES_AT_ONCE).into() })
    }

    /// Whether a path is a page's, and not a gRPC method's.
    pub(super) fn has(path: &str) -> bool {
        !path.starts_with("/heli.") && !path.starts_with("/grpc.")
    }

    pub(super) async fn answer(
        self: Arc<Self>,
        peer: Peer,
        request: Request<Incoming>,
    ) -> Response {
        if !self.filter.allows(peer, Link::Console) {
            return web::empty(StatusCode::NOT_FOUND);
        }
        let answer = timeout(CALL_TIMEOUT, self.route(peer, request)).await;
        let response = answer.unwrap_or(Err(Error::Late(CALL_TIMEOUT))).unwrap_or_else(|error| {
            let refusal = Refusal::from(error);
            let status = match refusal.reason {
                Reason::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                Reason::RateLimited => StatusCode::TOO_MANY_REQUESTS,
                _ => StatusCode::SERVICE_UNAVAILABLE,
            };
            (status, refusal.to_string()).into_response()
        });
        response.map(Body::new)
    }

    async fn route(
        &self,
        peer: Peer,
        request: Request<Incoming>,
    ) -> Result<axum::response::Response, Error> {
        let origin = self.filter.origin_of(peer, request.headers());
        self.filter.check_rate(origin.client)?;
        let (mut parts, body) = request.into_parts();
        let memory = &self.filter.unary_memory;
        let (body, _memory) =
            memory.read(Body::new(body), MAX_BODY_BYTES, <[u8]>::len, Some(origin.client)).await?;
        parts.extensions.insert(Loopback { filter: self.filter.clone(), peer, origin });
        let page =
            self.router.clone().oneshot(Request::from_parts(parts, axum::body::Body::from(body)));

        // Statistics and charts can take seconds, which must not hold up a thread that takes reports.
        let turn = self.turns.clone().acquire_owned().await;
        let answer = spawn_blocking(move || {
            let _turn = turn;
            Handle::current().block_on(timeout(CALL_TIMEOUT, page))
        });
        let Ok(response) = answer.await?.map_err(|_| Error::Late(CALL_TIMEOUT))?;
        Ok(response)
    }
}

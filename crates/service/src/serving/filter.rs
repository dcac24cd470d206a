//! What every gRPC call passes first. It applies the method's row in the table of methods, limits
//! rate and memory, and counts the call.

use std::collections::HashMap;
use std::future::ready;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, Request, header};
use futures::FutureExt;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use heli_api::limits::MAX_CREDENTIAL_BYTES;
use heli_api::methods::{self, Access, Method};
use heli_api::{Reason, Refusal};
use http_body_util::{Full, Limited};
use hyper::body::Bytes;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tonic::body::Body;
use tonic::service::Routes;
use tonic::{Code, Status};

use super::listener::Peer;
use super::origin::origin;
use super::reading::{RequestMemory, first_message};
use super::recording::Recording;
use super::{Origin, Response, Shedder, authentication};
use crate::websites::check_origin;
use crate::{Background, Error, Grant, Link, Node};

/// What one address serves.
pub(super) struct Offer {
    pub(super) routes: Routes,
    /// The methods among `routes` that are Heli's own.
    pub(super) methods: Vec<&'static Method>,
    pub(super) shedder: Option<Shedder>,
    /// Whether an aggregator must show a client certificate.
    pub(super) needs_certificate: bool,
}

/// Stands between one address's connections and its services.
pub(super) struct RequestFilter {
    pub(super) node: Arc<Node>,
    routes: TowerToHyperService<Routes>,
    /// By path.
    methods: HashMap<&'static str, &'static Method>,
    shedder: Option<Shedder>,
    needs_certificate: bool,
    rate: DefaultKeyedRateLimiter<IpAddr>,
    pub(super) unary_memory: RequestMemory,
    /// Streamed calls have a budget of their own, so that idle ones keep out no other call.
    streamed_memory: RequestMemory,
}

impl RequestFilter {
    pub(super) fn new(offer: Offer, node: &Arc<Node>, background: &Background) -> Arc<Self> {
        let filter = Arc::new(Self {
            node: node.clone(),
            routes: TowerToHyperService::new(offer.routes.prepare()),
            methods: offer.methods.into_iter().map(|method| (method.path, method)).collect(),
            shedder: offer.shedder,
            needs_certificate: offer.needs_certificate,
            rate: RateLimiter::keyed(Quota::per_second(node.config.max_calls_per_second)),
            unary_memory: RequestMemory::new(),
            streamed_memory: RequestMemory::new(),
        });
        let tidied = filter.clone();
        background.repeat("forgetting addresses", Duration::from_secs(5), move || {
            tidied.rate.retain_recent();
            tidied.rate.shrink_to_fit();
            tidied.unary_memory.forget_idle();
            tidied.streamed_memory.forget_idle();
            ready(Ok(()))
        });
        filter
    }

    pub(super) fn idle_timeout(&self) -> Duration {
        self.node.config.idle_timeout()
    }

    /// Whether gRPC-Web may reach the method at `path`. It cannot carry a stream of requests.
    pub(super) fn is_for_web(&self, path: &str) -> bool {
        let method = self.methods.get(path).filter(|method| method.access == Access::Device);
        method.is_some_and(|method| method.body != methods::Body::Streamed)
    }

    /// Whether `peer` may use `link`. One that came without TLS needs the operator's word for that link.
    pub(super) fn allows(&self, peer: Peer, link: Link) -> bool {
        !peer.is_web_only || self.node.config.allows_plaintext(link)
    }

    /// Where a request comes from, also behind a trusted proxy.
    pub(super) fn origin_of(&self, peer: Peer, headers: &HeaderMap) -> Origin {
        let client = origin(peer.address.ip(), headers, &self.node.config.trusted_proxies);
        Origin { connection: peer.address, client }
    }

    /// Counts a request against its address's rate, or refuses it.
    pub(super) fn check_rate(&self, address: IpAddr) -> Result<(), Refusal> {
        self.rate.check_key(&address).map_err(|until| {
            let wait = until.wait_time_from(self.rate.clock().now()).max(Duration::from_secs(1));
            Refusal::new(Reason::RateLimited, "too many calls from this address").retry_after(wait)
        })
    }

    pub(super) fn answer<B>(
        self: &Arc<Self>,
        peer: Peer,
        request: Request<B>,
    ) -> impl Future<Output = Response> + use<B>
    where
        B: hyper::body::Body<Data = Bytes, Error: Into<tower::BoxError>> + Send + 'static,
    {
        let origin = self.origin_of(peer, request.headers());
        match self
            .shedder
            .as_ref()
            .and_then(|shedder| shedder.refuse(request.uri().path(), &origin))
        {
            Some(refusal) => ready(refusal).left_future(),
            // Boxed, so that a call that is shed does not pay for this future's size.
            None => self.clone().pass(peer, origin, request.map(Body::new)).boxed().right_future(),
        }
    }

    pub(super) async fn pass(
        self: Arc<Self>,
        peer: Peer,
        origin: Origin,
        request: Request<Body>,
    ) -> Response {
        let Some(&method) = self.methods.get(request.uri().path()) else {
            // A method of Heli's that has no row has no rule of access, so it must not be routed.
            if !request.uri().path().starts_with("/grpc.") {
                return Status::unimplemented("this address has no such method").into_http();
            }
            // Health and reflection, which stream. A probe must not be shed with the load.
            let limited = |body| Body::new(Limited::new(body, MAX_CREDENTIAL_BYTES));
            return self.route(request.map(limited)).await;
        };
        let start = Instant::now();
        let call = self.admit(method, peer, origin, request);
        let answer = self.node.database.give_up_after(method.timeout(), call).await;
        let response = answer.unwrap_or_else(|error| Status::from(error).into_http());

        // A unary call that fails has its status in the headers.
        let failure =
            Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok);
        let metrics = &self.node.metrics;
        metrics
            .call_seconds
            .with_label_values(&[method.name])
            .observe(start.elapsed().as_secs_f64());
        metrics.calls(method.name, failure.as_ref().map_or(Code::Ok, Status::code)).inc();
        let Some(status) = failure else { return response };
        let (reason, response) = give_reason(status, response);
        metrics.refusals(method.name, reason).inc();
        response
    }

    async fn admit(
        &self,
        method: &Method,
        peer: Peer,
        origin: Origin,
        request: Request<Body>,
    ) -> Result<Response, Refusal> {
        let (mut parts, body) = request.into_parts();
        parts.extensions.insert(origin);
        let address = origin.client;
        self.check_rate(address)?;
        if method.access.needs_token() {
            // Boxed, so that the calls of devices do not pay for this future's size.
            let grant = Box::pin(self.authorize(method.access, peer, &parts.headers)).await?;
            parts.extensions.insert(grant);
        }
        match method.body {
            methods::Body::Streamed => {
                let _memory = self.streamed_memory.hold_stream(address)?;
                Ok(self.route(Request::from_parts(parts, body)).await)
            }
            methods::Body::Unary(max_bytes) => {
                // A release may be larger than one address's allowance, so an aggregator has none.
                let charged = (method.access != Access::Peer).then_some(address);
                let (message, _memory) =
                    self.unary_memory.read_call(body, max_bytes, charged).await?;
                if let Some(page) = parts.headers.get(header::ORIGIN) {
                    let message = first_message(&message);
                    Box::pin(check_origin(&self.node, method, message, page.as_bytes())).await?;
                }
                let request = Request::from_parts(parts, Bytes::from(message));
                if method.is_administration() {
                    return Ok(Box::pin(self.route_and_record(method, request)).await?);
                }
                Ok(self.route(request.map(|message| Body::new(Full::new(message)))).await)
            }
        }
    }

    /// Checks a call's token, and an aggregator's certificate, before any of its body is read.
    async fn authorize(
        &self,
        access: Access,
        peer: Peer,
        headers: &HeaderMap,
    ) -> Result<Grant, Error> {
        let caller = authentication::caller(&self.node, headers).await?;
        if access == Access::Peer && self.needs_certificate && !peer.is_certified {
            let message = "this call needs a client certificate";
            return Err(Refusal::new(Reason::CertificateRequired, message).into());
        }
        Ok(Grant::new(caller, access)?)
    }

    async fn route_and_record(
        &self,
        method: &Method,
        request: Request<Bytes>,
    ) -> Result<Response, Error> {
        let message = first_message(request.body());
        let recording = Recording::begin(&self.node, method, message, request.extensions()).await?;
        let response = self.route(request.map(|message| Body::new(Full::new(message)))).await;
        if let Some(recording) = recording {
            recording.end(&self.node, response.headers()).await;
        }
        Ok(response)
    }

    async fn route(&self, request: Request<Body>) -> Response {
        let Ok(response) = self.routes.call(request).await;
        response
    }
}

/// The gRPC library answers a message that it cannot decode by itself, as an internal error.
fn give_reason(status: Status, response: Response) -> (Reason, Response) {
    match status.code() {
        _ if !status.details().is_empty() => (Refusal::from(status).reason, response),
        Code::Internal => {
            (Reason::InvalidRequest, Status::from(Refusal::invalid(status.message())).into_http())
        }
        _ => (Reason::Unspecified, response),
    }
}

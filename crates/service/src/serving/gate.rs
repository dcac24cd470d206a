//! What every gRPC call passes first: limits on rate, size, memory and time, and its metrics.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use heli_api::limits::{MAX_CREDENTIAL_BYTES, MAX_MESSAGE_BYTES, MAX_RELEASE_BYTES};
use heli_api::proto::FILE_DESCRIPTOR_SET;
use heli_api::{Reason, Refusal};
use http_body_util::{BodyExt, Limited};
use prost::Message;
use prost_types::FileDescriptorSet;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tonic::metadata::MetadataMap;
use tonic::service::Routes;
use tonic::{Code, Status};

use super::Peer;
use crate::{Background, Node, overloaded};

/// The bytes of all the requests that are being read or answered.
const MEMORY_BYTES: usize = 96 << 20;
/// What a call holds besides its message. It also caps the calls in progress, at 24,576.
const CALL_BYTES: u32 = 4 << 10;
/// The bytes of unfinished uploads from one address, so that stalled ones cannot hold all the memory.
const UPLOADING_BYTES: usize = 16 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(50);
/// A gRPC message's flag and length.
const PREFIX_BYTES: usize = 5;

/// The paths of Heli's own methods, which are all unary. They bound the label `method`.
static METHODS: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let files = FileDescriptorSet::decode(FILE_DESCRIPTOR_SET).expect("the built-in schema").file;
    let services = files.iter().flat_map(|file| &file.service);
    services
        .flat_map(|service| {
            service
                .method
                .iter()
                .map(|method| format!("/heli.v1.{}/{}", service.name(), method.name()))
        })
        .collect()
});

pub(super) struct Gate {
    node: Arc<Node>,
    rate: DefaultKeyedRateLimiter<IpAddr>,
    memory: Semaphore,
    uploading: Mutex<HashMap<IpAddr, Arc<Semaphore>>>,
}

impl Gate {
    pub(super) fn guard(routes: Routes, node: &Arc<Node>, background: &Background) -> Routes {
        let rate = RateLimiter::keyed(Quota::per_second(node.config.max_calls_per_second));
        let gate = Arc::new(Self {
            node: node.clone(),
            rate,
            memory: Semaphore::new(MEMORY_BYTES),
            uploading: Mutex::default(),
        });
        let tidied = gate.clone();
        background.repeat("forgetting addresses", Duration::from_secs(5), move || {
            tidied.rate.retain_recent();
            tidied.rate.shrink_to_fit();
            tidied.uploading().retain(|_, allowance| Arc::strong_count(allowance) > 1);
            std::future::ready(Ok(()))
        });
        routes.into_axum_router().layer(middleware::from_fn_with_state(gate, Self::pass)).into()
    }

    async fn pass(State(gate): State<Arc<Self>>, request: Request, next: Next) -> Response {
        let Some((_, method)) =
            METHODS.get(request.uri().path()).and_then(|path| path.rsplit_once('/'))
        else {
            // Health and reflection, which stream. A probe must not be shed with the load.
            return next
                .run(request.map(|body| Body::new(Limited::new(body, MAX_CREDENTIAL_BYTES))))
                .await;
        };
        let start = Instant::now();
        let late = |_| {
            Err(Refusal::new(Reason::Unavailable, "the call took too long")
                .retry_after(Duration::from_secs(1)))
        };
        let answer =
            timeout(CALL_TIMEOUT, gate.admit(method, request, next)).await.unwrap_or_else(late);
        let response = answer.unwrap_or_else(|refusal| Status::from(refusal).into_http());

        // A unary call that fails has its status in the headers.
        let failure =
            Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok);
        let metrics = &gate.node.metrics;
        metrics.call_seconds.with_label_values(&[method]).observe(start.elapsed().as_secs_f64());
        metrics
            .calls
            .with_label_values(&[
                method,
                &format!("{:?}", failure.as_ref().map_or(Code::Ok, Status::code)),
            ])
            .inc();
        match failure {
            None => response,
            Some(status) => {
                let (reason, response) = give_reason(status, response);
                metrics.refusals.with_label_values(&[method, reason.name()]).inc();
                response
            }
        }
    }

    async fn admit(&self, method: &str, request: Request, next: Next) -> Result<Response, Refusal> {
        let address = request
            .extensions()
            .get::<Peer>()
            .map_or(Ipv6Addr::UNSPECIFIED.into(), |peer| network(peer.address.ip()));
        if let Err(until) = self.rate.check_key(&address) {
            let wait = until.wait_time_from(self.rate.clock().now()).max(Duration::from_secs(1));
            return Err(Refusal::new(Reason::RateLimited, "too many calls from this address")
                .retry_after(wait));
        }
        let (mut parts, body) = request.into_parts();
        let allowance = match method {
            // It may be larger than an address's allowance, so a stranger's is not read at all.
            "Release" => {
                let metadata = MetadataMap::from_headers(parts.headers.clone());
                parts.extensions.insert(self.node.caller(&metadata).await?);
                Arc::new(Semaphore::new(MEMORY_BYTES))
            }
            _ => self
                .uploading()
                .entry(address)
                .or_insert_with(|| Semaphore::new(UPLOADING_BYTES).into())
                .clone(),
        };
        let (message, _memory) = self.read(body, max_bytes(method), &allowance).await?;
        Ok(next.run(Request::from_parts(parts, message.into())).await)
    }

    /// Refuses a message that is too large by its first bytes. Memory is charged as bytes arrive,
    /// so that announcing a large message holds none.
    async fn read(
        &self,
        mut body: Body,
        limit: usize,
        allowance: &Semaphore,
    ) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let charge = |bytes| self.memory.try_acquire_many(bytes).map_err(|_| overloaded());
        let (mut message, mut memory) = (Vec::new(), charge(CALL_BYTES)?);
        let mut uploading = allowance.try_acquire_many(0).map_err(|_| overloaded())?;
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|_| Refusal::new(Reason::Unavailable, "the request broke off"))?;
            let Some(bytes) = frame.data_ref() else { continue };
            uploading
                .merge(allowance.try_acquire_many(bytes.len() as u32).map_err(|_| overloaded())?);
            memory.merge(charge(bytes.len() as u32)?);
            message.extend_from_slice(bytes);
            let announced = message
                .first_chunk()
                .map_or(0, |[_, length @ ..]: &[u8; PREFIX_BYTES]| u32::from_be_bytes(*length));
            if announced as usize > limit || message.len() > PREFIX_BYTES + limit {
                return Err(Refusal::new(
                    Reason::TooLarge,
                    format!("this call's message may have at most {limit} bytes"),
                ));
            }
        }
        Ok((message, memory))
    }

    fn uploading(&self) -> MutexGuard<'_, HashMap<IpAddr, Arc<Semaphore>>> {
        self.uploading.lock().unwrap_or_else(PoisonError::into_inner)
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

fn max_bytes(method: &str) -> usize {
    match method {
        "Release" => MAX_RELEASE_BYTES,
        "Register" | "Enroll" => 2 * MAX_CREDENTIAL_BYTES,
        _ => MAX_MESSAGE_BYTES,
    }
}

/// One IPv6 subscriber has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & u128::MAX << 64).into(),
        address => address,
    }
}

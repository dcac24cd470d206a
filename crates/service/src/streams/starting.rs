//! `StreamService`. The aggregator endorses its key's fingerprint, and the decryptor checks its own key against that.

use std::sync::Arc;
use std::time::Duration;

use ed25519_dalek::Signer;
use heli_api::proto::stream_service_server::{StreamService, StreamServiceServer};
use heli_api::proto::{StartStreamRequest, StartStreamResponse};
use heli_api::streams::{StreamId, relay_key};
use heli_api::{Reason, Refusal, Role, SealedReport, fixed, is_signed_by, required};
use heli_crypto::Digest;
use heli_stream::Key;
use heli_task::{StreamPlan, Task};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status};

use super::check_served;
use super::keys::{KeyWriter, key_aad};
use super::store::NewKey;
use crate::store::slots::SlotHolder;
use crate::{Background, BatchLimits, Batcher, Error, Node, Population};

/// The capacity is in kB of keys.
const LIMITS: BatchLimits =
    BatchLimits { items: 64, linger: Duration::from_millis(10), workers: 2, capacity: 64 << 10 };
/// The least weight of a request, which so bounds the wait for the one core that checks keys.
const LEAST_KILOBYTES: usize = 128;

/// The handler of `StreamService`, which stores a device's key when its stream starts.
pub struct StreamHandler {
    node: Arc<Node>,
    store: Batcher<KeyWriter>,
    worker: Arc<Semaphore>,
}

#[tonic::async_trait]
impl StreamService for StreamHandler {
    async fn start_stream(
        &self,
        request: Request<StartStreamRequest>,
    ) -> Result<Response<StartStreamResponse>, Status> {
        Ok(Response::new(self.start(request.into_inner()).await?))
    }
}

impl StreamHandler {
    /// Makes the gRPC service.
    pub fn service(node: &Arc<Node>, background: &Background) -> StreamServiceServer<Self> {
        let store = Batcher::spawn(KeyWriter::new(node.clone()), LIMITS, &node.metrics, background);
        StreamServiceServer::new(Self {
            node: node.clone(),
            store,
            worker: Semaphore::new(1).into(),
        })
    }

    async fn start(&self, mut request: StartStreamRequest) -> Result<StartStreamResponse, Error> {
        let node = self.node.clone();
        let population =
            node.populations.by_id(Digest(fixed("population_id", &request.population_id)?)).await?;
        check_served(&population)?;
        let holder = SlotHolder::of(&node, &population, request.slot).await?;
        if !request.sealed_key.is_empty() {
            let seed = population.vector_seed(&node.pool(), request.slot).await?;
            request.key = SealedReport::decode(&request.sealed_key)?.unseal(&relay_key(&seed.0))?;
        }
        let signed = request.signed(node.signing_key.verifying_key().as_bytes());
        if !is_signed_by(&holder.device_key, &signed, &request.signature) {
            return Err(Refusal::new(
                Reason::InvalidSignature,
                "the request is not signed by the slot's device",
            )
            .into());
        }
        holder.check_not_revoked()?;

        let queue_permit =
            self.store.reserve(&population, (request.key.len() >> 10).max(LEAST_KILOBYTES))?;
        let permit = self.worker.clone().acquire_owned().await;
        let check = move || {
            let _permit = permit;
            let task = population.descriptor.task_from_toml(&request.task_definition)?;
            let (fingerprint, response) = endorse_or_check(&node, &population, &task, &request)?;
            let key = NewKey {
                id: request.stream(),
                first_tick: request.first_tick,
                identity: holder.identity,
                request: signed.digest(),
                sealed: population
                    .secrets
                    .seal(&key_aad(task.digest(), request.stream()), &request.key),
                fingerprint,
                task_quota: task.of_kind::<StreamPlan>()?.max_streams,
            };
            Ok::<_, Refusal>(((population.id, task.digest()), key, response))
        };
        let (task, key, response) = spawn_blocking(check).await??;
        self.store.submit(queue_permit, task, key).await?;
        Ok(response)
    }
}

/// Returns the fingerprint that the two servers' keys share, and the answer for the device.
fn endorse_or_check(
    node: &Node,
    population: &Population,
    task: &Task,
    request: &StartStreamRequest,
) -> Result<(Digest, StartStreamResponse), Refusal> {
    let plan = task.of_kind::<StreamPlan>()?;
    if request.generation > StreamId::MAX_GENERATION {
        return Err(Refusal::invalid("a stream's generation must be below 2^31"));
    }
    plan.check_reading(request.first_tick, 0)
        .map_err(|error| Refusal::invalid(error.to_string()))?;
    let key = Key::decode(plan.function, &request.key)
        .map_err(|error| Refusal::new(Reason::MalformedKey, error.to_string()))?;
    if population.role == Role::Aggregator {
        let fingerprint = key.fingerprint();
        let signature =
            node.signing_key.sign(request.endorsed(task.digest(), fingerprint).as_ref());
        let endorsement = StartStreamResponse {
            fingerprint: fingerprint.0.into(),
            signature: signature.to_vec(),
        };
        return Ok((fingerprint, endorsement));
    }
    let endorsement = required("endorsement", request.endorsement.as_ref())?;
    let fingerprint = Digest(fixed("fingerprint", &endorsement.fingerprint)?);
    let endorsed = request.endorsed(task.digest(), fingerprint);
    if !is_signed_by(
        &population.descriptor.aggregator.signing_key,
        &endorsed,
        &endorsement.signature,
    ) {
        return Err(Refusal::new(
            Reason::InvalidSignature,
            "the aggregator has not endorsed this stream",
        ));
    }
    if key.matches(fingerprint) {
        Ok((fingerprint, StartStreamResponse::default()))
    } else {
        Err(Refusal::new(
            Reason::MalformedKey,
            "the two servers' keys are not a pair, of one point with weight 1",
        ))
    }
}

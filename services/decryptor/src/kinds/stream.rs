//! `GateService`: the decryptor's half of a query of streams.
//!
//! The decryptor's share of each group's sum leaves it only behind a threshold gate, which the
//! aggregator can open only if the group has the task's minimum of streams.

use std::collections::HashSet;
use std::sync::Arc;

use heli_api::limits::MAX_GATE_TRANSFERS;
use heli_api::proto::gate_service_server::GateService;
use heli_api::proto::{
    OfferGateRequest, OfferGateResponse, PassGateRequest, PassGateResponse, StreamReadings,
};
use heli_api::streams::{StreamId, Streams};
use heli_api::{Reason, Refusal};
use heli_crypto::{Canonical, Digest};
use heli_service::streams::{
    Identities, Members, Query, StreamKeyInfo, check_served, repeats_a_tick,
};
use heli_service::{Error, Ledger, Node, Population};
use heli_stream::{Builder, Member};
use heli_task::MAX_GROUPS;
use rand::Rng;
use rand::rngs::OsRng;
use tokio::task::spawn_blocking;
use tonic::{Request, Response, Status};

use crate::caller::population_of;
use crate::store::gate_offers;

/// How long an offer can be taken up. A restore from an older backup revives none.
const OFFER_SECONDS: i64 = 3600;

pub(crate) struct GateHandler {
    pub(crate) node: Arc<Node>,
}

#[tonic::async_trait]
impl GateService for GateHandler {
    async fn offer_gate(
        &self,
        request: Request<OfferGateRequest>,
    ) -> Result<Response<OfferGateResponse>, Status> {
        let population =
            population_of(&self.node, &request, &request.get_ref().population_id).await?;
        check_served(&population)?;
        let _permit = population.opening_permits.acquire().await;
        Ok(Response::new(self.offer(&population).await?))
    }

    async fn pass_gate(
        &self,
        request: Request<PassGateRequest>,
    ) -> Result<Response<PassGateResponse>, Status> {
        let population =
            population_of(&self.node, &request, &request.get_ref().population_id).await?;
        check_served(&population)?;
        let _permit = population.opening_permits.acquire().await;
        Ok(Response::new(self.pass(population.clone(), request.into_inner()).await?))
    }
}

impl GateHandler {
    /// Begins the oblivious transfers of a new gate, whose secrets all follow from a nonce.
    async fn offer(&self, population: &Population) -> Result<OfferGateResponse, Error> {
        let nonce: [u8; 16] = OsRng.r#gen();
        let quota = population.quotas.releases_per_day;
        if !gate_offers::insert(&self.node.pool(), population.row, &nonce, quota, self.node.now())
            .await?
        {
            let message =
                format!("the population has used its quota of {quota} queries in 24 hours");
            return Err(Refusal::new(Reason::QuotaExceeded, message).into());
        }
        let gate = Builder::new(&population.secrets.gate_seed(&nonce));
        let offer = spawn_blocking(move || gate.offer()).await?;
        Ok(OfferGateResponse { nonce: nonce.into(), offer })
    }

    /// Returns the locked shares, once their groups are in the ledger.
    async fn pass(
        &self,
        population: Arc<Population>,
        request: PassGateRequest,
    ) -> Result<PassGateResponse, Error> {
        // An offer serves once, even if the call then fails: each failed transfer can leak a bit of its secret.
        let pool = &self.node.pool();
        let oldest = self.node.now() - OFFER_SECONDS;
        if !gate_offers::use_up(pool, population.row, &request.nonce, oldest).await? {
            let message = "the offer is unknown or too old, or has been used";
            return Err(Refusal::invalid(message).into());
        }
        let gate = Builder::new(&population.secrets.gate_seed(&request.nonce));
        let Decoded { query, streams, readings, transfers } =
            spawn_blocking(move || decode(population, request)).await??;

        // The aggregator must leave out every stream that fails a check, and ask again.
        let (shares, keys) = query.evaluate(pool, &query.groups, &streams).await?;
        let rejected = unsound(&streams, &keys);
        if !rejected.is_empty() {
            tracing::warn!(population = query.population.name, task = %query.task.name(), streams = rejected.len(), "rejected streams");
            return Ok(PassGateResponse { rejected, answer: Vec::new() });
        }
        let members = check_members(&query, &streams, &keys, query.roster(pool).await?)?;

        let function = query.plan.function;
        let minimum = query.minimum();
        let lock_shares = move || {
            gate.answer_one_way(&transfers, &function, &shares, &members, minimum, &mut OsRng)
        };
        let answer = spawn_blocking(lock_shares).await?.map_err(Refusal::from)?;

        let mut ledger = Ledger::lock(&self.node, &query.population).await?;
        query.record(&mut ledger, &readings.0, self.node.clock.unix_seconds()).await?;
        ledger.commit().await?;
        tracing::info!(population = query.population.name, task = %query.task.name(), windows = ?query.windows.indices(), "answered a query");
        Ok(PassGateResponse { rejected, answer })
    }
}

/// The ids of `streams` that have no key here, or whose readings fail their checks.
fn unsound(streams: &Streams, keys: &[StreamKeyInfo]) -> Vec<u64> {
    let sound: HashSet<_> = keys.iter().filter(|key| key.is_sound).map(|key| key.id).collect();
    streams.keys().filter(|id| !sound.contains(id)).map(|id| id.0).collect()
}

/// Refuses a query with too few identities, and says which streams count towards a group's minimum.
fn check_members(
    query: &Query,
    streams: &Streams,
    keys: &[StreamKeyInfo],
    roster: u64,
) -> Result<Vec<Member>, Refusal> {
    let identities = Identities::from_iter(keys.iter().map(|key| (key.id, key.identity)));
    if repeats_a_tick(streams, &identities) {
        let message = "two streams of one identity have a reading for the same tick";
        return Err(Refusal::new(Reason::RepeatedIdentity, message));
    }
    let members = Members::of(streams, &identities);
    query.check_participants(members.count(), roster)?;
    let counting = members.counting(query.plan.min_coverage);
    let member = |key: &StreamKeyInfo| Member {
        label_step: key.label_step,
        counts: counting.contains(&key.id),
    };
    Ok(keys.iter().map(member).collect())
}

/// A `PassGate` request that is well formed, and within its limits.
struct Decoded {
    query: Query,
    streams: Arc<Streams>,
    /// The digest of the readings. A device can tag any ciphertext, so it covers the ciphertexts too.
    readings: Digest,
    transfers: Vec<u8>,
}

fn decode(population: Arc<Population>, request: PassGateRequest) -> Result<Decoded, Refusal> {
    let PassGateRequest { groups, streams: sent, transfers, .. } = request;
    if groups.len() > MAX_GROUPS || groups.len() * sent.len() > MAX_GATE_TRANSFERS {
        let message = "the call has too many groups for so many streams";
        return Err(Refusal::new(Reason::TooLarge, message));
    }
    let task = population.descriptor.task_from_toml(&request.task_definition)?;
    let groups = groups.into_iter().map(|group| group.cells).collect();
    let query = Query::new(population, task, [request.first_window, request.last_window], groups)?;

    let ticks = query.windows.ticks();
    let is_within = |stream: &StreamReadings| {
        stream.bounds.iter().all(|bound| (ticks.start..=ticks.end).contains(bound))
    };
    if !sent.is_sorted_by(|one, next| one.stream < next.stream) || !sent.iter().all(is_within) {
        let message = "the streams must ascend by id, with ticks in the query's windows";
        return Err(Refusal::invalid(message));
    }
    let mut streams = Streams::new();
    for stream in &sent {
        streams.insert(StreamId(stream.stream), stream.readings()?);
    }
    query.plan.function.check(&query.groups, streams.values(), query.plan.max)?;
    let readings = Canonical::new("queried readings").list(&sent, |out, stream| {
        out.number(stream.stream)
            .bytes(&stream.ciphertext)
            .list(&stream.bounds, |out, bound| out.number(*bound))
    });
    Ok(Decoded { query, streams: Arc::new(streams), readings: readings.digest(), transfers })
}

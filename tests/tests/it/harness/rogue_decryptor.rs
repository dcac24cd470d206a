//! Plays a decryptor of streams that has the real one's keys, and builds its counters as it likes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use heli_api::Role;
use heli_api::proto::gate_service_server::{GateService, GateServiceServer};
use heli_api::proto::*;
use heli_service::Population;
use heli_stream::{Builder, DecryptorGate, DecryptorTokens, Member};
use rand::rngs::OsRng;
use sqlx::PgPool;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use super::World;
use super::rogue_aggregator::evaluate;

const SEED: [u8; 32] = [7; 32];

#[derive(Clone)]
pub(crate) struct RogueDecryptor {
    population: Arc<Population>,
    database: PgPool,
    /// Changes who counts, and returns the count from which a group is large.
    rule: fn(&mut [Member]) -> usize,
    /// Whether it fails in place of confirming a gate.
    pub(crate) stalls: Arc<AtomicBool>,
    /// A stream that it rejects. It then fails once it has run the aggregator's counters.
    pub(crate) rejects: Arc<Mutex<Option<u64>>>,
    /// Every proposal that it has been sent. It can test one guess against each that differs.
    pub(crate) proposals: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl RogueDecryptor {
    /// From now on the aggregator reaches this server, and not the real one.
    pub(crate) async fn take_over(world: &World, rule: fn(&mut [Member]) -> usize) -> Self {
        let rogue = Self {
            population: world.decryptor.population(world).await,
            database: world.decryptor.database().await,
            rule,
            stalls: Arc::default(),
            rejects: Arc::default(),
            proposals: Arc::default(),
        };
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let server = Server::builder().add_service(GateServiceServer::new(rogue.clone()));
        tokio::spawn(server.serve_with_incoming(incoming));
        world.put(Role::Aggregator, |settings| settings.decryptor_url = url).await.unwrap();
        rogue
    }
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl GateService for RogueDecryptor {
    async fn link_streams(&self, _: Request<LinkStreamsRequest>) -> Reply<LinkStreamsResponse> {
        // It has seen the salt, and picks the secret that gives the offset it wants.
        Ok(Response::new(LinkStreamsResponse { secret: vec![1; 32], ..Default::default() }))
    }

    async fn release_streams(
        &self,
        _: Request<ReleaseStreamsRequest>,
    ) -> Reply<ReleaseStreamsResponse> {
        Err(Status::unimplemented("its tasks are exact"))
    }

    async fn expire_streams(
        &self,
        _: Request<ExpireStreamsRequest>,
    ) -> Reply<ExpireStreamsResponse> {
        Err(Status::unimplemented("it keeps its keys"))
    }

    async fn offer_gate(&self, _: Request<OfferGateRequest>) -> Reply<OfferGateResponse> {
        Ok(Response::new(OfferGateResponse {
            offer: Builder::new(&SEED).offer(),
            ..Default::default()
        }))
    }

    async fn pass_gate(&self, request: Request<PassGateRequest>) -> Reply<PassGateResponse> {
        let PassGateRequest { query, transfers, offer, .. } = request.into_inner();
        let query = query.unwrap();
        let unwanted = *self.rejects.lock().unwrap();
        if let Some(id) = unwanted.filter(|id| query.streams.iter().any(|sent| sent.stream == *id))
        {
            return Ok(Response::new(PassGateResponse {
                rejected: vec![id],
                ..Default::default()
            }));
        }
        let (shares, mut members) = evaluate(self.population.clone(), &self.database, &query).await;
        let minimum = (self.rule)(&mut members);
        let builder = Builder::new(&SEED);
        let (gate, counters, transfers) =
            DecryptorGate::new(builder, &transfers, &offer, &shares, &members, minimum, &mut OsRng)
                .unwrap();
        let state = gate.encode().to_vec();
        Ok(Response::new(PassGateResponse { rejected: Vec::new(), counters, transfers, state }))
    }

    async fn run_counters(
        &self,
        request: Request<RunCountersRequest>,
    ) -> Reply<RunCountersResponse> {
        let RunCountersRequest { state, counters, .. } = request.into_inner();
        if self.rejects.lock().unwrap().is_some() {
            return Err(Status::unavailable("it has the counters"));
        }
        let tokens = DecryptorGate::decode(&state).unwrap().run(&counters, &mut OsRng).unwrap();
        Ok(Response::new(RunCountersResponse {
            point: tokens.point().into(),
            state: tokens.encode().to_vec(),
        }))
    }

    async fn confirm_gate(
        &self,
        request: Request<ConfirmGateRequest>,
    ) -> Reply<ConfirmGateResponse> {
        let ConfirmGateRequest { state, proposal, .. } = request.into_inner();
        self.proposals.lock().unwrap().push(proposal.clone());
        if self.stalls.load(Ordering::SeqCst) {
            return Err(Status::unavailable("the answer was lost"));
        }
        Ok(Response::new(match DecryptorTokens::decode(&state).unwrap().confirm(&proposal) {
            Some((confirmation, shares)) => {
                ConfirmGateResponse { confirmation: confirmation.0.into(), shares }
            }
            // All that it has is the aggregator's own proof.
            None => ConfirmGateResponse { confirmation: proposal[32..].into(), shares: vec![0] },
        }))
    }
}

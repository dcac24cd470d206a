//! Plays an aggregator of streams that has the real one's database, and none of its checks.

use std::sync::Arc;

use heli_api::proto::gate_service_client::GateServiceClient;
use heli_api::proto::*;
use heli_api::streams::{StreamId, Streams};
use heli_api::{Bearer, Refusal};
use heli_service::Population;
use heli_service::streams::{Identities, Members, Query};
use heli_stream::{AggregatorGate, AggregatorTokens, Member, Share};
use prost::Message;
use rand::thread_rng;
use sqlx::PgPool;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;

use super::{Meters, World};

/// One server's shares for a query, and its members, from its own database.
pub(crate) async fn evaluate(
    population: Arc<Population>,
    database: &PgPool,
    query: &StreamQuery,
) -> (Vec<Share>, Vec<Member>) {
    let task = population.descriptor.task_from_toml(&query.task_definition).unwrap();
    let groups = query.groups.iter().map(|group| group.cells.clone()).collect();
    let readings =
        |stream: &StreamReadings| (StreamId(stream.stream), stream.readings().unwrap_or_default());
    let mut streams = Streams::from_iter(query.streams.iter().map(readings));
    let query =
        Query::new(population, task, [query.first_window, query.last_window], groups).unwrap();
    let (shares, keys) =
        query.evaluate(database, &query.groups, &Arc::new(streams.clone())).await.unwrap();
    let identities = Identities::from_iter(keys.iter().map(|key| (key.id, key.identity)));
    streams.retain(|id, _| identities.contains_key(id));
    (shares, Members::of(&streams, &identities).of_keys(&query.plan, &keys))
}

/// The totals of a query, or the streams that the decryptor has rejected.
pub(crate) type Answer<T> = Result<Result<T, Vec<u64>>, Refusal>;

impl Meters {
    /// What the aggregator has for window 0.
    pub(crate) async fn stored(&self) -> Vec<StreamReadings> {
        let select = sqlx::query_as(
            "SELECT readings, fingerprint FROM stream_sums JOIN streams ON id = stream WHERE window_index = 0 ORDER BY id",
        );
        let rows: Vec<(Vec<u8>, Vec<u8>)> =
            select.fetch_all(&self.world.aggregator.database().await).await.unwrap();
        let message = |(sum, fingerprint): (Vec<u8>, _)| StreamReadings {
            fingerprint,
            ..StreamReadings::decode(&*sum).unwrap()
        };
        rows.into_iter().map(message).collect()
    }

    pub(crate) fn gate_service(&self) -> GateServiceClient<InterceptedService<Channel, Bearer>> {
        let World { decryptor, release_token, .. } = &self.world;
        GateServiceClient::with_interceptor(
            decryptor.channel(),
            Bearer::new(release_token).unwrap(),
        )
    }

    pub(crate) fn population_id(&self) -> Vec<u8> {
        self.world.config.population.id().0.into()
    }

    /// A query of one group of window 0.
    pub(crate) fn query_of(&self, cells: &[u32], streams: &[StreamReadings]) -> StreamQuery {
        StreamQuery {
            task_definition: self.world.task().definition().to_toml(),
            groups: vec![Cells { cells: cells.to_vec() }],
            streams: streams.to_vec(),
            ..StreamQuery::default()
        }
    }

    pub(crate) async fn own_shares(&self, query: &StreamQuery) -> (Vec<Share>, Vec<Member>) {
        let aggregator = &self.world.aggregator;
        evaluate(aggregator.population(&self.world).await, &aggregator.database().await, query)
            .await
    }

    /// Passes the gate for one group of window 0, with honest counters.
    pub(crate) async fn ask(
        &self,
        cells: &[u32],
        streams: &[StreamReadings],
    ) -> Answer<Option<u64>> {
        let (tokens, request) = match self.run_gate(self.query_of(cells, streams), 3).await? {
            Ok(ran) => ran,
            Err(rejected) => return Ok(Err(rejected)),
        };
        let confirmed = self.gate_service().confirm_gate(request).await?.into_inner();
        Ok(Ok(tokens.totals(&confirmed.shares).unwrap()[0]))
    }

    /// Runs a gate up to its last request, with counters that call a group large from `minimum` streams.
    pub(crate) async fn run_gate(
        &self,
        query: StreamQuery,
        minimum: usize,
    ) -> Answer<(AggregatorTokens, ConfirmGateRequest)> {
        let mut service = self.gate_service();
        let population_id = self.population_id();
        let offer = service.offer_gate(OfferGateRequest { population_id: population_id.clone() });
        let OfferGateResponse { nonce, offer, .. } = offer.await?.into_inner();
        let (shares, members) = self.own_shares(&query).await;
        let (gate, transfers, offer) =
            AggregatorGate::new(&offer, shares, &mut thread_rng()).unwrap();

        let query = Some(query);
        let request = PassGateRequest {
            population_id: population_id.clone(),
            query,
            nonce,
            transfers,
            offer,
        };
        let response = service.pass_gate(request.clone()).await;
        assert!(service.pass_gate(request).await.unwrap_err().message().contains("has been used"));
        let PassGateResponse { rejected, counters, transfers, state } = response?.into_inner();
        assert_eq!(counters.is_empty(), !rejected.is_empty());
        if counters.is_empty() {
            return Ok(Err(rejected));
        }

        let (tokens, counters) =
            gate.exchange(&counters, &transfers, &members, minimum, &mut thread_rng()).unwrap();
        let task = self.world.task().digest().0.to_vec();
        let request = RunCountersRequest {
            population_id: population_id.clone(),
            task: task.clone(),
            state,
            counters,
        };
        let RunCountersResponse { point, state } =
            service.run_counters(request).await?.into_inner();
        let proposal = tokens.propose(&point).unwrap().message;
        Ok(Ok((tokens, ConfirmGateRequest { population_id, task, state, proposal })))
    }
}

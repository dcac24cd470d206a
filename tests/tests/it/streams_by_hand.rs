//! Streams against a dishonest aggregator, and a dishonest device.

use std::sync::Arc;

use ed25519_dalek::{Signer, SigningKey};
use heli_api::proto::gate_service_client::GateServiceClient;
use heli_api::proto::reading_service_client::ReadingServiceClient;
use heli_api::proto::stream_service_client::StreamServiceClient;
use heli_api::proto::*;
use heli_api::streams::{StreamId, decode_reading, encode_reading, readings_header};
use heli_api::{Refusal, ReportKey, Role, SealedReport};
use heli_sdk::Values;
use heli_sdk_core::Device;
use heli_service::streams::Query;
use rand::thread_rng;

use crate::harness::{Meters, reason, region};

#[tokio::test]
async fn a_shifted_invented_or_moved_ciphertext_gets_no_answer() {
    let meters = Meters::five("", 0..=4).await;
    let honest = meters.stored().await;
    let changes: [fn(&mut StreamReadings); 4] = [
        |stream| stream.ciphertext[2] ^= 1,
        |stream| stream.bounds[0] += 1,
        |stream| *stream = StreamReadings::new(StreamId(stream.stream), &Default::default()),
        |stream| stream.stream += 50,
    ];
    for change in changes {
        let mut streams = honest.clone();
        change(&mut streams[4]);
        assert_eq!(meters.ask(&[0], &streams).await, Ok(Err(vec![streams[4].stream])));
    }
    for bounds in [vec![0, 5], vec![0, 4, 0, 4]] {
        let streams = [&honest[..4], &[StreamReadings { bounds, ..honest[4].clone() }]].concat();
        assert_eq!(reason(meters.ask(&[0], &streams).await), Reason::InvalidRequest);
    }
    assert_eq!(meters.ask(&[0], &honest).await, Ok(Ok(Some(28))));
}

#[tokio::test]
async fn the_decryptor_itself_refuses_small_groups_and_differencing() {
    let mut meters = Meters::five("", 0..=3).await;
    let streams = meters.stored().await;
    assert_eq!(reason(meters.ask(&[0], &streams[..2]).await), Reason::TooFewParticipants);
    assert_eq!(meters.ask(&[1], &streams).await, Ok(Ok(None)));
    assert_eq!(meters.ask(&[0], &streams).await, Ok(Ok(Some(28))));
    meters.restart_servers().await;
    assert_eq!(meters.ask(&[0], &streams).await, Ok(Ok(Some(28))));
    assert_eq!(reason(meters.ask(&[0], &streams[1..]).await), Reason::AlreadyQueried);
    assert_eq!(reason(meters.ask(&[0, 1], &streams).await), Reason::AlreadyQueried);

    let reinstalled = meters.registered(9, "user-0").await;
    reinstalled.start_stream("survey", &region("north"), None).await.unwrap();
    reinstalled.send_readings("survey", [(1, 0)]).await.unwrap();
    assert_eq!(reason(meters.ask(&[0], &meters.stored().await).await), Reason::RepeatedIdentity);

    let mut stranger = GateServiceClient::new(meters.world.decryptor.channel());
    assert_eq!(
        reason(stranger.offer_gate(OfferGateRequest::default()).await),
        Reason::InvalidToken
    );
}

/// A registered device that has chosen the north and sent nothing, and its signing key.
async fn dishonest(meters: &Meters) -> (Device, SigningKey) {
    dishonest_with(meters, &region("north")).await
}

async fn dishonest_with(meters: &Meters, values: &Values) -> (Device, SigningKey) {
    meters.registered(7, "user-7").await;
    let config = &meters.world.config;
    let folder = meters.folder.path().join("7");
    let state = std::fs::read(folder.join(format!("{}.state", config.population.id()))).unwrap();
    let mut device = Device::restore(Arc::new(config.clone()), &state).unwrap();
    device.begin_stream("survey", values, None, 0, &mut thread_rng()).unwrap();
    // The state's first field, after its version, the field's number and its length.
    (device, SigningKey::from_bytes(state[3..].first_chunk().unwrap()))
}

async fn start(
    meters: &Meters,
    signer: &SigningKey,
    role: Role,
    mut request: StartStreamRequest,
) -> Result<StartStreamResponse, Refusal> {
    request.signature = signer
        .sign(request.signed(&meters.world.config.population.holder(role).signing_key).as_ref())
        .to_vec();
    let server =
        if role == Role::Aggregator { &meters.world.aggregator } else { &meters.world.decryptor };
    Ok(StreamServiceClient::new(server.channel()).start_stream(request).await?.into_inner())
}

#[tokio::test]
async fn a_malformed_key_is_refused_and_its_readings_spoil_nothing() {
    let meters = Meters::five("", 0..=0).await;
    let (mut device, signer) = dishonest(&meters).await;
    let [mut first, mut second] = device.start_requests("survey").unwrap().unwrap();
    let short = StartStreamRequest { key: first.key[1..].into(), ..first.clone() };
    assert_eq!(
        reason(start(&meters, &signer, Role::Aggregator, short).await),
        Reason::MalformedKey
    );
    let invented = StartStreamRequest {
        task_definition: first.task_definition.replace("survey", "mine"),
        ..first.clone()
    };
    assert_eq!(
        reason(start(&meters, &signer, Role::Aggregator, invented).await),
        Reason::UnknownTask
    );
    let stranger = SigningKey::from_bytes(&[1; 32]);
    assert_eq!(
        reason(start(&meters, &stranger, Role::Aggregator, first.clone()).await),
        Reason::InvalidSignature
    );

    // The weight's correction, in both keys.
    let honest = first.clone();
    let weight = first.key.len() - 6 * 16;
    [&mut first, &mut second].into_iter().for_each(|request| request.key[weight] ^= 2);
    let endorsement = start(&meters, &signer, Role::Aggregator, first).await.unwrap();
    for (signature, expected) in [
        (vec![0; 64], Reason::InvalidSignature),
        (endorsement.signature.clone(), Reason::MalformedKey),
    ] {
        let endorsement = Some(StartStreamResponse { signature, ..endorsement.clone() });
        assert_eq!(
            reason(
                start(
                    &meters,
                    &signer,
                    Role::Decryptor,
                    StartStreamRequest { endorsement, ..second.clone() }
                )
                .await
            ),
            expected
        );
    }
    assert_eq!(
        reason(start(&meters, &signer, Role::Aggregator, honest).await),
        Reason::AlreadyCommitted
    );

    device.add_readings("survey", &mut [(0, 1000)], 0, &mut thread_rng()).unwrap();
    let (request, _) = device.next_readings("survey", &mut thread_rng()).unwrap().unwrap();
    ReadingServiceClient::new(meters.world.aggregator.channel())
        .submit_readings(request)
        .await
        .unwrap();
    assert_eq!(meters.sums(0..=0, "region=north", &[]).await.unwrap(), [Some(7)]);
}

#[tokio::test]
async fn the_aggregator_takes_a_reading_once_and_from_its_device_alone() {
    let meters = Meters::five("", 0..=0).await;
    let (mut device, signer) = dishonest(&meters).await;
    let keys = device.keys().unwrap().clone();
    let channel = meters.world.aggregator.channel();
    let send = async |key: &ReportKey, body: &[u8]| {
        let sealed_readings = readings_header(
            meters.world.task().digest(),
            StreamId::new(keys.slot, 0),
        )
        .seal(key, body, &mut thread_rng());
        ReadingServiceClient::new(channel.clone())
            .submit_readings(SubmitReadingsRequest { sealed_readings, generation: 0 })
            .await
    };
    device.add_readings("survey", &mut [(0, 1000)], 0, &mut thread_rng()).unwrap();
    let (request, _) = device.next_readings("survey", &mut thread_rng()).unwrap().unwrap();
    let body =
        SealedReport::decode(&request.sealed_readings).unwrap().unseal(&keys.report_key).unwrap();
    assert_eq!(reason(send(&keys.report_key, &body).await), Reason::NoStream);

    let [first, second] = device.start_requests("survey").unwrap().unwrap();
    let endorsement = start(&meters, &signer, Role::Aggregator, first).await.ok();
    start(&meters, &signer, Role::Decryptor, StartStreamRequest { endorsement, ..second })
        .await
        .unwrap();
    assert_eq!(reason(send(&ReportKey([0; 32].into()), &body).await), Reason::InvalidSeal);
    let mut endless = Vec::new();
    encode_reading(
        heli_stream::Reading { tick: u64::MAX, ..decode_reading(body.first_chunk().unwrap()) },
        &mut endless,
    );
    for malformed in [&body[1..], &[], &body.repeat(2), &endless] {
        assert_eq!(reason(send(&keys.report_key, malformed).await), Reason::MalformedReport);
    }
    assert_eq!(reason(send(&keys.report_key, &body.repeat(1025)).await), Reason::TooLarge);
    for _ in 0..2 {
        send(&keys.report_key, &body).await.unwrap();
    }
    assert_eq!(meters.sums(0..=0, "region=north", &[]).await.unwrap(), [Some(1007)]);
}

#[tokio::test]
async fn no_query_can_name_those_who_allow_nothing() {
    let meters = Meters::new("policy = 'equality'\npurposes = ['billing']").await;
    let world = &meters.world;
    let population = meters.world.decryptor.population(&meters.world).await;
    let nothing = world
        .task()
        .definition()
        .plan::<heli_task::StreamPlan>()
        .unwrap()
        .points(&[("policy", "none")].into_iter().collect());
    let query =
        |cells| Query::new(population.clone(), world.task().clone(), [0, 0], vec![cells]).map(drop);
    assert_eq!((query(vec![0]), reason(query(nothing.unwrap()))), (Ok(()), Reason::InvalidRequest));
}

/// Modulo 2^128, a shift by 2^127 passes just if the lowest bit of a stream's factor is 0. Each
/// further call then gives one more bit, of every stream at once.
#[tokio::test]
async fn retries_teach_the_aggregator_nothing_of_the_tags() {
    let meters = Meters::five("", 0..=3).await;
    let honest = meters.stored().await;
    let add = |bytes: &[u8], more: u128| {
        u128::from_le_bytes(bytes.try_into().unwrap()).wrapping_add(more).to_le_bytes().to_vec()
    };
    let mut factors = [0u128; 5];
    for bit in 0..128 {
        let shifted = honest.iter().zip(factors).map(|(stream, factor)| StreamReadings {
            ciphertext: add(&stream.ciphertext, 1 << (127 - bit)),
            tag: add(&stream.tag, factor << (127 - bit)),
            ..stream.clone()
        });
        let rejected = meters.ask(&[0], &Vec::from_iter(shifted)).await.unwrap().unwrap_err();
        assert_eq!(rejected.len(), honest.len(), "bit {bit}");
        rejected.iter().for_each(|slot| factors[*slot as usize] |= 1 << bit);
    }
    assert_eq!(meters.ask(&[0], &honest).await, Ok(Ok(Some(28))));
}

#[tokio::test]
async fn a_stream_that_claims_to_begin_later_makes_up_for_no_dropout() {
    let meters = Meters::five("", 0..=3).await;
    let (mut device, signer) = dishonest(&meters).await;
    let [first, second] = device
        .start_requests("survey")
        .unwrap()
        .unwrap()
        .map(|request| StartStreamRequest { first_tick: 400, ..request });
    let endorsement = start(&meters, &signer, Role::Aggregator, first).await.ok();
    start(&meters, &signer, Role::Decryptor, StartStreamRequest { endorsement, ..second })
        .await
        .unwrap();
    device.add_readings("survey", &mut [(0, 0)], 0, &mut thread_rng()).unwrap();
    let (request, _) = device.next_readings("survey", &mut thread_rng()).unwrap().unwrap();
    ReadingServiceClient::new(meters.world.aggregator.channel())
        .submit_readings(request)
        .await
        .unwrap();

    assert_eq!(meters.ask(&[0], &meters.stored().await[3..]).await, Ok(Err(vec![5])));
}

/// Devices 0 to 2 allow both purposes, 3 to 5 only the first, and 6 to 8 none. Device `d` reads `2^d`.
async fn nine_with_policies(policy: &str) -> (Meters, Values) {
    let meters = Meters::new(&format!("policy = '{policy}'\npurposes = ['first', 'second']")).await;
    let allowing = |count: usize| match policy {
        "set" => Values::new().set("first", count > 0).set("second", count > 1),
        _ => Values::new().set("policy", ["none", "first", "second"][count]),
    };
    for device in 0..9 {
        let client = meters.started(10 + device, &allowing(2 - device / 3), 0).await;
        client.send_readings("survey", [(0, 1 << device)]).await.unwrap();
    }
    (meters, allowing(2))
}

#[tokio::test]
async fn no_change_to_the_keys_of_a_policy_gets_in_or_spoils_a_total() {
    for policy in ["set", "threshold"] {
        let (meters, values) = nine_with_policies(policy).await;
        let (mut device, signer) = dishonest_with(&meters, &values).await;
        let [mut first, mut second] = device.start_requests("survey").unwrap().unwrap();

        // Both servers get the same wrong step for the stream's label, which would have every group withheld.
        let step = first.key.len() - 7 * 16 + 1;
        first.key[step] ^= 1;
        second.key[step] ^= 1;
        second.endorsement = Some(start(&meters, &signer, Role::Aggregator, first).await.unwrap());
        // It may try the decryptor as often as it likes, with any word changed further.
        for word in (0..second.key.len()).step_by(16) {
            let mut request = second.clone();
            request.key[word + 2] ^= u8::from(word > 0);
            let verdict = start(&meters, &signer, Role::Decryptor, request).await;
            assert_eq!(reason(verdict), Reason::MalformedKey, "{policy} {word}");
        }

        device.add_readings("survey", &mut [(0, 1000)], 0, &mut thread_rng()).unwrap();
        let (request, _) = device.next_readings("survey", &mut thread_rng()).unwrap().unwrap();
        let mut readings = ReadingServiceClient::new(meters.world.aggregator.channel());
        readings.submit_readings(request).await.unwrap();
        assert_eq!(meters.sums(0..=0, "purpose=second", &[]).await.unwrap(), [Some(7)]);
    }
}

#[tokio::test]
async fn an_aggregator_can_name_a_purpose_and_never_the_cell_of_one_policy() {
    for policy in ["set", "threshold"] {
        let (meters, _) = nine_with_policies(policy).await;
        let population = meters.world.decryptor.population(&meters.world).await;
        for groups in [vec![vec![2]], vec![vec![3]], vec![vec![0, 1]], vec![vec![0], vec![1]]] {
            let query = Query::new(population.clone(), meters.world.task().clone(), [0, 0], groups);
            assert_eq!(reason(query.map(drop)), Reason::InvalidRequest);
        }
        // As a cell, 0 would be those who allow nothing.
        let streams = meters.stored().await;
        assert_eq!(meters.ask(&[0], &streams).await, Ok(Ok(Some(63))));
        assert_eq!(reason(meters.ask(&[1], &streams).await), Reason::AlreadyQueried);
    }
}

//! Which ticks a total covers: idle ones, late joiners, and an aggregator that picks them.

use std::ops::Range;
use std::sync::Arc;

use heli_api::proto::StreamReadings;
use heli_api::streams::{StreamId, decode_readings};
use heli_api::{Reason, ReportKey, SealedReport};
use heli_sdk_core::Device;
use heli_stream::{Reading, Readings};
use heli_task::StreamPlan;
use rand::thread_rng;
use serde_json::json;

use crate::harness::{Meters, REGIONS, reason, region};

/// A registered device with a stream in the north, as its app has saved it.
async fn saved(meters: &Meters, device: usize, first_tick: u64) -> Device {
    meters.started(device, &region("north"), first_tick).await;
    let config = &meters.world.config;
    let file = format!("{device}/{}.state", config.population.id());
    let state = std::fs::read(meters.folder.path().join(file)).unwrap();
    Device::restore(Arc::new(config.clone()), &state).unwrap()
}

/// What the aggregator sees of the device's next call.
fn next_call(meters: &Meters, device: &mut Device) -> Vec<Reading> {
    let key: ReportKey = device.keys().unwrap().report_key.clone();
    let (request, last) = device.next_readings("survey", &mut thread_rng()).unwrap().unwrap();
    device.settle_readings("survey", last, Ok(())).unwrap();
    let body = SealedReport::decode(&request.sealed_readings).unwrap().unseal(&key).unwrap();
    decode_readings(&body, meters.world.task().definition().plan().unwrap()).unwrap()
}

/// The aggregator keeps every reading of four solar meters, which read zero except at noon. It tries
/// the victim's noon beside each choice of other ticks, as each window lets it ask once.
#[tokio::test]
async fn no_choice_of_ticks_isolates_a_reading() {
    const NOON: u64 = 2;
    let meters = Meters::new(&format!("min_coverage = 0\n{REGIONS}")).await;
    let plan: &StreamPlan = meters.world.task().definition().plan().unwrap();
    let mut kept = Vec::new();
    for number in 0..4 {
        let mut device = saved(&meters, number, 0).await;
        let mut day = Vec::from_iter(
            (0..64).map(|tick| (tick, if tick % 4 == NOON { 100 << number } else { 0 })),
        );
        device.add_readings("survey", &mut day, 0, &mut thread_rng()).unwrap();
        kept.push(next_call(&meters, &mut device));
    }
    let fingerprints: Vec<Vec<u8>> =
        sqlx::query_scalar("SELECT fingerprint FROM streams ORDER BY id")
            .fetch_all(&meters.world.aggregator.database().await)
            .await
            .unwrap();

    for choice in 1..16u64 {
        let window = choice;
        let has =
            |number: usize, hour: u64| choice >> hour & 1 == 1 || (number == 0 && hour == NOON);
        let streams = Vec::from_iter(kept.iter().enumerate().map(|(number, readings)| {
            let mut sum = Readings::default();
            for hour in (0..4).filter(|hour| has(number, *hour)) {
                sum.push(&plan.function, readings[(4 * window + hour) as usize]);
            }
            let fingerprint = fingerprints[number].clone();
            StreamReadings { fingerprint, ..StreamReadings::new(StreamId(number as u64), &sum) }
        }));
        let mut query = meters.query_of(&[0], &streams);
        (query.first_window, query.last_window) = (window, window);
        let outcome = meters.run_gate(query, 3).await;
        if !has(1, NOON) {
            assert_eq!(reason(outcome.map(drop)), Reason::TooFewParticipants, "{choice:04b}");
            continue;
        }
        let (tokens, request) = outcome.unwrap().unwrap();
        let shares = meters.gate_service().confirm_gate(request).await.unwrap().into_inner().shares;
        assert_eq!(tokens.totals(&shares).unwrap(), [Some(1500)], "{choice:04b}");
    }
}

#[tokio::test]
async fn a_device_that_records_makes_the_same_calls_whatever_happens() {
    let meters = Meters::new(&format!("tick = '10s'\n{REGIONS}")).await;
    let mut calls = Vec::new();
    for (number, events) in [&[][..], &[101, 102, 637], &[1099]].into_iter().enumerate() {
        let mut device = saved(&meters, number, 10).await;
        let mut seen = Vec::new();
        // The timer fires once in 25 windows.
        for now in 100..=2100 {
            if events.contains(&now) {
                device.record_reading("survey", 600, now).unwrap();
            }
            if now > 100 && now % 1000 == 100 {
                device.end_ticks("survey", now, &mut thread_rng()).unwrap();
                seen.push(Vec::from_iter(
                    next_call(&meters, &mut device).iter().map(|reading| reading.tick),
                ));
            }
        }
        calls.push(seen);
    }
    assert_eq!(calls, vec![[Vec::from_iter(10..110), Vec::from_iter(110..210)]; 3]);
}

#[tokio::test]
async fn recorded_amounts_are_totalled_up_to_max_under_the_values_of_their_tick() {
    let meters = Meters::new(&format!("tick = '1h'\n{REGIONS}")).await;
    let first = (meters.world.now() / 3600 - 8) / 4 * 4;
    let at = |tick: u64| (first + tick) * 3600 + 5;
    for number in 0..4 {
        let mut device = saved(&meters, number, first).await;
        let rng = &mut thread_rng();
        device.record_reading("survey", 600, at(1)).unwrap();
        device.record_reading("survey", 600, at(1)).unwrap();
        device.record_reading("survey", 7, at(2)).unwrap();
        if number == 3 {
            device.begin_stream("survey", &region("south"), None, at(2), rng).unwrap();
        }
        device.end_ticks("survey", at(4), rng).unwrap();
        let (request, _) = device.next_readings("survey", rng).unwrap().unwrap();
        let channel = meters.world.aggregator.channel();
        heli_api::proto::reading_service_client::ReadingServiceClient::new(channel)
            .submit_readings(request)
            .await
            .unwrap();
    }
    assert_eq!(
        meters.sums(first / 4..=first / 4, "region=north", &[]).await.unwrap(),
        [Some(4 * 1000 + 3 * 7)]
    );
}

#[tokio::test]
async fn an_early_meter_loses_only_the_ticks_that_it_alone_has() {
    let meters = Meters::five("", 24..=27).await;
    let pilot = meters.started(5, &region("south"), 0).await;
    pilot.send_readings("survey", (0..28).map(|tick| (tick, 1000))).await.unwrap();
    let result = meters.by_region(0..=6).await;
    assert_eq!(result["groups"], json!({ "north": { "sum": 28 }, "south": { "sum": 4096 } }));
    assert_eq!(result["left_out"], json!({ "unshared": 24 }));
}

#[tokio::test]
async fn a_query_that_too_few_streams_would_count_in_uses_nothing_up() {
    let meters = Meters::five("min_coverage = 0.5", 0..=0).await;
    let early = meters.by_region(0..=0).await;
    assert!(early["groups"]["north"]["withheld"].as_str().unwrap().contains("nothing was closed"));
    for device in 0..5 {
        assert_eq!(
            meters.app(device).await.send_readings("survey", [(3, 0)]).await.unwrap().late,
            0
        );
    }
    assert_eq!(meters.by_region(0..=0).await["groups"]["north"]["sum"], 7);
}

/// What the decryptor makes of window 0, if each meter has only its own range of ticks.
async fn ask_with_ticks(meters: &[(&str, Range<u64>)]) -> Result<Option<u64>, Reason> {
    let world = Meters::new(REGIONS).await;
    for (device, (own, ticks)) in meters.iter().enumerate() {
        let client = world.started(device, &region(own), 0).await;
        client.send_readings("survey", ticks.clone().map(|tick| (tick, 1))).await.unwrap();
    }
    let answer = world.ask(&[0], &world.stored().await).await;
    answer.map(Result::unwrap).map_err(|refusal| refusal.reason)
}

#[tokio::test]
async fn neither_other_groups_nor_its_own_devices_give_an_aggregator_a_tick_of_one_victim() {
    let with = |others: &[(&'static str, Range<u64>)], times: usize| {
        [vec![("north", 2..3)], vec![("north", 0..1); times], others.to_vec()].concat()
    };
    // The south has noon, and the rest of the victim's own group has only midnight.
    assert_eq!(ask_with_ticks(&with(&vec![("south", 0..3); 4], 3)).await, Ok(None));
    // Three devices of its own fill the minimum.
    assert_eq!(
        ask_with_ticks(&with(&vec![("north", 0..3); 3], 6)).await,
        Err(Reason::TooFewParticipants)
    );
}

#[tokio::test]
async fn a_group_that_joined_late_is_not_used_up_by_a_total_of_the_whole_week() {
    let meters = Meters::new(REGIONS).await;
    for (device, (own, first)) in
        [[("north", 0); 3], [("south", 4); 3]].concat().into_iter().enumerate()
    {
        let client = meters.started(device, &region(own), first).await;
        client.send_readings("survey", (first..8).map(|tick| (tick, 1))).await.unwrap();
    }
    assert!(meters.by_region(0..=1).await["participants"].is_null());
    assert_eq!(meters.sums(1..=1, "", &["region"]).await.unwrap(), [Some(12), Some(12)]);
}

#[tokio::test]
async fn meters_that_are_ahead_of_the_fleet_lose_their_window_and_spoil_no_one_elses() {
    let meters = Meters::five("", 2..=3).await;
    meters
        .started(5, &region("south"), 2)
        .await
        .send_readings("survey", [(2, 0), (3, 0)])
        .await
        .unwrap();
    for device in 6..9 {
        let client = meters.started(device, &region("north"), 0).await;
        client.send_readings("survey", (0..4).map(|tick| (tick, 1000))).await.unwrap();
    }
    let result = meters.by_region(0..=0).await;
    assert_eq!(result["groups"], json!({ "north": { "sum": 14 }, "south": { "sum": 48 } }));
    assert_eq!(result["left_out"], json!({ "unshared": 12 }));
}

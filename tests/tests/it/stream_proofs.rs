//! Checked streams, against dishonest devices.

use std::collections::HashSet;

use heli_api::Reason;
use heli_api::proto::{LinkStreamsRequest, OfferGateRequest};
use heli_local::StreamForgery;
use heli_sdk::Values;
use serde_json::json;

use crate::harness::{EXACT, Meters, REGIONS, RogueDecryptor, reason, refusal, region};

async fn checked() -> Meters {
    Meters::with_head(EXACT, REGIONS).await.with_five(0..=11).await
}

#[tokio::test]
async fn every_window_has_the_honest_total_and_names_each_cheater() {
    let meters = checked().await;
    for (number, forgery) in StreamForgery::ALL.into_iter().enumerate() {
        let cheater =
            meters.malicious(&format!("cheater-{number}"), &region("north"), Some(forgery)).await;
        for tick in 0..12 {
            let verdict =
                cheater.send(tick..tick + 1, 1000).await.map_err(|refusal| refusal.reason);
            assert_eq!(
                verdict.err(),
                (forgery == StreamForgery::Oversized).then_some(Reason::InvalidProof)
            );
        }
    }
    for (windows, ticks) in [(0..=0, 4), (1..=2, 8), (0..=0, 4)] {
        let result = meters.by_region(windows).await;
        assert_eq!(result["groups"]["north"]["sum"], 7 * ticks);
        assert_eq!(result["participants"], 5);
        assert_eq!(result["left_out"], json!({ "invalid": 2 * ticks, "rejected": 2 * ticks }));
        assert_eq!(result["faulty_slots"], json!({ "invalid": [5, 6], "rejected": [7, 8] }));
    }
}

#[tokio::test]
async fn a_call_needs_a_proof_of_its_own_for_each_window_and_counts_once() {
    let meters = checked().await;
    let meter = meters.malicious("meter", &region("north"), None).await;
    assert_eq!(reason(meter.send(2..6, 1).await), Reason::MalformedReport);
    assert_eq!(reason(meter.send_plain(0..1, 1).await), Reason::MalformedReport);
    for ticks in [0..2, 0..2, 1..4, 2..4] {
        meter.send(ticks, 100).await.unwrap();
    }
    // One bad call costs the device that window, and no other.
    meter.send(4..5, 100).await.unwrap();
    assert_eq!(reason(meter.send(5..6, 1001).await), Reason::InvalidProof);
    meter.send(6..8, 100).await.unwrap();
    meter.send(8..12, 1000).await.unwrap();

    let result = meters.by_region(0..=2).await;
    assert_eq!(result["groups"]["north"]["sum"], 7 * 12 + 400 + 4000);
    assert_eq!(result["faulty_slots"], json!({ "invalid": [5] }));
}

#[tokio::test]
async fn weights_policies_moves_and_reinstalls_all_pass_their_checks() {
    let meters =
        Meters::with_head(EXACT, "max_weight = 9\npolicy = 'set'\npurposes = ['a', 'b']").await;
    let profile = |allows: bool, weight: u32| {
        Values::new().set("a", true).set("b", allows).set("weight", weight)
    };
    for device in 0..5 {
        let client = meters.started(device, &profile(true, 9), 0).await;
        client.send_readings("survey", [(0, 1000), (1, 1000)]).await.unwrap();
        let client = match device {
            3 => {
                client.start_stream("survey", &profile(false, 9), None).await.unwrap();
                client
            }
            4 => {
                let reinstalled = meters.registered(9, "user-4").await;
                reinstalled.start_stream("survey", &profile(true, 2), None).await.unwrap();
                reinstalled
            }
            _ => client,
        };
        client.send_readings("survey", [(7, 1)]).await.unwrap();
    }
    assert_eq!(meters.sums(0..=1, "purpose=b", &[]).await.unwrap(), [Some(5 * 18_000 + 3 * 9 + 2)]);
}

/// Whoever picked the offset could make a link show whether a stream's sum is above a number of its choice.
#[tokio::test]
async fn neither_server_can_pick_the_offset_of_the_links() {
    let meters = checked().await;
    let query = Some(meters.query_of(&[0], &meters.stored().await));
    let mut service = meters.gate_service();
    let mut links = HashSet::new();
    for _ in 0..3 {
        let offer = service.offer_gate(OfferGateRequest { population_id: meters.population_id() });
        let nonce = offer.await.unwrap().into_inner().nonce;
        let request = LinkStreamsRequest {
            population_id: meters.population_id(),
            query: query.clone(),
            nonce,
            salt: Vec::new(),
        };
        assert!(
            links.insert(service.link_streams(request.clone()).await.unwrap().into_inner().links)
        );
        // Now that it has the secret, it could find a salt.
        assert_eq!(reason(service.link_streams(request).await), Reason::InvalidRequest);
    }

    RogueDecryptor::take_over(&meters.world, |_| 3).await;
    assert_eq!(refusal(meters.sums(0..=0, "", &[]).await).reason, Reason::Internal);
}

//! The gate of exact totals, against either server.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use futures::future::join_all;
use heli_api::Reason;
use heli_stream::Member;

use crate::harness::{Meters, RogueDecryptor, reason, refusal};

/// The south has two meters, of which the last is the victim. Three are needed.
const CHEATS: [fn(&mut [Member]) -> usize; 2] = [
    // It would open the small group.
    |_| 1,
    // A result would say whether the victim is in the group.
    |members| {
        members[..4].iter_mut().for_each(|member| member.counts = false);
        1
    },
];

#[tokio::test]
async fn a_decryptor_that_builds_other_counters_gets_one_guess_and_no_result() {
    for cheat in CHEATS {
        let mut meters = Meters::five("", 0..=39).await;
        let rogue = RogueDecryptor::take_over(&meters.world, cheat).await;
        let south = async |meters: &Meters, window| {
            refusal(meters.sums(window..=window, "region=south", &[]).await).reason
        };

        // It has seen its guess fail, and would like that to pass for an outage.
        rogue.stalls.store(true, Ordering::SeqCst);
        let at_once = join_all((0..5).map(|window| south(&meters, window))).await;
        assert_eq!(at_once, [Reason::Unavailable; 5]);
        rogue.stalls.store(false, Ordering::SeqCst);
        meters.world.aggregator.restart().await;
        for window in 0..10 {
            assert_eq!(south(&meters, window).await, Reason::TaskHalted);
        }
        assert_eq!(HashSet::<_>::from_iter(rogue.proposals.lock().unwrap().iter()).len(), 1);
    }
}

#[tokio::test]
async fn an_outage_in_the_last_step_of_a_gate_only_delays_it() {
    let meters = Meters::five("", 0..=3).await;
    let honest = RogueDecryptor::take_over(&meters.world, |_| 3).await;
    honest.stalls.store(true, Ordering::SeqCst);
    assert_eq!(refusal(meters.sums(0..=0, "", &["region"]).await).reason, Reason::Unavailable);
    honest.stalls.store(false, Ordering::SeqCst);
    assert_eq!(meters.sums(0..=0, "", &["region"]).await.unwrap(), [Some(28), None]);
}

#[tokio::test]
async fn an_aggregator_that_builds_other_counters_gets_one_guess_and_no_share() {
    let mut meters = Meters::five("", 0..=3).await;
    let streams = meters.stored().await;
    let last_request = async |meters: &Meters, cell, minimum| {
        meters.run_gate(meters.query_of(&[cell], &streams), minimum).await.unwrap().unwrap().1
    };
    let honest = last_request(&meters, 1, 3).await;
    let confirmed = meters.gate_service().confirm_gate(honest.clone()).await.unwrap().into_inner();
    assert_eq!(confirmed.shares, [0]);
    assert_eq!(meters.gate_service().confirm_gate(honest).await.unwrap().into_inner(), confirmed);

    // It has a second gate ready, for when the first fails.
    let cheating = last_request(&meters, 1, 1).await;
    let spare = last_request(&meters, 0, 3).await;
    assert_eq!(reason(meters.gate_service().confirm_gate(cheating).await), Reason::TaskHalted);
    meters.restart_servers().await;
    assert_eq!(reason(meters.gate_service().confirm_gate(spare).await), Reason::TaskHalted);
    assert_eq!(reason(meters.ask(&[0], &streams).await), Reason::TaskHalted);
}

/// The backup has both gates in its ledger, so the stop is all that the restore takes back.
#[tokio::test]
async fn a_restored_decryptor_gives_an_aggregator_that_it_has_caught_no_second_guess() {
    let mut meters = Meters::five("", 0..=3).await;
    let streams = meters.stored().await;
    let mut guesses = Vec::new();
    for (cell, minimum) in [(1, 1), (0, 3)] {
        let gate = meters.run_gate(meters.query_of(&[cell], &streams), minimum).await;
        guesses.push(gate.unwrap().unwrap().1);
    }
    let [wrong, right] = guesses.try_into().unwrap();
    let backup = meters.world.decryptor.backup();
    assert_eq!(reason(meters.gate_service().confirm_gate(wrong).await), Reason::TaskHalted);

    // A recovery's own mark must keep the stop, for the next restore of the same backup.
    for _ in 0..2 {
        meters.world.decryptor.restore(&backup).await;
        let mut service = meters.gate_service();
        assert_eq!(reason(service.confirm_gate(right.clone()).await), Reason::NeedsRecovery);
        assert!(meters.world.decryptor.recover("").await.contains("tasks stopped again: 1."));
        assert_eq!(reason(service.confirm_gate(right.clone()).await), Reason::TaskHalted);
        assert_eq!(reason(meters.ask(&[0], &streams).await), Reason::TaskHalted);
    }
}

#[tokio::test]
async fn a_device_that_gives_a_restored_server_another_key_stops_nothing() {
    let meters = Meters::five("", 0..=3).await;
    // As if the aggregator had lost the first meter's key, and been given the last meter's in its place.
    let mut streams = meters.stored().await;
    streams[0].fingerprint = streams[4].fingerprint.clone();
    assert_eq!(meters.ask(&[0], &streams).await, Ok(Err(vec![0])));
    assert_eq!(meters.sums(0..=0, "region=north", &[]).await.unwrap(), [Some(28)]);
}

/// The north has just enough meters, so a counter without one meter says whether that one is in it.
#[tokio::test]
async fn a_decryptor_gets_a_groups_counter_for_one_set_of_streams_alone() {
    let meters = Meters::five("", 0..=3).await;
    let rogue = RogueDecryptor::take_over(&meters.world, |_| 3).await;
    for victim in [4, 0, 1, 2, 3, 4] {
        *rogue.rejects.lock().unwrap() = Some(victim);
        let expected = if victim == 4 { Reason::Unavailable } else { Reason::AlreadyQueried };
        assert_eq!(refusal(meters.sums(0..=0, "region=north", &[]).await).reason, expected);
    }
}

//! Streams with an `epsilon`.

use heli_admin::GroupResult;
use heli_api::proto::{GroupOutcome, ReleaseStreamsRequest, StreamGroup, StreamReadings};
use heli_api::streams::StreamId;
use heli_api::{Reason, Refusal};
use heli_crypto::Digest;
use heli_sdk::Values;
use heli_service::Secrets;
use heli_service::streams::Query;
use heli_task::{StreamPlan, Task};
use serde_json::Value;

use crate::harness::{Meters, REGIONS, reason, refusal, region};

/// At this epsilon a count is all but exact, and a sum is not.
const NOISY: &str = "privacy = { min_participants = 3, max_dropout = 0.9, epsilon = 100 }";

async fn five() -> Meters {
    Meters::with_head(NOISY, &format!("queries = 2\n{REGIONS}")).await.with_five(0..=15).await
}

/// Whether a group's noisy sum is within ten deviations of `truth`, which is about half of a moved stream's readings.
fn is_near(group: &Value, truth: i64) -> bool {
    (group["raw"].as_i64().unwrap() - truth).abs() as f64
        <= 10.0 * group["noise_stddev"].as_f64().unwrap()
}

/// The decryptor's answer for one group of window 0, to an aggregator that keeps no ledger.
async fn release(
    meters: &Meters,
    cells: &[u32],
    streams: &[StreamReadings],
) -> Result<Vec<u64>, Refusal> {
    let query = Some(meters.query_of(cells, streams));
    let request = ReleaseStreamsRequest { population_id: meters.population_id(), query };
    Ok(meters.gate_service().release_streams(request).await?.into_inner().shares)
}

#[tokio::test]
async fn a_noisy_total_has_its_interval_and_follows_moves_and_reinstalls() {
    let meters = Meters::with_head(NOISY, &format!("queries = 1\n{REGIONS}")).await;
    for device in 0..10 {
        let client =
            meters.started(device, &region(if device < 6 { "north" } else { "south" }), 0).await;
        client.send_readings("survey", (0..8).map(|tick| (tick, 1000))).await.unwrap();
        // The first moves, and the second is reinstalled in the south.
        let client = if device == 1 { meters.registered(19, "user-1").await } else { client };
        if device < 2 {
            client.start_stream("survey", &region("south"), None).await.unwrap();
        }
        client.send_readings("survey", (8..16).map(|tick| (tick, 1000))).await.unwrap();
    }
    let result = meters.by_region(0..=3).await;
    for (name, devices) in [("north", 4), ("south", 6)] {
        let group = &result["groups"][name];
        assert!(is_near(group, 80_000), "{group}");
        assert!(group["count"].as_i64().unwrap().abs_diff(devices) <= 1, "{group}");
        assert!(
            group["interval"][0].as_u64() < group["sum"].as_u64()
                && group["sum"].as_u64() < group["interval"][1].as_u64()
        );
    }
    assert_eq!(meters.by_region(0..=3).await, result);
}

/// The aggregator asks for each cell by itself, with just the mover's stream that is in it.
#[tokio::test]
async fn a_device_that_moves_adds_no_more_to_a_windows_counts_than_one_that_stays() {
    let meters = Meters::with_head(NOISY, REGIONS).await;
    let mover = meters.started(0, &region("north"), 0).await;
    for tick in 0..4 {
        mover.start_stream("survey", &region(["north", "south"][tick % 2]), None).await.unwrap();
        mover.send_readings("survey", [(tick as u64, 1)]).await.unwrap();
    }
    let population = meters.world.decryptor.population(&meters.world).await;
    let query = Query::new(population, meters.world.task().clone(), [0, 0], vec![vec![0]]).unwrap();
    let weight = |stream: &StreamReadings| {
        query.count_weights(&[(StreamId(stream.stream), stream.readings().unwrap())].into())
    };
    assert_eq!(meters.stored().await.iter().flat_map(weight).collect::<Vec<_>>(), [1; 4]);
}

#[tokio::test]
async fn queries_overlap_until_a_windows_budget_is_used_up() {
    let meters = five().await;
    let ask = async |windows, filter| meters.sums(windows, filter, &[]).await;
    ask(0..=1, "").await.unwrap();
    ask(1..=2, "region=north").await.unwrap();
    for (windows, filter) in [(1..=1, "region=north"), (0..=3, "")] {
        assert_eq!(refusal(ask(windows, filter).await).reason, Reason::OverBudget);
    }
    // Other cells and other windows have room, and a repeat takes none.
    for (windows, filter) in [(1..=1, "region=south"), (0..=0, ""), (2..=3, ""), (0..=1, "")] {
        ask(windows, filter).await.unwrap();
    }
}

#[tokio::test]
async fn all_purposes_share_a_windows_budget() {
    let meters = Meters::with_head(NOISY, "policy = 'threshold'\npurposes = ['a', 'b', 'c']").await;
    for device in 0..3 {
        let client = meters.started(device, &Values::new().set("policy", "c"), 0).await;
        client.send_readings("survey", [(0, 1)]).await.unwrap();
    }
    meters.sums(0..=0, "purpose=a", &[]).await.unwrap();
    meters.sums(0..=0, "purpose=b", &[]).await.unwrap();
    assert_eq!(refusal(meters.sums(0..=0, "purpose=c", &[]).await).reason, Reason::OverBudget);
}

#[tokio::test]
async fn an_aggregator_can_neither_average_the_decryptors_noise_nor_go_round_it() {
    let head = "privacy = { min_participants = 3, max_dropout = 0.9, epsilon = 0.001 }";
    let mut meters = Meters::with_head(head, REGIONS).await.with_five(0..=3).await;
    let streams = meters.stored().await;
    let noisy = release(&meters, &[0], &streams).await.unwrap();
    let (own, _) = meters.own_shares(&meters.query_of(&[0], &streams)).await;
    assert_ne!(own[0].sum_and_count(&[])[0].wrapping_sub(noisy[0]), 28);

    meters.restart_servers().await;
    for _ in 0..5 {
        assert_eq!(release(&meters, &[0], &streams).await.unwrap(), noisy);
    }
    // Other readings get other noise, which is the second of the window's two totals.
    release(&meters, &[0], &streams[1..]).await.unwrap();
    for left_out in 1..5 {
        let others = [&streams[..left_out], &streams[left_out + 1..]].concat();
        assert_eq!(reason(release(&meters, &[0], &others).await), Reason::OverBudget);
    }

    let exact = Meters::five("", 0..=3).await;
    assert_eq!(reason(release(&exact, &[1], &exact.stored().await).await), Reason::InvalidRequest);
}

#[tokio::test]
async fn the_noise_is_as_large_as_it_must_be_and_its_intervals_cover_the_truth() {
    const TRUTH: i64 = 10_000_000;
    // Two cells, two queries, and three quarters of epsilon = 2 for 4,000 a window, in four windows.
    let laplace = 2.0 * (2.0 * 2.0 * 4000.0 * 2.0 / 1.5);
    for (delta, expected) in [("", Some(laplace)), (", delta = 1e-6", None)] {
        let head =
            format!("privacy = {{ min_participants = 3, max_dropout = 0.9, epsilon = 2{delta} }}");
        let meters = Meters::with_head(&head, REGIONS).await;
        // The noise's seed covers the population's id, so a fixed one gives the same noise in every run.
        let task = &Task::new(&Digest([0; 32]), meters.world.task().definition().clone());
        let plan: &StreamPlan = task.definition().plan().unwrap();
        let windows = plan.windows(0, 3).unwrap();
        let groups = Vec::from_iter((0..1000).map(|cell| vec![cell]));
        let [own, theirs] = [1, 2].map(|secret| {
            Secrets::new(&[secret; 32]).stream_noise(task, windows, &groups, Digest([0; 32]))
        });

        let mut covered = 0;
        let mut squares = 0.0;
        let mut stated = 0.0;
        for (own, theirs) in own.iter().zip(theirs.iter()) {
            let raw_sum = TRUTH + own[0] - theirs[0];
            let group =
                StreamGroup { outcome: GroupOutcome::Opened.into(), raw_sum, ..Default::default() };
            let noise = GroupResult::new(task.definition(), plan, windows, &group).noise.unwrap();
            covered += u32::from((noise.interval[0]..=noise.interval[1]).contains(&(TRUTH as u64)));
            squares += ((raw_sum - TRUTH) as f64).powi(2);
            stated = noise.noise_stddev;
        }
        println!("epsilon = 2{delta}: {covered} of 1000 intervals cover the truth");
        assert!((930..=975).contains(&covered), "{covered}");
        assert!(((squares / 1000.0).sqrt() / stated - 1.0).abs() < 0.12);
        // A server's variance is the squared sensitivity over twice rho, of which the sum gets nine tenths.
        let rho = 0.9 * task.definition().policy().rho().unwrap();
        let gaussian = (2.0 * (2.0 * 2.0 * 4.0 * 4000f64.powi(2)) / (2.0 * rho)).sqrt();
        assert!((stated / expected.unwrap_or(gaussian) - 1.0).abs() < 0.001, "{stated}");
    }
}

//! Streams through the SDK.

use heli_api::{Reason, Role};
use heli_sdk::{Error, Values};
use heli_task::Definition;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::harness::{DAY, Meters, REGIONS, START, World, eventually, refusal, region};

const PURPOSES: [&str; 3] = ["billing", "planning", "research"];

/// A device's values, and whether it is in each of the three cells.
fn profile(kind: &str, rng: &mut ChaCha8Rng) -> (Values, [bool; 3]) {
    let own = rng.gen_range(0..3);
    let flags = rng.r#gen::<[bool; 3]>();
    match kind {
        "equality" | "threshold" if rng.gen_ratio(1, 5) => {
            (Values::new().set("policy", "none"), [false; 3])
        }
        "attributes" => {
            (Values::new().set("purpose", PURPOSES[own]), [0, 1, 2].map(|cell| cell == own))
        }
        "equality" => {
            (Values::new().set("policy", PURPOSES[own]), [0, 1, 2].map(|cell| cell == own))
        }
        "threshold" => {
            (Values::new().set("policy", PURPOSES[own]), [0, 1, 2].map(|cell| cell <= own))
        }
        _ => (PURPOSES.into_iter().zip(flags).collect(), flags),
    }
}

#[tokio::test]
async fn every_kind_is_exact_with_gaps_late_joiners_and_restarts() {
    for (seed, kind) in (0..).zip(["attributes", "equality", "set", "threshold"]) {
        let table = match kind {
            "attributes" => format!("attributes = {{ purpose = {PURPOSES:?} }}"),
            _ => format!("policy = '{kind}'\npurposes = {PURPOSES:?}"),
        };
        let mut meters = Meters::new(&format!("min_coverage = 0\n{table}")).await;
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut devices = Vec::new();
        for device in 0..14 {
            let (values, cells) = profile(kind, &mut rng);
            let first = if device < 12 { 0 } else { rng.gen_range(0..12) };
            let readings = Vec::from_iter(
                (first..16)
                    .map(|tick| (tick, rng.gen_range(0..1400)))
                    .filter(|(_, value)| *value <= 1000),
            );
            let readings = [readings, vec![(16, 0)]].concat();
            let readings = if device < 12 && readings[0].0 > 0 {
                [vec![(0, 0)], readings].concat()
            } else {
                readings
            };
            let (early, late) = readings.split_at(rng.gen_range(0..=readings.len()));
            meters
                .started(device, &values, first)
                .await
                .send_readings("survey", early.to_vec())
                .await
                .unwrap();
            if device == 7 {
                meters.restart_servers().await;
            }
            let sent = meters
                .app(device)
                .await
                .send_readings("survey", [early, late].concat())
                .await
                .unwrap();
            assert_eq!((sent.skipped, sent.late), (early.len(), 0));
            devices.push((cells, readings));
        }
        let mut opened = 0;
        for (cell, windows) in [0..=0, 1..=2, 3..=3].into_iter().enumerate() {
            let sum = |readings: &[(u64, u64)]| {
                readings
                    .iter()
                    .filter(|(tick, _)| windows.contains(&(tick / 4)))
                    .map(|(_, value)| *value)
                    .reduce(|a, b| a + b)
            };
            let sums = Vec::from_iter(
                devices
                    .iter()
                    .filter(|(cells, _)| cells[cell])
                    .filter_map(|(_, readings)| sum(readings)),
            );
            let is_throughout = |(cells, readings): &&([bool; 3], Vec<(u64, u64)>)| {
                cells[cell] && readings[0].0 <= 4 * windows.start()
            };
            let throughout = devices.iter().filter(is_throughout).count();
            let expected = (throughout >= 3).then(|| sums.iter().sum());
            assert_eq!(
                meters.sums(windows, &format!("purpose={}", PURPOSES[cell]), &[]).await.unwrap(),
                [expected],
                "{kind}"
            );
            opened += usize::from(expected.is_some());
        }
        assert!(opened > 0);
        let another = meters.sums(0..=0, "purpose=research", &[]).await;
        match kind {
            "set" | "threshold" => assert_eq!(refusal(another).reason, Reason::AlreadyQueried),
            _ => drop(another.unwrap()),
        }
    }
}

#[tokio::test]
async fn an_answer_is_kept_and_a_query_that_overlaps_it_is_refused() {
    let mut meters = Meters::five("", 0..=5).await;
    assert_eq!(meters.sums(0..=1, "", &["region"]).await.unwrap(), [Some(42), None]);
    // Tick 6 is idle, and as late as tick 7.
    assert_eq!(
        meters.app(0).await.send_readings("survey", [(7, 1), (8, 1)]).await.unwrap().late,
        2
    );
    meters.world.decryptor.stop().await;
    assert_eq!(meters.sums(0..=1, "region=north", &[]).await.unwrap(), [Some(42)]);
    for (windows, filter) in [(0..=1, ""), (0..=0, "region=north"), (1..=2, "region=south")] {
        assert_eq!(refusal(meters.sums(windows, filter, &[]).await).reason, Reason::AlreadyQueried);
    }
    let metric = |series| meters.world.aggregator.metric(series);
    assert_eq!(metric("heli_stream_readings_total{outcome=\"accepted\"}").await, Some(31.0));
    assert_eq!(metric("heli_stream_groups_total{outcome=\"too_small\"}").await, Some(1.0));
}

#[tokio::test]
async fn a_window_with_too_few_streams_stays_open_and_an_outage_loses_nothing() {
    let mut meters = Meters::five("", 0..=0).await;
    meters.app(0).await.send_readings("survey", [(4, 10)]).await.unwrap();
    assert_eq!(meters.sums(1..=1, "", &[]).await.unwrap(), [None]);

    meters.world.aggregator.stop().await;
    for device in [1, 2] {
        let sent = meters.app(device).await.send_readings("survey", [(4, 200)]).await;
        assert!(matches!(sent, Err(Error::Deferred { .. })));
    }
    meters.world.aggregator.start().await.unwrap();
    // The tick was used before anything was sent, so this value is never encrypted.
    assert_eq!(meters.app(1).await.send_readings("survey", [(4, 999)]).await.unwrap().skipped, 1);
    assert_eq!(meters.app(2).await.flush().await.unwrap(), 0);

    meters.world.decryptor.stop().await;
    assert_eq!(refusal(meters.sums(1..=1, "", &[]).await).reason, Reason::Unavailable);
    meters.world.decryptor.start().await.unwrap();
    assert_eq!(meters.sums(1..=1, "", &[]).await.unwrap(), [Some(410)]);
}

#[tokio::test]
async fn an_identity_counts_once_and_a_revoked_one_not_at_all() {
    let meters = Meters::five("", 0..=0).await;
    let reinstalled = meters.registered(9, "user-0").await;
    reinstalled.start_stream("survey", &region("north"), None).await.unwrap();
    reinstalled.send_readings("survey", [(1, 100)]).await.unwrap();
    meters.started(5, &region("south"), 0).await.send_readings("survey", [(0, 32)]).await.unwrap();
    for device in 1..6 {
        meters.app(device).await.send_readings("survey", [(1, 0)]).await.unwrap();
    }
    meters.world.admin.revoke_client(Role::Decryptor, "user-4").await.unwrap();
    meters.world.admin.revoke_client(Role::Aggregator, "user-3").await.unwrap();
    assert_eq!(meters.sums(0..=0, "", &[]).await.unwrap(), [Some(1 + 100 + 2 + 4 + 32)]);

    for device in 10..19 {
        let started = meters
            .registered(device, "user-0")
            .await
            .start_stream("survey", &region("north"), None)
            .await;
        assert_eq!(started.is_ok(), device < 18);
    }
}

#[tokio::test]
async fn a_stream_with_few_readings_is_summed_and_does_not_count_towards_a_group() {
    let meters = Meters::five("", 0..=7).await;
    for (device, own) in [(5, "north"), (6, "south")] {
        meters
            .started(device, &region(own), 7)
            .await
            .send_readings("survey", [(7, 1000)])
            .await
            .unwrap();
    }
    assert_eq!(meters.sums(0..=1, "", &["region"]).await.unwrap(), [Some(1056), None]);
}

#[tokio::test]
async fn a_stream_whose_gaps_would_stop_a_query_is_left_out() {
    let values = Vec::from_iter((0..256).map(|value| value.to_string()));
    let meters = Meters::new(&format!(
        "min_coverage = 0\nattributes = {{ a = {values:?}, b = {values:?} }}"
    ))
    .await;
    let values = Values::new().set("a", "0").set("b", "0");
    for device in 0..10 {
        let meter = meters.malicious(&format!("meter-{device}"), &values, None).await;
        // The first five have every tick, and the others only every second.
        let step = if device < 5 { 1 } else { 2 };
        for start in [0, 1000, 2000, 3000] {
            meter.send_plain((start..start + 1000).step_by(step), 1).await.unwrap();
        }
    }
    assert_eq!(meters.sums(0..=999, "", &[]).await.unwrap(), [Some(5 * 4000)]);
}

#[tokio::test]
async fn a_decryptor_serves_streams_only_within_its_operators_quotas() {
    let meters = Meters::five("", 0..=7).await;
    let start = async |quota, reason: &str| {
        meters
            .world
            .put(Role::Decryptor, |settings| {
                (settings.max_streams, settings.max_releases_per_day) = (quota, 1)
            })
            .await
            .unwrap();
        let started = meters
            .registered(5, "user-5")
            .await
            .start_stream("survey", &region("south"), None)
            .await;
        assert!(started.unwrap_err().to_string().contains(reason));
    };
    start(0, "STREAMS_NOT_SERVED").await;
    assert_eq!(refusal(meters.sums(0..=0, "", &[]).await).reason, Reason::StreamsNotServed);
    start(5, "QUOTA_EXCEEDED").await;
    assert_eq!(meters.sums(0..=0, "", &[]).await.unwrap(), [Some(124)]);
    assert_eq!(refusal(meters.sums(1..=1, "", &[]).await).reason, Reason::QuotaExceeded);

    let task = Definition::from_toml(
        &meters.world.task().definition().to_toml().replace("survey", "other"),
    )
    .unwrap();
    let wider = World::with_decryptors(crate::harness::TASK, 2).await;
    assert_eq!(refusal(wider.admin.create_task(&task).await).reason, Reason::InvalidTask);
}

#[tokio::test]
async fn windows_of_a_clock_end_and_expire() {
    let first = START - 8;
    let window = START / 4;
    let meters = Meters::five("tick = '1s'", first..=START).await;
    let early = meters.app(0).await.send_reading("survey", 1).await.unwrap_err();
    assert!(early.to_string().contains("ROUND_NOT_STARTED"), "{early}");
    assert_eq!(refusal(meters.sums(window..=window, "", &[]).await).reason, Reason::RoundNotEnded);
    assert_eq!(meters.sums(window - 2..=window - 2, "", &[]).await.unwrap(), [Some(124)]);

    meters.world.set_clock(START + 35 * DAY);
    let database = meters.world.aggregator.database().await;
    let kept =
        || sqlx::query_scalar::<_, i64>("SELECT count(*) FROM stream_sums").fetch_one(&database);
    eventually(async || (kept().await.unwrap() == 5).then_some(())).await;
    assert_eq!(
        refusal(meters.sums(window - 1..=window, "", &[]).await).reason,
        Reason::WindowExpired
    );
    assert_eq!(meters.sums(window - 2..=window - 2, "", &[]).await.unwrap(), [Some(124)]);
    assert_eq!(meters.sums(window..=window, "", &[]).await.unwrap(), [Some(31)]);
}

#[tokio::test]
async fn a_restored_decryptor_answers_no_window_that_it_has_answered() {
    let mut meters = Meters::five("tick = '1h'", START / 3600 - 4..=START / 3600).await;
    let backup = meters.world.decryptor.backup();
    let window = START / 3600 / 4;
    meters.world.advance_clock(DAY);
    meters.sums(window - 1..=window - 1, "region=north", &[]).await.unwrap();
    meters.world.decryptor.restore(&backup).await;
    assert_eq!(refusal(meters.sums(window..=window, "", &[]).await).reason, Reason::NeedsRecovery);
    meters.world.decryptor.recover("").await;
    assert_eq!(
        refusal(meters.sums(window - 1..=window - 1, "region=south", &[]).await).reason,
        Reason::RoundBarred
    );
    assert_eq!(meters.sums(window..=window, "", &[]).await.unwrap(), [Some(31)]);
}

#[tokio::test]
async fn devices_start_their_streams_again_at_a_restored_aggregator() {
    let mut meters = Meters::new(&format!("tick = '1h'\n{REGIONS}")).await;
    for device in 0..3 {
        meters.registered(device, &format!("user-{device}")).await;
    }
    let backup = meters.world.aggregator.backup();
    let tick = START / 3600;
    for device in 0..3 {
        meters.started(device, &region("north"), tick).await;
    }
    meters.world.aggregator.restore(&backup).await;
    meters.world.aggregator.recover("").await;
    for device in 0..3 {
        meters.app(device).await.send_readings("survey", [(tick, 7)]).await.unwrap();
    }
    meters.world.advance_clock(DAY);
    assert_eq!(meters.sums(tick / 4..=tick / 4, "region=north", &[]).await.unwrap(), [Some(21)]);
}

async fn week(meters: &Meters) -> serde_json::Value {
    let selection = heli_admin::Selection { is_total: true, ..Default::default() };
    let result =
        meters.world.admin.query(meters.world.task().definition(), 0..=6, &selection).await;
    serde_json::to_value(&result.unwrap().windows[0]).unwrap()
}

#[tokio::test]
async fn a_reinstalled_meter_keeps_its_earlier_readings_and_what_is_left_out_is_told() {
    let meters = Meters::five("", 0..=24).await;
    for device in 1..5 {
        meters.app(device).await.send_readings("survey", [(27, 0)]).await.unwrap();
    }
    let reinstalled = meters.registered(9, "user-0").await;
    reinstalled.start_stream("survey", &region("north"), Some(24)).await.unwrap();
    reinstalled.send_readings("survey", (24..28).map(|tick| (tick, 100))).await.unwrap();
    meters.world.admin.revoke_client(Role::Decryptor, "user-4").await.unwrap();

    let total = week(&meters).await;
    assert_eq!(total["groups"]["all"]["sum"], 25 + 3 * 100 + 25 * (2 + 4 + 8));
    assert_eq!(total["participants"], 4);
    assert_eq!(total["left_out"], serde_json::json!({ "rejected": 28 }));
}

#[tokio::test]
async fn one_identitys_streams_do_not_make_up_a_group() {
    let meters = Meters::five("", 0..=0).await;
    let second = meters.registered(9, "user-3").await;
    second.start_stream("survey", &region("south"), None).await.unwrap();
    second.send_readings("survey", [(1, 0)]).await.unwrap();
    for device in [0, 1, 2, 4] {
        meters.app(device).await.send_readings("survey", [(1, 0)]).await.unwrap();
    }
    assert_eq!(meters.sums(0..=0, "", &["region"]).await.unwrap(), [Some(7), None]);
}

#[tokio::test]
async fn each_reading_counts_times_a_weight_that_only_its_device_knows() {
    let meters =
        Meters::new("max_weight = 60_000\npolicy = 'threshold'\npurposes = ['billing']").await;
    let profile = |policy, weight: u32| Values::new().set("policy", policy).set("weight", weight);
    for (device, (policy, weight)) in
        [("billing", 1), ("billing", 28), ("billing", 60_000), ("none", 5)].into_iter().enumerate()
    {
        meters.started(device, &profile(policy, weight), 0).await;
        let restarted = meters.app(device).await;
        restarted.send_readings("survey", [(0, 1000), (2, 1)]).await.unwrap();
    }
    assert_eq!(meters.sums(0..=0, "purpose=billing", &[]).await.unwrap(), [Some(1001 * 60_029)]);
}

#[tokio::test]
async fn streams_with_many_gaps_cannot_block_a_window_of_sixteen_purposes() {
    let purposes = Vec::from_iter((0..16).map(|purpose| format!("p{purpose}")));
    let mut meters = Meters::new(REGIONS).await;
    let task = format!(
        "name = 'wide'\nmax_clients = 100\ntrust_clients = true\n\
         privacy = {{ min_participants = 3, max_dropout = 0.9, exact = true }}\n\
         stream = {{ max = 9, window = 512, policy = 'set', purposes = {purposes:?}, min_coverage = 0 }}"
    );
    meters.world.use_task(&task).await;
    let allows_all: Values = purposes.iter().map(|purpose| (purpose, true)).collect();
    // Each gappy stream is just within the usual limit of runs, and 64 of them pass the limit of work.
    for device in 0..72 {
        let meter = meters.malicious(&format!("user-{device}"), &allows_all, None).await;
        let runs = if device < 8 { 1 } else { 256 };
        meter.send_plain((0..runs).map(|run| 2 * run), 1).await.unwrap();
    }
    assert_eq!(meters.sums(0..=0, "purpose=p0", &[]).await.unwrap(), [Some(8)]);
}

#[tokio::test]
async fn a_meter_that_moves_has_each_reading_in_its_own_region() {
    let mut meters = Meters::five("", 0..=7).await;
    meters
        .started(5, &region("south"), 0)
        .await
        .send_readings("survey", (0..8).map(|tick| (tick, 32)))
        .await
        .unwrap();
    let mover = meters.started(6, &region("north"), 0).await;
    mover.send_readings("survey", [(0, 1000)]).await.unwrap();

    // It moves while it is offline, with a reading unsent on each side of the move.
    meters.world.aggregator.stop().await;
    mover.send_readings("survey", [(1, 900)]).await.unwrap_err();
    mover.start_stream("survey", &region("south"), None).await.unwrap_err();
    mover.send_readings("survey", [(1, 1), (2, 500)]).await.unwrap_err();
    meters.world.aggregator.start().await.unwrap();
    assert_eq!(meters.app(6).await.flush().await.unwrap(), 0);

    mover.start_stream("survey", &region("north"), None).await.unwrap();
    mover.send_readings("survey", [(5, 300)]).await.unwrap();
    let sums = meters.sums(0..=1, "", &["region"]).await.unwrap();
    assert_eq!(sums, [Some(8 * 7 + 1000 + 900 + 300), Some(8 * 56 + 500)]);
}

#[tokio::test]
async fn readings_after_a_change_of_consent_are_out_of_its_purposes_reach() {
    let meters = Meters::new("policy = 'threshold'\npurposes = ['billing', 'research']").await;
    for device in 0..4 {
        let client = meters.started(device, &Values::new().set("policy", "research"), 0).await;
        client.send_readings("survey", [(0, 1)]).await.unwrap();
        if device == 3 {
            client
                .start_stream("survey", &Values::new().set("policy", "billing"), None)
                .await
                .unwrap();
        }
        client.send_readings("survey", [(1, 100), (4, 100)]).await.unwrap();
    }
    assert_eq!(meters.sums(0..=0, "purpose=research", &[]).await.unwrap(), [Some(304)]);
    assert_eq!(meters.sums(1..=1, "purpose=billing", &[]).await.unwrap(), [Some(400)]);
}

#[tokio::test]
async fn a_move_that_finds_no_room_holds_up_only_the_readings_after_it() {
    let mut meters = Meters::five("", 0..=2).await;
    meters.world.put(Role::Decryptor, |settings| settings.max_streams = 5).await.unwrap();
    let mover = meters.app(0).await;
    meters.world.aggregator.stop().await;
    mover.send_readings("survey", [(3, 500)]).await.unwrap_err();
    meters.world.aggregator.start().await.unwrap();

    let mover = meters.app(0).await;
    mover.start_stream("survey", &region("south"), None).await.unwrap_err();
    let waiting = mover.send_readings("survey", [(4, 1)]).await.unwrap_err();
    assert!(waiting.to_string().contains("QUOTA_EXCEEDED"), "{waiting}");
    assert_eq!(meters.stored().await[0].bounds, [0, 4]);
    assert_eq!(mover.flush().await.unwrap(), 1);
}

#[tokio::test]
async fn of_two_devices_of_one_identity_with_the_same_ticks_one_is_left_out() {
    let meters = Meters::five("", 0..=3).await;
    let second = meters.registered(9, "user-0").await;
    second.start_stream("survey", &region("north"), None).await.unwrap();
    second.send_readings("survey", [(1, 100), (2, 100)]).await.unwrap();
    let result = meters.by_region(0..=0).await;
    assert_eq!(result["groups"]["north"]["sum"], 28);
    assert_eq!(result["left_out"], serde_json::json!({ "overlapping": 2 }));
}

//! Streams that fall silent, tasks that end, and streams under a budget.

use std::sync::{Arc, Mutex};

use heli_admin::Selection;
use heli_api::proto::{ExpireStreamsRequest, RelayKeyRequest, StartStreamRequest};
use heli_api::{Reason, Refusal, Role, SealedReport, call};
use heli_sdk::Error;
use heli_sdk_core::Device;
use heli_task::Budget;
use prost::Message;
use rand::thread_rng;

use crate::harness::{
    DAY, Meters, REGIONS, START, World, daily, eventually, reason, refusal, region,
};

async fn until_keys(world: &World, expected: [i64; 2]) {
    for (server, expected) in world.servers().into_iter().zip(expected) {
        let database = server.database().await;
        let keys =
            || sqlx::query_scalar::<_, i64>("SELECT count(*) FROM streams").fetch_one(&database);
        eventually(async || (keys().await.unwrap() == expected).then_some(())).await;
    }
}

#[tokio::test]
async fn idle_streams_leave_the_roster_and_can_come_back() {
    let meters = Meters::five("", 0..=3).await;
    meters.sums(0..=0, "", &[]).await.unwrap();
    meters.world.advance_clock(31 * DAY);
    for device in 0..3 {
        meters.app(device).await.send_readings("survey", [(4, 1), (7, 1)]).await.unwrap();
    }
    assert_eq!(meters.sums(1..=1, "", &[]).await.unwrap(), [Some(6)]);

    // The others' readings stay for 35 days after their query, and their keys as long.
    meters.world.advance_clock(5 * DAY);
    let database = meters.world.aggregator.database().await;
    let sums =
        || sqlx::query_scalar::<_, i64>("SELECT count(*) FROM stream_sums").fetch_one(&database);
    eventually(async || (sums().await.unwrap() == 3).then_some(())).await;
    meters.world.advance_clock(DAY);
    until_keys(&meters.world, [3, 3]).await;

    for device in 0..4 {
        meters.app(device).await.send_readings("survey", [(11, 10)]).await.unwrap();
    }
    assert_eq!(meters.sums(2..=2, "", &[]).await.unwrap(), [Some(40)]);
}

#[tokio::test]
async fn an_aggregator_cannot_shrink_the_roster_by_calling_streams_idle() {
    let meters = Meters::five("", 0..=3).await;
    // The last is on no roster of window 0, so a query of that says nothing of it.
    meters.started(5, &region("north"), 4).await;
    let request = ExpireStreamsRequest {
        population_id: meters.population_id(),
        task_definition: meters.world.task().definition().to_toml(),
        streams: vec![0, 1, 2, 3, 4, 5],
        has_ended: false,
    };
    let streams = meters.stored().await;
    let kept = async || {
        meters.gate_service().expire_streams(request.clone()).await.unwrap().into_inner().kept
    };
    assert_eq!(kept().await.len(), 6);
    meters.world.advance_clock(90 * DAY);
    assert_eq!(kept().await.len(), 6);
    // Only a stream that a query could do without can go.
    meters.ask(&[0], &streams[..4]).await.unwrap().unwrap();
    assert_eq!(kept().await.len(), 5);

    // To have them all deleted, it must give up the task.
    meters
        .gate_service()
        .expire_streams(ExpireStreamsRequest { has_ended: true, ..request })
        .await
        .unwrap();
    assert_eq!(reason(meters.ask(&[1], &streams).await), Reason::TaskHalted);
}

#[tokio::test]
async fn both_servers_delete_the_keys_of_a_task_that_has_ended() {
    let mut meters = Meters::five("", 0..=3).await;
    meters.world.admin.end_task(meters.world.task().name()).await.unwrap();
    assert_eq!(meters.sums(0..=0, "region=north", &[]).await.unwrap(), [Some(28)]);
    meters.world.decryptor.stop().await;
    meters.world.advance_clock(35 * DAY);
    until_keys(&meters.world, [0, 5]).await;
    meters.world.decryptor.start().await.unwrap();
    meters.world.advance_clock(DAY);
    until_keys(&meters.world, [0, 0]).await;
    assert_eq!(meters.sums(0..=0, "region=north", &[]).await.unwrap(), [Some(28)]);
}

fn noisy(name: &str, tick: &str) -> String {
    format!(
        "name = '{name}'\nmax_clients = 100\nprivacy = {{ min_participants = 3, epsilon = 1, delta = 1e-6 }}\n\
         [stream]\nmax = 10\nwindow = 2\n{tick}\n{REGIONS}"
    )
}

async fn open_with(task: &str) -> World {
    let world = World::open(task).await;
    world.put(Role::Decryptor, |settings| settings.max_streams = 100).await.unwrap();
    world
}

#[tokio::test]
async fn a_window_takes_as_much_of_a_devices_budget_as_a_round() {
    let world = open_with(&noisy("survey", "")).await;
    let phone = world.phone();
    phone.join().await.unwrap();
    phone.start_stream("survey", &region("north"), None).await.unwrap();
    for tick in 0..28 {
        phone.send_readings("survey", vec![(tick, 1)]).await.unwrap();
        // Neither a move nor a jump of its clock gives it a new budget.
        phone
            .start_stream("survey", &region(["north", "south"][usize::from(tick > 20)]), None)
            .await
            .unwrap();
    }
    assert!(matches!(phone.send_readings("survey", vec![(28, 1)]).await, Err(Error::OverBudget)));
    phone.platform().set_clock(START + 8 * DAY);
    let early = phone.send_readings("survey", vec![(28, 1)]).await;
    assert!(matches!(early, Err(Error::Deferred { reason, .. }) if reason == "OVER_BUDGET"));
    world.set_clock(START + 8 * DAY);
    eventually(async || (phone.flush().await.unwrap() == 0).then_some(())).await;
}

#[tokio::test]
async fn a_daily_stream_shares_the_budget_with_scheduled_tasks_and_runs_for_weeks() {
    let world = open_with(&noisy("survey", "tick = '12h'")).await;
    world.add_task(&daily("second")).await.unwrap();
    assert_eq!(
        refusal(world.add_task(&noisy("third", "tick = '12h'")).await).reason,
        Reason::OverBudget
    );

    let phone = world.phone();
    phone.join().await.unwrap();
    phone.start_stream("survey", &region("north"), None).await.unwrap();
    // It is off for the last days of each week.
    for day in (1..=22).filter(|day| day % 7 < 3) {
        world.set_clock(START + day * DAY);
        phone.platform().set_clock(world.now());
        assert_eq!(phone.send_ticks("survey").await.unwrap().skipped, 0, "day {day}");
    }
}

/// With the same keys in two slots, the aggregator could count each of the device's readings twice.
#[tokio::test]
async fn a_device_that_an_open_population_disowns_never_gives_the_same_keys_again() {
    let world = open_with(&noisy("survey", "")).await;
    let mut device =
        Device::restore(Arc::new(world.config.clone()), &world.join("victim").await.state).unwrap();
    device.begin_stream("survey", &region("north"), None, 0, &mut thread_rng()).unwrap();
    device.add_readings("survey", &mut [(0, 1)], 0, &mut thread_rng()).unwrap();
    let [_, first] = device.start_requests("survey").unwrap().unwrap();
    // The first stream stays for its reading, and must not take the id of the second.
    device.begin_stream("survey", &region("south"), None, 0, &mut thread_rng()).unwrap();

    disown_and_rejoin(&world, &mut device).await;
    let [_, third] = device.start_requests("survey").unwrap().unwrap();
    assert!(third.key != first.key);
    assert_eq!((third.generation, third.first_tick), (2, 2));
    assert!(device.next_readings("survey", &mut thread_rng()).unwrap().is_none());
}

#[tokio::test]
async fn what_a_disowned_device_records_before_its_next_window_does_not_count_in_that_window() {
    let task = noisy("survey", "tick = '1h'").replace("window = 2", "window = 24");
    let world = open_with(&format!("trust_clients = true\n{task}")).await;
    let mut device =
        Device::restore(Arc::new(world.config.clone()), &world.join("victim").await.state).unwrap();
    let rng = &mut thread_rng();
    let at = |tick: u64| tick * 3600;
    device.begin_stream("survey", &region("north"), None, at(1), rng).unwrap();
    disown_and_rejoin(&world, &mut device).await;
    device.record_reading("survey", 1, at(2)).unwrap();
    device.begin_stream("survey", &region("south"), None, at(3), rng).unwrap();
    device.record_reading("survey", 1, at(3)).unwrap();
    device.record_reading("survey", 1, at(23)).unwrap();
    // Ticks with recorded amounts cannot be given readings, so this shows that it has kept none.
    assert_eq!(device.add_readings("survey", &mut [(24, 1)], at(24), rng).unwrap(), 0);
}

async fn disown_and_rejoin(world: &World, device: &mut Device) {
    let disowned = Err((Role::Aggregator, Refusal::new(Reason::NotEnrolled, "")));
    device.settle_start("survey", 0, disowned).unwrap_err();
    let mut joining = device.joining(&mut thread_rng()).unwrap();
    let joined = call(world.aggregator.channel(), joining.join_request("")).await.unwrap();
    let enrolment = joining.add_relayed(joined).unwrap();
    device.finish_registration(&joining, enrolment).unwrap();
}

#[tokio::test]
async fn no_zeros_are_made_up_for_a_time_without_consent() {
    let meters = Meters::five("", 0..=0).await;
    let client = meters.app(0).await;
    client.set_consent(false).await.unwrap();
    client.set_consent(true).await.unwrap();
    client.send_readings("survey", [(3, 1)]).await.unwrap();
    assert_eq!(meters.stored().await[0].bounds, [0, 1, 3, 4]);
}

#[tokio::test]
async fn a_noisy_stream_needs_no_login_and_the_aggregator_cannot_read_the_decryptors_key() {
    let mut world = World::new().await;
    let task = noisy("survey", "").replace("epsilon = 1,", "epsilon = 100,");
    world
        .use_population(&task, |new| {
            (new.floor.max_epsilon, new.budget) =
                (None, Some(Budget { epsilon: "100".parse().unwrap(), ..Budget::DEFAULT }))
        })
        .await;
    world.put(Role::Decryptor, |settings| settings.max_streams = 100).await.unwrap();
    for phone in world.phones(10) {
        phone.start_stream("survey", &region("north"), None).await.unwrap();
        phone.send_readings("survey", vec![(0, 10), (1, 10)]).await.unwrap();
    }
    let result =
        world.admin.query(world.task().definition(), 0..=0, &Selection::default()).await.unwrap();
    assert!(result.windows[0].groups["all"].sum.unwrap().abs_diff(200) < 50, "{result:?}");

    // The aggregator has the report key, and tries that on the inner seal.
    let sent = Arc::new(Mutex::new(Vec::new()));
    let tap = sent.clone();
    let phone = world.tapped_phone(Some(Arc::new(move |method, request, _| {
        if method == "RelayKey" {
            *tap.lock().unwrap() = RelayKeyRequest::decode(request).unwrap().sealed_request;
        }
    })));
    phone.start_stream("survey", &region("north"), None).await.unwrap();
    let sent = sent.lock().unwrap().clone();
    let outer = SealedReport::decode(&sent).unwrap();
    let key = world.aggregator.population(&world).await.secrets.report_key(outer.header.slot, 0);
    let request = StartStreamRequest::decode(&*outer.unseal(&key).unwrap()).unwrap();
    assert!(request.key.is_empty());
    assert_eq!(
        reason(SealedReport::decode(&request.sealed_key).unwrap().unseal(&key)),
        Reason::InvalidSeal
    );
}

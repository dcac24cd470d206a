//! The decryptor, against a dishonest aggregator.

use ed25519_dalek::SigningKey;
use futures::future::join_all;
use heli_api::Reason::*;
use heli_api::ReleaseRequest;
use heli_crypto::Canonical;
use heli_crypto::{Mask, SlotSet};
use heli_task::{Definition, Task};

use crate::harness::{Cohort, Meters, REGIONS, SCHEMES, Service, TASK, World, name, reason};

/// Slots `0..count`, of as many identities.
async fn world_with(count: u8) -> World {
    let world = World::new().await;
    world.register_users(0..count).await;
    world
}

#[tokio::test]
async fn a_round_is_released_once_ever() {
    let mut world = world_with(5).await;
    let release = world.release("r", 0..5).await.unwrap();
    assert_eq!(reason(world.release("r", 0..4).await), AlreadyReleased);

    // The first set would no longer meet the policy, and still gets its answer.
    world.decryptor.restart().await;
    world.register_users(5..12).await;
    assert_eq!(world.release("r", 0..5).await, Ok(release));
    assert_eq!(reason(world.release("r", 0..12).await), AlreadyReleased);
    assert!(world.release("next", 0..12).await.is_ok());
}

#[tokio::test]
async fn a_packed_set_is_read_and_judged_as_the_plain_one() {
    let world = world_with(5).await;
    // A regular pattern would shrink by more than a decryptor lets a set grow.
    let is_present = |slot: &u32| Canonical::new("test").number((*slot).into()).digest().0[0] > 30;
    let plain = world.release_request("r", (0..60_000).filter(is_present)).await;
    let mut packed = plain.clone();
    packed.pack();
    assert!(packed.slots.is_empty());
    let refusal = world.send_release(packed.clone()).await.unwrap_err();
    assert_eq!(world.send_release(plain).await, Err(refusal));

    packed.packed_slots.truncate(100);
    assert!(world.send_release(packed).await.unwrap_err().message.contains("packed_slots"));
}

#[tokio::test]
async fn retyping_the_task_does_not_buy_a_second_release() {
    let world = world_with(5).await;
    world.release("r", 0..5).await.unwrap();
    let mut request = world.release_request("r", 0..4).await;
    request.task_definition =
        format!("# The same task.\n{}", request.task_definition.replace("1000", "1_000"));
    ReleaseRequest::sign_message(&mut request, &world.aggregator.signing_key().await);
    assert_eq!(reason(world.send_release(request).await), AlreadyReleased);
}

#[tokio::test]
async fn a_set_below_the_policy_is_refused_without_using_up_the_round() {
    let world = world_with(3).await;
    let key = world.aggregator.signing_key().await;
    let needed = async |slots: std::ops::Range<u32>| {
        let request = ReleaseRequest {
            task: world.task().clone(),
            round: name("r"),
            attempt: slots.end,
            reports: None,
            set: slots.collect(),
        };
        let answer = world.send_release(request.sign(&key, world.config.population.id())).await;
        answer.err().map(|refusal| (refusal.reason, refusal.needed))
    };
    assert_eq!(needed(0..0).await, Some((TooFewParticipants, Some(3))));
    assert_eq!(needed(0..2).await, Some((TooFewParticipants, Some(1))));

    world.register_users(3..9).await;
    assert_eq!(
        needed(0..4).await,
        Some((TooFewParticipants, Some(1))),
        "over half have dropped out"
    );
    assert_eq!(needed(0..5).await, None);
}

#[tokio::test]
async fn a_set_cannot_be_padded_with_foreign_slots() {
    let mut world = world_with(3).await;
    // A larger population on the same decryptor has assigned these numbers.
    let larger = world.neighbour("larger").await.1;
    let own = std::mem::replace(&mut world.config, larger);
    world.join_many(6).await;
    world.config = own;
    for padding in [[3, 4], [1, u32::MAX]] {
        assert_eq!(
            reason(world.release("r", [0].into_iter().chain(padding)).await),
            UnassignedSlot
        );
    }
}

#[tokio::test]
async fn a_set_cannot_be_padded_with_one_identitys_devices() {
    let world = world_with(3).await;
    for device in [10, 11] {
        world.registered("user-2", device).await;
    }
    for slots in [[0, 2, 3], [0, 3, 4]] {
        assert_eq!(reason(world.release("r", slots).await), RepeatedIdentity);
    }
    assert!(world.release("r", [0, 1, 4]).await.is_ok());
}

#[tokio::test]
async fn a_task_below_the_floor_is_refused() {
    let world = world_with(3).await;
    let population = world.config.population.id();
    let key = world.aggregator.signing_key().await;
    for lax in [TASK.replace("= 3", "= 2"), TASK.replace("0.5", "0.95")] {
        let task = Task::new(&population, Definition::from_toml(&lax).unwrap());
        let request = ReleaseRequest {
            task,
            round: name("r"),
            set: (0..3).collect(),
            attempt: 1,
            reports: None,
        };
        assert_eq!(reason(world.send_release(request.sign(&key, population)).await), BelowFloor);
    }
}

#[tokio::test]
async fn only_the_populations_aggregator_can_use_up_a_round() {
    let world = world_with(4).await;
    let genuine = world.release_request("r", 0..4).await;
    let other = world.release_request("s", 0..3).await;
    let mut forgeries = vec![genuine.clone(); 5];
    ReleaseRequest::sign_message(&mut forgeries[0], &SigningKey::from_bytes(&[66; 32]));
    forgeries[1].slots = other.slots;
    forgeries[2].round = other.round;
    forgeries[3].task_definition = TASK.replace("survey", "clone");
    forgeries[4].attempt += 1;

    for forgery in forgeries {
        assert_eq!(reason(world.send_release(forgery).await), InvalidSignature);
    }
    assert!(world.send_release(genuine).await.is_ok());
}

#[tokio::test]
async fn a_signed_but_malformed_request_is_refused() {
    let world = world_with(3).await;
    let mut requests = vec![world.release_request("r", 0..3).await; 3];
    requests[0].slots.push(0);
    requests[1].round = "r\0".into();
    requests[2].task_definition = "x".repeat(100_000);
    for (mut request, expected) in
        requests.into_iter().zip([InvalidRequest, InvalidRequest, InvalidTask])
    {
        ReleaseRequest::sign_message(&mut request, &world.aggregator.signing_key().await);
        assert_eq!(reason(world.send_release(request).await), expected);
    }
}

#[tokio::test]
async fn of_different_releases_racing_on_two_replicas_one_is_granted() {
    let world = world_with(6).await;
    let replica = world.decryptor.replica().await;
    let key = world.aggregator.signing_key().await;
    for round in 0..20 {
        let ask = async |(slots, decryptor): (u32, &Service)| {
            let request = ReleaseRequest {
                task: world.task().clone(),
                round: name(&round.to_string()),
                set: (0..slots).collect(),
                attempt: 1,
                reports: None,
            };
            decryptor
                .release(&world.release_token, request.sign(&key, world.config.population.id()))
                .await
        };
        let answers = join_all(
            [(3, &world.decryptor), (4, &replica), (5, &world.decryptor), (6, &replica)].map(ask),
        )
        .await;
        assert_eq!(
            Vec::from_iter(answers.into_iter().filter_map(|answer| Some(answer.err()?.reason))),
            [AlreadyReleased; 3]
        );
    }
}

#[tokio::test]
async fn a_mask_from_stored_block_sums_is_right() {
    let world = world_with(1).await;
    let node = world.decryptor.node().await.unwrap();
    let blocks = sqlx::query_scalar(
        "WITH grown AS (UPDATE rosters SET next_slot = 70000) SELECT count(*) FROM block_sums",
    );
    assert_eq!(blocks.fetch_one(&node.pool()).await.ok(), Some(1i64));

    let set: SlotSet = (0..70_000).filter(|slot| slot % 10 != 0).collect();
    let release = world.release("r", set.slots()).await.unwrap();
    let shares = &node.populations.by_name(&name("app")).await.unwrap().secrets.shares;
    let commitment = shares.sum_over(&set, |_| None).commit();
    assert!(
        Mask::verify(
            &world.task().metrics().unwrap().round(&name("r")),
            &commitment,
            &set,
            &release,
            &mut rand::thread_rng()
        )
        .is_ok()
    );
}

#[tokio::test]
async fn a_cohort_or_a_stream_is_never_released() {
    let mut worlds = vec![Meters::new(REGIONS).await.world];
    for scheme in SCHEMES {
        worlds.push(World::with_task(&Cohort::task(scheme, 3)).await);
    }
    for world in worlds {
        // The request is signed, and its set would meet the policy.
        world.register_users(0..5).await;
        let refusal = world.release("r", 0..5).await.unwrap_err();
        assert_eq!(refusal.reason, InvalidTask, "{refusal}");
    }
}

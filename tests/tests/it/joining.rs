//! Registration and enrolment.

use std::collections::HashSet;

use futures::future::join_all;
use heli_admin::TrialIssuer;
use heli_api::Reason::*;
use heli_api::Role::{Aggregator, Decryptor};
use heli_api::proto::RegisterResponse;
use serde_json::json;

use crate::harness::{World, reason};

fn slot(registration: &RegisterResponse) -> u32 {
    registration.ticket.as_ref().unwrap().slot
}

#[tokio::test]
async fn the_same_device_gets_the_same_answers_after_a_restart() {
    let mut world = World::new().await;
    let registration = world.registered("ann", 1).await;
    let enrolment = world.enroll(world.honest("ann", 1, Aggregator), &registration).await.unwrap();
    world.decryptor.restart().await;
    world.aggregator.restart().await;

    let other = world.registered("bob", 2).await;
    assert_eq!(world.registered("ann", 1).await, registration);
    assert_eq!(
        world.enroll(world.honest("ann", 1, Aggregator), &registration).await,
        Ok(enrolment.clone())
    );
    assert_eq!(HashSet::from([&registration.share, &enrolment.share, &other.share]).len(), 3);
}

#[tokio::test]
async fn another_device_or_identity_gets_another_slot() {
    let world = World::new().await;
    let mut slots = Vec::new();
    for (subject, device) in [("ann", 1), ("ann", 2), ("bob", 1)] {
        slots.push(slot(&world.registered(subject, device).await));
    }
    assert_eq!(slots, [0, 1, 2]);
    assert_eq!(world.admin.populations(Decryptor, None).await.unwrap()[0].roster, 2);
}

#[tokio::test]
async fn racing_registrations_get_dense_slots() {
    let world = World::new().await;
    let register =
        async |user: u32| slot(&world.registered(&format!("user-{}", user % 40), 1).await);
    let slots = join_all((0..80).map(register)).await;
    assert_eq!(slots[..40], slots[40..]);
    assert_eq!(HashSet::<u32>::from_iter(slots), (0..40).collect());
}

#[tokio::test]
async fn one_identity_cannot_use_up_the_slots() {
    let world = World::new().await;
    join_all((0..100).map(|device| world.registered("ann", device))).await;
    assert_eq!(reason(world.register(world.honest("ann", 100, Decryptor)).await), QuotaExceeded);
    assert_eq!(slot(&world.registered("bob", 1).await), 100);
}

#[tokio::test]
async fn a_credential_cannot_be_replayed_at_the_other_server() {
    let world = World::new().await;
    let population = &world.config.population;
    let audiences = [&population.aggregator.audience, &population.decryptor.audience];
    let for_both = world.issuer.sign(
        &json!({ "iss": population.issuer, "sub": "ann", "aud": audiences, "exp": u32::MAX }),
    );

    // Each server has seen Ann's credential for itself, and tries it with a device of its own.
    for credential in [world.credential("ann", Aggregator), for_both.clone()] {
        assert_eq!(
            reason(world.register(world.application(66, Decryptor, &credential)).await),
            WrongAudience
        );
    }
    let ticket = world.forged_ticket(0, "ann", 66, None).await;
    for credential in [world.credential("ann", Decryptor), for_both] {
        assert_eq!(
            reason(world.enroll(world.application(66, Aggregator, &credential), &ticket).await),
            WrongAudience
        );
    }
    // Nor can it pass on her whole signed request.
    assert_eq!(reason(world.register(world.honest("ann", 1, Aggregator)).await), InvalidSignature);
}

#[tokio::test]
async fn each_server_checks_the_credential_itself() {
    let world = World::new().await;
    let registration = world.registered("ann", 1).await;
    for role in [Decryptor, Aggregator] {
        let audience = &world.config.population.holder(role).audience;
        let with = |claim: &str, value| {
            let mut claims =
                json!({ "iss": world.issuer.name, "sub": "ann", "aud": audience, "exp": u32::MAX });
            claims[claim] = value;
            world.issuer.sign(&claims)
        };
        let good = with("extra", json!(1));
        let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap());
        for (credential, expected) in [
            (good.clone(), None),
            (TrialIssuer::generate().credential("ann", audience), Some(InvalidCredential)),
            (with("iss", json!("another")), Some(InvalidCredential)),
            (with("exp", json!(1000)), Some(InvalidCredential)),
            (with("exp", json!(null)), Some(InvalidCredential)),
            (with("nbf", json!(u32::MAX - 1)), Some(InvalidCredential)),
            (with("sub", json!("")), Some(InvalidCredential)),
            (with("aud", json!("someone else")), Some(WrongAudience)),
            (unsigned, Some(InvalidCredential)),
            ("junk".into(), Some(InvalidCredential)),
            ("x".repeat(20_000), Some(TooLarge)),
        ] {
            let application = world.application(1, role, &credential);
            let refusal = match role {
                Aggregator => world.enroll(application, &registration).await.err(),
                _ => world.register(application).await.err(),
            };
            assert_eq!(
                refusal.map(|refusal| refusal.reason),
                expected,
                "{role}: {credential:.200}"
            );
        }
    }
}

#[tokio::test]
async fn a_credential_expires_by_the_servers_clock() {
    let world = World::new().await;
    let claims = json!({ "iss": world.issuer.name, "sub": "ann", "aud": world.config.population.decryptor.audience, "exp": world.now() });
    let application = world.application(1, Decryptor, &world.issuer.sign(&claims));
    world.advance_clock(60);
    assert!(world.register(application.clone()).await.is_ok(), "a little skew is allowed");
    world.advance_clock(1);
    assert_eq!(reason(world.register(application).await), InvalidCredential);
}

#[tokio::test]
async fn a_stolen_credential_does_not_open_the_victims_slot() {
    let world = World::new().await;
    let registration = world.registered("ann", 1).await;
    let as_victim = |role| {
        let mut application = world.honest("ann", 66, role);
        application.device_key = world.honest("ann", 1, role).device_key;
        application
    };
    assert_eq!(reason(world.register(as_victim(Decryptor)).await), InvalidSignature);
    assert_eq!(reason(world.enroll(as_victim(Aggregator), &registration).await), InvalidSignature);
    assert_eq!(
        reason(world.enroll(world.honest("ann", 66, Aggregator), &registration).await),
        InvalidTicket
    );
}

#[tokio::test]
async fn a_ticket_must_be_the_decryptors_for_this_client_and_population() {
    let mut world = World::new().await;
    let registration = world.registered("ann", 1).await;
    assert_eq!(
        reason(world.enroll(world.honest("bob", 1, Aggregator), &registration).await),
        InvalidTicket
    );

    let mut moved = registration.clone();
    moved.ticket.as_mut().unwrap().slot = 5;
    let no_point = world.forged_ticket(0, "ann", 1, Some([0xff; 32])).await;
    for bad in [moved, no_point] {
        assert_eq!(
            reason(world.enroll(world.honest("ann", 1, Aggregator), &bad).await),
            InvalidTicket
        );
    }
    world.config = world.neighbour("other").await.1;
    assert_eq!(
        reason(world.enroll(world.honest("ann", 1, Aggregator), &registration).await),
        InvalidTicket
    );
}

#[tokio::test]
async fn the_decryptor_cannot_put_a_second_client_on_a_slot() {
    let world = World::new().await;
    let victim = world.registered("ann", 1).await;
    world.enroll(world.honest("ann", 1, Aggregator), &victim).await.unwrap();

    // An accomplice or another device on Ann's slot; Ann under another key, or on another slot.
    for (slot, subject, device) in
        [(0, "eve", 66), (0, "ann", 66), (0, "eve", 1), (0, "ann", 1), (9, "ann", 1)]
    {
        let ticket = world.forged_ticket(slot, subject, device, None).await;
        assert_eq!(
            reason(world.enroll(world.honest(subject, device, Aggregator), &ticket).await),
            SlotTaken
        );
    }
}

#[tokio::test]
async fn of_clients_racing_for_one_slot_one_gets_its_share() {
    let world = World::new().await;
    let mut tickets = Vec::new();
    for device in 0..8 {
        tickets.push((
            world.honest("eve", device, Aggregator),
            world.forged_ticket(0, "eve", device, None).await,
        ));
    }
    let answers = join_all(
        tickets.iter().map(|(application, ticket)| world.enroll(application.clone(), ticket)),
    )
    .await;
    let refusals: Vec<_> =
        answers.into_iter().filter_map(|answer| Some(answer.err()?.reason)).collect();
    assert_eq!(refusals, [SlotTaken; 7]);
}

//! What the floor demands of a cohort, against an aggregator that makes up its rosters.

use std::time::Duration;

use heli_api::proto::Stage::{Gather, Share, Upload};
use heli_api::{Reason, Role};
use heli_sdk::Error;
use heli_task::Definition;

use crate::harness::{Cohort, DAY, HandMember, World, name, reason, refusal};

/// A task that needs half of its population.
fn half(scheme: &str) -> String {
    Cohort::task(scheme, 3).replace("max_dropout = 0.9", "max_dropout = 0.5")
}

async fn members(world: &World, count: usize) -> Vec<HandMember<'_>> {
    let mut members = Vec::new();
    for number in 0..count {
        members.push(HandMember::joined(world, &format!("member-{number}")).await);
    }
    members
}

#[track_caller]
fn assert_refuses(outcome: Result<(), Error>, cause: &str) {
    assert!(matches!(&outcome, Err(Error::Protocol(own)) if own.contains(cause)), "{outcome:?}");
}

/// The first to join have certificates that state a small population, and the aggregator keeps those.
#[tokio::test]
async fn a_member_refuses_every_roster_that_would_sum_too_few_of_its_population() {
    let world = World::with_task(&half("masks")).await;
    let mut members = members(&world, 12).await;
    let lines = Vec::from_iter(members.iter().map(HandMember::line));
    let victim = &mut members[0];
    world.advance_clock(3600);
    victim.renew().await.unwrap();

    for size in 4..=12 {
        for claimed in (0..=13).chain([u64::MAX]) {
            // The threshold is a majority past the one colluder, and half of the claimed population.
            let threshold = claimed.div_ceil(2).max((size as u64).div_ceil(2) + 1);
            let outcome = victim.share_with(&lines[..size], claimed);
            if (6..=size as u64).contains(&threshold) {
                outcome.unwrap();
            } else {
                assert_refuses(outcome, "too small for the population");
            }
        }
    }
}

#[tokio::test]
async fn a_revoked_identity_is_out_of_every_cohort_within_a_week() {
    let world = World::with_task(&half("masks")).await;
    let mut members = members(&world, 5).await;
    let joined_at = world.now();
    world.admin.revoke_client(Role::Decryptor, "member-4").await.unwrap();
    for day in 1..=8 {
        world.advance_clock(DAY);
        assert_eq!(reason(members[4].renew().await), Reason::ClientRevoked);
        for member in &mut members[..4] {
            member.renew().await.unwrap();
        }
        let lines = Vec::from_iter(members.iter().map(HandMember::line));
        members[0].share_with(&lines[..4], 4).unwrap();
        assert_eq!(members[0].share_with(&lines, 4).is_ok(), day <= 7);
    }
    let lines = Vec::from_iter(members.iter().map(HandMember::line));
    members[0].clock = Some(joined_at);
    assert_refuses(members[0].share_with(&lines, 4), "expired");
    assert_eq!(reason(members[4].relay(&members[4].hello("r")).await), Reason::InvalidTicket);
}

#[tokio::test]
async fn the_aggregator_gathers_as_many_as_the_population_needs() {
    let cohort = Cohort::living_in(World::with_task(&half("masks")).await, 12).await;
    for device in 0..5 {
        cohort.advance("r", device).await.unwrap();
    }
    let closing = cohort.world.admin.close_round(&name("model"), &name("r")).await;
    assert_eq!(refusal(closing).needed, Some(1));
    for &stage in cohort.stages() {
        cohort.answer("r", stage, 0..6).await;
    }
    assert_eq!(cohort.totals("r").await, (6, 0, 21));

    let small = half("masks").replace("'model'", "'small'").replace("= 12", "= 5");
    let creation = cohort.world.admin.create_task(&Definition::from_toml(&small).unwrap()).await;
    assert!(refusal(creation).message.contains("a roster of 12 needs 6 participants"));
}

#[tokio::test]
async fn a_standing_cohort_is_gathered_anew_when_it_has_aged_or_its_population_has_grown() {
    let cohort = Cohort::living_in(World::with_task(&half("joye-libert")).await, 4).await;
    for &stage in cohort.stages() {
        cohort.answer("1", stage, 0..4).await;
    }
    let first_stage = async |round| {
        for device in &cohort.devices {
            device.advance("model", Some(round), None).await.unwrap();
        }
        cohort.stage(round).await
    };
    assert_eq!(first_stage("standing").await, Upload);
    for number in 4..9 {
        cohort.device(&format!("user-{number}"), number).await;
    }
    assert_eq!(first_stage("outgrown").await, Gather);

    for role in [Role::Aggregator, Role::Decryptor] {
        cohort.world.admin.revoke_client(role, "user-8").await.unwrap();
    }
    assert_eq!(first_stage("fitting").await, Upload);
    // A jump of the clock would also take the open rounds past their deadlines.
    let database = cohort.world.aggregator.database().await;
    let age_by = |seconds: i64| {
        sqlx::query("UPDATE cohorts SET certified_at = certified_at - $1 WHERE roster IS NOT NULL")
            .bind(seconds)
    };
    age_by(6 * DAY as i64 + 1).execute(&database).await.unwrap();
    assert_eq!(first_stage("aged").await, Gather);
    age_by(-60).execute(&database).await.unwrap();
    assert_eq!(first_stage("young").await, Upload);
}

/// A member who knows the larger population would refuse to upload.
#[tokio::test]
async fn a_standing_cohort_must_fit_the_certificates_of_all_its_members_who_have_gathered() {
    let cohort = Cohort::living_in(World::with_task(&half("joye-libert")).await, 4).await;
    for &stage in cohort.stages() {
        cohort.answer("1", stage, 0..4).await;
    }
    cohort.totals("1").await;
    // The first to come is certified while the decryptor counts ten, and the others once it counts four.
    let guests = cohort.guests(4..10).await;
    cohort.advance("2", 0).await.unwrap();
    cohort.dismiss(&guests).await;
    for device in 1..4 {
        cohort.advance("2", device).await.unwrap();
    }
    let failure = cohort.world.published("2").await.unwrap_err().to_string();
    assert!(failure.contains("a cohort needs 5 members, and this one has 4"), "{failure}");

    for device in 0..4 {
        cohort.advance("3", device).await.unwrap();
    }
    assert_eq!(cohort.stage("3").await, Upload);
}

#[tokio::test]
async fn an_outsiders_certificate_does_not_unseat_a_full_standing_cohort() {
    let cohort = Cohort::full_and_standing(&half("joye-libert"), 4).await;
    cohort.totals("1").await;
    // The outsider is certified while the decryptor counts ten, and the members once it counts five.
    let outsider = cohort.device("outsider", 4).await;
    let guests = cohort.guests(5..10).await;
    outsider.advance("model", Some("2"), None).await.unwrap();
    cohort.dismiss(&guests).await;
    for device in &cohort.devices {
        device.advance("model", Some("2"), None).await.unwrap();
    }
    assert_eq!(cohort.stage("2").await, Upload);
}

#[tokio::test]
async fn a_members_stale_certificate_does_not_give_the_others_seats_to_outsiders() {
    let task = half("joye-libert").replace("'1h'", "'4h'");
    let mut cohort = Cohort::full_and_standing(&task, 4).await;
    cohort.totals("1").await;
    for number in 4..7 {
        cohort.devices.push(cohort.device(&format!("user-{number}"), number).await);
    }
    // The first member is certified while the decryptor counts twelve, and all others hours later.
    let guests = cohort.guests(7..12).await;
    cohort.advance("2", 0).await.unwrap();
    cohort.dismiss(&guests).await;
    cohort.world.advance_clock(3 * 3600);

    for outsider in 4..7 {
        cohort.advance("2", outsider).await.unwrap();
    }
    assert_eq!(cohort.stage("2").await, Gather);
    for member in 1..4 {
        cohort.advance("2", member).await.unwrap();
    }
    assert_eq!(cohort.stage("2").await, Upload);
}

#[tokio::test]
async fn a_standing_cohort_is_gathered_anew_when_a_member_is_revoked() {
    let cohort = Cohort::new("joye-libert", 5).await;
    for &stage in cohort.stages() {
        cohort.answer("1", stage, 0..5).await;
    }
    cohort.world.admin.revoke_client(Role::Aggregator, "user-4").await.unwrap();
    cohort.answer("2", Gather, 0..4).await;
    assert_eq!(cohort.stage("2").await, Share);
}

#[tokio::test]
async fn a_member_waits_for_its_decryptor_only_once_its_certificate_is_too_old() {
    let mut cohort = Cohort::new("masks", 1).await;
    cohort.world.set_clock(cohort.world.now() - 6 * DAY);
    let stale = cohort.device("stale", 1).await.retry_for(Duration::ZERO);
    cohort.world.advance_clock(6 * DAY);
    cohort.world.decryptor.stop().await;
    cohort.advance("r", 0).await.unwrap();
    assert!(matches!(stale.advance("model", Some("r"), None).await, Err(Error::Deferred { .. })));
}

#[tokio::test]
async fn an_identity_has_one_seat_though_its_devices_were_retired_and_came_back_one_by_one() {
    let world = World::with_task(&half("masks")).await;
    let mut members = members(&world, 4).await;
    members.push(HandMember::joined(&world, "member-3").await);
    // A device that returns while its identity has no other becomes that identity's first.
    let alone = sqlx::query("UPDATE slots SET first_slot = slot");
    alone.execute(&world.decryptor.database().await).await.unwrap();
    world.advance_clock(3600);
    members[4].renew().await.unwrap();
    let lines = Vec::from_iter(members.iter().map(HandMember::line));
    members[0].share_with(&lines[..4], 4).unwrap();
    assert_refuses(members[0].share_with(&lines, 4), "identity twice");
}

#[tokio::test]
async fn an_old_certificate_does_not_hold_a_round_to_a_population_that_has_shrunk() {
    let cohort = Cohort::living_in(World::with_task(&half("masks")).await, 11).await;
    let world = &cohort.world;
    let stale = HandMember::joined(world, "stale").await;
    for (number, role) in
        (4..11).flat_map(|number| [(number, Role::Aggregator), (number, Role::Decryptor)])
    {
        world.admin.revoke_client(role, &format!("user-{number}")).await.unwrap();
    }
    world.advance_clock(3 * 3600);
    stale.relay(&stale.hello("r")).await.unwrap();
    cohort.answer("r", Gather, 0..4).await;
    assert_eq!(cohort.stage("r").await, Share);
}

#[tokio::test]
async fn a_gathering_that_its_population_has_outgrown_starts_again() {
    let mut cohort = Cohort::living_in(World::with_task(&half("masks")).await, 4).await;
    cohort.advance("r", 0).await.unwrap();
    for number in 4..10 {
        cohort.devices.push(cohort.device(&format!("user-{number}"), number).await);
    }
    for device in 1..4 {
        cohort.advance("r", device).await.unwrap();
    }
    let closing = cohort.world.admin.close_round(&name("model"), &name("r")).await;
    assert_eq!(refusal(closing).needed, Some(1));
    assert_eq!(cohort.world.status("r").await.needed, 1);
    cohort.answer("r", Gather, 0..4).await;
    assert_eq!(cohort.stage("r").await, Gather);
    cohort.answer("r", Gather, 0..5).await;
    assert_eq!(cohort.stage("r").await, Share);
}

/// It could otherwise stall the first stages until the others refuse to upload.
#[tokio::test]
async fn a_member_gets_no_seat_with_a_certificate_that_could_expire_before_the_upload() {
    let world = World::with_task(&half("masks").replace("'1h'", "'1d'")).await;
    let member = HandMember::joined(&world, "member").await;
    world.advance_clock(2 * DAY - 60);
    member.relay(&member.hello("1")).await.unwrap();
    world.advance_clock(120);
    assert_eq!(reason(member.relay(&member.hello("2")).await), Reason::InvalidTicket);
}

//! A client config that pins its cohorts' members, where one team runs every server and the issuer.

use heli_api::proto::Stage::Gather;
use heli_api::{ClientConfig, MemberKey};
use heli_sdk::Error;

use crate::harness::Cohort;

/// Starts the first `count` devices again, with a config that pins them.
async fn pin_first(cohort: &mut Cohort, count: usize) {
    for device in &cohort.devices[..count] {
        cohort.world.config.members.push(device.member_key().await.unwrap().parse().unwrap());
    }
    for number in 0..count {
        cohort.devices[number] = cohort.device(&format!("user-{number}"), number).await;
    }
}

#[tokio::test]
async fn pinned_members_sum_among_themselves_and_refuse_a_device_of_the_teams() {
    let mut cohort = Cohort::new("masks", 5).await;
    pin_first(&mut cohort, 4).await;
    for &stage in cohort.stages() {
        cohort.answer("1", stage, 0..4).await;
    }
    assert_eq!(cohort.totals("1").await, (4, 0, 10));

    // The fifth has a true credential and true certificates, and a config of the team's own.
    cohort.answer("2", Gather, 0..5).await;
    for device in 0..4 {
        let refusal = cohort.advance("2", device).await;
        assert!(matches!(refusal, Err(Error::Protocol(cause)) if cause.contains("does not pin")));
    }

    let stranger = cohort.device("user-4", 4).await;
    let key = stranger.member_key().await.unwrap();
    let refusal = stranger.advance("model", Some("3"), None).await;
    assert!(matches!(refusal, Err(Error::Config(cause)) if cause.contains(&key)));
}

#[tokio::test]
async fn a_config_whose_pins_could_not_work_is_refused() {
    let mut cohort = Cohort::new("masks", 4).await;
    pin_first(&mut cohort, 4).await;
    let config = &cohort.world.config;
    let with = |config: &ClientConfig, members: &[MemberKey]| {
        let json = ClientConfig { members: members.into(), ..config.clone() }.to_json();
        ClientConfig::from_json(&json).unwrap_err().to_string()
    };
    let pins = &config.members;
    assert!(with(config, &pins[..3]).contains("a cohort of task model needs 4"));
    assert!(with(config, &[&pins[..], &pins[..1]].concat()).contains("appears twice"));
    assert!(with(config, &[MemberKey([0; 32])]).contains("is not a member's key"));
    let stored = ClientConfig::from_json(include_str!("../../fixtures/v1/client-config.json"));
    assert!(with(&stored.unwrap(), pins).contains("is of edition 1"));
}

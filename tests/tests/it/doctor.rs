//! `heli doctor` against mistakes that are planted in a working set-up.

use std::fs;

use heli_admin::{Admin, Finding, Profile, Verdict};
use heli_api::ClientConfig;
use heli_api::Role::{Aggregator, Decryptor};
use heli_api::proto::{ListTokensRequest, RevokeTokenRequest, Scope};
use heli_local::Authority;

use crate::harness::{TASK, World, name};

/// The failures that the aggregator's operator is told of, with a config that has these changes.
async fn failures(world: &World, change: impl FnOnce(&mut Profile)) -> Vec<Finding> {
    failures_with(world, &world.config, change).await
}

async fn failures_with(
    world: &World,
    app: &ClientConfig,
    change: impl FnOnce(&mut Profile),
) -> Vec<Finding> {
    let mut profile = world.admin.profile.clone();
    profile.decryptor.token = None;
    change(&mut profile);
    let mut findings = Admin::new(profile).unwrap().examine(|| world.now(), Some(app)).await;
    findings.retain(|finding| finding.verdict == Verdict::Failure);
    findings
}

#[track_caller]
fn names(failures: &[Finding], subject: &str, text: &str, remedy: &str) {
    let fits = |found: &Finding| {
        found.subject == subject && found.text.contains(text) && found.remedy.contains(remedy)
    };
    assert!(failures.iter().any(fits), "{failures:#?}");
}

#[tokio::test]
async fn it_names_each_mistake_in_a_config() {
    let world = World::new().await;
    let (_, neighbours_app) = world.neighbour("other").await;
    assert!(failures(&world, |_| {}).await.is_empty());

    let found =
        failures(&world, |profile| profile.aggregator.url = "https://127.0.0.1:1".into()).await;
    names(&found, "aggregator's address", "refused", "Start the server");
    let found =
        failures(&world, |profile| profile.aggregator.url = profile.decryptor.url.clone()).await;
    names(&found, "aggregator's address", "no such method", "Something else answers there");
    let other_roots = world.aggregator.site.0.join("other.crt");
    fs::write(&other_roots, Authority::generate().unwrap().pem()).unwrap();
    let found = failures(&world, |profile| profile.aggregator.tls_roots = Some(other_roots)).await;
    names(&found, "aggregator's address", "certificate", "`tls_roots`");
    let found =
        failures(&world, |profile| profile.aggregator.admin_tls_name = Some("example.org".into()))
            .await;
    names(&found, "aggregator's token", "not valid for name", "`admin_tls_name`");

    let found = failures(&world, |profile| profile.aggregator.token = Some("guess".into())).await;
    names(&found, "aggregator's token", "does not take it", "operator token");
    let found = failures(&world, |profile| {
        profile.aggregator.results_token = profile.aggregator.token.clone()
    })
    .await;
    names(&found, "results token", "scope admin", "heli token create results");
    let others = world.admin.create_token(&name("other"), Scope::Results).await.unwrap().secret;
    let found = failures(&world, |profile| profile.aggregator.results_token = Some(others)).await;
    names(&found, "results token", "another population", "heli token create results");
    let found = failures(&world, |profile| profile.population = Some(name("ap"))).await;
    names(&found, "population", "no population ap", "heli population list");

    names(
        &failures_with(&world, &neighbours_app, |_| {}).await,
        "client config",
        "another population",
        "again",
    );
    let mut stale = world.config.clone();
    stale.decryptors[0].url = "https://127.0.0.1:1".into();
    names(
        &failures_with(&world, &stale, |_| {}).await,
        "client config",
        "no device reaches the decryptor",
        "again",
    );
    world.admin.end_task(&name("survey")).await.unwrap();
    names(&failures(&world, |_| {}).await, "client config", "has ended", "again");
}

#[tokio::test]
async fn it_names_each_break_in_the_link() {
    let mut world = World::new().await;
    let link = "link to the decryptor";
    let roots = world
        .admin
        .populations(Aggregator, None)
        .await
        .unwrap()
        .remove(0)
        .settings
        .unwrap()
        .decryptor_tls_roots;
    let other_roots = Authority::generate().unwrap().pem();
    world.put(Aggregator, |settings| settings.decryptor_tls_roots = other_roots).await.unwrap();
    names(&failures(&world, |_| {}).await, link, "certificate", "does not trust");
    world.put(Aggregator, |settings| settings.decryptor_tls_roots = roots).await.unwrap();

    let settings = world.aggregator.settings.clone();
    world.aggregator.settings.retain(|key, _| !key.starts_with("tls_client"));
    world.aggregator.restart().await;
    names(&failures(&world, |_| {}).await, link, "certificate", "`tls_client_cert`");
    world.aggregator.settings = settings;
    world.aggregator.restart().await;

    let tokens = world
        .admin
        .call(Decryptor, ListTokensRequest { population: "app".into() })
        .await
        .unwrap()
        .tokens;
    world
        .admin
        .call(Decryptor, RevokeTokenRequest { population: "app".into(), id: tokens[0].id })
        .await
        .unwrap();
    names(&failures(&world, |_| {}).await, link, "token", "--release-token-file");
}

#[tokio::test]
async fn it_names_a_decryptor_that_is_down_and_the_round_that_waits_for_it() {
    let mut world = World::with_task(TASK).await;
    world.submit_all(&world.join_many(3).await, "r", 1).await;
    world.decryptor.stop().await;
    world.freeze_until_error("r").await;
    let found = failures(&world, |_| {}).await;
    names(&found, "link to the decryptor", "refused", "cannot reach the decryptor");
    names(&found, "task survey", "Round r is stuck", "cannot reach the decryptor");
}

#[tokio::test]
async fn it_names_each_clock_that_is_off() {
    let mut world = World::new().await;
    let found = world.admin.examine(|| world.now() + 600, None).await;
    names(&found, "aggregator's clock", "600 seconds behind this machine's", "NTP");
    world.aggregator.clocks.set_errors(0, 300);
    names(
        &failures(&world, |_| {}).await,
        "aggregator's clock",
        "300 seconds behind its database's",
        "NTP",
    );
    world.decryptor.clocks.set_errors(900, 900);
    world.decryptor.restart().await;
    names(&failures(&world, |_| {}).await, "decryptor's clock", "ahead of the aggregator's", "NTP");
}

#[tokio::test]
async fn it_names_a_certificate_that_has_expired_or_is_no_certificate() {
    let world = World::new().await;
    let mut parameters = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
    parameters.not_after = rcgen::date_time_ymd(1990, 1, 1);
    let key = rcgen::KeyPair::generate().unwrap();
    let expired = parameters.self_signed(&key).unwrap().pem();
    let as_operator = |profile: &mut Profile| profile.decryptor = world.decryptor.access();
    // The server goes on with the certificate that it has, and would fail at its next start.
    fs::write(world.decryptor.setting("tls_cert"), expired).unwrap();
    names(
        &failures(&world, as_operator).await,
        "decryptor's certificate",
        "does not fit the key",
        "`tls_cert`",
    );
    fs::write(world.decryptor.setting("tls_key"), key.serialize_pem()).unwrap();
    names(
        &failures(&world, as_operator).await,
        "decryptor's certificate",
        "expired at 1990",
        "`tls_cert`",
    );
    fs::write(world.decryptor.setting("tls_cert"), "").unwrap();
    names(&failures(&world, as_operator).await, "decryptor's certificate", "", "`tls_cert`");
}

#[tokio::test]
async fn it_names_a_restored_database() {
    let mut world = World::new().await;
    let backup = world.decryptor.backup();
    world.register_users(0..2).await;
    world.decryptor.restore(&backup).await;
    names(&failures(&world, |_| {}).await, "link to the decryptor", "", "`recover`");
    let found = failures(&world, |profile| profile.decryptor = world.decryptor.access()).await;
    names(&found, "decryptor's high-water mark", "", "`recover`");
}

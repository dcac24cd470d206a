//! The record of changes.

use heli_api::Reason::Forbidden;
use heli_api::Role::Aggregator;
use heli_api::proto::{Change, CreateTokenRequest, EndTaskRequest, ListChangesRequest, Scope};

use crate::harness::{World, name, refusal};

fn of(population: &str) -> ListChangesRequest {
    ListChangesRequest { population: population.into(), before: 0 }
}

#[tokio::test]
async fn it_names_who_changed_what_and_a_tenant_reaches_only_its_own() {
    let world = World::new().await;
    world.neighbour("other").await;
    let request = CreateTokenRequest {
        population: "app".into(),
        scope: Scope::Admin.into(),
        holder: "Release bot".into(),
    };
    let token = world.admin.call(Aggregator, request).await.unwrap();
    let mut tenant = world.admin.clone();
    tenant.profile.aggregator.token = Some(token.secret.clone());
    let others = world.admin.call(Aggregator, of("other")).await.unwrap();

    tenant.end_task(&name("survey")).await.unwrap();
    // Neither a read nor a refused call is a change.
    tenant.tasks(None).await.unwrap();
    tenant.end_task(&name("missing")).await.unwrap_err();
    let trespass = EndTaskRequest { population: "other".into(), task: "survey".into() };
    assert_eq!(refusal(tenant.call(Aggregator, trespass).await).reason, Forbidden);

    let changes = tenant.call(Aggregator, of("app")).await.unwrap().changes;
    let line = |change: &Change| format!("{}: {}", change.who, change.what);
    assert_eq!(
        line(&changes[0]),
        format!("Release bot (admin token {}): ended task survey", token.id)
    );
    assert_eq!(
        line(&changes[1]),
        "the operator: made a token with the scope admin, for Release bot"
    );
    assert!(
        changes
            .iter()
            .all(|change| change.is_done && !change.is_from_console && change.population == "app")
    );
    assert!(!format!("{changes:?}").contains(&token.secret));
    assert_eq!(world.admin.call(Aggregator, of("other")).await.unwrap(), others);
    for population in ["other", ""] {
        assert_eq!(refusal(tenant.call(Aggregator, of(population)).await).reason, Forbidden);
    }
}

//! Sign-ins to the console, over TLS and with the server's clock in the test's hands.

use heli_api::Role::Aggregator;
use heli_api::proto::{RevokeTokenRequest, Scope};

use crate::harness::console::{browser, post, sign_in, visit};
use crate::harness::{World, name};

async fn works(world: &World, cookie: &str) -> bool {
    let status = visit(world, "/populations/app", cookie).await.status().as_u16();
    assert!([200, 303].contains(&status), "{status}");
    status == 200
}

#[tokio::test]
async fn a_sign_in_ends_by_idleness_by_age_by_signing_out_and_with_its_token() {
    let world = World::new().await;
    let token = world.admin.create_token(&name("app"), Scope::Admin).await.unwrap();
    let idle = sign_in(&world, &token.secret).await;
    let busy = sign_in(&world, &token.secret).await;
    assert!(!world.aggregator.backup().contains(&hex::encode(&token.secret)));
    for half_hours in 1..=25 {
        world.advance_clock(1801);
        assert_eq!(works(&world, &busy).await, half_hours < 24, "{half_hours}");
        if half_hours == 2 {
            assert!(!works(&world, &idle).await);
        }
    }

    let left = sign_in(&world, &token.secret).await;
    let stayed = sign_in(&world, &token.secret).await;
    post(&world, "/sign-out", String::new()).header("cookie", &left).send().await.unwrap();
    assert_eq!([works(&world, &left).await, works(&world, &stayed).await], [false, true]);
    world
        .admin
        .call(Aggregator, RevokeTokenRequest { population: "app".into(), id: token.id })
        .await
        .unwrap();
    assert!(!works(&world, &stayed).await);
}

#[tokio::test]
async fn pages_are_only_on_the_address_for_administration_and_only_over_tls() {
    let mut world = World::new().await;
    world.aggregator.set("admin_listen", "127.0.0.1:0");
    world.aggregator.set("plaintext", vec!["database", "metrics", "web"]);
    world.aggregator.restart().await;
    let public = world.aggregator.address();
    let admin = world.aggregator.server().admin_address.unwrap();
    for path in ["/sign-in", "/api/v1/openapi.json"] {
        for (scheme, address) in
            [("https", admin), ("https", public), ("http", admin), ("http", public)]
        {
            let answer = browser(&world).get(format!("{scheme}://{address}{path}")).send().await;
            let is_served = answer.is_ok_and(|answer| answer.status() == 200);
            assert_eq!(
                is_served,
                (scheme, address) == ("https", admin),
                "{scheme}://{address}{path}"
            );
        }
    }
}

//! Tokens, quotas, and populations that share a server.

use heli_admin::Admin;
use heli_api::Reason::*;
use heli_api::Role::{Aggregator, Decryptor};
use heli_api::proto::*;
use heli_api::{Reason, Role};
use heli_task::Definition;

use crate::harness::{TASK, World, eventually, name, reason, refusal};

/// Uses `token` for everything.
fn holding(world: &World, token: &str) -> Admin {
    let mut admin = world.admin.clone();
    let profile = &mut admin.profile;
    for field in [
        &mut profile.aggregator.token,
        &mut profile.aggregator.results_token,
        &mut profile.decryptor.token,
    ] {
        *field = Some(token.into());
    }
    admin
}

async fn token(world: &World, population: &str, scope: Scope) -> String {
    world.admin.create_token(&name(population), scope).await.unwrap().secret
}

/// The refusal of each call that manages the tasks of `app`.
async fn managing(admin: &Admin) -> Vec<Option<Reason>> {
    let task = &name("survey");
    let round = &name("open");
    let answers = [
        admin.populations(Aggregator, Some(&name("app"))).await.map(drop),
        admin.create_task(&Definition::from_toml(TASK).unwrap()).await,
        admin.tasks(None).await.map(drop),
        admin.rounds(task).await.map(drop),
        admin.close_round(task, &name("done")).await,
        admin.abandon_round(task, round).await,
        admin.end_task(task).await,
    ];
    answers.into_iter().map(|answer| answer.is_err().then(|| refusal(answer).reason)).collect()
}

/// The refusal of each call that is the operator's alone.
async fn operating(admin: &Admin, role: Role) -> Vec<Reason> {
    let mut populations = admin.population_service(role).unwrap();
    let mut tokens = admin.token_service(role).unwrap();
    let population = || "app".to_owned();
    vec![
        reason(populations.get_signing_key(GetSigningKeyRequest {}).await),
        reason(
            populations
                .put_population(PutPopulationRequest { name: population(), ..Default::default() })
                .await,
        ),
        reason(populations.list_populations(ListPopulationsRequest::default()).await),
        reason(
            populations
                .revoke_client(RevokeClientRequest {
                    population: population(),
                    subject: "ann".into(),
                    slot: None,
                })
                .await,
        ),
        reason(
            tokens
                .create_token(CreateTokenRequest {
                    population: population(),
                    scope: Scope::Results.into(),
                    holder: String::new(),
                })
                .await,
        ),
        reason(tokens.list_tokens(ListTokensRequest { population: population() }).await),
        reason(
            tokens
                .rotate_token(RotateTokenRequest {
                    population: population(),
                    id: 1,
                    overlap_seconds: 0,
                })
                .await,
        ),
        reason(tokens.revoke_token(RevokeTokenRequest { population: population(), id: 1 }).await),
    ]
}

#[tokio::test]
async fn a_token_opens_its_own_scope_in_its_own_population_and_nothing_else() {
    let world = World::new().await;
    world.neighbour("other").await;
    let clients = world.join_many(3).await;
    for round in ["done", "open"] {
        world.submit_all(&clients, round, 1).await;
    }
    world.close("done").await.unwrap();

    for (token, manages, reads) in [
        ("guess".to_owned(), Some(InvalidToken), Some(InvalidToken)),
        (world.decryptor.access().token.unwrap(), Some(InvalidToken), Some(InvalidToken)),
        (world.release_token.clone(), Some(InvalidToken), Some(InvalidToken)),
        (token(&world, "other", Scope::Admin).await, Some(Forbidden), Some(Forbidden)),
        (token(&world, "other", Scope::Results).await, Some(Forbidden), Some(Forbidden)),
        (token(&world, "app", Scope::Results).await, Some(Forbidden), None),
        (token(&world, "app", Scope::Admin).await, None, Some(Forbidden)),
    ] {
        let admin = holding(&world, &token);
        // The third and fourth calls list tasks and rounds, which a reader of results needs too.
        let mut expected = [manages; 7];
        expected[2..4].fill(manages.and(reads));
        assert_eq!(managing(&admin).await, expected);
        let result = admin.result(&name("survey"), None).await;
        assert_eq!(result.is_err().then(|| refusal(result).reason), reads);
        let history = admin.results(&name("survey"), 1).await;
        assert_eq!(history.is_err().then(|| refusal(history).reason), reads);
        assert_eq!(operating(&admin, Aggregator).await, [manages.unwrap_or(Forbidden); 8]);
    }
    assert_eq!(operating(&holding(&world, &world.release_token), Decryptor).await, [Forbidden; 8]);
    let operator = holding(&world, &world.aggregator.access().token.unwrap());
    assert_eq!(refusal(operator.result(&name("survey"), None).await).reason, Forbidden);
    assert_eq!(operating(&operator, Decryptor).await, [InvalidToken; 8]);
}

#[tokio::test]
async fn one_tenants_release_token_can_neither_use_up_nor_read_anothers_round() {
    let world = World::new().await;
    world.neighbour("other").await;
    world.register_users(0..4).await;
    // Tenants of one aggregator share its signing key, so the signature does not tell them apart.
    let thiefs = world.release_request("r", 0..3).await;
    let owners = world.release_request("r", 0..4).await;
    let strangers =
        [token(&world, "other", Scope::Release).await, world.decryptor.access().token.unwrap()];

    for token in &strangers {
        assert_eq!(reason(world.decryptor.release(token, thiefs.clone()).await), Forbidden);
    }
    assert_eq!(reason(world.decryptor.release("guess", thiefs).await), InvalidToken);
    assert!(world.send_release(owners.clone()).await.is_ok());
    assert_eq!(reason(world.decryptor.release(&strangers[0], owners).await), Forbidden);
}

#[tokio::test]
async fn tokens_rotate_with_an_overlap_and_are_revoked_at_once_on_every_replica() {
    let world = World::new().await;
    let replica = world.aggregator.replica().await;
    let works = async |token: &str| {
        let mut profile = holding(&world, token).profile;
        profile.aggregator.url = replica.access().url;
        Admin::new(profile).unwrap().tasks(None).await.is_ok()
    };
    let old = world.admin.create_token(&name("app"), Scope::Admin).await.unwrap();
    let mut tokens = world.admin.token_service(Aggregator).unwrap();
    let rotate = RotateTokenRequest { population: "app".into(), id: old.id, overlap_seconds: 60 };
    let new = tokens.rotate_token(rotate).await.unwrap().into_inner();
    assert!(works(&old.secret).await && works(&new.secret).await);

    world.advance_clock(60);
    assert!(!works(&old.secret).await && works(&new.secret).await);
    let revoke = RevokeTokenRequest { population: "app".into(), id: new.id };
    tokens.revoke_token(revoke.clone()).await.unwrap();
    assert!(!works(&new.secret).await);
    assert_eq!(reason(tokens.revoke_token(revoke).await), UnknownToken);
}

#[tokio::test]
async fn a_round_waits_for_a_new_release_token() {
    let world = World::new().await;
    let revoke = RevokeTokenRequest { population: "app".into(), id: 1 };
    world.admin.token_service(Decryptor).unwrap().revoke_token(revoke).await.unwrap();
    world.submit_all(&world.join_many(3).await, "r", 1).await;
    assert!(world.freeze_until_error("r").await.last_error.contains("INVALID_TOKEN"));

    world
        .admin
        .put_population(Aggregator, &name("app"), None, vec![world.release_token.clone()], |_| {})
        .await
        .unwrap();
    assert_eq!(world.totals("r").await, (3, 3));
}

#[tokio::test]
async fn quotas_hold_for_their_own_population_alone() {
    let mut world = World::new().await;
    world
        .put(Decryptor, |settings| {
            (settings.max_registrations, settings.max_releases_per_day) = (3, 2)
        })
        .await
        .unwrap();
    world.register_users(0..3).await;
    assert_eq!(reason(world.register(world.honest("late", 9, Decryptor)).await), QuotaExceeded);
    world.register_users(0..3).await;

    for round in ["a", "b", "a"] {
        world.release(round, 0..3).await.unwrap();
    }
    assert_eq!(reason(world.release("c", 0..3).await), QuotaExceeded);
    world.advance_clock(86_400);
    world.release("c", 0..3).await.unwrap();

    for role in [Decryptor, Aggregator] {
        world.put(role, |settings| settings.max_task_wires = 7).await.unwrap();
    }
    assert_eq!(reason(world.release("d", 0..3).await), QuotaExceeded);
    let as_wide = world.task().definition().to_toml().replacen("survey", "another", 1);
    assert_eq!(refusal(world.add_task(&as_wide).await).reason, QuotaExceeded);

    world.set_clock(crate::harness::START);
    (world.admin, world.config) = world.neighbour("other").await;
    world.submit_all(&world.join_many(4).await, "a", 1).await;
    assert_eq!(world.totals("a").await, (4, 4));
}

#[tokio::test]
async fn an_idle_population_leaves_memory() {
    let world = World::new().await;
    let in_memory = async |count| {
        (world.decryptor.metric("heli_populations_in_memory").await == Some(count)).then_some(())
    };
    eventually(async || {
        world.registered("ann", 1).await;
        in_memory(1.0).await
    })
    .await;
    eventually(async || in_memory(0.0).await).await;
}

/// The second owner's aggregator would be handed credentials that are good at the first's decryptor.
#[tokio::test]
async fn a_population_cannot_give_anothers_audience_to_a_different_server() {
    let world = World::new().await;
    let mut crossed = world.config.population.clone();
    crossed.aggregator.audience = std::mem::replace(&mut crossed.decryptor.audience, "mine".into());
    let put = async |descriptor| {
        let pin = |settings: &mut heli_api::proto::PopulationSettings| {
            settings.issuer_keys = world.issuer.jwks()
        };
        world
            .admin
            .put_population(
                heli_api::Role::Decryptor,
                &name("crossed"),
                Some(descriptor),
                Vec::new(),
                pin,
            )
            .await
    };
    assert!(refusal(put(&crossed).await).message.contains("choose other audiences"));
    let elsewhere =
        heli_api::Descriptor { issuer: "https://other.example.org".into(), ..crossed.clone() };
    put(&elsewhere).await.unwrap();
}

#[tokio::test]
async fn wide_noise_needs_no_higher_quota_and_none_of_its_proofs_is_free() {
    let edges = Vec::from_iter(0..3700);
    let world = World::with_task(&format!(
        "name = 'wide'\nschedule = 'manual'\nmax_clients = 100\n\
         metrics = [{{ name = 'score', type = 'histogram', edges = {edges:?} }}]\n\
         [privacy]\nmin_participants = 3\nmax_dropout = 0.5\nepsilon = 0.4"
    ))
    .await;
    world.put(Decryptor, |settings| settings.max_releases_per_day = 2).await.unwrap();
    world.register_users(0..3).await;
    assert!(world.task().metrics().unwrap().circuit().noise_wires() > 32_768);

    // An aggregator hangs up once the proof has begun, and asks for others in its place.
    let request = world.release_request("a", 0..3).await;
    let database = world.decryptor.database().await;
    let is_proving = async || {
        let idle = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
            AND state = 'idle in transaction' AND state_change < now() - interval '300 ms'
            AND query LIKE '%block_sums%'";
        sqlx::query(idle).fetch_optional(&database).await.unwrap()
    };
    tokio::select! {
        _ = world.send_release(request) => panic!("the proof takes over a second"),
        _ = eventually(is_proving) => {}
    }
    for round in ["b", "c", "d"] {
        assert!(world.release(round, 0..3).await.unwrap_err().message.contains("comes first"));
    }

    let answer = eventually(async || world.release("a", 0..3).await.ok()).await;
    assert_eq!(answer.len() >> 20, 1);
    assert_eq!(reason(world.release("b", 0..3).await), QuotaExceeded);

    // The aggregator counts alike, so it takes no schedule that the quota would freeze.
    world.put(Aggregator, |settings| settings.max_releases_per_day = 47).await.unwrap();
    let hourly = world.task().definition().to_toml().replace("\"wide\"", "'hourly'");
    let hourly = hourly.replace("\"manual\"", "'1h'\nlate = '0s'");
    assert!(refusal(world.add_task(&hourly).await).message.contains("need 48 releases"));
}

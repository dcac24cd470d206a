//! Vectors with a norm: cheaters, the decryptor's part in a proof, noise, and the count of rounds.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use heli_api::Reason::*;
use heli_api::proto::{LinkUploadRequest, RoundState};
use heli_api::{Bearer, Refusal, Role};
use heli_local::Forgery;
use heli_sdk::{Client, Error, Submission, Vector};

use crate::harness::{DAY, World, eventually, name, reason};

const LENGTH: usize = 5000;
const EXACT: &str = "max_dropout = 0.9, exact = true";
const NOISY: &str = "max_dropout = 0.9, epsilon = 1, delta = 1e-6, rounds = 2";

fn task(privacy: &str, more: &str) -> String {
    format!(
        "name = 'model'\nschedule = 'manual'\nmax_clients = 50\n\
         privacy = {{ min_participants = 3, {privacy} }}\nvector = {{ length = {LENGTH}, norm = 4.0{more} }}"
    )
}

async fn new_device(world: &World) -> Client {
    let client = Client::open(&world.config.to_json(), "").await.unwrap();
    client.temporary_device().retry_for(Duration::ZERO)
}

async fn devices(world: &World, count: usize) -> Vec<Client> {
    let join = async |number| {
        let client = new_device(world).await;
        let subject = format!("node-{number}");
        let credential =
            async |audience: String| Ok::<_, String>(world.issuer.credential(&subject, &audience));
        client.register(credential).await.unwrap();
        client
    };
    join_all((0..count).map(join)).await
}

async fn submit_zeros(client: &Client, round: &str) -> Result<Submission, Error> {
    Ok(client.submit_vector("model", round, Vector::new([0; LENGTH])).await?.submission)
}

fn refused_for(outcome: Result<Submission, Error>) -> String {
    match outcome {
        Err(Error::Refused { reason, .. }) => reason,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn three_cheaters_among_43_are_named_and_the_others_get_their_mean() {
    let world = World::with_decryptors(&task(EXACT, ", max_weight = 40"), 2).await;
    let honest = devices(&world, 40).await;
    let cheaters = world.join_many(3).await;

    // The norm of client `n` is about `n / 5`, so half of them scale their vectors down.
    let values =
        |n: usize| Vec::from_iter((0..LENGTH).map(|i| ((i * n) as f64).sin() * n as f64 / 250.0));
    let submit = async |(n, client): (usize, &Client)| {
        let vector = Vector::new(values(n)).weighted(n as u32);
        client.submit_vector("model", "r", vector).await.unwrap().clipped
    };
    let clipped = join_all((1..).zip(&honest).map(submit)).await;
    assert_eq!([clipped[0], clipped[39]], [0, LENGTH]);
    for (cheater, forgery) in cheaters.iter().zip(Forgery::ALL) {
        assert_eq!(reason(cheater.forge(world.task(), &name("r"), forgery).await), InvalidProof);
        assert_eq!(reason(cheater.forge(world.task(), &name("r"), forgery).await), Excluded);
    }

    let result = world.close("r").await.unwrap();
    assert_eq!((result.participants, result.weight), (40, Some(820)));
    let mut expected = vec![0.0; LENGTH];
    for n in 1..=40 {
        let scale = (4.0 / values(n).into_iter().fold(0.0, f64::hypot)).min(1.0);
        let weighted = expected.iter_mut().zip(values(n));
        weighted.for_each(|(mean, value)| *mean += value * scale * n as f64 / 820.0);
    }
    let mean = result.vector.unwrap().mean;
    assert!(mean.iter().zip(expected).all(|(mean, expected)| (mean - expected).abs() < 1e-6));

    let named = BTreeSet::from_iter(world.status("r").await.excluded_slots);
    assert_eq!(named, cheaters.iter().map(|cheater| cheater.keys.slot).collect());
    assert!(world.admin.revoke_slot(Role::Aggregator, cheaters[0].keys.slot).await.unwrap());
    assert!(world.admin.revoke_slot(Role::Aggregator, 999).await.is_err());
    let again = cheaters[0].forge(world.task(), &name("s"), Forgery::Junk).await;
    assert_eq!(reason(again), ClientRevoked);
}

#[tokio::test]
async fn no_upload_is_taken_or_blamed_without_the_decryptors_answer() {
    let mut world = World::with_task(&task(EXACT, "")).await;
    let honest = devices(&world, 3).await;
    let cheater = world.join("cheater").await;
    world.decryptor.stop().await;
    for client in &honest {
        assert!(matches!(submit_zeros(client, "r").await, Err(Error::Deferred { .. })));
    }
    let forge =
        async |world: &World| cheater.forge(world.task(), &name("r"), Forgery::OtherKey).await;
    assert_eq!(reason(forge(&world).await), Unavailable);
    let status = world.status("r").await;
    assert!(status.participants == 0 && status.excluded_slots.is_empty());

    world.decryptor.start().await.unwrap();
    let refusal = forge(&world).await.unwrap_err();
    assert!(refusal.reason == InvalidProof && refusal.message.contains("client or a decryptor"));
    for client in &honest {
        assert_eq!(client.flush().await.unwrap(), 0);
    }
    assert_eq!(world.close("r").await.unwrap().participants, 3);
}

#[tokio::test]
async fn a_cheater_that_hangs_up_is_named_all_the_same() {
    let world = World::with_task(&task(EXACT, "")).await;
    let cheater = world.join("cheater").await;
    // The lock holds the check up just before it names the cheater.
    let database = world.aggregator.database().await;
    let mut lock = database.begin().await.unwrap();
    sqlx::query("LOCK excluded_slots").execute(&mut *lock).await.unwrap();
    let waiting =
        "SELECT FROM pg_locks WHERE relation = 'excluded_slots'::regclass AND NOT granted";
    let is_held_up =
        eventually(async || sqlx::query(waiting).fetch_optional(&database).await.unwrap());
    let round = name("r");
    tokio::select! {
        verdict = cheater.forge(world.task(), &round, Forgery::Junk) => panic!("{verdict:?}"),
        _ = is_held_up => {}
    }
    // A later call on the same connection shows that the aggregator has seen the stream end.
    assert!(cheater.send(vec![Vec::new()]).await.is_ok());
    lock.rollback().await.unwrap();
    eventually(async || world.status("r").await.excluded_slots.pop()).await;
}

#[tokio::test]
async fn a_client_that_joined_after_a_restore_passes_its_proof() {
    let mut world = World::with_decryptors(&task(EXACT, ""), 2).await;
    let backups = [world.aggregator.backup(), world.further[0].backup()];
    world.join("forgotten").await;
    for (server, backup) in [&mut world.aggregator, &mut world.further[0]].into_iter().zip(backups)
    {
        server.restore(&backup).await;
        server.recover("").await;
    }
    for client in devices(&world, 3).await {
        submit_zeros(&client, "r").await.unwrap();
    }
    assert_eq!(world.close("r").await.unwrap().participants, 3);
}

#[tokio::test]
async fn the_decryptor_answers_only_its_aggregator_and_never_twice_with_one_blinding() {
    let world = World::with_task(&task(EXACT, "")).await;
    world.join_many(2).await;
    let ask = async |token: &str, slot, query: Vec<u8>| {
        let population_id = world.config.population.id().0.into();
        let request = LinkUploadRequest { population_id, round_id: vec![0; 32], slot, query };
        let mut client =
            heli_api::proto::decryptor_service_client::DecryptorServiceClient::with_interceptor(
                world.decryptor.channel(),
                Bearer::new(token).unwrap(),
            );
        Ok::<_, Refusal>(client.link_upload(request).await?.into_inner().commitments)
    };
    let token = &world.release_token;
    let zeros = vec![0; 3 * 28_160];
    assert!(ask("heli_00", 0, zeros.clone()).await.is_err());
    assert_eq!(reason(ask(token, 0, vec![0; 55]).await), InvalidRequest);
    assert_eq!(reason(ask(token, 0, vec![0; 200_000]).await), TooLarge);

    // Two of each query's three terms are zero. Under a fixed blinding their commitments would repeat.
    let mut seen = BTreeSet::new();
    for (slot, byte) in (0..2).flat_map(|slot| (0..100).map(move |byte| (slot, byte))) {
        let mut query = zeros.clone();
        query[byte] = 1;
        let answer = ask(token, slot, query).await.unwrap();
        assert!(answer.chunks(32).all(|commitment| seen.insert(commitment.to_vec())));
    }
    assert_eq!(ask(token, 0, zeros.clone()).await, ask(token, 0, zeros).await);
}

#[tokio::test]
async fn every_server_adds_its_noise_and_the_task_ends_with_its_last_round() {
    let world = World::with_decryptors(&task(NOISY, ""), 2).await;
    let clients = devices(&world, 5).await;
    let mut means = Vec::new();
    for (round, present) in [("r", &clients[..4]), ("s", &clients[..3])] {
        for client in present {
            submit_zeros(client, round).await.unwrap();
        }
        let result = world.close(round).await.unwrap();
        assert_eq!(result.epsilon_rounds, Some(2));
        let vector = result.vector.unwrap();
        let rho = world.task().definition().policy().rho().unwrap();
        let stated = vector.noise_stddev.unwrap();
        let needed = 3f64.sqrt() * 4.0 * (2.0 / rho).sqrt() / present.len() as f64;
        assert!((stated / needed - 1.0).abs() < 1e-6);
        let measured = vector.mean.iter().copied().fold(0.0, f64::hypot) / (LENGTH as f64).sqrt();
        // One server's noise less would make this 0.82, and the estimate is good to 0.01.
        assert!((measured / stated - 1.0).abs() < 0.06, "{measured} {stated}");
        means.push(Vec::from_iter(vector.mean.iter().map(|mean| mean / stated)));
    }
    let products = means[0].iter().zip(&means[1]).map(|(first, second)| first * second);
    assert!((products.sum::<f64>() / LENGTH as f64).abs() < 0.09);

    assert_eq!(refused_for(submit_zeros(&clients[0], "t").await), "NO_ROUNDS_LEFT");
    assert_eq!(submit_zeros(&clients[0], "s").await.unwrap(), Submission::Repeat);
    assert_eq!(refused_for(submit_zeros(&clients[4], "t").await), "TASK_ENDED");
}

#[tokio::test]
async fn the_decryptor_releases_no_round_past_the_last_even_after_a_restore() {
    let mut world = World::with_task(&task(NOISY, "")).await;
    world.register_users(0..4).await;
    let first = world.release("r", 0..4).await.unwrap();
    let backup = world.decryptor.backup();
    let tries = join_all(["s", "t", "u", "v"].map(|round| world.release(round, 0..3))).await;
    let refused = tries.into_iter().filter_map(Result::err).map(|refusal| refusal.reason);
    assert_eq!(Vec::from_iter(refused), [NoRoundsLeft; 3]);
    assert_eq!(world.release("r", 0..4).await, Ok(first));

    world.decryptor.restore(&backup).await;
    world.decryptor.recover("").await;
    assert_eq!(reason(world.release("w", 0..3).await), NoRoundsLeft);
}

#[tokio::test]
async fn a_round_that_the_decryptor_has_no_release_left_for_is_abandoned_and_ends_the_task() {
    let world = World::with_task(&task(NOISY, "")).await;
    for client in devices(&world, 3).await {
        submit_zeros(&client, "last").await.unwrap();
    }
    for round in ["r", "s"] {
        world.release(round, 0..3).await.unwrap();
    }
    assert_eq!(world.freeze_until_error("last").await.state(), RoundState::Abandoned);
    let late = world.join("late").await.forge(world.task(), &name("t"), Forgery::Junk).await;
    assert_eq!(reason(late), TaskEnded);
}

#[tokio::test]
async fn a_device_counts_its_own_rounds_whatever_the_servers_do_with_them() {
    let world = World::with_task(&task(&NOISY.replace("= 2", "= 20"), "")).await;
    let client = devices(&world, 1).await.remove(0);
    for index in 0..20 {
        let round = if index % 2 == 0 { format!("{index}") } else { format!("{index}x") };
        submit_zeros(&client, &round).await.unwrap();
        world.admin.abandon_round(&name("model"), &name(&round)).await.unwrap();
    }
    assert_eq!(refused_for(submit_zeros(&client, "more").await), "NO_ROUNDS_LEFT");
}

#[tokio::test]
async fn a_device_of_an_open_population_stops_at_its_budget() {
    // The default budget has room for 12 such rounds, and no task may have more than epsilon = 1.
    let one_round = |number: usize| {
        task(&NOISY.replace("= 2", "= 1"), "").replace("'model'", &format!("'model-{number}'"))
    };
    let mut world = World::open(&one_round(0)).await;
    let mut tasks = vec![world.task().definition().clone()];
    for number in 1..14 {
        world.add_task(&one_round(number)).await.unwrap();
        tasks.push(heli_task::Definition::from_toml(&one_round(number)).unwrap());
    }
    world.config = world.admin.client_config(tasks).await.unwrap();
    // The device goes by the machine's clock.
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    world.set_clock(now / DAY * DAY);

    let client = new_device(&world).await;
    let mut outcomes = Vec::new();
    for number in 0..14 {
        let vector = Vector::new([0; LENGTH]);
        outcomes.push(client.submit_vector(&format!("model-{number}"), "r", vector).await);
    }
    assert!(outcomes[..12].iter().all(Result::is_ok), "{outcomes:?}");
    assert!(outcomes[12..].iter().all(|outcome| matches!(outcome, Err(Error::OverBudget))));
}

#[tokio::test]
async fn an_upload_that_waits_for_its_check_in_is_not_sent_once_consent_is_withdrawn() {
    let mut world = World::open(&task(NOISY, "")).await;
    let client = new_device(&world).await.retry_for(Duration::from_secs(60));
    client.join().await.unwrap();
    world.aggregator.stop().await;
    let withdraw = async {
        let is_saved = async || client.spent().await.unwrap().filter(|spent| spent.epsilon > 0.0);
        eventually(is_saved).await;
        client.set_consent(false).await.unwrap();
        world.aggregator.start().await.unwrap();
    };
    let (outcome, ()) = tokio::join!(submit_zeros(&client, "r"), withdraw);
    assert!(matches!(outcome, Err(Error::NoConsent)), "{outcome:?}");
    assert!(world.admin.rounds(&name("model")).await.unwrap().is_empty());
}

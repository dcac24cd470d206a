//! Tasks with a vector, and uploads that are not what they should be.

use futures::future::join_all;
use futures::{StreamExt, stream};
use heli_api::Reason::*;
use heli_api::proto::vector_service_client::VectorServiceClient;
use heli_api::proto::{ReleaseResponse, RoundState, UploadVectorRequest};
use heli_api::{Header, Refusal};
use heli_local::MaliciousClient;
use heli_sdk::{Client, Error, Submission, Vector};
use heli_vector::lattice::Secret;
use prost::Message;
use rand::thread_rng;

use crate::harness::{TASK, World, eventually, name, reason, refusal, score};

/// With its padding it has three chunks, of which the last is short.
const LENGTH: usize = 25_000;

fn task(length: usize, more: &str) -> String {
    format!(
        "name = 'model'\nschedule = 'manual'\nmax_clients = 5\ntrust_clients = true\nprivacy = {{ min_participants = 3, max_dropout = 0.9, exact = true }}\n\
         vector = {{ length = {length}, bits = 16{more} }}"
    )
}

/// The sealed chunks of an upload in which every value is `value`.
async fn chunks(world: &World, client: &MaliciousClient, round: &str, value: u64) -> Vec<Vec<u8>> {
    let task = world.task();
    let slot = client.keys.slot;
    let header = Header { task: task.digest(), slot, round: name(round) };
    let plan = task.definition().plan::<heli_task::LatticePlan>().unwrap();
    let round = task.of_kind::<heli_task::LatticePlan>().unwrap().round(&header.round);
    let words = vec![value; plan.encoding.word_count()];
    let ciphertext = round.encrypt(
        &Secret::derive(round.id(), client.seeds.clone()),
        &words[..],
        &mut thread_rng(),
    );
    let (_, sealed) = header.seal_upload(&client.keys.report_key, ciphertext, &mut thread_rng());
    let messages = header.cut_upload(&plan.parameters, sealed.into());
    messages.into_iter().map(|message| message.sealed_chunk.into()).collect()
}

async fn send_stream(
    world: &World,
    chunks: impl stream::Stream<Item = Vec<u8>> + Send + 'static,
) -> Result<(), Refusal> {
    let messages = chunks.map(|chunk| UploadVectorRequest { sealed_chunk: chunk.into() });
    Ok(VectorServiceClient::new(world.aggregator.channel())
        .upload_vector(messages)
        .await
        .map(drop)?)
}

async fn send(world: &World, chunks: &[Vec<u8>]) -> Result<(), Refusal> {
    send_stream(world, stream::iter(chunks.to_vec())).await
}

async fn upload_all(
    world: &World,
    clients: &[MaliciousClient],
    round: &str,
    value: u64,
) -> Vec<Result<(), Refusal>> {
    join_all(
        clients
            .iter()
            .map(async |client| send(world, &chunks(world, client, round, value).await).await),
    )
    .await
}

/// The participants, and the one total that every value has.
async fn totals(world: &World, round: &str) -> (u64, u64) {
    let result = world.close(round).await.unwrap();
    let sum = result.vector.unwrap().sum.unwrap();
    assert!(sum.iter().all(|total| *total == sum[0]));
    (result.participants, sum[0])
}

async fn device(world: &World, subject: &str) -> Client {
    let client = Client::open(&world.config.to_json(), "").await.unwrap().temporary_device();
    client
        .register(async |audience: String| {
            Ok::<_, String>(world.issuer.credential(subject, &audience))
        })
        .await
        .unwrap();
    client.retry_for(std::time::Duration::ZERO)
}

#[tokio::test]
async fn the_sdk_gives_a_weighted_mean_under_three_decryptors() {
    let length = 300_000;
    let world = World::with_decryptors(&task(length, ", clip = 2, max_weight = 10"), 3).await;
    let value = |user: u32, index: usize| (index as f64 + f64::from(user)).sin() * f64::from(user);
    for user in 1..=3 {
        let client = device(&world, &user.to_string()).await;
        let vector = Vector::new((0..length).map(|index| value(user, index)));
        let first =
            client.submit_vector("model", "r", vector.clone().weighted(user)).await.unwrap();
        assert_eq!(first.submission, Submission::First);
        assert_eq!(
            first.clipped,
            (0..length).filter(|index| value(user, *index).abs() > 2.0).count()
        );
        assert_eq!(
            client.submit_vector("model", "r", vector).await.unwrap().submission,
            Submission::Repeat
        );
        assert!(matches!(client.submit("model", "r", &score(1)).await, Err(Error::Values(_))));
    }
    world.join("dropout").await;
    let result = world.close("r").await.unwrap();
    assert_eq!((result.participants, result.dropouts, result.weight), (3, 1, Some(6)));
    let mean = result.vector.unwrap().mean;
    assert_eq!(mean.len(), length);
    for (index, mean) in mean.into_iter().enumerate() {
        let sum: f64 =
            (1..=3).map(|user| value(user, index).clamp(-2.0, 2.0) * f64::from(user)).sum();
        assert!((mean - sum / 6.0).abs() < 4e-5, "{index}");
    }
    let left =
        sqlx::query("SELECT FROM vector_sums").fetch_all(&world.aggregator.database().await).await;
    assert!(left.unwrap().is_empty());
}

#[tokio::test]
async fn a_broken_or_wrong_upload_counts_for_nothing() {
    let world = World::with_task(&task(LENGTH, "")).await;
    let clients = world.join_many(3).await;
    let ann = chunks(&world, &clients[0], "r", 5).await;
    let again = chunks(&world, &clients[0], "r", 6).await;
    let bob = chunks(&world, &clients[1], "r", 5).await;
    let mut flipped = ann.clone();
    flipped[2][100] ^= 1;
    let header =
        Header { task: world.task().digest(), slot: clients[0].keys.slot, round: name("r") };
    let (_, short) = header.seal_upload(
        &clients[0].keys.report_key,
        [vec![0; 55]].into_iter(),
        &mut thread_rng(),
    );
    for (chunks, expected) in [
        (vec![], Unavailable),
        (ann[..2].to_vec(), Unavailable),
        (flipped, InvalidSeal),
        (vec![ann[0].clone(), bob[1].clone()], InvalidSeal),
        (vec![ann[0].clone(), again[1].clone()], MalformedReport),
        (vec![ann[0].clone(), ann[0].clone()], MalformedReport),
        (ann[1..].to_vec(), MalformedReport),
        (vec![short], MalformedReport),
        (vec![b"junk".to_vec()], MalformedReport),
        (vec![vec![0; 200_000]], TooLarge),
    ] {
        assert_eq!(reason(send(&world, &chunks).await), expected);
    }
    let as_report = clients[0].seal(world.task(), &name("r"), &[0; 160]);
    assert_eq!(reason(clients[0].send(vec![as_report]).await.unwrap().remove(0)), MalformedReport);
    assert!(world.admin.rounds(&name("model")).await.unwrap().is_empty());

    assert_eq!(upload_all(&world, &clients, "r", 65_535).await, vec![Ok(()); 3]);
    assert_eq!(totals(&world, "r").await, (3, 3 * 65_535));
}

#[tokio::test]
async fn an_identity_counts_once_across_replicas_and_a_full_round_takes_no_more() {
    let mut world = World::with_task(&task(LENGTH, "")).await;
    let clients = world.join_many(7).await;
    let other_device = world.join("user-0").await;
    let first = chunks(&world, &clients[0], "r", 1).await;
    let second = chunks(&world, &other_device, "r", 1).await;
    let replica = world.aggregator.replica().await;
    let at_replica = async {
        let messages = stream::iter(first.clone())
            .map(|chunk| UploadVectorRequest { sealed_chunk: chunk.into() });
        VectorServiceClient::new(replica.channel())
            .upload_vector(messages)
            .await
            .map(drop)
            .map_err(Refusal::from)
    };
    assert_eq!(
        tokio::join!(send(&world, &first), send(&world, &first), at_replica),
        (Ok(()), Ok(()), Ok(()))
    );
    assert_eq!(reason(send(&world, &second).await), DuplicateReport);
    assert_eq!(reason(upload_all(&world, &clients[..1], "r", 1).await.remove(0)), DuplicateReport);

    world.aggregator.restart().await;
    let verdicts = upload_all(&world, &clients[1..], "r", 1).await;
    assert_eq!(
        Vec::from_iter(verdicts.into_iter().filter_map(Result::err).map(|refusal| refusal.reason)),
        [RoundFull; 2]
    );
    assert_eq!(totals(&world, "r").await, (5, 5));
    assert_eq!(send(&world, &first[..1]).await, Ok(()));
}

#[tokio::test]
async fn an_upload_that_ends_after_the_close_is_left_out_and_a_client_cannot_hold_more_than_two() {
    let world = World::with_task(&task(LENGTH, "")).await;
    let clients = world.join_many(4).await;
    upload_all(&world, &clients[..3], "r", 2).await;
    let late = chunks(&world, &clients[3], "r", 9).await;
    let (go, wait) = tokio::sync::watch::channel(false);
    let stalled = || {
        let mut wait = wait.clone();
        let rest = late[1..].to_vec();
        let rest =
            async move { wait.wait_for(|go| *go).await.map(|_| stream::iter(rest)).unwrap() };
        send_stream(&world, stream::iter(late[..1].to_vec()).chain(stream::once(rest).flatten()))
    };
    // The probe below may take a stalled upload's turn for a moment.
    let stalled = async || {
        eventually(async || Some(reason(stalled().await)).filter(|reason| *reason != Overloaded))
            .await
    };
    let close = async {
        let depth = "heli_queue_depth{queue=\"vectors\"}";
        eventually(async || world.aggregator.metric(depth).await.filter(|depth| *depth == 2.0))
            .await;
        eventually(async || (reason(send(&world, &late[..1]).await) == Overloaded).then_some(()))
            .await;
        assert_eq!(totals(&world, "r").await, (3, 6));
        go.send(true).unwrap();
    };
    let (first, second, ()) = tokio::join!(stalled(), stalled(), close);
    assert_eq!([first, second], [RoundClosed; 2]);
}

#[tokio::test]
async fn idle_streams_from_an_address_keep_out_only_its_further_uploads() {
    let world = World::with_task(&task(1, "")).await;
    let idle = join_all((0..64).map(|_| async {
        while reason(send_stream(&world, stream::pending()).await) == Overloaded {}
    }));
    let others = async {
        eventually(async || (reason(send(&world, &[]).await) == Overloaded).then_some(())).await;
        world.join("ann").await;
    };
    tokio::select! {
        _ = idle => panic!("the streams ended first"),
        () = others => {}
    }
}

#[tokio::test]
async fn a_decryptor_releases_one_short_sum_once() {
    let mut world = World::with_task(&task(1 << 24, "")).await;
    world.register_users(0..6).await;
    assert_eq!(reason(world.release("r", 0..2).await), TooFewParticipants);
    assert_eq!(reason(world.release("r", 0..6).await), InvalidRequest);
    let release = world.release("s", 0..3).await.unwrap();
    assert_eq!(
        (release.len(), world.release("s", 0..3).await),
        (4096 * 55 / 8, Ok(release.clone()))
    );
    assert_eq!(reason(world.release("s", 0..4).await), AlreadyReleased);
    assert_ne!(world.release("t", 0..3).await.unwrap(), release);

    world.use_task(TASK).await;
    let client = world.join("ann").await;
    let header = Header { task: world.task().digest(), slot: client.keys.slot, round: name("r") };
    let (_, upload) =
        header.seal_upload(&client.keys.report_key, [vec![0; 55]].into_iter(), &mut thread_rng());
    assert_eq!(reason(send(&world, &[upload]).await), MalformedReport);
}

#[tokio::test]
async fn a_spoiled_sum_abandons_its_round_and_no_other() {
    let world = World::with_task(&task(LENGTH, "")).await;
    let clients = world.join_many(3).await;
    for round in ["liar", "wrong-release", "fine"] {
        upload_all(&world, &clients[..2], round, 7).await;
        upload_all(&world, &clients[2..], round, if round == "liar" { 1 << 40 } else { 7 }).await;
    }
    let request = heli_api::ReleaseRequest::verify(
        world.release_request("wrong-release", 0..3).await,
        &world.config.population,
    )
    .unwrap();
    let round = world.task().of_kind::<heli_task::LatticePlan>().unwrap().round(&request.round);
    let nothing = round.release(Secret::derive(round.id(), []), &[0; 32]);
    let lie: ReleaseResponse =
        request.answer_for_vector(&nothing, &world.decryptor.signing_key().await);
    sqlx::query(
        "INSERT INTO releases SELECT $1, 'wrong-release', id, $2, 3, $3, 0 FROM populations",
    )
    .bind(world.task().digest().0)
    .bind(request.set.digest().0)
    .bind(lie.encode_to_vec())
    .execute(&world.decryptor.database().await)
    .await
    .unwrap();
    for round in ["liar", "wrong-release"] {
        let status = world.freeze_until_error(round).await;
        assert!(
            status.state() == RoundState::Abandoned && status.last_error.contains("spoiled"),
            "{status:?}"
        );
    }
    assert_eq!(totals(&world, "fine").await, (3, 21));
}

#[tokio::test]
async fn a_saved_upload_outlasts_an_outage_and_a_client_enrolled_after_a_restore_counts() {
    let mut world = World::with_task(&task(10, "")).await;
    let ann = device(&world, "ann").await;
    let backup = world.aggregator.backup();
    world.aggregator.lose_mark();
    world.aggregator.restore(&backup).await;
    world.aggregator.recover("").await;
    let not_before = heli_task::Time(world.now() + 100);
    world
        .use_task(&format!(
            "not_before = '{not_before}'\n{}",
            task(10, "").replace("model", "later")
        ))
        .await;
    world.advance_clock(100);
    assert!(matches!(
        ann.submit_vector("model", "r", Vector::new([1; 10])).await,
        Err(Error::Refused { .. })
    ));

    let clients = join_all(["bob", "cy", "di"].map(|subject| device(&world, subject))).await;
    world.aggregator.stop().await;
    for client in &clients {
        assert!(matches!(
            client.submit_vector("later", "r", Vector::new([1; 10])).await,
            Err(Error::Deferred { .. })
        ));
    }
    world.aggregator.start().await.unwrap();
    assert_eq!(clients[0].flush().await.unwrap(), 0);
    clients[1].submit_vector("later", "r", Vector::new([500; 10])).await.unwrap();
    clients[2].submit_vector("later", "next", Vector::new([500; 10])).await.unwrap();
    assert_eq!(totals(&world, "r").await, (3, 3));

    world.admin.profile.aggregator.results_token = world.admin.profile.aggregator.token.clone();
    let request = heli_api::proto::GetVectorTotalsRequest {
        population: "app".into(),
        task: "later".into(),
        round: "r".into(),
        page: 0,
    };
    let answer = world.admin.vector_service().unwrap().get_vector_totals(request).await;
    assert_eq!(refusal(world.admin.answer(heli_api::Role::Aggregator, answer)).reason, Forbidden);
}

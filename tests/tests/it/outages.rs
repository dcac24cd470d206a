//! A database that goes silent, read-only or short of connections, and one behind PgBouncer.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use futures::future::join_all;
use heli_local::Process;
use sqlx::{Executor, PgPool};

use crate::harness::{OwnDatabase, Service, World, eventually};

const END_SESSIONS: &str =
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'service'";

/// Waits until readiness and the metric both name a problem.
async fn await_problem(service: &Service, label: &str, words: &str) {
    eventually(async || {
        let (status, page) = service.page("/readyz").await;
        let gauge = service.metric(&format!("heli_database_problem{{cause=\"{label}\"}}")).await;
        (status == 503 && page.contains(words) && gauge == Some(1.0)).then_some(())
    })
    .await;
}

async fn await_ready(service: &Service) {
    eventually(async || (service.page("/readyz").await.0 == 200).then_some(())).await;
}

#[tokio::test]
async fn connections_that_go_silent_are_replaced_and_their_locks_freed() {
    let mut world = World::new().await;
    let own = OwnDatabase::of(&mut world.aggregator).await;
    let clients = world.join_many(3).await;
    world.submit(&clients[0], "r", 1).await.unwrap();

    // Every connection of the pool waits for a lock, and is then cut off without a word.
    let direct =
        PgPool::connect(&own.postgres.url().replace("/postgres?", "/service?")).await.unwrap();
    let mut blocker = direct.begin().await.unwrap();
    blocker.execute("LOCK TABLE partial_sums").await.unwrap();
    let report = world.submit(&clients[1], "r", 1);
    let lists = async {
        world
            .aggregator
            .await_metric(r#"heli_database_seconds_count{operation="look_up"}"#, 2.0)
            .await;
        join_all((0..25).map(|_| world.admin.rounds(world.task().name()))).await
    };
    let cut_off = async {
        let waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
        eventually(async || (direct.fetch_all(waiting).await.unwrap().len() == 18).then_some(()))
            .await;
        own.proxy.silence();
        blocker.rollback().await.unwrap();
    };
    let (report, _, ()) = tokio::join!(report, lists, cut_off);
    assert!(
        report.unwrap_err().message.contains("cannot use its database"),
        "it must not time out"
    );

    await_ready(&world.aggregator).await;
    world.submit_all(&clients[1..], "r", 1).await;
    assert_eq!(world.totals("r").await, (3, 3));

    // The old sessions must be ended soon after readiness, long before they would time out.
    let ages = "SELECT extract(epoch FROM now() - state_change)::bigint FROM pg_stat_activity
                WHERE state = 'idle in transaction' AND state_change < now() - interval '3 s'";
    eventually(async || {
        let ages: Vec<i64> = sqlx::query_scalar(ages).fetch_all(&direct).await.unwrap();
        assert!(ages.iter().all(|seconds| *seconds < 15), "{ages:?}");
        ages.is_empty().then_some(())
    })
    .await;
}

/// A failover can reset some connections and leave the others silent.
#[tokio::test]
async fn a_stuck_query_is_given_up_when_only_the_monitors_connection_is_reset() {
    let mut world = World::new().await;
    let own = OwnDatabase::of(&mut world.aggregator).await;
    let client = world.join("a").await;

    let direct =
        PgPool::connect(&own.postgres.url().replace("/postgres?", "/service?")).await.unwrap();
    let mut blocker = direct.begin().await.unwrap();
    blocker.execute("LOCK TABLE partial_sums").await.unwrap();
    let reset = async {
        let waiting = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
        eventually(async || direct.fetch_all(waiting).await.unwrap().pop().map(drop)).await;
        own.run(&format!("{END_SESSIONS} AND application_name NOT LIKE 'heli-%'")).await;
    };
    let (report, ()) = tokio::join!(world.submit(&client, "r", 1), reset);
    let message = report.unwrap_err().message;
    assert!(message.contains("cannot use its database"), "{message}");

    blocker.rollback().await.unwrap();
    await_ready(&world.aggregator).await;
    world.submit(&client, "r", 1).await.unwrap();
}

#[tokio::test]
async fn a_database_that_is_read_only_or_short_of_connections_is_named_and_heals() {
    let mut world = World::new().await;
    let own = OwnDatabase::of(&mut world.aggregator).await;
    let clients = world.join_many(3).await;
    for (client, (harm, remedy, label, words)) in clients.iter().zip([
        (
            "SET default_transaction_read_only = on",
            "RESET default_transaction_read_only",
            "read_only",
            "read-only",
        ),
        (
            "CONNECTION LIMIT 0",
            "CONNECTION LIMIT -1",
            "too_many_connections",
            "too many connections",
        ),
        ("NOLOGIN", "LOGIN", "unreachable", "refuses this server"),
    ]) {
        own.run(&format!("ALTER ROLE service {harm}")).await;
        own.run(END_SESSIONS).await;
        await_problem(&world.aggregator, label, words).await;
        assert!(world.submit(client, "r", 1).await.unwrap_err().is_transient());
        own.run(&format!("ALTER ROLE service {remedy}")).await;
        await_ready(&world.aggregator).await;
        world.submit(client, "r", 1).await.unwrap();
    }
    assert_eq!(world.totals("r").await, (3, 3));
}

#[tokio::test]
async fn a_replica_whose_login_was_changed_serves_through_its_open_connections() {
    let mut world = World::new().await;
    let own = OwnDatabase::of(&mut world.aggregator).await;
    world.join_many(3).await;
    own.run("ALTER ROLE service NOLOGIN").await;
    world.aggregator.await_metric(r#"heli_database_problem{cause="unreachable"}"#, 1.0).await;
    await_ready(&world.aggregator).await;
}

#[tokio::test]
async fn a_round_runs_behind_pgbouncer_with_its_defaults() {
    let mut world = World::new().await;
    let own = OwnDatabase::of(&mut world.aggregator).await;
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let config = format!(
        "[databases]\nservice = host=127.0.0.1 port={}\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_file = users\n",
        own.postgres.address().port()
    );
    fs::write(folder.path().join("pgbouncer.ini"), config).unwrap();
    fs::write(folder.path().join("users"), "\"service\" \"secret\"\n").unwrap();
    let mut command = Process::command("pgbouncer");
    command.args(["--quiet", "pgbouncer.ini"]).current_dir(folder.path());
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    // It refuses to run as root.
    if std::os::unix::fs::MetadataExt::uid(&folder.path().metadata().unwrap()) == 0 {
        command.uid(65534);
    }
    let _pgbouncer = Process::spawn(&mut command).unwrap();
    eventually(async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()).await;

    world
        .aggregator
        .set("database_url", format!("postgres://service:secret@127.0.0.1:{port}/service"));
    world.aggregator.restart().await;
    world.submit_all(&world.join_many(30).await, "r", 1).await;
    assert_eq!(world.totals("r").await, (30, 30));
    await_ready(&world.aggregator).await;
    // PgBouncer stops only once its clients have left.
    world.aggregator.stop().await;
}

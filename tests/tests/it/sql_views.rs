//! The SQL views, as a population's own database user sees them.

use heli_admin::{Admin, sql_role};
use heli_local::random_token;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::harness::{DAILY, Meters, START, World, eventually, name};

/// Makes a user as the docs say, and logs in as that user.
async fn reader(world: &World, admin: &Admin) -> PgConnection {
    // Users belong to the whole server, which other tests share.
    let user = name(&format!("reader-{}", &random_token()[..12]));
    let script = sql_role(&admin.descriptor().await.unwrap(), &user).unwrap();
    let script = format!("{script} ALTER ROLE \"{user}\" PASSWORD 'secret'");
    sqlx::raw_sql(AssertSqlSafe(script)).execute(&world.aggregator.database().await).await.unwrap();
    let options: PgConnectOptions = world.aggregator.setting("database_url").parse().unwrap();
    PgConnection::connect_with(&options.username(user.as_str()).password("secret")).await.unwrap()
}

async fn texts(db: &mut PgConnection, query: &str) -> sqlx::Result<Vec<String>> {
    sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(db).await
}

async fn some_texts(db: &mut PgConnection, query: &str) -> Vec<String> {
    eventually(async || Some(texts(db, query).await.unwrap()).filter(|rows| !rows.is_empty())).await
}

#[tokio::test]
async fn a_reader_sees_its_own_results_and_nothing_else() {
    let world = World::new().await;
    let (other, _) = world.neighbour("other").await;
    let clients = world.join_many(4).await;
    world.submit_all(&clients[..3], "r", 7).await;
    world.close("r").await.unwrap();

    let own = &mut reader(&world, &world.admin).await;
    let figures = "SELECT concat_ws(' ', round, field, value) FROM heli_figures WHERE metric = 'score' ORDER BY position";
    let figures = some_texts(own, figures).await;
    assert!(
        figures.contains(&"r sum 21".into()) && figures.contains(&"r mean 7.0".into()),
        "{figures:?}"
    );
    let rounds = "SELECT concat_ws(' ', population, task, round, state, participants, dropouts) FROM heli_rounds";
    assert_eq!(texts(own, rounds).await.unwrap(), ["app survey r published 3 1"]);

    let stranger = &mut reader(&world, &other).await;
    // The read-only setting is a courtesy that a user can switch off. The guard is the lack of any grant.
    sqlx::raw_sql("SET default_transaction_read_only = off").execute(&mut *stranger).await.unwrap();
    assert_eq!(texts(stranger, "SELECT population FROM heli_tasks").await.unwrap(), ["other"]);
    for view in ["heli_rounds", "heli_figures"] {
        assert!(texts(stranger, &format!("SELECT round FROM {view}")).await.unwrap().is_empty());
        // If the condition were tried on a hidden row, its error would show that row's value.
        let probe = format!("SELECT round FROM {view} WHERE (round || participants)::int = 1");
        assert!(texts(stranger, &probe).await.unwrap().is_empty());
    }

    // A plan's counts of rows must not tell a right guess at a hidden figure from a wrong one.
    sqlx::raw_sql("SET enable_nestloop = off").execute(&mut *stranger).await.unwrap();
    let mut plans = Vec::new();
    for guess in ["score", "wrong"] {
        let explain = format!(
            "EXPLAIN (ANALYZE, TIMING OFF, SUMMARY OFF) SELECT * FROM heli_figures WHERE metric = '{guess}'"
        );
        let plan = texts(stranger, &explain).await.unwrap();
        let tested_at = plan.iter().position(|line| line.contains(guess)).unwrap();
        assert!(plan[tested_at - 1].starts_with("Subquery Scan"), "{plan:#?}");
        plans.push(plan[0].clone());
    }
    assert_eq!(plans[0], plans[1]);

    let relations = "SELECT relname::text FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'v', 'S')";
    let relations = texts(stranger, relations).await.unwrap();
    assert!(relations.contains(&"reports".into()) && relations.contains(&"tokens".into()));
    let mut attacks = Vec::new();
    for relation in relations {
        attacks.push(format!("DELETE FROM {relation}"));
        if !relation.starts_with("heli_") {
            attacks.push(format!("SELECT * FROM {relation}"));
        }
    }
    let owners_role = format!("heli_{}", hex::encode(&world.config.population.id().0[..12]));
    attacks.push(format!("SET ROLE {owners_role}"));
    attacks.push(format!("GRANT {owners_role} TO CURRENT_USER"));
    attacks.extend(
        [
            "SELECT roster_size(1, NULL)",
            "CREATE TABLE planted ()",
            "CREATE TEMPORARY TABLE planted ()",
            "SELECT lo_create(0)",
            "SELECT pg_advisory_lock(104, 0)",
            "SELECT pg_try_advisory_lock_shared(1)",
            "SELECT pg_read_file('PG_VERSION')",
        ]
        .map(String::from),
    );
    for attack in attacks {
        let error = sqlx::raw_sql(AssertSqlSafe(attack.clone()))
            .execute(&mut *stranger)
            .await
            .expect_err(&attack);
        let code = error.as_database_error().and_then(|error| error.code()).unwrap();
        // The second is that of a view that no one can change.
        assert!(["42501", "55000"].contains(&&*code), "{attack}: {error}");
    }
    assert!(
        texts(stranger, "SELECT tablename::text FROM pg_stats WHERE schemaname = 'public'")
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test]
async fn a_scheduled_round_has_its_day_and_the_intervals_of_its_result() {
    let world = World::open(DAILY).await;
    let metric = world.admin.live_tasks().await.unwrap()[0]
        .metrics()
        .unwrap()
        .columns()
        .next()
        .unwrap()
        .name
        .clone();
    world.answer_all(&world.phones(5), &heli_task::Values::new().set(&metric, true)).await;
    let result = world.end_day().await;
    let row = result
        .rows(str::to_owned)
        .map(|row| serde_json::to_value(row).unwrap())
        .find(|row| row["metric"] == *metric);
    let row = row.unwrap();

    let db = &mut reader(&world, &world.admin).await;
    let query = "SELECT json_build_array(extract(epoch FROM starts_at)::bigint, field, value, low, high)::text FROM heli_figures ORDER BY position";
    let found: serde_json::Value = serde_json::from_str(&some_texts(db, query).await[0]).unwrap();
    assert_eq!((&found[0], &found[1]), (&result.starts_at.unwrap().0.into(), &row["field"]));
    for (place, column) in [(2, "value"), (3, "low"), (4, "high")] {
        let difference = found[place].as_f64().unwrap() - row[column].as_f64().unwrap();
        assert!(difference.abs() < 1e-9, "{found} {row}");
    }
}

#[tokio::test]
async fn a_reader_sees_the_series_of_its_own_streams() {
    let first = START / 3600 / 4 * 4 - 8;
    let meters = Meters::five("tick = '1h'", first..=first + 7).await;
    for window in [first / 4, first / 4 + 1] {
        meters.by_region(window..=window).await;
    }
    let world = &meters.world;
    let own = &mut reader(world, &world.admin).await;
    let totals = "SELECT concat_ws(' ', series, ends_at - starts_at, participants, sum, left(withheld, 5))
        FROM heli_stream_totals WHERE starts_at = (SELECT min(starts_at) + '4h' FROM heli_stream_totals) ORDER BY series";
    assert_eq!(
        some_texts(own, totals).await,
        ["region=north 04:00:00 5 28", "region=south 04:00:00 5 fewer"]
    );

    let (other, _) = world.neighbour("other").await;
    let probe = "SELECT series FROM heli_stream_totals WHERE (series || sum)::int = 1";
    assert!(texts(&mut reader(world, &other).await, probe).await.unwrap().is_empty());
}

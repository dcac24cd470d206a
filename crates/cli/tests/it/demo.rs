use serde_json::json;

use crate::{Desk, stdout};

#[test]
fn the_built_in_example_is_near_the_plain_totals_despite_dropouts_and_cheaters() {
    let rows: Vec<Vec<_>> = include_str!("../../demo/app-health.csv")
        .lines()
        .skip(1)
        .map(|row| row.split(',').collect())
        .collect();
    let sum =
        |column: usize| rows.iter().map(|row| row[column].parse::<u64>().unwrap()).sum::<u64>();

    let desk = Desk::new();
    let result = desk.json("demo --json");
    assert_eq!((&result["participants"], &result["dropouts"]), (&json!(rows.len()), &json!(105)));
    let linux = rows.iter().filter(|row| row[5] == "linux").count() as u64;
    for (metric, field, plain) in [
        ("crashed", "count", sum(0)),
        ("features", "counts/search", sum(1)),
        ("features", "counts/dark_mode", sum(4)),
        ("os", "counts/linux", linux),
        ("startup_ms", "sum", sum(6)),
    ] {
        let at = |path: &str| result["metrics"][metric].pointer(path).unwrap().as_f64().unwrap();
        let stddev = at(&format!("/noise_stddev/{field}"));
        // Noise goes this far less than once in ten million runs.
        assert!(
            (at(&format!("/{field}")) - plain as f64).abs() < 10.0 * stddev,
            "{metric} {field}"
        );
    }
    assert_eq!(
        result["metrics"]["crashed"]["noise_stddev"]["count"].as_f64().unwrap().floor(),
        19.0
    );
    assert_eq!(desk.path().join("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn a_result_is_a_table_with_bars() {
    assert_eq!(
        Desk::new().succeeds("demo --task task.toml --input rows.csv --dropouts 1 --cheaters 1"),
        "poll, round demo: 4 participants, 2 dropouts\n\n\
         metric        value  share\n\
         yes               3  75.0%  ██████████████████████▌\n\
         age     sum     140\n        \
                 mean  35.00\n"
    );
}

#[test]
fn bad_input_is_named_before_anything_starts() {
    let desk = Desk::new();
    desk.write("bad.csv", "yes,age\n1,20\n0,17\n");
    desk.write("few.csv", "yes,age\n1,20\n");
    desk.write("bad.toml", "name = 'poll'\nshedule = 'manual'");
    desk.fails(
        "demo --task task.toml --input bad.csv",
        "line 3: column \"age\" must be a number from 18 to 99",
    );
    desk.fails("demo --task task.toml --input few.csv", "needs 3");
    desk.fails("demo --task task.toml --input missing.csv", "cannot read missing.csv");
    desk.fails("task check bad.toml", "unknown field `shedule`");
    desk.fails("task list", "there is no config at cluster/heli.toml");
}

#[tokio::test]
async fn it_uses_a_given_server_and_leaves_no_database_there() {
    let desk = Desk::new();
    let postgres = heli_local::Postgres::start(&desk.path().join("given")).await.unwrap();
    let mut demo = desk.heli("demo --task task.toml --input rows.csv");
    assert!(
        stdout(demo.env("DATABASE_URL", postgres.url()).output().unwrap())
            .contains("4 participants")
    );

    let pool = sqlx::PgPool::connect(&postgres.url()).await.unwrap();
    let left =
        sqlx::query("SELECT FROM pg_database WHERE datname LIKE 'heli%'").fetch_all(&pool).await;
    assert!(left.unwrap().is_empty());
    drop(postgres);
    assert!(
        String::from_utf8_lossy(&demo.output().unwrap().stderr)
            .contains("cannot connect to PostgreSQL")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn it_leaves_nothing_running_however_it_ends() {
    use nix::sys::signal::Signal;
    for ending in [Signal::SIGINT, Signal::SIGKILL] {
        let desk = Desk::new();
        let mut demo = desk.heli("demo --dropouts 60000 --task task.toml --input rows.csv");
        desk.write("task.toml", &crate::TASK.replace("0.5", "1"));
        let mut demo = demo.stderr(std::process::Stdio::null()).spawn().unwrap();
        let folders = || desk.path().join("tmp").read_dir().unwrap().flatten();
        crate::wait_until(|| folders().any(|folder| folder.path().join("heli.toml").exists()));
        assert!(desk.running() > 3);

        crate::signal(&demo, ending);
        assert!(!demo.wait().unwrap().success());
        crate::wait_until(|| desk.running() == 0);
        assert_eq!(folders().count(), usize::from(ending == Signal::SIGKILL));
    }
}

#[test]
fn a_vector_with_a_norm_is_summed_without_its_cheaters() {
    let desk = Desk::new();
    let task = "name = 'model'\nschedule = 'manual'\nmax_clients = 10\nvector = { length = 2, norm = 5 }\n\
                privacy = { min_participants = 2, max_dropout = 0.9, exact = true }";
    desk.write("model.toml", task);
    let mut npy = b"\x93NUMPY\x01\x00\x76\x00".to_vec();
    npy.extend(
        format!("{:<117}\n", "{'descr': '<f8', 'fortran_order': False, 'shape': (2, 2), }").bytes(),
    );
    npy.extend([1.0, 2.0, 30.0, 40.0].into_iter().flat_map(f64::to_le_bytes));
    std::fs::write(desk.path().join("rows.npy"), npy).unwrap();

    let result = desk.json("demo --task model.toml --input rows.npy --cheaters 4 --json");
    assert_eq!([&result["participants"], &result["dropouts"]], [2, 4]);
    let mean = [0, 1].map(|index| result["vector"]["mean"][index].as_f64().unwrap());
    assert!((mean[0] - 2.0).hypot(mean[1] - 3.0) < 1e-5, "{mean:?}");

    let noisy =
        task.replace("max_dropout = 0.9, exact = true", "epsilon = 1, delta = 1e-6, rounds = 4");
    desk.write("noisy.toml", &noisy);
    let preview = desk.succeeds("task check noisy.toml --clients 10");
    assert!(preview.contains("noise_stddev of 12.8") && preview.contains("3.62"), "{preview}");
}

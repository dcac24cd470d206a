//! Made-up results of past days, to show the console and the SQL views with.
//!
//! No server closes a round of the past, so these are written straight into the aggregator's database.

use std::iter;
use std::time::UNIX_EPOCH;

use heli_admin::Admin;
use heli_task::{DAY, Definition, MetricsPlan, Values};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use sqlx::{Connection, PgConnection};

const TASKS: [&str; 2] = [include_str!("health.toml"), include_str!("experiment.toml")];
/// Each day's devices are drawn from so many made-up ones, in groups of this size.
const GROUPS: usize = 200;
const GROUP_SIZE: i64 = 50;

/// One made-up round.
struct Day {
    index: u64,
    participants: i64,
    roster: i64,
    totals: Vec<i64>,
}

/// Gives the profile's population two daily tasks, with results for the `days` before today.
///
/// A day that already has a round stays as it is.
pub async fn add_examples(admin: &Admin, database_url: &str, days: u16) -> anyhow::Result<()> {
    let mut db = PgConnection::connect(database_url).await?;
    let mut transaction = db.begin().await?;
    let today = UNIX_EPOCH.elapsed()?.as_secs() / DAY;
    let population = admin.descriptor().await?;
    let rng = &mut StdRng::seed_from_u64(1);
    for file in TASKS {
        let task = population.task(Definition::from_toml(file)?)?;
        admin.create_task(task.definition()).await?;
        let plan = task.definition().metrics()?;
        let releases = [groups(plan, false, rng), groups(plan, true, rng)];
        for day in 0..u64::from(days) {
            let index = today - u64::from(days) + day;
            let progress = day as f64 / f64::from(days);
            let servers = population.decryptor_count() as u32 + 1;
            let day = make_up(plan, &releases, index, progress, servers, rng);
            insert(&mut transaction, &task.digest().0, &day).await?;
        }
    }
    Ok(transaction.commit().await?)
}

/// One device's values. The app's new release crashes less and starts faster.
fn device(has_new_release: bool, rng: &mut StdRng) -> Values {
    let is_treated = rng.gen_bool(0.5);
    Values::new()
        .set("crashed", rng.gen_bool(if has_new_release { 0.03 } else { 0.08 }))
        .set("startup_ms", rng.gen_range(300..if has_new_release { 1100 } else { 1700 }))
        .set("os", ["android", "android", "android", "ios", "ios", "web"][rng.gen_range(0..6)])
        .set("search", rng.gen_bool(0.6))
        .set("sync", rng.gen_bool(0.4))
        .set("dark_mode", rng.gen_bool(if has_new_release { 0.5 } else { 0.15 }))
        .set("arm", if is_treated { "treatment" } else { "control" })
        .set("bought", rng.gen_bool(if is_treated { 0.16 } else { 0.12 }))
}

/// The totals of each group of devices that have one release of the app.
fn groups(plan: &MetricsPlan, has_new_release: bool, rng: &mut StdRng) -> Vec<Vec<i64>> {
    let mut groups = vec![vec![0; plan.circuit().output_count()]; GROUPS];
    for totals in &mut groups {
        for _ in 0..GROUP_SIZE {
            let witness = plan.witness_of_anything(&device(has_new_release, rng));
            let outputs = plan.circuit().outputs_of(witness.wires());
            iter::zip(totals.iter_mut(), outputs.iter())
                .for_each(|(total, output)| *total += output.cast_signed());
        }
    }
    groups
}

/// The app grows as `progress` goes from 0 to 1, is quieter at weekends, and rolls out its new release halfway.
fn make_up(
    plan: &MetricsPlan,
    releases: &[Vec<Vec<i64>>; 2],
    index: u64,
    progress: f64,
    servers: u32,
    rng: &mut StdRng,
) -> Day {
    let roster = 120.0 + 40.0 * progress;
    // Day 0 was a Thursday.
    let is_weekend = [2, 3].contains(&(index % 7));
    let turnout = if is_weekend { 0.65 } else { 0.8 } + rng.gen_range(-0.03..0.03);
    let group_count = (roster * turnout) as i64;
    let updated = ((progress - 0.45) * 5.0).clamp(0.0, 1.0);

    // Twelve uniform numbers add up to nearly a standard normal one.
    let normal = |rng: &mut StdRng| (0..12).map(|_| rng.gen_range(-0.5..0.5)).sum::<f64>();
    let mut totals = Vec::from_iter(
        plan.noise().iter().map(|noise| (noise.stddev(servers) * normal(rng)) as i64),
    );
    for _ in 0..group_count {
        let group = releases[usize::from(rng.gen_bool(updated))].choose(rng).into_iter().flatten();
        iter::zip(&mut totals, group).for_each(|(total, part)| *total += part);
    }
    Day {
        index,
        participants: group_count * GROUP_SIZE,
        roster: roster as i64 * GROUP_SIZE,
        totals,
    }
}

/// Rounds are listed by their ids, so these get negative ones, and come before every real round.
async fn insert(db: &mut PgConnection, task_digest: &[u8], day: &Day) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO rounds (id, task, name, state, ends_at, closes_at, changed_at, is_purged, participants, weight, roster, totals)
         OVERRIDING SYSTEM VALUE
         SELECT $2 - id * 1000000::bigint, id, $2::text, 'published', $3, $3, $3, true, $4, $4, $5, $6 FROM tasks WHERE digest = $1
         ON CONFLICT DO NOTHING",
    )
    .bind(task_digest)
    .bind(day.index.cast_signed())
    .bind(((day.index + 1) * DAY).cast_signed())
    .bind(day.participants)
    .bind(day.roster)
    .bind(&day.totals)
    .execute(db)
    .await?;
    Ok(())
}

//! Real rounds of 100 clients under each vector scheme, in CPU time.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, ensure};
use crypto_bigint::BoxedUint;
use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use futures::{StreamExt, TryStreamExt, stream};
use heli_api::proto::Stage;
use heli_loadtest::family_cpu_time;
use heli_local::{Cluster, Program};
use heli_sdk::{Client, Vector};
use heli_task::Definition;
use nix::time::ClockId;
use rand::RngCore;

use crate::table::{Results, Target};

const CLIENTS: usize = 100;
/// These are timed, one at a time. The others only have to take part.
const TIMED: usize = 5;
/// A total takes 23 bits, and a block has 2,047.
const VALUES_PER_BLOCK: usize = 89;
const KEY_BITS: u32 = 4096;
/// A key, twice the bits of 100!, 128 to hide it, and the bits of 100^66.
const SHARE_BITS: u32 = KEY_BITS + 2 * 525 + 128 + 439;

/// For each client that is timed.
type Times = [Duration; TIMED];

struct Cost {
    clients: Times,
    /// What Joye-Libert's exponentiations take by themselves, measured right after each client.
    bare: Times,
    servers: Duration,
}

pub(crate) fn measure(results: &mut Results) -> anyhow::Result<()> {
    let millis = |time: Duration| time.as_secs_f64() * 1e3;
    let beside = |own: Times, other: Times| {
        Vec::from_iter(own.map(millis).into_iter().zip(other.map(millis)))
    };
    let lattice = run_round("lattice", 10_000, 30)?;
    for scheme in ["masks", "joye-libert"] {
        let cost = run_round(scheme, 10_000, 30)?;
        results.add(
            &format!("{scheme}: client, beside lattice"),
            "ms",
            &beside(cost.clients, lattice.clients),
            Target::None,
        );
        let servers = [(millis(cost.servers), millis(lattice.servers))];
        results.add(&format!("{scheme}: servers, beside lattice"), "ms", &servers, Target::None);
        if scheme == "joye-libert" {
            let turns = beside(cost.clients, cost.bare);
            results.add(
                "joye-libert: client, beside its bare exponentiations",
                "ms",
                &turns,
                Target::Ratio(1.3),
            );
        }
    }
    // With a short vector, whatever grows with the failures stands out more.
    let many = run_round("joye-libert", 500, 30)?;
    let few = run_round("joye-libert", 500, 10)?;
    let turns = beside(many.clients, few.clients);
    results.add(
        "joye-libert, 500 values: client at 30% failures, beside 10%",
        "ms",
        &turns,
        Target::Ratio(1.1),
    );
    Ok(())
}

/// The last `failures` clients do all that comes before the upload.
#[tokio::main]
async fn run_round(scheme: &str, length: usize, failures: usize) -> anyhow::Result<Cost> {
    eprintln!("Running {scheme} with {length} values and {failures} failures");
    let more = match scheme {
        "lattice" => "",
        // With the default number of colluders, a cohort could not lose 30 members.
        _ => "stage_timeout = '1d'\ncolluders = 22",
    };
    let definition = Definition::from_toml(&format!(
        "name = 'v'\nschedule = 'manual'\nmax_clients = {CLIENTS}\ntrust_clients = true\nprivacy = {{ min_participants = 67, max_dropout = 0.33, exact = true }}\n\
         [vector]\nlength = {length}\nbits = 16\nscheme = '{scheme}'\n{more}"
    ))?;
    let folder = tempfile::tempdir()?;
    let mut cluster = Cluster::open(folder.path()).await?;
    let admin = cluster.start_with(&Program::at(env!("CARGO_BIN_EXE_heli-loadtest")), None).await?;
    admin.create_task(&definition).await?;
    let issuer = admin.profile.trial_issuer.as_ref().context("the cluster has no issuer")?;
    let first =
        Client::open(&admin.client_config(vec![definition.clone()]).await?.to_json(), "").await?;
    let register = async |number: usize| {
        let client = first.other_device(folder.path().join(format!("client-{number}")));
        client
            .register(|audience| {
                ready(Ok::<_, Infallible>(issuer.credential(&number.to_string(), &audience)))
            })
            .await?;
        anyhow::Ok(client)
    };
    let clients: Vec<_> = stream::iter(0..CLIENTS).map(register).buffered(32).try_collect().await?;

    let task = definition.name();
    let round = &"r".parse()?;
    let has_stages = definition.plan::<heli_task::CohortPlan>().is_ok();
    let answer = async |number: usize, stage| {
        let vector = Vector::new(vec![number as u32; length]);
        if has_stages {
            clients[number]
                .advance("v", Some("r"), (stage == Stage::Upload).then_some(vector))
                .await
                .map(drop)
        } else {
            clients[number].submit_vector("v", "r", vector).await.map(drop)
        }
    };
    let before = servers_time(&cluster)?;
    let stayers = CLIENTS - failures;
    let mut times = Times::default();
    let mut bare = Times::default();
    let mut next = Some(if has_stages { Stage::Gather } else { Stage::Upload });
    while let Some(stage) = next {
        for number in 0..TIMED {
            let start = own_time()?;
            answer(number, stage).await?;
            times[number] += own_time()? - start;
            if scheme == "joye-libert" && matches!(stage, Stage::Upload | Stage::Reveal) {
                let bits = if stage == Stage::Upload { KEY_BITS } else { SHARE_BITS };
                bare[number] += exponentiations(length.div_ceil(VALUES_PER_BLOCK), bits)?;
            }
        }
        let others = stream::iter(TIMED..if stage.is_before_upload() { CLIENTS } else { stayers });
        let at_once = if has_stages { 4 } else { 32 };
        others
            .map(|number| answer(number, stage))
            .buffer_unordered(at_once)
            .try_collect::<()>()
            .await?;
        next = if has_stages { admin.end_stage(task, round, stage).await? } else { None };
    }
    admin.close_round(task, round).await?;
    admin.await_published(task, round, |_| {}).await?;
    let sum = admin.result(task, Some(round)).await?.vector.and_then(|vector| vector.sum);
    ensure!(sum == Some(vec![(0..stayers as u64).sum(); length]), "the sum is wrong");
    let servers = servers_time(&cluster)? - before;
    cluster.destroy().await?;
    Ok(Cost { clients: times, bare, servers })
}

fn exponentiations(count: usize, exponent_bits: u32) -> anyhow::Result<Duration> {
    let random_odd = |bits: u32| {
        let mut bytes = vec![0; bits.div_ceil(8) as usize];
        rand::thread_rng().fill_bytes(&mut bytes);
        bytes[0] |= 1;
        BoxedUint::from_le_slice_vartime(&bytes)
    };
    let modulus = BoxedMontyParams::new_vartime(
        random_odd(4096).into_odd().into_option().context("it is even")?,
    );
    let base = BoxedMontyForm::new(random_odd(4096), &modulus);
    let exponent = random_odd(exponent_bits);
    let start = own_time()?;
    (0..count)
        .for_each(|_| drop(black_box(black_box(&base).pow_bounded_exp(&exponent, exponent_bits))));
    Ok(own_time()? - start)
}

fn own_time() -> nix::Result<Duration> {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from)
}

fn servers_time(cluster: &Cluster) -> anyhow::Result<Duration> {
    let services = cluster.services().iter().map(|(replica, _)| &replica.process);
    services
        .chain(cluster.postgres())
        .map(|process| family_cpu_time(process).context("this needs Linux"))
        .sum()
}

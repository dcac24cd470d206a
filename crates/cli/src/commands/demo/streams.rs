//! The demo of a task with a `[stream]`: it sends every reading, and queries every window that has one.

use std::path::Path;

use anyhow::{Context, Error, ensure};
use heli_admin::TrialIssuer;
use heli_api::{ClientConfig, Reason};
use heli_local::{Cluster, MaliciousClient, MaliciousMeter, Program, StreamForgery};
use heli_task::{Definition, StreamPlan, Values, Windows};

use super::meter::Meter;
use super::{Demo, on_throwaway_cluster};
use crate::fleet::{Fleet, Owner};
use crate::settings::trial_issuer;
use heli_input::read_streams;

impl Demo {
    pub(super) async fn run_streams(&self, task: &Definition, input: &Path) -> anyhow::Result<()> {
        let Self { dropouts: None, cheaters, round: None, decryptors: 1, transcript: None, .. } =
            self
        else {
            anyhow::bail!(
                "a task with a [stream] takes none of --dropouts, --round, --decryptors and --transcript"
            );
        };
        self.format.check_streams()?;
        let timeless = task.without_clock()?;
        let plan: &StreamPlan = timeless.plan()?;
        if plan.times(0) != task.plan::<StreamPlan>()?.times(0) {
            eprintln!("The demo does not wait for the task's clock: the file numbers the ticks.");
        }
        let task = &timeless;
        let cheaters = cheaters.unwrap_or(0);
        ensure!(
            cheaters == 0 || plan.function.has_proofs(),
            "--cheaters needs a task without `trust_clients`, since only that checks its readings"
        );
        let selection = self.question.clone().or_every_group(plan).selection(plan)?;
        plan.select(&selection.filter, &selection.group_by)
            .map_err(Error::msg)
            .context("the query cannot be used")?;

        let streamers = read_streams(input, plan, &self.reading)?;
        let clients = streamers.len() as u64 + u64::from(cheaters);
        let most = plan.max_streams;
        ensure!(
            clients <= most,
            "the input has {clients} clients, and the task takes {most} streams"
        );
        let windows = || {
            streamers
                .values()
                .flat_map(|streamer| streamer.readings.ticks())
                .map(|tick| tick / plan.window)
        };
        let windows = plan.windows(windows().min().unwrap_or(0), windows().max().unwrap_or(0));
        let windows = windows.map_err(Error::msg).context("the input's ticks are too far apart")?;

        let play = async |cluster: &mut Cluster| {
            let admin = cluster.start_with(&Program::current()?, Some(1)).await?;
            admin.create_task(task).await?;
            let config = admin.client_config(vec![task.clone()]).await?;
            let issuer = trial_issuer(&admin.profile)?;
            let fleet = Fleet::new(&config, Some(issuer), None).await?;
            let mut meter = Meter::start(cluster);
            fleet
                .register(streamers.keys().map(|name| Owner::named(name)), streamers.len())
                .await?;
            meter.lap("registration, once");
            let first_profile = streamers.values().flat_map(|streamer| &streamer.profiles).next();
            cheat(&config, issuer, cheaters, first_profile.context("the input is empty")?, windows)
                .await?;
            eprintln!("{}\n", fleet.stream(task.name(), streamers, Some(plan.window)).await?);
            meter.lap("keys and readings");
            let result = admin.query(task, windows.indices(), &selection).await?;
            meter.lap("queries");
            Ok((result, meter.table()))
        };
        on_throwaway_cluster(play, |result| self.format.show_streams(result)).await
    }
}

/// Has `count` further meters send forgeries in each of `windows`, and says which slots they have.
async fn cheat(
    config: &ClientConfig,
    issuer: &TrialIssuer,
    count: u8,
    values: &Values,
    windows: Windows,
) -> anyhow::Result<()> {
    let task = &config.tasks[0];
    let plan: &StreamPlan = task.definition().plan()?;
    let mut slots = Vec::new();
    for (number, forgery) in (0..count).zip(StreamForgery::ALL.into_iter().cycle()) {
        let client = MaliciousClient::join(config, issuer, &format!("cheater-{number}")).await?;
        slots.push(client.keys.slot.to_string());
        let meter = MaliciousMeter::start(
            client,
            config,
            task,
            (values, windows.ticks().start),
            Some(forgery),
        )
        .await?;
        for start in windows.indices().map(|window| window * plan.window) {
            // The aggregator refuses a false proof at once, and finds the other forgeries in a query.
            match meter.send(start..start + plan.window, plan.max).await {
                Err(refusal) if refusal.reason != Reason::InvalidProof => {
                    return Err(refusal.into());
                }
                _ => {}
            }
        }
    }
    if count > 0 {
        eprintln!("The cheaters have the slots {}.", slots.join(", "));
    }
    Ok(())
}

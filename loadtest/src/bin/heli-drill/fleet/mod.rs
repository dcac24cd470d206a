//! A month of an app with no login, on the real services and the SDK's real core, in simulated time.
//!
//! The app ships with columns and no task. Its devices come and go, lose their connections, and have
//! wrong clocks. One task is added a third of the way through, and another changed at two thirds.

mod checks;
mod install;
mod servers;
mod tasks;

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use heli_admin::NewPopulation;
use heli_api::proto::{RoundState, Scope};
use heli_api::{ClientConfig, Role};
use heli_task::{Budget, Cost, DAY, Definition, Floor, Name, Span};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tonic::transport::Channel;

use self::checks::{Published, Tally};
use self::install::{Install, TaskNames};
use self::servers::Servers;
use crate::rig::Rig;

/// The seconds after midnight at which apps are used. The first is just after yesterday's round has closed.
const TIMES_OF_DAY: [u64; 4] = [3900, 8 * 3600, 15 * 3600, DAY - 300];
/// The days after the last in which devices only send what they have, until every late part has closed.
const DRAINING_DAYS: u64 = 4;
/// The chance, on each day, that an install is deleted and another user installs the app.
const CHURN: f64 = 0.01;
/// The chance, on each day, that a user installs the app anew.
const REINSTALLS: f64 = 0.003;
const MAX_SILENCE: Span = Span(14 * DAY);
const DEVICES_AT_ONCE: usize = 200;
const CONNECTIONS: usize = 4;
/// With fewer intervals than this, chance alone could take their coverage below the target.
const ENOUGH_INTERVALS: usize = 500;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many installs the app has at any time
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(400..=200_000))]
    installs: u32,
    /// How many days to simulate
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(3..=90))]
    days: u64,
    /// Decides what the devices do. The servers' noise is always fresh
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// A task, or a version of one, with the day on which its owner creates it.
struct Planned {
    day: u64,
    task: Definition,
    twin: Definition,
}

struct Fleet {
    servers: Servers,
    config: Arc<ClientConfig>,
    channels: Vec<Channel>,
    names: TaskNames,
    rng: ChaCha8Rng,
    installs: Vec<Install>,
    /// The installs that have been deleted.
    gone: Vec<Install>,
}

pub(crate) async fn run(options: Options) -> anyhow::Result<()> {
    let rig = Rig::new()?;
    let first_day = UNIX_EPOCH.elapsed()?.as_secs() / DAY;
    let days = first_day..first_day + options.days;
    // It is the default of 100 for the usual fleet.
    let min_participants = options.installs / 200;
    let mut plan = Vec::new();
    for (thirds, file) in
        [tasks::health(1), tasks::USAGE.into(), tasks::health(2)].iter().enumerate()
    {
        let [task, twin] = tasks::with_twin(file, min_participants)?;
        plan.push(Planned { day: first_day + thirds as u64 * options.days / 3, task, twin });
    }

    let servers = Servers::start(&rig, first_day * DAY).await?;
    let mut fleet = Fleet::new(servers, &options, min_participants, &plan).await?;
    for day in days.start..days.end + DRAINING_DAYS {
        fleet.servers.time.set(day * DAY + TIMES_OF_DAY[0]);
        fleet.await_closed_rounds().await?;
        for planned in plan.iter().filter(|planned| planned.day == day) {
            fleet.servers.admin.create_task(&planned.task).await?;
        }
        fleet.run_day(day, days.contains(&day)).await?;
        eprintln!("Day {} is over.", day - first_day + 1);
    }

    let published = fleet.results(&plan, days.end).await?;
    let rosters = [
        fleet.servers.roster(Role::Aggregator).await?,
        fleet.servers.roster(Role::Decryptor).await?,
    ];
    fleet.servers.stop().await;
    fleet.installs.append(&mut fleet.gone);
    report(&fleet.installs, &published, Cost::of(plan[0].task.policy()), rosters)
}

impl Fleet {
    /// Creates an open population, and ships the app.
    async fn new(
        mut servers: Servers,
        options: &Options,
        min_participants: u32,
        plan: &[Planned],
    ) -> anyhow::Result<Self> {
        let admin = &mut servers.admin;
        let name: Name = "app".parse()?;
        let mut new = NewPopulation::open(&name, Floor { min_participants, ..Floor::DEFAULT });
        new.max_silence = Some(MAX_SILENCE);
        let population = admin.create_population(&name, new, |_| {}).await?;
        admin.profile.aggregator.results_token =
            Some(admin.create_token(&name, Scope::Results).await?.secret);
        admin.profile.population = Some(name);
        let config = admin
            .config_for_app(Vec::new(), tasks::COLUMNS.map(String::from).into(), Vec::new(), false)
            .await?;

        let mut names = HashMap::new();
        for Planned { task, .. } in plan {
            names.insert(population.task(task.clone())?.digest(), task.name().to_string());
        }
        let mut fleet = Self {
            servers,
            channels: (0..CONNECTIONS)
                .map(|_| config.aggregator.channel())
                .collect::<Result<_, _>>()?,
            config: Arc::new(config),
            names: Arc::new(names),
            rng: ChaCha8Rng::seed_from_u64(options.seed),
            installs: Vec::new(),
            gone: Vec::new(),
        };
        fleet.installs = (0..options.installs).map(|_| fleet.install()).collect();
        Ok(fleet)
    }

    fn install(&mut self) -> Install {
        let channel = self.channels[self.rng.gen_range(0..CONNECTIONS)].clone();
        Install::new(
            self.config.clone(),
            channel,
            self.servers.time.clone(),
            self.names.clone(),
            self.rng.r#gen(),
        )
    }

    async fn run_day(&mut self, day: u64, is_answering: bool) -> anyhow::Result<()> {
        let mut planned = Vec::new();
        for mut install in mem::take(&mut self.installs) {
            // To the servers, a user who reinstalls is one device that leaves and another that comes.
            if self.rng.gen_bool(CHURN + REINSTALLS) {
                let newcomer = self.install();
                self.gone.push(mem::replace(&mut install, newcomer));
            }
            planned.push((install.plan_day(day * DAY, TIMES_OF_DAY.len()), install));
        }
        for (part, time_of_day) in TIMES_OF_DAY.into_iter().enumerate() {
            let now = day * DAY + time_of_day;
            self.servers.time.set(now);
            let (used, idle): (Vec<_>, Vec<_>) =
                planned.into_iter().partition(|(parts, _)| parts.contains(&part));
            let runs = used.into_iter().map(|(parts, mut install)| {
                tokio::spawn(async move {
                    install.run(now, is_answering).await.map(|()| (parts, install))
                })
            });
            planned =
                stream::iter(runs).buffered(DEVICES_AT_ONCE).map(|run| run?).try_collect().await?;
            planned.extend(idle);
        }
        self.installs = planned.into_iter().map(|(_, install)| install).collect();
        Ok(())
    }

    /// Waits until the aggregator has finished, by itself, every round whose time is up.
    async fn await_closed_rounds(&self) -> anyhow::Result<()> {
        let Servers { admin, time, .. } = &self.servers;
        let wait = async {
            for task in admin.live_tasks().await? {
                let is_closing = |round: &heli_api::proto::Round| match round.state() {
                    RoundState::Open => round.closes_at <= time.now(),
                    state => matches!(state, RoundState::Frozen | RoundState::Released),
                };
                while admin.rounds(task.name()).await?.iter().any(is_closing) {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
            Ok(())
        };
        tokio::time::timeout(Duration::from_secs(120), wait)
            .await
            .context("a round did not close")?
    }

    /// The result of every round of every task before the day `end`. It fails if one has none.
    async fn results<'a>(
        &self,
        plan: &'a [Planned],
        end: u64,
    ) -> anyhow::Result<Vec<Published<'a>>> {
        let mut published = Vec::new();
        for first in plan.iter().filter(|planned| planned.task.version() == 1) {
            let name = first.task.name();
            let history = self.servers.admin.results(name, usize::MAX).await?;
            for day in first.day..end {
                let is_published =
                    history.iter().any(|result| result.round.as_str() == day.to_string());
                ensure!(is_published, "round {day} of {name} has no result");
            }
            for result in history {
                let is_its_version = |planned: &&Planned| {
                    planned.task.name() == name
                        && planned.task.version() == result.version.unwrap_or(1)
                };
                let twin = &plan
                    .iter()
                    .find(is_its_version)
                    .context("a result is of an unknown version")?
                    .twin;
                published.push(Published { result, twin });
            }
        }
        Ok(published)
    }
}

/// Prints the figures, and fails if one misses its target.
fn report(
    installs: &[Install],
    published: &[Published],
    cost: Cost,
    rosters: [u64; 2],
) -> anyhow::Result<()> {
    let Tally {
        made,
        counted,
        counted_late,
        prompt,
        prompt_and_counted,
        intervals,
        intervals_that_hold,
    } = checks::tally(installs, published)?;
    let percent = |part: usize, whole: usize| 100.0 * part as f64 / whole.max(1) as f64;
    let coverage = percent(intervals_that_hold, intervals);
    let share_counted = percent(prompt_and_counted, prompt);
    let most_spent = checks::most_spent(installs, cost, &Budget::DEFAULT);
    let [aggregator, decryptor] = rosters;

    println!(
        "Every day's round was published: {} in all, from {} installs.",
        published.len(),
        installs.len()
    );
    println!("Of {intervals} intervals, {coverage:.1}% hold the true figure. The target is 93%.");
    println!(
        "Of {prompt} reports sent within three days, {share_counted:.1}% are counted. The target is 95%."
    );
    println!(
        "Of all {made} reports made, {:.1}% are counted, {counted_late} of them late.",
        percent(counted, made)
    );
    println!("The most that a device spent in seven days is epsilon = {most_spent:.2}, of 4.");
    println!(
        "The aggregator's roster has {aggregator} devices at the end, and the decryptor's {decryptor}."
    );
    ensure!(coverage >= 93.0 || intervals < ENOUGH_INTERVALS, "too few intervals hold");
    ensure!(share_counted >= 95.0, "too few reports are counted");
    ensure!(most_spent <= Budget::DEFAULT.epsilon.into(), "a device has passed its budget");
    Ok(())
}

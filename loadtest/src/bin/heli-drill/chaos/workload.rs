//! Rounds of every kind of task, by real SDK clients. Each report or reading owns one place in the
//! totals, so one that is lost leaves a 0 there, and one that counts twice a 2.

use std::convert::Infallible;
use std::future::ready;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::future::try_join_all;
use heli_admin::{Admin, Selection, TrialIssuer};
use heli_api::Refusal;
use heli_sdk::{Client, Error, Values, Vector};
use heli_stats::Amount;
use heli_task::{Definition, Name};
use rand::Rng;
use tokio::time::sleep;

/// The clients of a round of metrics or vectors.
const PLACES: usize = 12;
/// These places pass to a new identity each round, so that clients are always joining.
const NEWCOMERS: usize = 3;
/// The members of a cohort, and the meters of the stream task.
const MEMBERS: usize = 4;
const TICKS_PER_WINDOW: u64 = 2;
pub(super) const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Metrics,
    Vectors,
    Cohorts,
    Streams,
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::Metrics, Self::Vectors, Self::Cohorts, Self::Streams];

    pub(super) fn task(self) -> anyhow::Result<Definition> {
        let places = Vec::from_iter((0..PLACES).map(|place| place.to_string()));
        let own = match self {
            Self::Metrics => format!(
                "schedule = 'manual'\nmax_clients = 1_000_000\n\
                 metrics = [{{ name = 'place', type = 'histogram', categories = {places:?} }}]"
            ),
            Self::Vectors => format!(
                "schedule = 'manual'\nmax_clients = 100\ntrust_clients = true\nvector = {{ length = {PLACES}, bits = 8 }}"
            ),
            Self::Cohorts => format!(
                "schedule = 'manual'\nmax_clients = {MEMBERS}\ntrust_clients = true\n\
                 vector = {{ length = {PLACES}, bits = 8, scheme = 'masks', stage_timeout = '1h', lifetime_colluders = 4 }}"
            ),
            Self::Streams => format!(
                "max_clients = 100\ntrust_clients = true\n\
                 stream = {{ max = 100_000, window = {TICKS_PER_WINDOW}, attributes = {{ region = ['north', 'south'] }} }}"
            ),
        };
        let least = if self == Self::Cohorts { MEMBERS } else { 2 };
        Ok(Definition::from_toml(&format!(
            "name = '{self:?}'\nprivacy = {{ min_participants = {least}, max_dropout = 1, exact = true }}\n{own}"
        ))?)
    }
}

/// What became of one round's reports or readings.
#[derive(Clone, Copy)]
pub(super) struct Counts {
    pub(super) acknowledged: usize,
    pub(super) late: usize,
}

/// The rounds of one task.
pub(super) struct Workload {
    pub(super) kind: Kind,
    pub(super) task: Definition,
    pub(super) admin: Admin,
    /// Its config has this task alone.
    pub(super) client: Client,
    pub(super) issuer: TrialIssuer,
    pub(super) folder: PathBuf,
}

impl Workload {
    /// Runs one round to its end, and fails unless its totals are those of what was acknowledged.
    pub(super) async fn round(&self, number: usize) -> anyhow::Result<Counts> {
        let round = &format!("{:?}-{number}", self.kind).parse()?;
        let acknowledged = match self.kind {
            Kind::Streams => return self.window(number as u64).await,
            Kind::Cohorts => {
                let members = (0..MEMBERS).map(|place| self.report(round, place, 0));
                try_join_all(members).await?
            }
            // It is closed while reports still arrive.
            Kind::Metrics | Kind::Vectors => {
                let report =
                    |place| self.report(round, place, if place < NEWCOMERS { number } else { 0 });
                tokio::try_join!(try_join_all((0..PLACES).map(report)), self.close(round))?.0
            }
        };
        persist(|| self.admin.await_published(self.task.name(), round, |_| {})).await?;
        let result = persist(|| self.admin.result(self.task.name(), Some(round))).await?;

        let published = match &result.vector {
            Some(vector) => Vec::from_iter(
                vector.sum.iter().flatten().map(|sum| Some(Amount::Whole((*sum).into()))),
            ),
            None => {
                let entries = result.metrics["place"].entries().into_iter();
                entries
                    .filter(|entry| entry.field == "counts")
                    .map(|entry| entry.figure.amount())
                    .collect()
            }
        };
        let is_counted = |place| acknowledged.get(place) == Some(&true);
        let expected = (0..published.len().max(PLACES))
            .map(|place| Some(Amount::Whole(is_counted(place).into())));
        let counted = acknowledged.iter().filter(|acknowledged| **acknowledged).count();
        ensure!(
            published.iter().copied().eq(expected) && result.participants == counted as u64,
            "round {round} is not exact: acknowledged {acknowledged:?}, published {result:?}"
        );
        Ok(Counts { acknowledged: counted, late: acknowledged.len() - counted })
    }

    /// Returns whether the report was acknowledged. It never gives up without a verdict.
    async fn report(&self, round: &Name, place: usize, generation: usize) -> anyhow::Result<bool> {
        let task = self.task.name().as_str();
        let round = round.as_str();
        let client = self.device(&format!("{task}-{place}-{generation}")).await?;
        sleep(up_to_millis(600)).await;
        let submit = async || {
            if self.kind == Kind::Metrics {
                return client
                    .submit(task, round, &Values::new().set("place", place.to_string()))
                    .await
                    .map(drop);
            }
            let vector =
                Vector::new(Vec::from_iter((0..PLACES).map(|index| u32::from(index == place))));
            client.submit_vector(task, round, vector).await.map(drop)
        };
        match until_final(submit).await {
            Ok(()) => Ok(true),
            Err(Error::Refused { reason, .. }) if reason == "ROUND_CLOSED" => Ok(false),
            Err(error) => Err(error).with_context(|| format!("a report for {round}")),
        }
    }

    async fn close(&self, round: &Name) -> anyhow::Result<()> {
        sleep(up_to_millis(900)).await;
        persist(|| self.admin.close_round(self.task.name(), round)).await
    }

    /// Each reading is a power of four of its own, so the total shows how often each one counts.
    async fn window(&self, window: u64) -> anyhow::Result<Counts> {
        let task = self.task.name().as_str();
        let send = async |meter: u64| {
            let client = self.device(&format!("meter-{meter}")).await?;
            let region = Values::new().set("region", "north");
            until_final(async || client.start_stream(task, &region, Some(0)).await).await?;
            sleep(up_to_millis(600)).await;
            let reading = |tick| {
                (
                    window * TICKS_PER_WINDOW + tick,
                    4_u64.pow((meter * TICKS_PER_WINDOW + tick) as u32),
                )
            };
            until_final(async || {
                client.send_readings(task, (0..TICKS_PER_WINDOW).map(reading)).await
            })
            .await?;
            while until_final(async || client.flush().await).await? > 0 {
                sleep(PAUSE).await;
            }
            anyhow::Ok(())
        };
        try_join_all((0..MEMBERS as u64).map(send)).await?;

        let selection = Selection { filter: String::new(), group_by: Vec::new(), is_total: true };
        let result = persist(|| self.admin.query(&self.task, window..=window, &selection)).await?;
        let readings = MEMBERS * TICKS_PER_WINDOW as usize;
        let sums = Vec::from_iter(result.windows[0].groups.values().map(|group| group.sum));
        ensure!(
            sums == [Some((4_u64.pow(readings as u32) - 1) / 3)],
            "window {window} is not exact: {sums:?}"
        );
        Ok(Counts { acknowledged: readings, late: 0 })
    }

    /// The registered device of `subject`.
    async fn device(&self, subject: &str) -> Result<Client, Error> {
        let client = self.client.other_device(self.folder.join(subject));
        let credential = |audience: String| {
            ready(Ok::<_, Infallible>(self.issuer.credential(subject, &audience)))
        };
        until_final(async || client.register(credential).await).await?;
        Ok(client)
    }
}

/// Repeats a device's call for as long as it is deferred.
pub(super) async fn until_final<T>(call: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    loop {
        match call().await {
            Err(Error::Deferred { .. }) => sleep(PAUSE).await,
            outcome => return outcome,
        }
    }
}

/// Repeats an administrative call through outages, and until the round is large enough.
pub(super) async fn persist<T, F: Future<Output = anyhow::Result<T>>>(
    call: impl Fn() -> F,
) -> anyhow::Result<T> {
    use heli_api::Reason::{TooFewParticipants, UnknownRound};
    let may_pass = |refusal: &Refusal| {
        refusal.is_transient() || matches!(refusal.reason, TooFewParticipants | UnknownRound)
    };
    loop {
        match call().await {
            Err(error) if error.downcast_ref().is_some_and(may_pass) => sleep(PAUSE).await,
            outcome => return outcome,
        }
    }
}

fn up_to_millis(most: u64) -> Duration {
    Duration::from_millis(rand::thread_rng().gen_range(0..most))
}

//! Many real SDK clients in one process, each with its own identity and keys.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::ready;
use std::path::Path;

use futures::{Stream, StreamExt, stream};
use heli_admin::TrialIssuer;
use heli_api::ClientConfig;
use heli_sdk::{Client, Error, Submission};
use heli_task::{Name, Values};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

use crate::output::progress_bar;

/// Enough to fill the servers' batches, and few enough for the usual limit on open files.
const CLIENTS_AT_ONCE: usize = 100;

pub(crate) struct Fleet {
    /// Client `n` is at `n - 1`.
    devices: Vec<Client>,
    issuer: TrialIssuer,
}

impl Fleet {
    /// With no `state` folder, the clients last only as long as the fleet.
    pub(crate) async fn new(
        config: &ClientConfig,
        issuer: &TrialIssuer,
        count: usize,
        state: Option<&Path>,
    ) -> anyhow::Result<Self> {
        // This one only lends its connections, so its own folder is never used.
        let first = Client::open(&config.to_json(), "").await?;
        let device = |number| match state {
            Some(folder) => first.other_device(folder.join(subject(number))),
            None => first.temporary_device(),
        };
        Ok(Self { devices: (1..=count).map(device).collect(), issuer: issuer.clone() })
    }

    /// Clients that have registered before stay as they are.
    pub(crate) async fn register(&self) -> anyhow::Result<()> {
        let bar = progress_bar("Registering", self.devices.len());
        let mut registrations = concurrently((1..).zip(&self.devices).map(|(number, client)| {
            let (client, issuer) = (client.clone(), self.issuer.clone());
            async move {
                let credential = |audience: String| {
                    ready(Ok::<_, Infallible>(issuer.credential(&subject(number), &audience)))
                };
                client.register(credential).await
            }
        }));
        while let Some(registration) = registrations.next().await {
            registration??;
            bar.inc(1);
        }
        Ok(())
    }

    /// Has client `n` submit row `n`, to the current round if none is named.
    /// It stops at a failure that is not the aggregator's final word.
    pub(crate) async fn submit(
        &self,
        task: &Name,
        round: Option<&Name>,
        rows: Vec<Values>,
    ) -> anyhow::Result<Tally> {
        let bar = progress_bar("Reporting", rows.len());
        let mut submissions =
            concurrently(self.devices.iter().zip(rows).map(|(client, values)| {
                let (client, task, round) = (client.clone(), task.clone(), round.cloned());
                async move {
                    match round {
                        Some(round) => client.submit(task.as_str(), round.as_str(), &values).await,
                        None => client.submit_scheduled(task.as_str(), &values).await,
                    }
                }
            }));
        let mut tally = Tally::default();
        while let Some(submission) = submissions.next().await {
            match submission? {
                Ok(Submission::First) => tally.accepted += 1,
                Ok(_) => tally.repeated += 1,
                Err(Error::Refused { reason, .. }) => {
                    *tally.refused.entry(reason).or_default() += 1
                }
                Err(error) => return Err(error.into()),
            }
            bar.inc(1);
        }
        Ok(tally)
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) accepted: u64,
    /// Clients whose earlier report for the round stands.
    pub(crate) repeated: u64,
    /// By reason.
    refused: BTreeMap<String, u64>,
}

impl Tally {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let reasons: Vec<_> =
            self.refused.iter().map(|(reason, count)| format!("{count} as {reason}")).collect();
        anyhow::ensure!(
            reasons.is_empty(),
            "the aggregator refused reports: {}",
            reasons.join(", ")
        );
        Ok(())
    }
}

fn subject(number: usize) -> String {
    format!("client-{number}")
}

fn concurrently<T: Send + 'static>(
    work: impl Iterator<Item = impl Future<Output = T> + Send + 'static>,
) -> impl Stream<Item = Result<T, JoinError>> {
    stream::iter(work)
        .map(|work| AbortOnDropHandle::new(tokio::spawn(work)))
        .buffer_unordered(CLIENTS_AT_ONCE)
}

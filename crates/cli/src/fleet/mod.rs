//! Many real SDK clients in one process, each with its own identity and keys.

mod cohort;
mod streams;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::ready;
use std::path::Path;

use anyhow::Context;
use futures::{Stream, StreamExt, stream};
use heli_admin::TrialIssuer;
use heli_api::ClientConfig;
use heli_crypto::Weight;
use heli_sdk::{Client, Error, Submission};
use heli_task::Name;
use indicatif::ProgressBar;
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

use crate::input::{Holder, Input, Row};
use crate::output::progress_bar;

/// Enough to fill the servers' batches, and few enough for the usual limit on open files.
const CLIENTS_AT_ONCE: usize = 100;
/// Within what the aggregator takes from one address, and what it holds by default.
const UPLOADS_AT_ONCE: usize = 48;
const VECTOR_BYTES_AT_ONCE: usize = 192 << 20;

pub(crate) struct Fleet {
    /// By number.
    devices: BTreeMap<usize, Device>,
    issuer: TrialIssuer,
}

#[derive(Clone)]
struct Device {
    client: Client,
    subject: String,
    weight: Weight,
}

impl Fleet {
    /// Takes each client's number and weight. With no `state` folder, the clients last only as long as the fleet.
    pub(crate) async fn new(
        config: &ClientConfig,
        issuer: &TrialIssuer,
        clients: impl Iterator<Item = (usize, Weight)>,
        state: Option<&Path>,
    ) -> anyhow::Result<Self> {
        // This one only lends its connections, so its own folder is never used.
        let first = Client::open(&config.to_json(), "").await?;
        let device = |(number, weight)| {
            let subject = format!("client-{number}");
            // A device keeps its first weight, so another weight is another device of the identity.
            let client = match (state, weight) {
                (None, _) => first.temporary_device(),
                (Some(folder), Weight::MIN) => first.other_device(folder.join(&subject)),
                (Some(folder), _) => {
                    first.other_device(folder.join(format!("{subject}-weight-{weight}")))
                }
            };
            (number, Device { client, subject, weight })
        };
        Ok(Self { devices: clients.map(device).collect(), issuer: issuer.clone() })
    }

    /// Clients that have registered before stay as they are.
    pub(crate) async fn register(&self) -> anyhow::Result<()> {
        let bar = progress_bar("Registering", self.devices.len());
        let mut registrations = concurrently(
            self.devices.values().map(|device| {
                let (Device { client, subject, weight }, issuer) =
                    (device.clone(), self.issuer.clone());
                async move {
                    let credential = |audience: String| {
                        ready(Ok::<_, Infallible>(
                            issuer.weighted_credential(&subject, &audience, weight),
                        ))
                    };
                    client.register(credential).await
                }
            }),
            CLIENTS_AT_ONCE,
        );
        while let Some(registration) = registrations.next().await {
            registration??;
            bar.inc(1);
        }
        Ok(())
    }

    pub(crate) async fn commit(&self, task: &Name, holders: Vec<Holder>) -> anyhow::Result<()> {
        let bar = progress_bar("Committing", holders.len());
        let mut commitments = concurrently(
            holders.into_iter().map(|Holder { client: number, records, .. }| {
                let (client, task) = (self.devices[&number].client.clone(), task.clone());
                async move {
                    client
                        .commit(task.as_str(), records)
                        .await
                        .with_context(|| format!("client {number}"))
                }
            }),
            CLIENTS_AT_ONCE,
        );
        while let Some(commitment) = commitments.next().await {
            commitment??;
            bar.inc(1);
        }
        Ok(())
    }

    /// Has the clients submit a row each, to the current round if none is named.
    /// It stops at a failure that is not the aggregator's final word.
    pub(crate) async fn submit(
        &self,
        task: &Name,
        round: Option<&Name>,
        input: Input,
    ) -> anyhow::Result<Tally> {
        let bar = progress_bar("Reporting", input.members().len());
        let sender = |number| (self.devices[&number].client.clone(), task.clone(), round.cloned());
        match input {
            Input::Rows(rows) => {
                let submissions = rows.into_iter().map(|Row { client, values, .. }| {
                    let (client, task, round) = sender(client);
                    async move {
                        Ok(match round {
                            Some(round) => {
                                client.submit(task.as_str(), round.as_str(), &values).await
                            }
                            None => client.submit_scheduled(task.as_str(), &values).await,
                        })
                    }
                });
                Tally::of(concurrently(submissions, CLIENTS_AT_ONCE), bar).await
            }
            Input::Vectors(matrix) => {
                let at_once = (VECTOR_BYTES_AT_ONCE / matrix.row_bytes()).clamp(1, UPLOADS_AT_ONCE);
                let submissions = matrix.vectors()?.map(|row| {
                    let row = row.map(|(client, vector)| (sender(client), vector));
                    async move {
                        let ((client, task, round), vector) = row?;
                        let outcome = match round {
                            Some(round) => {
                                client.submit_vector(task.as_str(), round.as_str(), vector).await
                            }
                            None => client.submit_vector_scheduled(task.as_str(), vector).await,
                        };
                        Ok(outcome.map(|outcome| outcome.submission))
                    }
                });
                Tally::of(concurrently(submissions, at_once), bar).await
            }
        }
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
    async fn of(
        mut submissions: impl Stream<
            Item = Result<anyhow::Result<Result<Submission, Error>>, JoinError>,
        > + Unpin,
        bar: ProgressBar,
    ) -> anyhow::Result<Self> {
        let mut tally = Self::default();
        while let Some(submission) = submissions.next().await {
            match submission?? {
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

fn concurrently<T: Send + 'static>(
    work: impl Iterator<Item = impl Future<Output = T> + Send + 'static>,
    at_once: usize,
) -> impl Stream<Item = Result<T, JoinError>> {
    stream::iter(work)
        .map(|work| AbortOnDropHandle::new(tokio::spawn(work)))
        .buffer_unordered(at_once)
}

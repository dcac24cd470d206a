use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use heli_api::limits::{MAX_MESSAGE_BYTES, MAX_REPORTS_PER_CALL};
use heli_api::proto::SubmitReportsRequest;
use heli_api::proto::aggregator_service_client::AggregatorServiceClient;
use heli_api::proto::decryptor_service_client::DecryptorServiceClient;
use heli_api::{ClientConfig, Refusal, Role};
use heli_sdk_core::{Delivery, Error, ReportId, Submission, refusal_error};
use heli_task::Values;
use rand::rngs::OsRng;
use tonic::transport::Channel;

use crate::retry::retry;
use crate::store::Store;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);

/// One device in one population. Clones, and other processes that open the same folder, are the
/// same device.
#[derive(Clone)]
pub struct Client {
    store: Store,
    aggregator: AggregatorServiceClient<Channel>,
    decryptor: DecryptorServiceClient<Channel>,
    patience: Duration,
}

impl Client {
    /// Reads `config`, the JSON that `heli population client-config` prints. It contacts no server.
    ///
    /// The device's keys and its log of reports live in `state_folder`. Keep that folder out of
    /// backups: a device that is put back to an earlier state could report twice in one round,
    /// which would reveal the difference between the two values.
    pub async fn open(config: &str, state_folder: impl Into<PathBuf>) -> Result<Self, Error> {
        let config = ClientConfig::from_json(config).map_err(config_error)?;
        Ok(Self {
            aggregator: AggregatorServiceClient::new(
                config.aggregator.channel().map_err(config_error)?,
            ),
            decryptor: DecryptorServiceClient::new(
                config.decryptor.channel().map_err(config_error)?,
            ),
            store: Store { config: Arc::new(config), folder: state_folder.into() },
            patience: DEFAULT_PATIENCE,
        })
    }

    /// Sets how long a request is retried before it gives [`Error::Deferred`]. The default is a minute.
    #[must_use]
    pub fn retry_for(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Another device that shares this one's config and connections, for imports and simulations.
    pub fn other_device(&self, state_folder: impl Into<PathBuf>) -> Self {
        Self {
            store: Store { config: self.store.config.clone(), folder: state_folder.into() },
            ..self.clone()
        }
    }

    /// Joins the population. Call it at every start: once the device has joined, it does nothing.
    ///
    /// `credential` is called once for each server, with that server's audience, and returns a JWT
    /// from the population's issuer for that audience alone.
    pub async fn register<F, E>(&self, credential: impl Fn(String) -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<String, E>>,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        if self.store.update(|device| Ok(device.keys().is_some())).await? {
            return Ok(());
        }
        let credential_for =
            |role| credential(self.store.config.population.holder(role).audience.clone());
        let for_decryptor = credential_for(Role::Decryptor).await.map_err(credential_error)?;
        let for_aggregator = credential_for(Role::Aggregator).await.map_err(credential_error)?;

        let request =
            self.store.update(move |device| device.register_request(&for_decryptor)).await?;
        let register =
            || async { Ok(self.decryptor.clone().register(request.clone()).await?.into_inner()) };
        let response = retry(self.patience, register).await.map_err(registration_error)?;

        let (request, registration) = (self.store)
            .update(move |device| {
                let registration = device.check_registration(response)?;
                Ok((device.enroll_request(&registration, &for_aggregator)?, registration))
            })
            .await?;
        let enroll =
            || async { Ok(self.aggregator.clone().enroll(request.clone()).await?.into_inner()) };
        let response = retry(self.patience, enroll).await.map_err(registration_error)?;
        self.store.update(move |device| device.finish_registration(&registration, response)).await
    }

    /// Encrypts `values` for one round of a task, and returns once the aggregator has committed them.
    ///
    /// A device encrypts once for each round. A later call sends the saved report again if it has
    /// to, and returns [`Submission::Repeat`]. Saved reports of other rounds travel along.
    pub async fn submit(
        &self,
        task: &str,
        round: &str,
        values: &Values,
    ) -> Result<Submission, Error> {
        let (task, round, values) = (task.to_owned(), round.to_owned(), values.clone());
        let (id, submission, mut outbox) = (self.store)
            .update(move |device| {
                let (id, submission) = device.report(&task, &round, &values, &mut OsRng)?;
                let outbox = match device.delivery(&id) {
                    Some(Delivery::Pending(_)) => outbox(device.pending()),
                    _ => Vec::new(),
                };
                Ok((id, submission, outbox))
            })
            .await?;

        outbox.sort_by_key(|(pending, _)| *pending != id);
        let refusal = match calls(&outbox).next() {
            Some(reports) => self.send(reports).await?.err(),
            None => None,
        };
        let delivery = self.store.update(move |device| Ok(device.delivery(&id).cloned())).await?;
        match (delivery, refusal) {
            (Some(Delivery::Accepted), _) => Ok(submission),
            (Some(Delivery::Refused(reason)), refusal) => {
                let earlier =
                    || Refusal::new(reason, "the aggregator has refused this round's report");
                Err(refusal_error(refusal.unwrap_or_else(earlier), true))
            }
            (Some(Delivery::Pending(_)), Some(refusal)) => Err(refusal_error(refusal, false)),
            _ => Err(Error::NotRegistered),
        }
    }

    /// Sends every saved report that has no verdict yet, such as those from before a restart.
    /// Returns how many still have none.
    pub async fn flush(&self) -> Result<usize, Error> {
        let outbox = self.store.update(|device| Ok(outbox(device.pending()))).await?;
        for reports in calls(&outbox) {
            // The log has every verdict, and the count below comes from there.
            let _ = self.send(reports).await?;
        }
        self.store.update(|device| Ok(device.pending().count())).await
    }

    /// Sends `reports` in one call, logs their verdicts, and returns that of the first.
    async fn send(&self, reports: &[Outgoing]) -> Result<Result<(), Refusal>, Error> {
        let request = SubmitReportsRequest {
            reports: reports.iter().map(|(_, sealed)| sealed.clone()).collect(),
        };
        let attempt = || async {
            let response =
                self.aggregator.clone().submit_reports(request.clone()).await?.into_inner();
            let verdicts: Vec<_> =
                response.verdicts.into_iter().map(|verdict| verdict.into_result()).collect();
            match verdicts.first() {
                Some(Err(refusal)) if refusal.is_transient() => Err(refusal.clone()),
                _ => Ok(verdicts),
            }
        };
        let verdicts = match retry(self.patience, attempt).await {
            Ok(verdicts) if verdicts.len() == reports.len() => verdicts,
            Ok(_) => {
                return Err(Error::Protocol("it does not have one verdict for each report".into()));
            }
            Err(refusal) => return Ok(Err(refusal)),
        };

        let (ids, first): (Vec<_>, _) =
            (reports.iter().map(|(id, _)| id.clone()).collect(), verdicts[0].clone());
        self.store
            .update(move |device| {
                iter::zip(ids, verdicts).for_each(|(id, verdict)| device.settle(&id, &verdict));
                Ok(first)
            })
            .await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("state_folder", &self.store.folder).finish_non_exhaustive()
    }
}

type Outgoing = (ReportId, Vec<u8>);

fn outbox<'a>(pending: impl Iterator<Item = (&'a ReportId, &'a [u8])>) -> Vec<Outgoing> {
    pending.map(|(id, sealed)| (id.clone(), sealed.to_vec())).collect()
}

/// Splits `outbox` into calls that stay well within the aggregator's limits.
fn calls(outbox: &[Outgoing]) -> impl Iterator<Item = &[Outgoing]> {
    let largest = outbox.iter().map(|(_, sealed)| sealed.len()).max().unwrap_or(0);
    outbox.chunks((MAX_MESSAGE_BYTES / 2 / (largest + 1)).clamp(1, MAX_REPORTS_PER_CALL))
}

fn config_error(error: impl fmt::Display) -> Error {
    Error::Config(error.to_string())
}

fn credential_error(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Credential(error.into())
}

fn registration_error(refusal: Refusal) -> Error {
    let is_final = !refusal.is_transient();
    refusal_error(refusal, is_final)
}

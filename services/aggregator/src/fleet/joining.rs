//! `Join`: has each decryptor register a device, in batches, and then enrols it here.

use std::iter;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use heli_api::limits::MAX_RELAYED_PER_CALL;
use heli_api::proto::{
    self, JoinRequest, JoinResponse, RegisterDevicesRequest, RegisterOutcome, RegisterRequest,
    RegisterResponse,
};
use heli_api::{Application, Reason, Refusal, Role, required};
use heli_crypto::Digest;
use heli_service::{Applicant, BatchHandler, BatchLimits, Batcher, Error, Node, Route, Signatures};
use moka::sync::Cache;

use super::rate::JoinRate;
use crate::decryptors::Decryptors;
use crate::decryptors::failure;
use crate::enroll::enroll;
use crate::kinds::Context;

/// A batch mostly waits for a decryptor, so a slow one should not take every worker.
const LIMITS: BatchLimits = BatchLimits {
    items: MAX_RELAYED_PER_CALL,
    linger: Duration::from_millis(20),
    workers: 64,
    capacity: 8192,
};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);

/// Takes the applications of devices under open and owner admission.
pub(super) struct Joining {
    context: Context,
    rate: JoinRate,
    batcher: Batcher<Registrar>,
    failures: Failures,
}

/// Why a population's last batch did not reach its decryptors, if that was only just now.
type Failures = Cache<Digest, Refusal>;

impl Joining {
    pub(super) fn spawn(context: &Context, rate: JoinRate) -> Self {
        let Context { node, background, .. } = context;
        let failures = Cache::builder().time_to_live(PAUSE_AFTER_FAILURE).build();
        let registrar = Registrar {
            node: node.clone(),
            decryptors: context.decryptors.clone(),
            failures: failures.clone(),
        };
        let batcher = Batcher::spawn(registrar, LIMITS, &node.metrics, background);
        Self { context: context.clone(), rate, batcher, failures }
    }

    pub(super) async fn join(
        &self,
        address: IpAddr,
        request: JoinRequest,
    ) -> Result<JoinResponse, Error> {
        let Context { node, roster, .. } = &self.context;
        let applicant = node.admit(&roster.signatures, request.application, Route::Relayed).await?;
        let population = &applicant.population;
        let application = required("decryptor_application", request.decryptor_application)?;
        check_same_device(&roster.signatures, &applicant, &application).await?;
        // Retries during an outage must not use up an address's joins.
        if let Some(refusal) = self.failures.get(&population.id) {
            return Err(refusal.into());
        }
        self.rate.check(population, address)?;

        let permit = self.batcher.reserve(population, 1)?;
        let registrations = self.batcher.submit(permit, population.id, application).await?;
        let tickets = Vec::from_iter(registrations.iter().filter_map(|own| own.ticket.clone()));
        let salt = registrations.first().map_or(&[][..], |first| &first.identity_salt);
        let enrolment = enroll(node, roster, &applicant, &tickets, salt).await?;
        Ok(JoinResponse { registrations, enrolment: Some(enrolment) })
    }
}

/// Keeps junk, other devices' applications and credentials from reaching a decryptor.
async fn check_same_device(
    signatures: &Signatures,
    applicant: &Applicant,
    message: &proto::Application,
) -> Result<(), Refusal> {
    let application = Application::read(Some(message.clone()), Role::Decryptor)?;
    let is_same = application.population == applicant.population.id
        && application.device_key == applicant.device_key
        && application.hpke_key == applicant.hpke_key;
    if !is_same || !application.credential.is_empty() {
        let message = "decryptor_application must have the same keys, and no credential";
        return Err(Refusal::invalid(message));
    }
    if !signatures.holds(&applicant.population, application.signed).await? {
        return Err(Application::forged());
    }
    Ok(())
}

/// Takes a batch of applications to each decryptor in turn.
struct Registrar {
    node: Arc<Node>,
    decryptors: Arc<Decryptors>,
    failures: Failures,
}

/// The answers of the decryptors that a device has been to so far, or the first refusal.
type Progress = Result<Vec<RegisterResponse>, Refusal>;

impl BatchHandler for Registrar {
    const NAME: &str = "relaying";
    /// A population.
    type Key = Digest;
    type Item = proto::Application;
    type Output = Vec<RegisterResponse>;

    async fn handle(
        &self,
        population: Digest,
        applications: Vec<proto::Application>,
    ) -> Result<Vec<Progress>, Error> {
        let population = self.node.populations.by_id(population).await?;
        let mut devices: Vec<Progress> = vec![Ok(Vec::new()); applications.len()];
        for (role, mut client) in self.decryptors.relay_clients(&population)? {
            let requests =
                iter::zip(&applications, &devices).filter_map(|(application, progress)| {
                    Some(next_request(application, progress.as_ref().ok()?))
                });
            let request = RegisterDevicesRequest {
                population_id: population.id.0.into(),
                requests: requests.collect(),
            };
            let response =
                client.register_devices(request).await.map_err(failure(&population, role));
            let response = response
                .inspect_err(|refusal| self.failures.insert(population.id, refusal.clone()))?;

            let mut outcomes = response.into_inner().outcomes.into_iter();
            for progress in &mut devices {
                let Ok(registrations) = progress else { continue };
                match read_outcome(outcomes.next().unwrap_or_default(), role) {
                    Ok(registration) => registrations.push(registration),
                    Err(refusal) => *progress = Err(refusal),
                }
            }
        }
        Ok(devices)
    }
}

/// The first decryptor picks the slot. Its ticket shows that slot to the others.
fn next_request(application: &proto::Application, earlier: &[RegisterResponse]) -> RegisterRequest {
    let RegisterResponse { ticket, identity_salt, .. } =
        earlier.first().cloned().unwrap_or_default();
    RegisterRequest { application: Some(application.clone()), ticket, identity_salt }
}

fn read_outcome(outcome: RegisterOutcome, role: Role) -> Result<RegisterResponse, Refusal> {
    let unanswered = || Refusal::new(Reason::Unavailable, format!("the {role} gave no answer"));
    outcome.verdict.ok_or_else(unanswered)?.into_result()?;
    outcome.response.ok_or_else(unanswered)
}

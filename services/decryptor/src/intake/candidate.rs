//! An application, held against the terms.

use heli_api::proto::{
    self, Allowance, ApplicationState, Decision, PopulationApplication, PopulationSettings,
    PutPopulationRequest,
};
use heli_api::{Descriptor, Reason, Refusal, Terms, fixed};
use heli_crypto::{Canonical, Digest};
use heli_service::{Error, Node, PopulationChange};
use prost::Message;
use sqlx::PgConnection;

use crate::store::applications;

const PAST_LIMIT: &str = "It keeps to the terms, but when it came they did not take it unasked: \
    they were stricter, or their number of populations with no invitation was reached.";

/// Reads the stored terms, and refuses if there are none.
pub(super) fn read_terms(stored: Option<Vec<u8>>) -> Result<Terms, Error> {
    let none = || Refusal::new(Reason::NoTerms, "the decryptor's operator has published no terms");
    let message =
        proto::Terms::decode(&*stored.ok_or_else(none)?).map_err(Error::corrupt("term"))?;
    Terms::try_from(message).map_err(Error::corrupt("term"))
}

/// The form in which an invitation's code is stored.
pub(super) fn code_hash(code: &str) -> Digest {
    Canonical::new("invitation").bytes(code).digest()
}

/// A population that an owner has applied for.
pub(super) struct Candidate {
    pub(super) application: PopulationApplication,
    pub(super) descriptor: Descriptor,
    quotas: Allowance,
    /// Each way in which it asks for more than the terms.
    pub(super) concerns: Vec<String>,
}

impl Candidate {
    pub(super) fn new(application: PopulationApplication, terms: &Terms) -> Result<Self, Refusal> {
        let descriptor = application.descriptor()?;
        let quotas = terms.quotas_for(application.quotas.unwrap_or_default());
        Ok(Self { concerns: terms.concerns(&descriptor, quotas), application, descriptor, quotas })
    }

    pub(super) fn from_stored(stored: &[u8], terms: &Terms) -> Result<Self, Error> {
        let application = Message::decode(stored).map_err(Error::corrupt("application"))?;
        Self::new(application, terms).map_err(Error::corrupt("application"))
    }

    /// Its name here. Owners choose theirs freely, so part of the id keeps two of one name apart.
    fn served_as(&self) -> String {
        format!("{:.50}-{:.12}", self.application.name, self.descriptor.id().to_string())
    }

    /// What its owner and the operator are told.
    pub(super) fn decision(&self, state: ApplicationState, reply: String) -> Decision {
        let concerns = match state {
            ApplicationState::Waiting if self.concerns.is_empty() => vec![PAST_LIMIT.into()],
            ApplicationState::Waiting => self.concerns.clone(),
            _ => Vec::new(),
        };
        Decision {
            state: state.into(),
            concerns,
            reply,
            quotas: Some(self.quotas),
            served_as: self.served_as(),
        }
    }

    /// Checks that this server could serve it. That fetches its issuer's keys, so the terms or the
    /// operator must have accepted the issuer.
    pub(super) async fn check(&self, node: &Node) -> Result<PopulationChange, Error> {
        let mut settings = PopulationSettings::default();
        self.quotas.apply_to(&mut settings);
        // Only independent devices call a decryptor, and each shows a credential, from whichever page.
        if self.descriptor.admission.is_independent() {
            settings.allowed_origins = vec!["*".into()];
        }
        let request = PutPopulationRequest {
            name: self.served_as(),
            population_descriptor: Some(self.descriptor.clone().into()),
            settings: Some(settings),
            release_tokens: Vec::new(),
        };
        PopulationChange::check(node, request).await
    }

    /// Serves the population of the application `id`, from the commit of the caller's transaction on.
    pub(super) async fn accept(
        &self,
        node: &Node,
        db: &mut PgConnection,
        id: i64,
        change: &PopulationChange,
        reply: &str,
    ) -> Result<(), Error> {
        let token_hash = Digest(fixed("release_token_hash", &self.application.release_token_hash)?);
        change.add_with_release_token(node, db, token_hash).await?;
        Ok(applications::decide(db, id, ApplicationState::Accepted, reply).await?)
    }
}

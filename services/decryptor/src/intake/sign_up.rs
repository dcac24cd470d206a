//! `SignUpService`: what any aggregator may ask, with no token.

use std::future::ready;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use heli_api::proto::ApplicationState::{Accepted, Declined, Waiting};
use heli_api::proto::sign_up_service_server::SignUpService;
use heli_api::proto::{
    Allowance, ApplyRequest, ApplyResponse, Decision, GetTermsRequest, GetTermsResponse,
    PopulationApplication,
};
use heli_api::{Quotas, Reason, Refusal, Role, Terms};
use heli_service::{Background, Error, Node, Origin};
use heli_task::DAY;
use sqlx::PgConnection;
use tonic::{Request, Response, Status};

use super::candidate::{Candidate, code_hash, read_terms};
use crate::store::{applications, invitations, terms};

/// The applications without a valid invitation that one address may send in an hour.
const STRANGERS_PER_HOUR: NonZeroU32 = NonZeroU32::new(20).unwrap();
/// The applications with one invitation in an hour. Each can make this server call an issuer.
const INVITED_PER_HOUR: NonZeroU32 = NonZeroU32::new(60).unwrap();
/// So that strangers cannot bury the operator.
const MOST_UNINVITED_WAITING: i64 = 100;
/// An application that is not accepted is forgotten after this long.
const KEPT_SECONDS: i64 = 30 * DAY as i64;

pub(crate) struct SignUpHandler {
    node: Arc<Node>,
    strangers: Arc<DefaultKeyedRateLimiter<IpAddr>>,
    /// By the hash of the invitation.
    invited: Arc<DefaultKeyedRateLimiter<[u8; 32]>>,
}

#[tonic::async_trait]
impl SignUpService for SignUpHandler {
    async fn get_terms(
        &self,
        _: Request<GetTermsRequest>,
    ) -> Result<Response<GetTermsResponse>, Status> {
        let stored = terms::get(&self.node.pool()).await.map_err(Error::from)?;
        let terms = stored.map(|stored| read_terms(Some(stored))).transpose()?;
        let signing_key = self.node.signing_key.verifying_key().to_bytes().into();
        Ok(Response::new(GetTermsResponse { signing_key, terms: terms.map(Into::into) }))
    }

    async fn apply(
        &self,
        request: Request<ApplyRequest>,
    ) -> Result<Response<ApplyResponse>, Status> {
        let origin = request.extensions().get::<Origin>();
        let origin =
            origin.ok_or_else(|| Error::Internal("a call went round the request filter".into()))?;
        self.check_rate(origin.client, &request.get_ref().invitation_code).await?;
        let decision = self.decide(request.get_ref()).await?;
        Ok(Response::new(ApplyResponse { decision: Some(decision) }))
    }
}

impl SignUpHandler {
    pub(crate) fn spawn(node: Arc<Node>, background: &Background) -> Self {
        let strangers = Arc::new(RateLimiter::keyed(Quota::per_hour(STRANGERS_PER_HOUR)));
        let invited = Arc::new(RateLimiter::keyed(Quota::per_hour(INVITED_PER_HOUR)));
        let tidied = (strangers.clone(), invited.clone());
        background.repeat("forgetting applicants", Duration::from_secs(60), move || {
            tidied.0.retain_recent();
            tidied.1.retain_recent();
            ready(Ok(()))
        });
        Self { node, strangers, invited }
    }

    async fn check_rate(&self, address: IpAddr, code: &str) -> Result<(), Error> {
        let hash = code_hash(code);
        let (is_allowed, sender) =
            if invitations::is_current(&self.node.pool(), hash, self.node.now()).await? {
                (self.invited.check_key(&hash.0).is_ok(), "with this invitation")
            } else {
                (self.strangers.check_key(&address).is_ok(), "from this address")
            };
        if is_allowed {
            return Ok(());
        }
        let refusal = Refusal::new(Reason::RateLimited, format!("too many applications {sender}"));
        Err(refusal.retry_after(Duration::from_secs(3600) / STRANGERS_PER_HOUR.get()).into())
    }

    async fn decide(&self, request: &ApplyRequest) -> Result<Decision, Error> {
        let node = &*self.node;
        node.journal.check()?;
        let stored_terms = terms::get(&node.pool()).await?;
        let terms = read_terms(stored_terms.clone())?;
        let candidate = Candidate::new(PopulationApplication::verify(request)?, &terms)?;
        check_servable(node, &candidate)?;
        // This may wait for an issuer, so it comes before the lock.
        let mut change = None;
        if candidate.concerns.is_empty() {
            change = Some(candidate.check(node).await?);
        }

        let mut transaction = node.pool().begin().await?;
        if terms::lock(&mut transaction).await? != stored_terms {
            return Err(Refusal::new(Reason::Unavailable, "the terms have just changed").into());
        }
        let earlier =
            applications::of_population(&mut transaction, candidate.descriptor.id()).await?;
        let earlier = earlier.filter(|earlier| {
            earlier.state == Accepted || earlier.application == request.application
        });
        match earlier {
            // It adds no token, so an owner whose token was revoked cannot get back in this way.
            Some(earlier) if [Accepted, Declined].contains(&earlier.state) => {
                let decided = Candidate::from_stored(&earlier.application, &terms)?;
                drop(transaction);
                return self
                    .with_present_quotas(decided.decision(earlier.state, earlier.reply), &decided)
                    .await;
            }
            // It keeps its id, which the operator may be about to approve.
            Some(earlier) if change.is_none() => {
                return Ok(candidate.decision(Waiting, earlier.reply));
            }
            _ => {}
        }

        let invitation =
            self.claim_invitation(&mut transaction, request, &candidate, &terms).await?;
        let id = self.store(&mut transaction, request, &candidate, invitation).await?;
        let uninvited = applications::count_uninvited(&mut transaction, Accepted).await?;
        let has_place = invitation.is_some() || uninvited < terms.max_uninvited.into();
        let mut state = Waiting;
        if let Some(change) = change.filter(|_| has_place) {
            candidate
                .accept(node, &mut transaction, id, &change, "")
                .await
                .map_err(for_stranger)?;
            state = Accepted;
        } else if invitation.is_none()
            && applications::count_uninvited(&mut transaction, Waiting).await?
                > MOST_UNINVITED_WAITING
        {
            let message =
                "too many applications are waiting; ask the decryptor's operator for an invitation";
            return Err(Refusal::new(Reason::QuotaExceeded, message).into());
        }
        transaction.commit().await?;
        tracing::info!(application = id, state = state.name(), "received an application");
        Ok(candidate.decision(state, String::new()))
    }

    /// The terms, and the quotas of a population that is served, may have changed since the decision.
    async fn with_present_quotas(
        &self,
        mut decision: Decision,
        candidate: &Candidate,
    ) -> Result<Decision, Error> {
        if decision.state() == Accepted {
            let population = self.node.populations.by_id(candidate.descriptor.id()).await?;
            decision.quotas = Some(Allowance::in_force(&population.settings));
        }
        Ok(decision)
    }

    /// Returns the id of the application's invitation, or `None` if it has none and needs none.
    async fn claim_invitation(
        &self,
        db: &mut PgConnection,
        request: &ApplyRequest,
        candidate: &Candidate,
        terms: &Terms,
    ) -> Result<Option<i64>, Error> {
        if request.invitation_code.is_empty() && terms.max_uninvited > 0 {
            return Ok(None);
        }
        let aggregator = &candidate.descriptor.aggregator.signing_key;
        let id = invitations::claim(
            db,
            code_hash(&request.invitation_code),
            aggregator,
            self.node.now(),
        )
        .await?;
        let message = "the decryptor needs an invitation that has not expired, been withdrawn or been used; \
                       ask its operator for a new one";
        Ok(Some(id.ok_or_else(|| Refusal::new(Reason::InvalidInvitation, message))?))
    }

    /// Stores the application in place of any earlier one for its population or with its invitation.
    async fn store(
        &self,
        db: &mut PgConnection,
        request: &ApplyRequest,
        candidate: &Candidate,
        invitation: Option<i64>,
    ) -> sqlx::Result<i64> {
        let population = candidate.descriptor.id();
        let now = self.node.now();
        applications::delete_replaced(db, population, invitation, now - KEPT_SECONDS).await?;
        applications::insert(db, population, &request.application, invitation, now).await
    }
}

/// Refuses what no operator could approve.
fn check_servable(node: &Node, candidate: &Candidate) -> Result<(), Refusal> {
    let role = candidate.descriptor.role_of(&node.signing_key.verifying_key());
    if role.is_none_or(|role| role == Role::Aggregator) {
        return Err(Refusal::invalid("the descriptor's decryptor is not this server"));
    }
    if candidate.application.quotas.unwrap_or_default().registrations > Quotas::MOST_REGISTRATIONS {
        return Err(Refusal::invalid(format!(
            "max_registrations is at most {}",
            Quotas::MOST_REGISTRATIONS
        )));
    }
    Ok(())
}

/// The refusal of audiences that clash names the other population, which is not an applicant's business.
fn for_stranger(error: Error) -> Error {
    match error {
        Error::Refused(Refusal { reason: Reason::InvalidRequest, .. }) => Refusal::invalid(
            "another population of this issuer uses one of the audiences; choose others",
        )
        .into(),
        error => error,
    }
}

//! `IntakeService`: the operator's terms, invitations and decisions.

use std::sync::Arc;

use heli_api::proto::intake_service_server::IntakeService;
use heli_api::proto::{self, *};
use heli_api::{Endpoint, Invitation, Reason, Refusal, Terms, remark, required};
use heli_service::{Error, Node};
use heli_task::Span;
use prost::Message;
use rand::Rng;
use rand::rngs::OsRng;
use tonic::{Request, Response, Status};

use super::candidate::{Candidate, code_hash, read_terms};
use crate::store::{applications, invitations, terms};

const MAX_INVITEE_BYTES: usize = 100;

pub(crate) struct IntakeHandler {
    pub(crate) node: Arc<Node>,
}

#[tonic::async_trait]
impl IntakeService for IntakeHandler {
    async fn publish_terms(
        &self,
        request: Request<PublishTermsRequest>,
    ) -> Result<Response<PublishTermsResponse>, Status> {
        let terms = Terms::try_from(required("terms", request.into_inner().terms)?)?;
        check_address(&terms.address)?;
        let encoded = proto::Terms::from(terms).encode_to_vec();
        terms::put(&self.node.pool(), &encoded).await.map_err(Error::from)?;
        Ok(Response::new(PublishTermsResponse {}))
    }

    async fn show_terms(
        &self,
        _: Request<ShowTermsRequest>,
    ) -> Result<Response<ShowTermsResponse>, Status> {
        let terms = self.terms().await?;
        let open_invitation =
            (terms.max_uninvited > 0).then(|| self.invitation(&terms, String::new()));
        Ok(Response::new(ShowTermsResponse {
            terms: Some(terms.into()),
            open_invitation: open_invitation.unwrap_or_default(),
        }))
    }

    async fn create_invitation(
        &self,
        request: Request<CreateInvitationRequest>,
    ) -> Result<Response<CreateInvitationResponse>, Status> {
        let CreateInvitationRequest { invitee, lifetime } = request.get_ref();
        let invitee = remark("invitee", invitee, MAX_INVITEE_BYTES)?;
        let lifetime = Span::new(*lifetime).ok().filter(|span| span.0 > 0);
        let lifetime =
            lifetime.ok_or_else(|| Refusal::invalid("lifetime is from 1 second to 10 years"))?;
        let terms = self.terms().await?;

        let code = hex::encode(OsRng.r#gen::<[u8; Invitation::CODE_BYTES]>());
        let expires_at = self.node.now() + lifetime.0 as i64;
        let id =
            invitations::insert(&self.node.pool(), code_hash(&code), invitee, expires_at).await;
        let id = id.map_err(Error::from)?;
        Ok(Response::new(CreateInvitationResponse {
            id,
            invitation: self.invitation(&terms, code),
        }))
    }

    async fn list_invitations(
        &self,
        _: Request<ListInvitationsRequest>,
    ) -> Result<Response<ListInvitationsResponse>, Status> {
        let invitations = invitations::list(&self.node.pool(), self.node.now()).await;
        Ok(Response::new(ListInvitationsResponse {
            invitations: invitations.map_err(Error::from)?,
        }))
    }

    async fn revoke_invitation(
        &self,
        request: Request<RevokeInvitationRequest>,
    ) -> Result<Response<RevokeInvitationResponse>, Status> {
        let id = request.get_ref().id;
        if !invitations::revoke(&self.node.pool(), id).await.map_err(Error::from)? {
            return Err(Refusal::new(
                Reason::UnknownApplication,
                format!("there is no invitation {id}"),
            )
            .into());
        }
        Ok(Response::new(RevokeInvitationResponse {}))
    }

    async fn list_applications(
        &self,
        _: Request<ListApplicationsRequest>,
    ) -> Result<Response<ListApplicationsResponse>, Status> {
        let terms = self.terms().await?;
        let mut applications = Vec::new();
        for row in applications::list(&self.node.pool()).await.map_err(Error::from)? {
            let candidate = Candidate::from_stored(&row.application, &terms)?;
            applications.push(ReceivedApplication {
                id: row.id,
                decision: Some(candidate.decision(row.state, row.reply)),
                application: Some(candidate.application),
                invitee: row.invitee,
                received_at: row.received_at,
            });
        }
        Ok(Response::new(ListApplicationsResponse { applications }))
    }

    async fn decide_application(
        &self,
        request: Request<DecideApplicationRequest>,
    ) -> Result<Response<DecideApplicationResponse>, Status> {
        let DecideApplicationRequest { id, approve, reply } = request.get_ref();
        let reply = remark("reply", reply, PopulationApplication::MAX_NOTE_BYTES)?;
        let decision = self.decide(*id, *approve, reply).await?;
        Ok(Response::new(DecideApplicationResponse { decision: Some(decision) }))
    }
}

impl IntakeHandler {
    async fn terms(&self) -> Result<Terms, Error> {
        read_terms(terms::get(&self.node.pool()).await?)
    }

    fn invitation(&self, terms: &Terms, code: String) -> String {
        let key = self.node.signing_key.verifying_key();
        Invitation::new(terms.address.clone(), key.as_bytes(), code).to_string()
    }

    async fn decide(&self, id: i64, approves: bool, reply: &str) -> Result<Decision, Error> {
        let node = &*self.node;
        node.journal.check()?;
        let not_waiting = || {
            let message = format!(
                "application {id} is not waiting; it may have been decided, or replaced by its owner"
            );
            Refusal::new(Reason::UnknownApplication, message)
        };
        let stored = applications::waiting(&node.pool(), id).await?.ok_or_else(not_waiting)?;
        let candidate = Candidate::from_stored(&stored, &self.terms().await?)?;
        // This may wait for an issuer, so it comes before the lock.
        let change = if approves { Some(candidate.check(node).await?) } else { None };

        let mut transaction = node.pool().begin().await?;
        terms::lock(&mut transaction).await?;
        applications::waiting(&mut *transaction, id).await?.ok_or_else(not_waiting)?;
        let state = if approves { ApplicationState::Accepted } else { ApplicationState::Declined };
        match change {
            Some(change) => candidate.accept(node, &mut transaction, id, &change, reply).await?,
            None => applications::decide(&mut transaction, id, state, reply).await?,
        }
        transaction.commit().await?;
        Ok(candidate.decision(state, reply.into()))
    }
}

/// Refuses an address that an invitation could not carry. Each aggregator decides whether it takes plain text.
fn check_address(Peer { url, tls_roots }: &Peer) -> Result<(), Refusal> {
    let tls_roots = Some(tls_roots.clone()).filter(|roots| !roots.is_empty());
    let endpoint = Endpoint { url: url.clone(), tls_roots, plaintext: true, web_url: None };
    endpoint.check().map_err(|error| Refusal::invalid(error.to_string()))?;
    if url.contains('#') {
        return Err(Refusal::invalid("the decryptor's URL must have no #"));
    }
    Ok(())
}

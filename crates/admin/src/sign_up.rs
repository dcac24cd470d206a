//! An owner's side of self-service: from an invitation to a population that both servers serve.

use anyhow::{Context, ensure};
use heli_api::Role::Aggregator;
use heli_api::proto::{Decision, FetchTermsRequest, Peer, PopulationSettings, SignUpRequest};
use heli_api::{Descriptor, Invitation, Terms, fixed, required};
use heli_crypto::Canonical;

use crate::{Admin, NewPopulation};

/// What a decryptor offers. Its key is the one that the invitation pins.
pub struct Offer {
    invitation: Invitation,
    signing_key: [u8; 32],
    /// What it accepts without asking its operator.
    pub terms: Terms,
}

impl Admin {
    /// Has the aggregator ask the decryptor of an invitation for its key and its terms.
    pub async fn offer(&self, invitation: Invitation) -> anyhow::Result<Offer> {
        let request = FetchTermsRequest { decryptor: Some(invitation.decryptor.clone()) };
        let url = invitation.decryptor.url.escape_debug();
        let response = self.call(Aggregator, request).await;
        let response =
            response.with_context(|| format!("cannot get the terms of the decryptor at {url}"))?;
        let offer = required("offer", response.offer)?;
        let signing_key = fixed("signing_key", &offer.signing_key)?;
        ensure!(
            invitation.pins(&signing_key),
            "the server at {url} does not have the key that the invitation names; tell whoever sent it"
        );
        let terms = offer.terms.context("the decryptor has published no terms")?.try_into()?;
        Ok(Offer { invitation, signing_key, terms })
    }

    /// The descriptor of the profile's population, with this aggregator and the decryptor of `offer`.
    ///
    /// The same terms give the same descriptor, so applying again finds the earlier application.
    pub async fn describe_for(
        &self,
        offer: &Offer,
        new: NewPopulation,
    ) -> anyhow::Result<Descriptor> {
        let mut descriptor =
            new.describe(self.signing_key(Aggregator).await?, &[offer.signing_key])?;
        descriptor.nonce =
            Canonical::new("population nonce").bytes(self.population()?.as_str()).digest().0;
        Ok(descriptor)
    }

    /// Has the aggregator apply for the profile's population. If that is accepted, both servers serve it.
    pub async fn sign_up(
        &self,
        offer: &Offer,
        descriptor: &Descriptor,
        settings: PopulationSettings,
        note: String,
    ) -> anyhow::Result<Decision> {
        let Peer { url, tls_roots } = offer.invitation.decryptor.clone();
        let request = SignUpRequest {
            name: self.population()?.to_string(),
            population_descriptor: Some(descriptor.clone().into()),
            settings: Some(PopulationSettings {
                decryptor_url: url,
                decryptor_tls_roots: tls_roots,
                ..settings
            }),
            invitation_code: offer.invitation.code.clone(),
            note,
        };
        Ok(required("decision", self.call(Aggregator, request).await?.decision)?)
    }
}

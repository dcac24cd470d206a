use anyhow::Context;
use heli_api::methods::{Access, Call};
use heli_api::proto::Scope;
use heli_api::proto::population_service_client::PopulationServiceClient;
use heli_api::proto::query_service_client::QueryServiceClient;
use heli_api::proto::stage_service_client::StageServiceClient;
use heli_api::proto::task_service_client::TaskServiceClient;
use heli_api::proto::token_service_client::TokenServiceClient;
use heli_api::proto::transcript_service_client::TranscriptServiceClient;
use heli_api::proto::vector_result_service_client::VectorResultServiceClient;
use heli_api::{
    Authorized, Bearer, Handshake, Reason, Refusal, Role, Transport, call_as, transport_over,
};
use heli_task::Name;
use tonic::{Response, Status};

use crate::{Collector, Profile, ServerAccess};

/// The administration of the servers, as far as a profile's tokens reach.
#[derive(Clone)]
pub struct Admin {
    /// The servers' addresses, and the tokens for them.
    pub profile: Profile,
    /// Opens the results of the tasks that name it.
    pub collector: Option<Collector>,
    /// The most totals that one question may fetch. A server that answers for others needs this limit.
    pub most_totals: usize,
    channels: Vec<(Role, Transport)>,
}

impl Admin {
    /// Connects to a server when it is first called.
    pub fn new(profile: Profile) -> anyhow::Result<Self> {
        let mut channels = Vec::new();
        for role in profile.roles() {
            let server = profile.server(role)?;
            let endpoint = server.admin_endpoint()?;
            if !endpoint.url.is_empty() {
                let handshake = Handshake { name: server.admin_tls_name.clone(), identity: None };
                channels.push((role, transport_over(endpoint.channel_with(handshake)?)));
            }
        }
        Ok(Self { profile, collector: None, most_totals: usize::MAX, channels })
    }

    /// Administers one population at an aggregator, through `transport` and with the tokens of `access`.
    pub fn over(transport: Transport, access: ServerAccess, population: Name) -> Self {
        let mut profile = Profile::new(access, ServerAccess::default());
        profile.population = Some(population);
        let channels = vec![(Role::Aggregator, transport)];
        Self { profile, collector: None, most_totals: usize::MAX, channels }
    }

    /// Makes one call to the server in `role`, with the token that its method needs.
    pub async fn call<C: Call>(&self, role: Role, request: C) -> anyhow::Result<C::Response> {
        let caller = match C::METHOD.access {
            Access::Owner([Scope::Results]) => self.as_reader()?,
            Access::Owner(scopes)
                if scopes.contains(&Scope::Results) && role == Role::Aggregator =>
            {
                self.as_either()?
            }
            _ => self.as_admin(role)?,
        };
        self.answer(role, call_as(caller, request).await)
    }

    /// A client for the populations at one server.
    pub fn population_service(
        &self,
        role: Role,
    ) -> anyhow::Result<PopulationServiceClient<Authorized>> {
        // A list of many populations or of large tasks can pass the default limit.
        Ok(PopulationServiceClient::new(self.as_admin(role)?).max_decoding_message_size(usize::MAX))
    }

    /// A client for the tokens at one server.
    pub fn token_service(&self, role: Role) -> anyhow::Result<TokenServiceClient<Authorized>> {
        self.as_admin(role).map(TokenServiceClient::new)
    }

    /// A client for tasks and rounds, with the token for administration.
    pub fn task_service(&self) -> anyhow::Result<TaskServiceClient<Authorized>> {
        Ok(TaskServiceClient::new(self.as_admin(Role::Aggregator)?)
            .max_decoding_message_size(usize::MAX))
    }

    /// A client for results, with the token for reading them.
    pub fn result_service(&self) -> anyhow::Result<TaskServiceClient<Authorized>> {
        Ok(TaskServiceClient::new(self.as_reader()?).max_decoding_message_size(usize::MAX))
    }

    /// A client for the transcripts of audited rounds.
    pub fn transcript_service(&self) -> anyhow::Result<TranscriptServiceClient<Authorized>> {
        Ok(TranscriptServiceClient::new(self.as_reader()?).max_decoding_message_size(usize::MAX))
    }

    /// A client for the stages of cohorts' rounds.
    pub fn stage_service(&self) -> anyhow::Result<StageServiceClient<Authorized>> {
        self.as_admin(Role::Aggregator).map(StageServiceClient::new)
    }

    /// A client for the totals of vectors.
    pub fn vector_service(&self) -> anyhow::Result<VectorResultServiceClient<Authorized>> {
        self.as_reader().map(VectorResultServiceClient::new)
    }

    /// A client for queries of streams.
    pub fn query_service(&self) -> anyhow::Result<QueryServiceClient<Authorized>> {
        self.as_reader().map(QueryServiceClient::new)
    }

    /// For what both an administrator and a reader of results may ask.
    pub(crate) fn as_either(&self) -> anyhow::Result<Authorized> {
        let ServerAccess { token, results_token, .. } = &self.profile.aggregator;
        if token.is_none() && results_token.is_some() {
            self.as_reader()
        } else {
            self.as_admin(Role::Aggregator)
        }
    }

    pub(crate) fn as_reader(&self) -> anyhow::Result<Authorized> {
        self.authorized(
            Role::Aggregator,
            "results_token",
            self.profile.aggregator.results_token.as_deref(),
        )
    }

    fn as_admin(&self, role: Role) -> anyhow::Result<Authorized> {
        self.authorized(role, "token", self.profile.server(role)?.token.as_deref())
    }

    pub(crate) fn authorized(
        &self,
        role: Role,
        key: &str,
        token: Option<&str>,
    ) -> anyhow::Result<Authorized> {
        let missing = |key| match role {
            Role::ExtraDecryptor(_) => format!("the config has no `{key}` for {role}"),
            _ => format!("the config has no `{key}` under [{role}]"),
        };
        let channel = self.channels.iter().find(|(of, _)| *of == role);
        let channel = channel.with_context(|| missing("url"))?.1.clone();
        Ok(Authorized::new(channel, Bearer::new(token.with_context(|| missing(key))?)?))
    }

    /// The name of the population that the profile has chosen.
    pub fn population(&self) -> anyhow::Result<&Name> {
        let population = self.profile.population.as_ref();
        population.context(
            "no population is chosen; pass --population, or set `population` in the config",
        )
    }

    /// Unwraps a response. The error is a [`Refusal`], which says where to look if nobody answered.
    pub fn answer<T>(
        &self,
        from: Role,
        response: Result<Response<T>, Status>,
    ) -> anyhow::Result<T> {
        let (code, refusal) = match response {
            Ok(response) => return Ok(response.into_inner()),
            Err(status) => (status.code(), Refusal::from(status)),
        };
        let url = self.profile.server(from)?.admin_url();
        let context = match refusal.reason {
            Reason::Unavailable if !url.is_empty() => {
                format!("cannot use the {from}; check that it runs at {url}")
            }
            _ if code == tonic::Code::Unimplemented => {
                format!("{url} is not the {from}'s administration; set `admin_url`")
            }
            _ => format!("the {from} refused"),
        };
        Err(anyhow::Error::new(refusal).context(context))
    }
}

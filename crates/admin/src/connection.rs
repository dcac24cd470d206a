use anyhow::Context;
use heli_api::proto::population_service_client::PopulationServiceClient;
use heli_api::proto::task_service_client::TaskServiceClient;
use heli_api::{Reason, Refusal, Role};
use heli_task::Name;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use crate::{Profile, ServerAccess};

/// The administration of both servers, as far as a profile's tokens reach.
#[derive(Clone)]
pub struct Admin {
    pub profile: Profile,
    aggregator: Authorized,
    decryptor: Authorized,
}

type Authorized = InterceptedService<Channel, Bearer>;

impl Admin {
    /// Connects to a server when it is first called.
    pub fn new(profile: Profile) -> anyhow::Result<Self> {
        let authorized = |server: &ServerAccess| {
            anyhow::Ok(InterceptedService::new(
                server.endpoint().channel()?,
                Bearer::new(server.token.as_deref())?,
            ))
        };
        Ok(Self {
            aggregator: authorized(&profile.aggregator)?,
            decryptor: authorized(&profile.decryptor)?,
            profile,
        })
    }

    pub fn population_service(&self, role: Role) -> PopulationServiceClient<Authorized> {
        PopulationServiceClient::new(match role {
            Role::Aggregator => self.aggregator.clone(),
            Role::Decryptor => self.decryptor.clone(),
        })
    }

    pub fn task_service(&self) -> TaskServiceClient<Authorized> {
        // A list of large tasks can pass the default limit.
        TaskServiceClient::new(self.aggregator.clone()).max_decoding_message_size(usize::MAX)
    }

    pub fn population(&self) -> anyhow::Result<&Name> {
        let population = self.profile.population.as_ref();
        population.context(
            "no population is chosen; pass --population, or set `population` in the config",
        )
    }

    /// Unwraps a response. The error is a [`Refusal`], which says where to look if nobody answered.
    pub(crate) fn answer<T>(
        &self,
        from: Role,
        response: Result<Response<T>, Status>,
    ) -> anyhow::Result<T> {
        let refusal = match response {
            Ok(response) => return Ok(response.into_inner()),
            Err(status) => Refusal::from(status),
        };
        let url = &self.profile.server(from).url;
        let context = match refusal.reason {
            Reason::Unavailable => format!("the {from} at {url} is not available; is it running?"),
            _ => format!("the {from} refused"),
        };
        Err(anyhow::Error::new(refusal).context(context))
    }
}

/// Puts a token on every call.
#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Bearer {
    fn new(token: Option<&str>) -> anyhow::Result<Self> {
        let header =
            token.map(|token| AsciiMetadataValue::try_from(format!("Bearer {}", token.trim())));
        let mut header =
            header.transpose().context("a token holds a character that no token has")?;
        header.iter_mut().for_each(|header| header.set_sensitive(true));
        Ok(Self(header))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}

use anyhow::Context;
use heli_api::proto::*;
use heli_api::{ClientConfig, Descriptor, KeyHolder, Reason, Refusal, Role, fixed};
use heli_task::{Definition, Name, Policy};

use crate::Admin;

/// What a new population's descriptor is made from, besides the servers' keys.
pub struct NewPopulation {
    pub issuer: String,
    pub floor: Policy,
    pub aggregator_audience: String,
    pub decryptor_audience: String,
}

impl NewPopulation {
    pub fn new(name: &Name, issuer: String, floor: Policy) -> Self {
        let audience = |role: Role| format!("heli:{role}:{name}");
        Self {
            issuer,
            floor,
            aggregator_audience: audience(Role::Aggregator),
            decryptor_audience: audience(Role::Decryptor),
        }
    }

    pub fn describe(
        self,
        aggregator_key: [u8; 32],
        decryptor_key: [u8; 32],
    ) -> Result<Descriptor, Refusal> {
        let descriptor = Descriptor {
            nonce: rand::random(),
            issuer: self.issuer,
            floor: self.floor,
            aggregator: KeyHolder {
                signing_key: aggregator_key,
                audience: self.aggregator_audience,
            },
            decryptor: KeyHolder { signing_key: decryptor_key, audience: self.decryptor_audience },
        };
        descriptor.check().map(|()| descriptor)
    }
}

impl Admin {
    /// For one operator of both servers. Running it again finishes a creation that was cut short,
    /// and otherwise only applies `change`.
    pub async fn create_population(
        &self,
        name: &Name,
        new: NewPopulation,
        change: impl Fn(&mut PopulationSettings),
    ) -> anyhow::Result<Descriptor> {
        let mut descriptor = new.describe(
            self.signing_key(Role::Aggregator).await?,
            self.signing_key(Role::Decryptor).await?,
        )?;
        if let Some(begun) = self.find_population(Role::Decryptor, name).await? {
            descriptor.nonce = descriptor_of(&begun)?.nonce;
        }
        self.put_population(Role::Decryptor, name, Some(&descriptor), None, &change).await?;
        let release_token = match self.find_population(Role::Aggregator, name).await? {
            Some(_) => None,
            None => Some(self.create_token(name, Scope::Release).await?.secret),
        };
        self.put_population(Role::Aggregator, name, Some(&descriptor), release_token, &change)
            .await?;
        Ok(descriptor)
    }

    /// Applies `change` to one server's settings. A population that is new there needs its descriptor.
    /// An aggregator is also told where this profile has the decryptor.
    pub async fn put_population(
        &self,
        role: Role,
        name: &Name,
        descriptor: Option<&Descriptor>,
        release_token: Option<String>,
        change: impl FnOnce(&mut PopulationSettings),
    ) -> anyhow::Result<()> {
        let known = self.find_population(role, name).await?.unwrap_or_default();
        let descriptor =
            descriptor.map(|descriptor| descriptor.clone().into()).or(known.population_descriptor);
        let descriptor = descriptor.with_context(|| {
            format!("the {role} has no population {name}, so give its descriptor")
        })?;
        let mut settings = known.settings.unwrap_or_default();
        if role == Role::Aggregator && !self.profile.decryptor.url.is_empty() {
            let decryptor = self.profile.decryptor.peer_endpoint()?;
            (settings.decryptor_url, settings.decryptor_tls_roots) =
                (decryptor.url, decryptor.tls_roots.unwrap_or_default());
        }
        change(&mut settings);
        let request = PutPopulationRequest {
            name: name.to_string(),
            population_descriptor: Some(descriptor),
            settings: Some(settings),
            release_token: release_token.unwrap_or_default(),
        };
        self.answer(role, self.population_service(role)?.put_population(request).await).map(drop)
    }

    pub async fn signing_key(&self, role: Role) -> anyhow::Result<[u8; 32]> {
        let response =
            self.population_service(role)?.get_signing_key(GetSigningKeyRequest {}).await;
        Ok(fixed("signing_key", &self.answer(role, response)?.signing_key)?)
    }

    /// All that the server has, or only the one named, which must exist.
    pub async fn populations(
        &self,
        role: Role,
        only: Option<&Name>,
    ) -> anyhow::Result<Vec<Population>> {
        let request =
            ListPopulationsRequest { name: only.map(Name::to_string).unwrap_or_default() };
        Ok(self
            .answer(role, self.population_service(role)?.list_populations(request).await)?
            .populations)
    }

    async fn find_population(&self, role: Role, name: &Name) -> anyhow::Result<Option<Population>> {
        match self.populations(role, Some(name)).await {
            Err(error)
                if error.downcast_ref().is_some_and(|refusal: &Refusal| {
                    refusal.reason == Reason::UnknownPopulation
                }) =>
            {
                Ok(None)
            }
            found => Ok(found?.pop()),
        }
    }

    /// Returns whether the identity had joined at that server.
    pub async fn revoke_client(&self, role: Role, subject: &str) -> anyhow::Result<bool> {
        let request = RevokeClientRequest {
            population: self.population()?.to_string(),
            subject: subject.to_owned(),
        };
        Ok(self
            .answer(role, self.population_service(role)?.revoke_client(request).await)?
            .had_joined)
    }

    /// The scope says which server it is for.
    pub async fn create_token(
        &self,
        population: &Name,
        scope: Scope,
    ) -> anyhow::Result<CreateTokenResponse> {
        let role = if scope == Scope::Release { Role::Decryptor } else { Role::Aggregator };
        let request =
            CreateTokenRequest { population: population.to_string(), scope: scope.into() };
        self.answer(role, self.token_service(role)?.create_token(request).await)
    }

    /// That of the profile's population, as the aggregator has it.
    pub async fn descriptor(&self) -> anyhow::Result<Descriptor> {
        let mut known = self.populations(Role::Aggregator, Some(self.population()?)).await?;
        descriptor_of(&known.pop().unwrap_or_default())
    }

    /// What an app ships, with these tasks pinned.
    pub async fn client_config(&self, tasks: Vec<Definition>) -> anyhow::Result<ClientConfig> {
        let population = self.descriptor().await?;
        let config = ClientConfig {
            aggregator: self.profile.aggregator.endpoint()?,
            decryptor: self.profile.decryptor.endpoint()?,
            tasks: tasks.into_iter().map(|task| population.task(task)).collect::<Result<_, _>>()?,
            population,
        };
        // What an app could not load must not be handed out.
        Ok(ClientConfig::from_json(&config.to_json())?)
    }
}

fn descriptor_of(population: &Population) -> anyhow::Result<Descriptor> {
    Ok(population
        .population_descriptor
        .clone()
        .context("the server sent no descriptor")?
        .try_into()?)
}

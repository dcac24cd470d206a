use anyhow::Context;
use heli_api::proto::{
    GetSigningKeyRequest, ListPopulationsRequest, Population, PopulationSettings,
    PutPopulationRequest,
};
use heli_api::{ClientConfig, Descriptor, KeyHolder, Role, fixed};
use heli_task::{Name, Policy};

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
}

impl Admin {
    /// Has both servers serve the population. Running it again finishes a creation that was cut
    /// short, and replaces the settings of one that was not.
    pub async fn create_population(
        &self,
        name: &Name,
        new: NewPopulation,
        issuer_keys: &str,
    ) -> anyhow::Result<Descriptor> {
        let mut descriptor = self.describe(new).await?;
        if let Some(begun) = self
            .populations(Role::Decryptor)
            .await?
            .into_iter()
            .find(|begun| begun.name == name.as_str())
        {
            descriptor.nonce = descriptor_of(begun)?.nonce;
        }
        for role in [Role::Decryptor, Role::Aggregator] {
            self.put_population(role, name, &descriptor, issuer_keys).await?;
        }
        Ok(descriptor)
    }

    async fn describe(&self, new: NewPopulation) -> anyhow::Result<Descriptor> {
        let holder = async |role, audience| {
            let response =
                self.population_service(role).get_signing_key(GetSigningKeyRequest {}).await;
            let signing_key = fixed("signing_key", &self.answer(role, response)?.signing_key)?;
            anyhow::Ok(KeyHolder { signing_key, audience })
        };
        Ok(Descriptor {
            nonce: rand::random(),
            issuer: new.issuer,
            floor: new.floor,
            aggregator: holder(Role::Aggregator, new.aggregator_audience).await?,
            decryptor: holder(Role::Decryptor, new.decryptor_audience).await?,
        })
    }

    pub async fn put_population(
        &self,
        role: Role,
        name: &Name,
        descriptor: &Descriptor,
        issuer_keys: &str,
    ) -> anyhow::Result<()> {
        let request = PutPopulationRequest {
            name: name.to_string(),
            population_descriptor: Some(descriptor.clone().into()),
            settings: Some(PopulationSettings {
                issuer_keys: issuer_keys.to_owned(),
                decryptor_url: self.profile.decryptor.url.clone(),
            }),
        };
        self.answer(role, self.population_service(role).put_population(request).await).map(drop)
    }

    pub async fn populations(&self, role: Role) -> anyhow::Result<Vec<Population>> {
        let response =
            self.population_service(role).list_populations(ListPopulationsRequest::default()).await;
        Ok(self.answer(role, response)?.populations)
    }

    /// The chosen population's descriptor, from the aggregator.
    pub async fn descriptor(&self) -> anyhow::Result<Descriptor> {
        let request = ListPopulationsRequest { name: self.population()?.to_string() };
        let response = self.population_service(Role::Aggregator).list_populations(request).await;
        descriptor_of(
            self.answer(Role::Aggregator, response)?.populations.pop().unwrap_or_default(),
        )
    }

    /// What an app ships, with the tasks named, or all of them.
    pub async fn client_config(&self, only: &[Name]) -> anyhow::Result<ClientConfig> {
        let population = self.descriptor().await?;
        let mut definitions = Vec::new();
        for name in only {
            definitions.push(self.task(name).await?);
        }
        if only.is_empty() {
            definitions = self.tasks(None).await?;
        }
        Ok(ClientConfig {
            aggregator: self.profile.aggregator.endpoint(),
            decryptor: self.profile.decryptor.endpoint(),
            tasks: definitions
                .into_iter()
                .map(|task| population.task(task))
                .collect::<Result<_, _>>()?,
            population,
        })
    }
}

fn descriptor_of(population: Population) -> anyhow::Result<Descriptor> {
    Ok(population.population_descriptor.context("the server sent no descriptor")?.try_into()?)
}

use anyhow::{Context, ensure};
use heli_api::proto::*;
use heli_api::{
    ClientConfig, ConfigError, Descriptor, Endpoint, MemberKey, Reason, Refusal, Role, Trial,
    fixed, proto,
};
use heli_task::{Definition, Name};

use crate::{Admin, NewPopulation};

impl Admin {
    /// Creates a population at every server of the profile.
    ///
    /// For one operator of all the profile's servers. Running it again finishes a creation that was
    /// cut short, and otherwise only applies `change`.
    pub async fn create_population(
        &self,
        name: &Name,
        new: NewPopulation,
        change: impl Fn(&mut PopulationSettings),
    ) -> anyhow::Result<Descriptor> {
        let mut keys = Vec::new();
        for role in self.profile.roles() {
            keys.push(self.signing_key(role).await?);
        }
        let mut descriptor = new.describe(keys[0], &keys[1..])?;
        if let Some(begun) = self.find_descriptor(Role::Decryptor, name).await? {
            descriptor.nonce = begun.nonce;
        }
        let is_new = self.find_population(Role::Aggregator, name).await?.is_none();
        let mut tokens = Vec::new();
        for role in descriptor.decryptors() {
            self.put_population(role, name, Some(&descriptor), Vec::new(), &change).await?;
            if is_new {
                tokens.push(self.create_token_at(role, name, Scope::Release).await?.secret);
            }
        }
        self.put_population(Role::Aggregator, name, Some(&descriptor), tokens, &change).await?;
        Ok(descriptor)
    }

    /// Applies `change` to one server's settings. A population that is new there needs its descriptor.
    /// An aggregator is also told where this profile has the decryptors.
    pub async fn put_population(
        &self,
        role: Role,
        name: &Name,
        descriptor: Option<&Descriptor>,
        release_tokens: Vec<String>,
        change: impl FnOnce(&mut PopulationSettings),
    ) -> anyhow::Result<()> {
        let known = self.find_population(role, name).await?.unwrap_or_default();
        let descriptor =
            descriptor.map(|descriptor| descriptor.clone().into()).or(known.population_descriptor);
        let descriptor: proto::Descriptor = descriptor.with_context(|| {
            format!("the {role} has no population {name}, so give its descriptor")
        })?;
        let mut settings = known.settings.unwrap_or_default();
        if role == Role::Aggregator && !self.profile.decryptor.url.is_empty() {
            let decryptor = self.profile.decryptor.peer_endpoint()?;
            (settings.decryptor_url, settings.decryptor_tls_roots) =
                (decryptor.url, decryptor.tls_roots.unwrap_or_default());
            settings.further_decryptors.clear();
            for index in 0..descriptor.further_decryptors.len() {
                let Endpoint { url, tls_roots, .. } =
                    self.profile.server(Role::ExtraDecryptor(index))?.peer_endpoint()?;
                settings
                    .further_decryptors
                    .push(Peer { url, tls_roots: tls_roots.unwrap_or_default() });
            }
        }
        change(&mut settings);
        let request = PutPopulationRequest {
            name: name.to_string(),
            population_descriptor: Some(descriptor),
            settings: Some(settings),
            release_tokens,
        };
        self.answer(role, self.population_service(role)?.put_population(request).await).map(drop)
    }

    /// Asks one server for its public signing key.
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
        let request = ListPopulationsRequest {
            name: only.map(Name::to_string).unwrap_or_default(),
            ..Default::default()
        };
        Ok(self
            .answer(role, self.population_service(role)?.list_populations(request).await)?
            .populations)
    }

    /// The descriptor of a population, if that server has it.
    pub async fn find_descriptor(
        &self,
        role: Role,
        name: &Name,
    ) -> anyhow::Result<Option<Descriptor>> {
        self.find_population(role, name).await?.as_ref().map(descriptor_of).transpose()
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

    /// Takes an identity off the roster at one server, and returns whether it had joined there.
    pub async fn revoke_client(&self, role: Role, subject: &str) -> anyhow::Result<bool> {
        self.revoke(role, RevokeClientRequest { subject: subject.into(), ..Default::default() })
            .await
    }

    /// The same, for the identity whose device has `slot`.
    pub async fn revoke_slot(&self, role: Role, slot: u32) -> anyhow::Result<bool> {
        self.revoke(role, RevokeClientRequest { slot: Some(slot), ..Default::default() }).await
    }

    async fn revoke(&self, role: Role, mut request: RevokeClientRequest) -> anyhow::Result<bool> {
        request.population = self.population()?.to_string();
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
        self.create_token_at(server_of(scope), population, scope).await
    }

    /// Has one server make a token for `population`.
    pub async fn create_token_at(
        &self,
        role: Role,
        population: &Name,
        scope: Scope,
    ) -> anyhow::Result<CreateTokenResponse> {
        let request = CreateTokenRequest {
            population: population.to_string(),
            scope: scope.into(),
            holder: String::new(),
        };
        self.answer(role, self.token_service(role)?.create_token(request).await)
    }

    /// The descriptor of the profile's population, as the aggregator has it.
    pub async fn descriptor(&self) -> anyhow::Result<Descriptor> {
        let mut known = self.populations(Role::Aggregator, Some(self.population()?)).await?;
        descriptor_of(&known.pop().unwrap_or_default())
    }

    /// What an app ships, with these tasks and members pinned and these columns offered. That of a
    /// trial must be for this machine, unless `allows_remote_trial`.
    pub async fn config_for_app(
        &self,
        tasks: Vec<Definition>,
        columns: Vec<String>,
        members: Vec<MemberKey>,
        allows_remote_trial: bool,
    ) -> anyhow::Result<ClientConfig> {
        let mut config = self.client_config(tasks).await?;
        ensure!(
            allows_remote_trial || config.trial != Some(Trial::Anywhere),
            ConfigError::RemoteTrial
        );
        if allows_remote_trial {
            config.trial = config.trial.and(Some(Trial::Anywhere));
        }
        config.columns = columns;
        config.members = members;
        Ok(ClientConfig::from_json(&config.to_json())?)
    }

    /// The config of the clients that this program plays itself.
    pub async fn client_config(&self, mut tasks: Vec<Definition>) -> anyhow::Result<ClientConfig> {
        let population = self.descriptor().await?;
        if population.floor.edition.is_v1() {
            let stored = self.tasks(None).await?;
            tasks.iter_mut().try_for_each(|task| use_stored_edition(task, &stored))?;
        }
        let mut decryptors = Vec::new();
        if population.admission.is_independent() {
            for role in population.decryptors() {
                decryptors.push(self.profile.server(role)?.endpoint()?);
            }
        }
        let mut config = ClientConfig {
            aggregator: self.profile.aggregator.endpoint()?,
            decryptors,
            tasks: tasks.into_iter().map(|task| population.task(task)).collect::<Result<_, _>>()?,
            population,
            columns: Vec::new(),
            members: Vec::new(),
            trial: None,
        };
        if config.population.is_trial() {
            config.trial = Some(if config.is_local() { Trial::Local } else { Trial::Anywhere });
        }
        // What an app could not load must not be handed out.
        Ok(ClientConfig::from_json(&config.to_json())?)
    }
}

/// The server that makes tokens of a scope, unless a further decryptor is meant.
pub fn server_of(scope: Scope) -> Role {
    if scope == Scope::Release { Role::Decryptor } else { Role::Aggregator }
}

/// A file gives a task of the newest edition, while the task that was made from it may be older.
///
/// For metrics, it takes the aggregator's word for that. An older vector or stream task has weaker
/// guards, so only its author's own file can ask for one.
fn use_stored_edition(task: &mut Definition, stored: &[(Definition, bool)]) -> anyhow::Result<()> {
    let is_older = |stored: &&Definition| {
        stored.name() == task.name()
            && stored.version() == task.version()
            && stored.edition() != task.edition()
    };
    let Some(stored) = stored.iter().map(|(stored, _)| stored).find(is_older) else {
        return Ok(());
    };
    ensure!(
        task.metrics().is_ok() && task.restates(stored),
        "the aggregator has task {} from another release; pin the file that it was created from, unchanged",
        task.name()
    );
    task.clone_from(stored);
    Ok(())
}

fn descriptor_of(population: &Population) -> anyhow::Result<Descriptor> {
    Ok(population
        .population_descriptor
        .clone()
        .context("the server sent no descriptor")?
        .try_into()?)
}

//! Checks a new population, or new settings for one, and stores that.

use heli_api::proto::{self, PopulationSettings, PutPopulationRequest, Scope};
use heli_api::{Bearer, Descriptor, Quotas, Reason, Refusal, Role, check_roots, name, required};
use heli_crypto::Digest;
use heli_task::Name;
use prost::Message;
use rand::Rng;
use rand::rngs::OsRng;
use sqlx::PgConnection;

use crate::identity::discovery;
use crate::population::{decode_descriptor, release_token_aad};
use crate::store::{populations, tokens};
use crate::vault::population_aad;
use crate::websites::normalize_origins;
use crate::{Error, IssuerKeys, Node, Secrets};

/// A `PutPopulation` that has passed its checks.
pub struct PopulationChange {
    name: Name,
    descriptor: Descriptor,
    settings: PopulationSettings,
    is_assigner: bool,
    /// A line for each decryptor.
    release_token: Option<String>,
    found_keys: Option<String>,
}

impl PopulationChange {
    /// Checks a population and its settings for this server. It may fetch the issuer's keys.
    pub async fn check(node: &Node, request: PutPopulationRequest) -> Result<Self, Error> {
        let Node { role, signing_key, .. } = node;
        let name = name("name", &request.name)?;
        let descriptor = Descriptor::try_from(required(
            "population_descriptor",
            request.population_descriptor,
        )?)?;
        let own = descriptor.role_of(&signing_key.verifying_key());
        let own = own.filter(|own| own.service() == role.service()).ok_or_else(|| {
            Refusal::invalid(format!("the descriptor's {role} is not this server"))
        })?;
        let mut settings = required("settings", request.settings)?;
        settings.allowed_origins = normalize_origins(&settings.allowed_origins)?;
        if settings.max_registrations > Quotas::MOST_REGISTRATIONS {
            return Err(Refusal::invalid(format!(
                "max_registrations is at most {}",
                Quotas::MOST_REGISTRATIONS
            ))
            .into());
        }
        if settings.allow_early_close && !descriptor.is_trial() {
            return Err(
                Refusal::invalid("only a trial population may have allow_early_close").into()
            );
        }
        let tokens = request.release_tokens;
        if own == Role::Aggregator {
            Self::check_decryptors(node, &descriptor, &settings, &tokens)?;
        }
        let mut found_keys = None;
        if descriptor.checks_credentials(own) {
            found_keys = Self::check_issuer(node, &descriptor, &settings).await?;
        }
        Ok(Self {
            found_keys,
            is_assigner: own == Role::Decryptor,
            release_token: (!tokens.is_empty()).then(|| tokens.join("\n")),
            name,
            descriptor,
            settings,
        })
    }

    fn check_decryptors(
        node: &Node,
        descriptor: &Descriptor,
        settings: &PopulationSettings,
        tokens: &[String],
    ) -> Result<(), Refusal> {
        let endpoints = node.decryptors(settings);
        let count = descriptor.decryptor_count();
        if endpoints.len() != count || ![0, count].contains(&tokens.len()) {
            return Err(Refusal::invalid(format!(
                "the aggregator needs a URL and a release token for each of {count} decryptors"
            )));
        }
        for (role, endpoint) in descriptor.decryptors().zip(endpoints) {
            endpoint.check().map_err(|error| Refusal::invalid(format!("the {role}: {error}")))?;
        }
        tokens.iter().try_for_each(|token| Bearer::new(token).map(drop))
    }

    /// Returns the keys that discovery finds. It must work once, so that a mistake shows now.
    async fn check_issuer(
        node: &Node,
        descriptor: &Descriptor,
        settings: &PopulationSettings,
    ) -> Result<Option<String>, Error> {
        if !settings.issuer_keys.is_empty() {
            return Ok(IssuerKeys::from_jwks(&settings.issuer_keys).map(|_| None)?);
        }
        if !settings.issuer_tls_roots.is_empty() {
            check_roots(&settings.issuer_tls_roots)
                .map_err(|error| Refusal::invalid(error.to_string()))?;
        }
        let error =
            match discovery::fetch(node, &descriptor.issuer, &settings.issuer_tls_roots).await {
                Ok((jwks, _)) => return Ok(Some(jwks)),
                Err(error) => error,
            };
        // An issuer's outage must not keep the operator from changing something else.
        let is_unchanged = |known: &crate::Population| {
            known.keys_found_at.is_some()
                && known.settings.issuer_tls_roots == settings.issuer_tls_roots
        };
        match node.populations.by_id(descriptor.id()).await {
            Ok(known) if is_unchanged(&known) => Ok(None),
            _ => Err(Refusal::invalid(format!(
                "cannot discover the issuer's keys over HTTPS: {error:#}"
            ))
            .into()),
        }
    }

    /// The population's id.
    pub fn id(&self) -> Digest {
        self.descriptor.id()
    }

    /// Starts to serve the population, or replaces its settings.
    pub async fn store(&self, node: &Node) -> Result<(), Error> {
        let mut transaction = node.pool().begin().await?;
        self.write(node, &mut transaction).await?;
        transaction.commit().await?;
        node.populations.forget(self.id());
        tracing::info!(population = %self.name, "a population was put");
        Ok(())
    }

    /// Within the caller's transaction, adds a population that must be new, with its aggregator's release token.
    pub async fn add_with_release_token(
        &self,
        node: &Node,
        db: &mut PgConnection,
        token_hash: Digest,
    ) -> Result<(), Error> {
        let Some(row) = self.write(node, db).await? else {
            return Err(Refusal::new(Reason::NameTaken, "the population is already served").into());
        };
        tokens::insert(db, row, Scope::Release, "its aggregator", token_hash, node.now()).await?;
        Ok(())
    }

    /// Returns the population's row, if that is new.
    async fn write(&self, node: &Node, db: &mut PgConnection) -> Result<Option<i32>, Error> {
        let Self { name, descriptor, settings, is_assigner, release_token, found_keys } = self;
        let id = descriptor.id();
        let vault = &node.vault;
        // One at a time, so that two new populations are checked against each other.
        populations::lock_puts(db).await?;
        let encoded = proto::Descriptor::from(descriptor.clone()).encode_to_vec();
        let new_secret = vault.seal(&population_aad(id), &OsRng.r#gen::<[u8; 32]>());
        let new_row = populations::insert(
            db,
            name,
            id,
            &encoded,
            &new_secret,
            *is_assigner,
            descriptor.max_silence,
        )
        .await?;

        let Some(secret) = populations::secret(db, name, id).await? else {
            let message =
                format!("another population is named {name}, or this one has another name");
            return Err(Refusal::new(Reason::NameTaken, message).into());
        };
        let secrets = Secrets::new(&*vault.open_key(&population_aad(id), &secret)?);
        if new_row.is_some() {
            check_audiences(db, descriptor).await?;
        }
        let sealed_token = release_token
            .as_ref()
            .map(|token| secrets.seal(&release_token_aad(), token.as_bytes()));
        populations::set_settings(
            db,
            id,
            &settings.encode_to_vec(),
            sealed_token,
            found_keys.as_deref(),
            node.now(),
        )
        .await?;
        Ok(new_row)
    }
}

/// Refuses a new population that gives another's audience to a different server.
async fn check_audiences(db: &mut PgConnection, new: &Descriptor) -> Result<(), Error> {
    // Without an issuer there are no credentials, and the search takes time for every population.
    if new.issuer.is_empty() {
        return Ok(());
    }
    for known in populations::all(db).await? {
        if let Some(audience) = new.crossed_audience(&decode_descriptor(&known.descriptor)?) {
            let name = known.name;
            let message = format!(
                "population {name} has the same issuer, and the audience {audience:?} for another server, \
                 which could use its clients' credentials here; choose other audiences"
            );
            return Err(Refusal::invalid(message).into());
        }
    }
    Ok(())
}

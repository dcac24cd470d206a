use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use heli_api::{Endpoint, Role, parse_private_toml};
use heli_task::Name;
use serde::{Deserialize, Serialize};

use crate::TrialIssuer;

const VERSION: u32 = 1;

/// The CLI's config file, `heli.toml`: which servers to use, and with what tokens.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(default = "version")]
    version: u32,
    /// The population that commands work on unless they name another.
    pub population: Option<Name>,
    /// How to reach the aggregator.
    #[serde(default)]
    pub aggregator: ServerAccess,
    /// How to reach the first decryptor.
    #[serde(default)]
    pub decryptor: ServerAccess,
    /// How to reach each decryptor after the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub further_decryptors: Vec<ServerAccess>,
    /// The issuer that invents clients, in a trial.
    pub trial_issuer: Option<TrialIssuer>,
}

fn version() -> u32 {
    VERSION
}

impl Profile {
    /// A profile for two servers, with no population chosen.
    pub fn new(aggregator: ServerAccess, decryptor: ServerAccess) -> Self {
        Self {
            version: VERSION,
            population: None,
            aggregator,
            decryptor,
            further_decryptors: Vec::new(),
            trial_issuer: None,
        }
    }

    /// The role of every server that the profile has a table for.
    pub fn roles(&self) -> impl Iterator<Item = Role> + Clone + use<> {
        Role::all(1 + self.further_decryptors.len())
    }

    /// How to reach the server in `role`.
    pub fn server(&self, role: Role) -> anyhow::Result<&ServerAccess> {
        match role {
            Role::Aggregator => Ok(&self.aggregator),
            Role::Decryptor => Ok(&self.decryptor),
            Role::ExtraDecryptor(index) => {
                (self.further_decryptors.get(index)).with_context(|| {
                    format!("the config has no [[further_decryptors]] table for {role}")
                })
            }
        }
    }

    /// Reads a config file.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let mut profile: Self = parse_private_toml(&heli_api::read_settings_file(path)?)?;
        ensure!(
            profile.version == VERSION,
            "it has version {}, and this release reads {VERSION}",
            profile.version
        );
        for server in [&mut profile.aggregator, &mut profile.decryptor]
            .into_iter()
            .chain(&mut profile.further_decryptors)
        {
            for roots in server.tls_roots.iter_mut().chain(&mut server.admin_tls_roots) {
                *roots = path.parent().unwrap_or(path).join(&roots);
            }
        }
        Ok(profile)
    }

    /// Writes a config file that only its owner can read.
    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        write_private(path, &self.to_toml()?)
    }

    /// The text of its file, which holds tokens.
    pub fn to_toml(&self) -> anyhow::Result<String> {
        Ok(toml::to_string(self)?)
    }
}

/// The addresses of one server, and the tokens for it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerAccess {
    /// The address at which clients reach the server.
    pub url: String,
    /// The address at which browsers and phones reach it, if that is not `url`.
    pub web_url: Option<String>,
    /// The address of its administration, if that is not `url`.
    pub admin_url: Option<String>,
    /// The address at which the aggregator reaches a decryptor, if that is not `url`.
    pub peer_url: Option<String>,
    /// The name in the certificate at `admin_url`, if that is a tunnel.
    pub admin_tls_name: Option<String>,
    /// The roots for `admin_url`, if not `tls_roots`.
    pub admin_tls_roots: Option<PathBuf>,
    /// A file of PEM certificates to trust, in place of the system's.
    pub tls_roots: Option<PathBuf>,
    /// Whether an `http` address on another machine is allowed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plaintext: bool,
    /// The operator's token, or a population's admin token.
    pub token: Option<String>,
    /// The token that reads results.
    pub results_token: Option<String>,
}

impl ServerAccess {
    /// The endpoint at which clients reach the server.
    pub fn endpoint(&self) -> anyhow::Result<Endpoint> {
        let endpoint = self.endpoint_at(&self.url, self.tls_roots.as_ref())?;
        Ok(Endpoint { web_url: self.web_url.clone(), ..endpoint })
    }

    /// The endpoint at which aggregators reach a decryptor.
    pub fn peer_endpoint(&self) -> anyhow::Result<Endpoint> {
        self.endpoint_at(self.peer_url.as_ref().unwrap_or(&self.url), self.tls_roots.as_ref())
    }

    pub(crate) fn admin_endpoint(&self) -> anyhow::Result<Endpoint> {
        self.endpoint_at(
            self.admin_url(),
            self.admin_tls_roots.as_ref().or(self.tls_roots.as_ref()),
        )
    }

    fn endpoint_at(&self, url: &str, roots: Option<&PathBuf>) -> anyhow::Result<Endpoint> {
        let read = |path: &PathBuf| {
            heli_api::read_settings_file(path)
                .with_context(|| format!("cannot read {}", path.display()))
        };
        Ok(Endpoint {
            url: url.to_owned(),
            tls_roots: roots.map(read).transpose()?,
            plaintext: self.plaintext,
            web_url: None,
        })
    }

    /// The address of the administration, and so of the console.
    pub fn admin_url(&self) -> &str {
        self.admin_url.as_ref().unwrap_or(&self.url)
    }
}

/// Replaces a file in one step, with one that only its owner can read.
pub fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        anyhow::Ok(draft.persist(path)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}

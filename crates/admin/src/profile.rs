use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use heli_api::{Endpoint, Role};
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
    pub aggregator: ServerAccess,
    pub decryptor: ServerAccess,
    pub trial_issuer: Option<TrialIssuer>,
}

fn version() -> u32 {
    VERSION
}

impl Profile {
    pub fn new(aggregator: ServerAccess, decryptor: ServerAccess) -> Self {
        Self { version: VERSION, population: None, aggregator, decryptor, trial_issuer: None }
    }

    pub fn server(&self, role: Role) -> &ServerAccess {
        match role {
            Role::Aggregator => &self.aggregator,
            Role::Decryptor => &self.decryptor,
        }
    }

    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text = fs::read_to_string(path)?;
        // The parser's own message quotes the line, which may hold a token.
        let profile: Self = toml::from_str(&text).map_err(|error| {
            let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
            anyhow::anyhow!("line {line}: {}", error.message())
        })?;
        ensure!(
            profile.version == VERSION,
            "it has version {}, and this release reads {VERSION}",
            profile.version
        );
        Ok(profile)
    }

    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        write_private(path, &toml::to_string(self)?)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerAccess {
    pub url: String,
    pub token: Option<String>,
}

impl ServerAccess {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint { url: self.url.clone() }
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

//! The folder that `heli init` fills.

use std::path::{self, PathBuf};
use std::{env, fs};

use anyhow::{Context, ensure};
use heli_admin::{Admin, Profile};
use heli_api::Invitation;
use heli_api::Role::Aggregator;
use heli_api::proto::{CreateTokenRequest, Scope};
use heli_task::Name;

use crate::files::write_keeping_old;

const CONFIG: &str = "heli.toml";

pub(super) struct Folder {
    path: PathBuf,
    /// The config that it had.
    earlier: Option<Profile>,
    /// Whether its config is the one that commands read with no flag.
    is_usual: bool,
}

impl Folder {
    /// Makes the folder if need be. It refuses one whose config is for something else than `population`.
    pub(super) fn open(path: PathBuf, population: &Name) -> anyhow::Result<Self> {
        fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
        let config = path.join(CONFIG);
        let earlier = config.exists().then(|| Profile::load(&config)).transpose();
        let earlier = earlier.with_context(|| format!("cannot read {}", config.display()))?;
        let is_own = |earlier: &Profile| {
            earlier.population.as_ref().is_none_or(|name| name == population)
                && earlier.decryptor.token.is_none()
        };
        ensure!(
            earlier.as_ref().is_none_or(is_own),
            "{} is the config of another population or of a decryptor; choose another folder with --dir",
            config.display()
        );
        let usual = env::var_os("HELI_CONFIG").unwrap_or(CONFIG.into());
        let is_usual = path::absolute(usual).ok() == path::absolute(config).ok();
        Ok(Self { path, earlier, is_usual })
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        if self.path.as_os_str() == "." { name.into() } else { self.path.join(name) }
    }

    pub(super) fn write(&self, name: &str, text: &str) -> anyhow::Result<PathBuf> {
        let file = self.file(name);
        write_keeping_old(&file, text)?;
        Ok(file)
    }

    /// Completes the profile of `admin` with the decryptor and a results token, and writes it.
    pub(super) async fn write_config(
        &self,
        admin: &mut Admin,
        invitation: &Invitation,
    ) -> anyhow::Result<()> {
        let same_server = self
            .earlier
            .as_ref()
            .filter(|earlier| earlier.aggregator.url == admin.profile.aggregator.url);
        let results_token =
            match same_server.and_then(|earlier| earlier.aggregator.results_token.clone()) {
                Some(token) => token,
                None => {
                    let population = admin.population()?.to_string();
                    let request = CreateTokenRequest {
                        population,
                        scope: Scope::Results.into(),
                        holder: "heli init".into(),
                    };
                    admin.call(Aggregator, request).await?.secret
                }
            };
        let Profile { aggregator, decryptor, .. } = &mut admin.profile;
        aggregator.results_token = Some(results_token);
        decryptor.url.clone_from(&invitation.decryptor.url);
        // The aggregator has just used this address, so its own settings allow plain text if this is that.
        decryptor.plaintext = decryptor.url.starts_with("http:");
        if !invitation.decryptor.tls_roots.is_empty() {
            decryptor.tls_roots =
                Some(self.write("decryptor-roots.crt", &invitation.decryptor.tls_roots)?);
        }
        // A config's paths are read from its own folder.
        let own = path::absolute(&self.path)?;
        let mut saved = admin.profile.clone();
        let roots = [
            &mut saved.aggregator.tls_roots,
            &mut saved.aggregator.admin_tls_roots,
            &mut saved.decryptor.tls_roots,
        ];
        for file in roots.into_iter().flatten() {
            let whole = path::absolute(&*file)?;
            *file = whole.strip_prefix(&own).unwrap_or(&whole).to_owned();
        }
        self.write(CONFIG, &saved.to_toml()?).map(drop)
    }

    /// The flag that points another command at this folder's config.
    pub(super) fn config_flag(&self) -> anyhow::Result<String> {
        if self.is_usual {
            return Ok(String::new());
        }
        Ok(format!(" --config {}", shlex::try_quote(&self.file(CONFIG).to_string_lossy())?))
    }
}

use std::path::{Path, PathBuf};

use anyhow::Context;
use heli_admin::{Admin, Profile, TrialIssuer};
use heli_api::Role;
use heli_task::Name;

/// Where the commands that talk to a cluster find it.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Settings {
    /// The servers' addresses and tokens, as `heli dev` writes them
    #[arg(
        long,
        global = true,
        env = "HELI_CONFIG",
        value_name = "FILE",
        default_value = "heli.toml"
    )]
    config: PathBuf,

    /// The population to work on, in place of the config's
    #[arg(long, global = true, env = "HELI_POPULATION", value_name = "NAME")]
    population: Option<Name>,

    /// The token for reading results, in place of the config's
    #[arg(
        long,
        global = true,
        env = "HELI_RESULTS_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true
    )]
    results_token: Option<String>,
}

impl Settings {
    pub(crate) fn admin(&self) -> anyhow::Result<Admin> {
        Admin::new(self.profile()?)
    }

    pub(crate) fn profile(&self) -> anyhow::Result<Profile> {
        let path = self.config.display();
        anyhow::ensure!(
            self.config.exists(),
            "there is no config at {path}; pass --config or set HELI_CONFIG (`heli dev --dir DIR` writes DIR/heli.toml)"
        );
        let mut profile =
            Profile::load(&self.config).with_context(|| format!("cannot read {path}"))?;
        profile.population = self.population.clone().or(profile.population);
        profile.aggregator.results_token =
            self.results_token.clone().or(profile.aggregator.results_token);
        Ok(profile)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.config.parent().unwrap_or(&self.config)
    }
}

/// For the commands that either server's operator runs.
#[derive(clap::Args)]
pub(crate) struct ServerChoice {
    /// Which server [default: the aggregator if the config has its token, else the decryptor]
    #[arg(long, value_parser = ["aggregator", "decryptor"])]
    server: Option<String>,
}

impl ServerChoice {
    pub(crate) fn role(&self, profile: &Profile) -> Role {
        let is_aggregator = self
            .server
            .as_ref()
            .map_or(profile.aggregator.token.is_some(), |server| server == "aggregator");
        if is_aggregator { Role::Aggregator } else { Role::Decryptor }
    }
}

pub(crate) fn trial_issuer(profile: &Profile) -> anyhow::Result<&TrialIssuer> {
    let issuer = profile.trial_issuer.as_ref();
    issuer.context(
        "this needs a [trial_issuer] in the config, such as the one that `heli dev` writes",
    )
}

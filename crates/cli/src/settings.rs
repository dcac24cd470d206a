use std::path::{Path, PathBuf};

use anyhow::Context;
use heli_admin::{Admin, Collector, Profile, TrialIssuer};
use heli_api::Role;
use heli_task::{MAX_DECRYPTORS, Name};

use heli_input::read_text;

/// Where the commands that talk to a cluster find it.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Settings {
    /// The servers' addresses and tokens, as `heli init` and `heli dev` write them
    #[arg(
        long,
        global = true,
        env = "HELI_CONFIG",
        value_name = "FILE",
        default_value = "heli.toml"
    )]
    pub(crate) config: PathBuf,

    /// The population to work on, in place of the config's
    #[arg(long, global = true, env = "HELI_POPULATION", value_name = "NAME")]
    pub(crate) population: Option<Name>,

    /// The token for reading results, in place of the config's
    #[arg(
        long,
        global = true,
        env = "HELI_RESULTS_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true
    )]
    results_token: Option<String>,

    /// The file from `heli collector create`, to read the results of a task that names it
    #[arg(long, global = true, env = "HELI_COLLECTOR_KEY", value_name = "FILE")]
    collector_key: Option<PathBuf>,
}

impl Settings {
    pub(crate) fn admin(&self) -> anyhow::Result<Admin> {
        let mut admin = Admin::new(self.profile()?)?;
        admin.collector = self.collector()?;
        Ok(admin)
    }

    pub(crate) fn collector(&self) -> anyhow::Result<Option<Collector>> {
        let read = |path: &PathBuf| {
            Collector::from_text(&read_text(path, 1024)?)
                .with_context(|| path.display().to_string())
        };
        self.collector_key.as_ref().map(read).transpose()
    }

    pub(crate) fn profile(&self) -> anyhow::Result<Profile> {
        let path = self.config.display();
        anyhow::ensure!(
            self.config.exists(),
            "there is no config at {path}; pass --config or set HELI_CONFIG (`heli init` writes one, and `heli dev --dir DIR` writes DIR/heli.toml)"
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

/// For the commands that any server's operator runs.
#[derive(clap::Args)]
pub(crate) struct ServerChoice {
    /// aggregator, decryptor, decryptor-2... [default: the first whose token the config has]
    #[arg(long)]
    pub(crate) server: Option<Role>,
}

impl ServerChoice {
    pub(crate) fn role(&self, profile: &Profile) -> Role {
        let has_token =
            |role: &Role| profile.server(*role).is_ok_and(|server| server.token.is_some());
        self.server.or_else(|| profile.roles().find(has_token)).unwrap_or(Role::Decryptor)
    }
}

/// For the commands that start a cluster.
pub(crate) fn decryptor_count(text: &str) -> anyhow::Result<usize> {
    let count = text.parse().ok().filter(|count| (1..=MAX_DECRYPTORS).contains(count));
    count.with_context(|| format!("expected 1 to {MAX_DECRYPTORS}"))
}

pub(crate) fn trial_issuer(profile: &Profile) -> anyhow::Result<&TrialIssuer> {
    let issuer = profile.trial_issuer.as_ref();
    issuer.context(
        "this needs a [trial_issuer] in the config, such as the one that `heli dev` writes",
    )
}

use std::path::PathBuf;

use heli_admin::{Admin, NewPopulation};
use heli_api::Role;
use heli_task::{Fraction, Name, Policy};

use crate::input::read_text;
use crate::output::{count, print, table};
use crate::settings::{Settings, trial_issuer};

const MAX_KEY_SET_BYTES: usize = 64 << 10;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a population on both servers
    Create(Create),
    /// List the aggregator's populations
    List,
    /// Print the JSON that an app ships: the servers, the population and its tasks
    ClientConfig {
        /// A task to pin; may be repeated [default: all of them]
        #[arg(long = "task", value_name = "NAME")]
        tasks: Vec<Name>,
    },
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let admin = settings.admin()?;
        match self {
            Self::Create(create) => create.run(&admin).await,
            Self::List => list(&admin).await,
            Self::ClientConfig { tasks } => {
                print(admin.client_config(&tasks).await?.to_json().trim_end())
            }
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Create {
    /// The population's name
    name: Name,
    /// The `iss` claim of clients' credentials [default: the config's trial issuer]
    #[arg(long, requires = "issuer_keys")]
    issuer: Option<String>,
    /// The issuer's public keys, as a JSON Web Key Set
    #[arg(long, value_name = "FILE", requires = "issuer")]
    issuer_keys: Option<PathBuf>,
    /// No task may set a lower min_participants
    #[arg(long, value_name = "N", default_value_t = 100)]
    min_participants: u32,
    /// No task may set a higher max_dropout
    #[arg(long, value_name = "FRACTION", default_value = "0.5")]
    max_dropout: Fraction,
    /// The `aud` claim of credentials for the aggregator [default: heli:aggregator:NAME]
    #[arg(long, value_name = "AUDIENCE")]
    aggregator_audience: Option<String>,
    /// The `aud` claim of credentials for the decryptor [default: heli:decryptor:NAME]
    #[arg(long, value_name = "AUDIENCE")]
    decryptor_audience: Option<String>,
}

impl Create {
    async fn run(self, admin: &Admin) -> anyhow::Result<()> {
        let (issuer, keys) = match self.issuer.zip(self.issuer_keys) {
            Some((issuer, keys)) => (issuer, read_text(&keys, MAX_KEY_SET_BYTES)?),
            None => trial_issuer(&admin.profile).map(|trial| (trial.name.clone(), trial.jwks()))?,
        };
        let floor =
            Policy { min_participants: self.min_participants, max_dropout: self.max_dropout };
        let mut new = NewPopulation::new(&self.name, issuer, floor);
        new.aggregator_audience = self.aggregator_audience.unwrap_or(new.aggregator_audience);
        new.decryptor_audience = self.decryptor_audience.unwrap_or(new.decryptor_audience);
        let descriptor = admin.create_population(&self.name, new, &keys).await?;
        print(format_args!("Population {} has id {}.", self.name, descriptor.id()))
    }
}

async fn list(admin: &Admin) -> anyhow::Result<()> {
    let rows = admin.populations(Role::Aggregator).await?.into_iter().map(|population| {
        let descriptor = population.population_descriptor.unwrap_or_default();
        [
            population.name,
            count(population.roster),
            count(descriptor.min_participants.into()),
            descriptor.max_dropout.to_string(),
            descriptor.issuer,
        ]
    });
    print(table(
        ["population", "roster", "min_participants", "max_dropout", "issuer"],
        &[1, 2, 3],
        rows,
    ))
}

use std::path::{Path, PathBuf};

use anyhow::Context;
use heli_admin::{Admin, sql_role};
use heli_api::proto::PopulationSettings;
use heli_api::{Descriptor, MemberKey, Role};
use heli_task::{Definition, Edition, Name};
use hex::FromHex;

use super::population_list::list_populations;
use super::population_settings::{Changes, MAX_FILE_BYTES};
use super::terms::Terms;
use crate::output::print;
use crate::settings::{ServerChoice, Settings, trial_issuer};
use heli_input::{read_task, read_text};

const TRIAL_ISSUER_NOTICE: &str = "This population is a trial: whoever has its trial issuer can \
    invent clients. For real users, create one without that issuer.";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Create a population on all the config's servers, as the operator of them all
    Create {
        /// The population's name
        name: Name,
        #[command(flatten)]
        terms: Terms,
        #[command(flatten)]
        changes: Changes,
    },
    /// Print a server's signing key, for `describe`
    SigningKey {
        #[command(flatten)]
        server: ServerChoice,
    },
    /// Print a new population's descriptor, for each server's operator to `put`
    Describe {
        /// The population's name
        name: Name,
        #[command(flatten)]
        terms: Terms,
        /// A decryptor's signing key, from its operator. Repeat it for further decryptors
        #[arg(long, required = true, value_name = "HEX", value_parser = |text: &str| <[u8; 32]>::from_hex(text))]
        decryptor_key: Vec<[u8; 32]>,
    },
    /// Have one server serve a population, or change its settings there
    Put {
        /// The population's name on this server
        name: Name,
        /// The output of `describe`, if the population is new here
        #[arg(long, value_name = "FILE")]
        descriptor: Option<PathBuf>,
        /// At the aggregator: a file with the token that a decryptor's operator gave. Repeat it for further decryptors
        #[arg(long, value_name = "FILE")]
        release_token_file: Vec<PathBuf>,
        #[command(flatten)]
        changes: Changes,
        #[command(flatten)]
        server: ServerChoice,
    },
    /// List one server's populations
    List {
        #[command(flatten)]
        server: ServerChoice,
    },
    /// Shut an identity out of the population at one server, for good
    Revoke {
        /// The subject of its credentials
        #[arg(required_unless_present = "slot")]
        subject: Option<String>,
        /// In place of the subject, a slot that `heli round status` names
        #[arg(long, value_name = "N", conflicts_with = "subject")]
        slot: Option<u32>,
        #[command(flatten)]
        server: ServerChoice,
    },
    /// Print the JSON that an app ships: the servers, the population and its tasks
    ClientConfig {
        /// A task file to pin; may be repeated [default: without --columns, the aggregator's tasks that have not ended]
        #[arg(long = "task", value_name = "FILE")]
        tasks: Vec<PathBuf>,
        /// The columns that the app offers, separated by commas. Its devices fetch and answer every task that reads only those
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        columns: Vec<String>,
        /// A file with the key of each device that may be in a cohort, one on a line. Clients refuse any other
        #[arg(long, value_name = "FILE")]
        members: Option<PathBuf>,
        /// Let a trial's config, which gives no privacy, name servers on other machines
        #[arg(long)]
        allow_remote_trial: bool,
    },
    /// Print the SQL that makes a database user who can read this population's results, and nothing else
    SqlRole {
        /// The new user's name
        user: Name,
    },
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let admin = settings.admin()?;
        match self {
            Self::Create { name, terms, changes } => create(&admin, &name, terms, changes).await,
            Self::SigningKey { server } => {
                print(hex::encode(admin.signing_key(server.role(&admin.profile)).await?))
            }
            Self::Describe { name, terms, decryptor_key } => {
                let descriptor = terms
                    .population(&name, None)?
                    .describe(admin.signing_key(Role::Aggregator).await?, &decryptor_key)?;
                print(serde_json::to_string_pretty(&descriptor)?)
            }
            Self::Put { name, descriptor, release_token_file, changes, server } => {
                let role = server.role(&admin.profile);
                let descriptor = descriptor.as_deref().map(read_descriptor).transpose()?;
                let token = |file: &PathBuf| Ok(read_text(file, MAX_FILE_BYTES)?.trim().to_owned());
                let release_tokens =
                    release_token_file.iter().map(token).collect::<anyhow::Result<_>>()?;
                admin
                    .put_population(
                        role,
                        &name,
                        descriptor.as_ref(),
                        release_tokens,
                        changes.load()?,
                    )
                    .await?;
                list_populations(&admin, role, Some(&name)).await
            }
            Self::List { server } => {
                list_populations(&admin, server.role(&admin.profile), None).await
            }
            Self::Revoke { subject, slot, server } => {
                let role = server.role(&admin.profile);
                let had_joined = match slot {
                    Some(slot) => admin.revoke_slot(role, slot).await?,
                    None => admin.revoke_client(role, &subject.unwrap_or_default()).await?,
                };
                let note = if had_joined { "" } else { " It had not joined there." };
                print(format_args!("The identity is revoked at the {role}.{note}"))
            }
            Self::ClientConfig { tasks, columns, members, allow_remote_trial } => {
                let members = members.as_deref().map(read_members).transpose()?.unwrap_or_default();
                client_config(&admin, &tasks, columns, members, allow_remote_trial).await
            }
            Self::SqlRole { user } => print(sql_role(&admin.descriptor().await?, &user)?),
        }
    }
}

async fn create(admin: &Admin, name: &Name, terms: Terms, changes: Changes) -> anyhow::Result<()> {
    let new = if admin.profile.trial_issuer.is_some() { terms.or_trial() } else { terms }
        .population(name, None)?;
    let mut trial_keys = None;
    if new.issuer == Descriptor::TRIAL_ISSUER && changes.issuer_keys.is_none() {
        trial_keys = Some(trial_issuer(&admin.profile)?.jwks());
    }
    let change = changes.load()?;
    let change = |settings: &mut PopulationSettings| {
        if let Some(keys) = &trial_keys {
            settings.issuer_keys.clone_from(keys);
            settings.allow_early_close = true;
        }
        change(settings);
    };
    let descriptor = admin.create_population(name, new, change).await?;
    eprintln!("Its terms can never change:\n  {}", descriptor.describe().join("\n  "));
    if descriptor.is_trial() {
        eprintln!("{TRIAL_ISSUER_NOTICE}");
    }
    eprintln!("To read its results, make a token: heli token create results --population {name}");
    print(format_args!("Population {name} has id {}.", descriptor.id()))
}

async fn client_config(
    admin: &Admin,
    files: &[PathBuf],
    columns: Vec<String>,
    members: Vec<MemberKey>,
    allows_remote_trial: bool,
) -> anyhow::Result<()> {
    let tasks = match files {
        [] if columns.is_empty() => admin.live_tasks().await?,
        _ => {
            let edition = admin.descriptor().await?.floor.edition;
            files.iter().map(|file| read_task_to_pin(file, edition)).collect::<Result<_, _>>()?
        }
    };
    let columns = columns.iter().map(|column| column.trim().to_owned()).collect();
    let config = admin.config_for_app(tasks, columns, members, allows_remote_trial).await?;
    // These came from the aggregator, and the app will trust them, so a person should see them.
    let population = &config.population;
    eprintln!("Population {}\n  {}", population.id(), population.describe().join("\n  "));
    for role in population.decryptors() {
        eprintln!("The {role}'s key is {}", hex::encode(population.holder(role).signing_key));
    }
    for task in &config.tasks {
        let age = if task.definition().edition().is_v1() {
            ", under the first release's rules"
        } else {
            ""
        };
        eprintln!("Task {}: {}{age}", task.name(), task.definition().policy());
    }
    if !config.columns.is_empty() {
        eprintln!("Any task within the budget may read: {}", config.columns.join(", "));
    }
    if !config.members.is_empty() {
        eprintln!("Cohorts take only the {} pinned members.", config.members.len());
    }
    if config.trial.is_some() {
        eprintln!("{TRIAL_ISSUER_NOTICE}");
    }
    print(config.to_json().trim_end())
}

/// Reads a key from each line. A `#` begins a comment, such as the member's name.
fn read_members(file: &Path) -> anyhow::Result<Vec<MemberKey>> {
    let text = read_text(file, MAX_FILE_BYTES)?;
    let mut members = Vec::new();
    // A comment must not run on past a line that ends in a carriage return alone.
    let lines = text.lines().flat_map(|line| line.split('\r'));
    for (line, number) in lines.zip(1..) {
        let key = line.split('#').next().unwrap_or_default().trim();
        if !key.is_empty() {
            members
                .push(key.parse().with_context(|| format!("{}, line {number}", file.display()))?);
        }
    }
    // An empty list would pin no one, and so allow everyone.
    anyhow::ensure!(!members.is_empty(), "{} has no member's key", file.display());
    Ok(members)
}

/// A population of the first release may have tasks whose files would no longer make a new one.
fn read_task_to_pin(file: &Path, population: Edition) -> anyhow::Result<Definition> {
    read_task(file).or_else(|error| {
        match Definition::from_stored(&read_text(file, MAX_FILE_BYTES)?) {
            Ok(task) if population.is_v1() => Ok(task),
            _ => Err(error),
        }
    })
}

fn read_descriptor(file: &Path) -> anyhow::Result<Descriptor> {
    serde_json::from_str(&read_text(file, MAX_FILE_BYTES)?)
        .with_context(|| format!("{} is not a descriptor", file.display()))
}

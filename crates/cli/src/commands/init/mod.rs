//! `heli init`: from a running aggregator and an invitation to a population, a task and a client config.
//!
//! Every step can be repeated, so the same command finishes a run that was cut short or had to wait.

mod folder;
mod questions;
mod tasks;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use heli_admin::{Admin, Profile, ServerAccess};
use heli_api::Role::Aggregator;
use heli_api::proto::{Allowance, ApplicationState, Decision, PopulationSettings};
use heli_api::{Descriptor, Invitation};
use heli_input::read_text;
use heli_task::Name;

use self::folder::Folder;
use self::questions::{ask, ask_for_connection, confirm};
use self::tasks::TaskFlags;
use super::population_settings::{Changes, MAX_FILE_BYTES};
use super::terms::Terms;
use crate::connection::Connection;
use crate::output::print;
use crate::settings::Settings;

#[derive(clap::Args)]
pub(crate) struct Init {
    /// The invitation from a decryptor's operator, or a file that holds it
    invitation: Option<String>,
    /// The folder for heli.toml, client-config.json and the task's file
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    dir: PathBuf,
    /// Words for the decryptor's operator, in case the population needs approval
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    #[command(flatten)]
    tasks: TaskFlags,
    #[command(flatten)]
    connection: Connection,
    #[command(
        flatten,
        next_help_heading = "Terms. A default gives way to the decryptor's terms, if those are stricter"
    )]
    terms: Terms,
    #[command(
        flatten,
        next_help_heading = "Settings. A quota's default is that of the decryptor's terms"
    )]
    changes: Changes,
}

impl Init {
    pub(crate) async fn run(mut self, settings: &Settings) -> anyhow::Result<()> {
        let invitation = self.invitation()?;
        let profile = self.profile(settings)?;
        let mut admin = Admin::new(profile)?;
        let name = admin.population()?.clone();
        let folder = Folder::open(self.dir, &name)?;
        let mut population_settings = PopulationSettings::default();
        let change = self.changes.load()?;
        change(&mut population_settings);
        let asked = Allowance::of(&population_settings);

        let offer = admin.offer(invitation.clone()).await?;
        let descriptor =
            admin.describe_for(&offer, self.terms.population(&name, Some(&offer.terms))?).await?;
        // A fault in the task must show before the invitation is spent.
        let tasks = self.tasks.prepare(&descriptor, &folder)?;
        if admin.find_descriptor(Aggregator, &name).await?.is_none() {
            tasks.check_quotas(offer.terms.quotas_for(asked))?;
        }
        show_terms(&name, &descriptor);
        confirm("Apply to the decryptor with these terms?")?;
        let decision = admin
            .sign_up(&offer, &descriptor, population_settings, self.note.unwrap_or_default())
            .await?;
        check_accepted(&decision)?;
        let granted = decision.quotas.unwrap_or_default();
        print(format_args!(
            "Both servers serve {name}. The decryptor allows {}.",
            granted.describe()
        ))?;
        update_settings(&admin, change).await?;

        folder.write_config(&mut admin, &invitation).await?;
        tasks.create(&admin, &folder).await
    }

    fn invitation(&self) -> anyhow::Result<Invitation> {
        let given = match &self.invitation {
            Some(given) => given.clone(),
            None => ask("Which file has the decryptor's invitation? You may also paste it.")?
                .context(
                    "give the invitation from a decryptor's operator, or a file that holds it",
                )?,
        };
        if given.contains("://") {
            return Ok(given.parse()?);
        }
        read_text(Path::new(&given), MAX_FILE_BYTES)?.parse().with_context(|| given)
    }

    /// The way to the aggregator, from the flags, or else from the config, or else from questions.
    fn profile(&mut self, settings: &Settings) -> anyhow::Result<Profile> {
        let mut profile = if self.connection.url.is_none() && settings.config.exists() {
            settings.profile()?
        } else {
            if self.connection.url.is_none() {
                ask_for_connection(&mut self.connection)?;
            }
            let access = self.connection.access()?;
            let access =
                access.context("say where your aggregator is, with --url and --token-file")?;
            Profile::new(access, ServerAccess::default())
        };
        // Only the way to the aggregator carries over. All else may be another population's.
        let name = profile.population.take().or(settings.population.clone());
        let mut profile = Profile::new(
            ServerAccess { results_token: None, ..profile.aggregator },
            ServerAccess::default(),
        );
        profile.population = Some(match name {
            Some(name) => name,
            None => ask("What shall the population be called?")?
                .context("name the population, with --population")?
                .parse()?,
        });
        Ok(profile)
    }
}

/// The aggregator stores a population's settings only when it is new, so a later run's flags are applied here.
async fn update_settings(
    admin: &Admin,
    change: impl Fn(&mut PopulationSettings),
) -> anyhow::Result<()> {
    let name = admin.population()?;
    let stored =
        admin.populations(Aggregator, Some(name)).await?.pop().and_then(|found| found.settings);
    let stored = stored.unwrap_or_default();
    let mut wanted = stored.clone();
    change(&mut wanted);
    if wanted == stored {
        return Ok(());
    }
    admin.put_population(Aggregator, name, None, Vec::new(), change).await?;
    print(
        "The aggregator has the new settings. Only the decryptor's operator can raise a quota there.",
    )
}

fn show_terms(name: &Name, descriptor: &Descriptor) {
    eprintln!(
        "The terms of {name}, which can never change:\n  {}",
        descriptor.describe().join("\n  ")
    );
}

/// The decryptor's words are escaped, so that they cannot steer the terminal.
fn check_accepted(decision: &Decision) -> anyhow::Result<()> {
    let shown = |text: &String| text.replace(char::is_control, "\u{fffd}");
    match decision.state() {
        ApplicationState::Accepted => Ok(()),
        ApplicationState::Waiting => {
            let concerns = String::from_iter(
                decision.concerns.iter().map(|concern| format!("\n  {}", shown(concern))),
            );
            bail!(
                "the application waits for the decryptor's operator.{concerns}\n\
                 Run the same command again once it is approved, or ask for less."
            )
        }
        _ => bail!("the decryptor's operator has declined these terms. {}", shown(&decision.reply)),
    }
}

//! `heli terms`: what a decryptor's operator accepts without being asked.

use std::num::NonZeroU32;

use anyhow::ensure;
use heli_admin::{Admin, Profile, ServerAccess};
use heli_api::proto::{Allowance, Peer, PublishTermsRequest, ShowTermsRequest};
use heli_api::{Admission, Role, Terms, required};
use heli_task::{Budget, Epsilon, Floor, Fraction};

use super::terms::BudgetFlags;
use crate::connection::Connection;
use crate::output::print;
use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Publish the terms, in place of any earlier ones. A flag that is left out has its default
    Publish(Box<Publish>),
    /// Show the published terms
    Show,
}

#[derive(clap::Args)]
pub(crate) struct Publish {
    /// The admissions to accept, separated by commas [default: open and owner, and independent with --issuer]
    #[arg(long, value_name = "MODES", value_delimiter = ',')]
    admission: Vec<Admission>,
    /// An issuer that you trust to be independent of every owner. Repeat it for each
    #[arg(long, value_name = "URL")]
    issuer: Vec<String>,
    /// The lowest min_participants that a population's floor may have
    #[arg(long, value_name = "N", default_value_t = Floor::DEFAULT.min_participants)]
    min_participants: u32,
    /// The highest epsilon that a population's floor may have
    #[arg(long, value_name = "EPSILON", default_value_t = Epsilon::ONE)]
    max_epsilon: Epsilon,
    /// Accept populations with exact tasks, and so with no budget, if one of those issuers admits their devices
    #[arg(long, requires = "issuer")]
    allow_exact: bool,
    /// The highest max_dropout of such a population
    #[arg(long, value_name = "FRACTION", default_value_t = Fraction::HALF)]
    max_dropout: Fraction,
    /// The lowest min_coverage of such a population
    #[arg(long, value_name = "FRACTION", default_value_t = Floor::DEFAULT.min_coverage)]
    min_coverage: Fraction,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    quotas: QuotaFlags,
    /// Accept up to so many populations that have no invitation
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_uninvited: u32,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
struct QuotaFlags {
    /// The most devices of one population [default: 1000000]
    #[arg(long, value_name = "N")]
    max_registrations: Option<NonZeroU32>,
    /// Its most releases in any 24 hours [default: 100]
    #[arg(long, value_name = "N")]
    max_releases_per_day: Option<NonZeroU32>,
    /// The most wires in one of its tasks [default: 32768]
    #[arg(long, value_name = "N")]
    max_task_wires: Option<NonZeroU32>,
    /// Its most streams
    #[arg(long, value_name = "N", default_value_t = Terms::DEFAULT_QUOTAS.streams)]
    max_streams: u32,
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        match self {
            Self::Publish(publish) => publish.run(settings).await,
            Self::Show => show(&settings.admin()?).await,
        }
    }
}

impl Publish {
    async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let new_profile =
            self.connection.access()?.map(|access| Profile::new(ServerAccess::default(), access));
        let has_config = settings.config.exists();
        let admin = match new_profile {
            Some(profile) => {
                // The next commands read the config, and must not go to another server.
                ensure!(
                    !has_config || settings.profile()?.decryptor.url == profile.decryptor.url,
                    "{} is not this decryptor's config; name a new file with --config",
                    settings.config.display()
                );
                Admin::new(profile)?
            }
            None => {
                ensure!(has_config, "say where your decryptor is, with --url and --token-file");
                settings.admin()?
            }
        };
        let endpoint = admin.profile.decryptor.peer_endpoint()?;
        let terms = self
            .terms(Peer { url: endpoint.url, tls_roots: endpoint.tls_roots.unwrap_or_default() })?;
        admin.call(Role::Decryptor, PublishTermsRequest { terms: Some(terms.into()) }).await?;
        if !has_config {
            admin.profile.save(&settings.config)?;
            eprintln!("Wrote {}, which the other commands read.", settings.config.display());
        }
        show(&admin).await?;
        eprintln!("To invite an app's owner: heli invitation create NAME");
        Ok(())
    }

    fn terms(self, address: Peer) -> anyhow::Result<Terms> {
        let mut admissions = self.admission;
        if admissions.is_empty() {
            admissions = vec![Admission::Open, Admission::Owner];
            admissions.extend((!self.issuer.is_empty()).then_some(Admission::Independent));
        }
        let floor = Floor {
            min_participants: self.min_participants,
            max_dropout: self.max_dropout,
            max_epsilon: Some(self.max_epsilon),
            allow_exact: self.allow_exact,
            min_coverage: self.min_coverage,
            ..Floor::DEFAULT
        };
        let usual = Terms::DEFAULT_QUOTAS;
        let quotas = Allowance {
            registrations: self
                .quotas
                .max_registrations
                .map_or(usual.registrations, NonZeroU32::get),
            releases_per_day: self
                .quotas
                .max_releases_per_day
                .map_or(usual.releases_per_day, NonZeroU32::get),
            task_wires: self.quotas.max_task_wires.map_or(usual.task_wires, NonZeroU32::get),
            streams: self.quotas.max_streams,
        };
        let budget = self.budget.budget(Budget::DEFAULT)?.unwrap_or(Budget::DEFAULT);
        Ok(Terms {
            address,
            admissions,
            issuers: self.issuer,
            floor,
            budget,
            quotas,
            max_uninvited: self.max_uninvited,
        })
    }
}

async fn show(admin: &Admin) -> anyhow::Result<()> {
    let published = admin.call(Role::Decryptor, ShowTermsRequest {}).await?;
    let terms = Terms::try_from(required("terms", published.terms)?)?;
    print(format_args!(
        "The decryptor at {} accepts:\n  {}",
        terms.address.url,
        terms.describe().join("\n  ")
    ))?;
    if published.open_invitation.is_empty() {
        return Ok(());
    }
    print(format_args!("Any owner may use this invitation:\n{}", published.open_invitation))
}

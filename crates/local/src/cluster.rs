//! Both services as processes of their own, each on its own database.

use std::env;
use std::fs::{DirBuilder, File};
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use heli_admin::{Admin, NewPopulation, Profile, ServerAccess, TrialIssuer};
use heli_api::Role;
use heli_task::{Name, Policy};

use crate::{Databases, Postgres, Process, log_tail, random_token};

const ROLES: [Role; 2] = [Role::Aggregator, Role::Decryptor];
const POPULATION: &str = "dev";

/// A cluster whose files are all in one folder. Starting it there again finds everything as it was.
///
/// Dropping it stops its processes, in the order of these fields.
pub struct Cluster {
    services: Vec<(Role, Process)>,
    postgres: Option<Postgres>,
    databases: Databases,
    profile: Profile,
    folder: PathBuf,
    _lock: File,
}

impl Cluster {
    /// Starts the database server: the one at `DATABASE_URL`, or else a private one.
    pub async fn open(folder: &Path) -> anyhow::Result<Self> {
        let create = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        let folder = create
            .and_then(|()| folder.canonicalize())
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let lock = File::create(folder.join("lock"))?;
        lock.try_lock()
            .ok()
            .with_context(|| format!("a cluster is already running in {}", folder.display()))?;
        let profile = load_or_create_profile(&folder.join("heli.toml"))?;

        let (postgres, url) = match env::var("DATABASE_URL") {
            Ok(url) if !url.is_empty() => (None, url),
            _ => {
                let postgres = Postgres::start(&folder.join("postgres")).await?;
                let url = postgres.url();
                (Some(postgres), url)
            }
        };
        Ok(Self {
            services: Vec::new(),
            postgres,
            databases: Databases::at(&url)?,
            profile,
            folder,
            _lock: lock,
        })
    }

    /// Starts both services as `heli serve ROLE`, with one population that the trial issuer admits.
    pub async fn start(&mut self, heli: &Path) -> anyhow::Result<Admin> {
        self.profile.aggregator.url = self.serve(heli, Role::Aggregator).await?;
        self.profile.decryptor.url = self.serve(heli, Role::Decryptor).await?;
        self.profile.save(&self.profile_path())?;

        let (admin, issuer, name) =
            (Admin::new(self.profile.clone())?, self.issuer()?, POPULATION.parse::<Name>()?);
        let floor = Policy {
            min_participants: 2,
            max_dropout: 1.0.try_into().map_err(anyhow::Error::msg)?,
        };
        admin
            .create_population(
                &name,
                NewPopulation::new(&name, issuer.name.clone(), floor),
                &issuer.jwks(),
            )
            .await?;
        Ok(admin)
    }

    pub fn profile_path(&self) -> PathBuf {
        self.folder.join("heli.toml")
    }

    pub fn cpu_time(&self, role: Role) -> Option<Duration> {
        self.services.iter().find(|(running, _)| *running == role)?.1.cpu_time()
    }

    /// Returns when a service has died, with the end of its log.
    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            if let Some(role) = self
                .services
                .iter_mut()
                .find_map(|(role, process)| (!process.is_running()).then_some(*role))
            {
                return anyhow::anyhow!("the {role} has stopped:\n{}", log_tail(&self.log(role)));
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// Stops the cluster, and drops what it made on a server that is not its own.
    pub async fn destroy(mut self) -> anyhow::Result<()> {
        self.services.clear();
        if self.postgres.is_none() {
            for role in ROLES {
                self.databases.remove(&self.database(role)?).await?;
            }
        }
        Ok(())
    }

    /// Returns the service's URL.
    async fn serve(&mut self, heli: &Path, role: Role) -> anyhow::Result<String> {
        let ServerAccess { url, token } = self.profile.server(role);
        let mut command = Process::command(heli);
        command
            .args(["serve", role.as_str()])
            .env("HELI_LISTEN", free_address(url).to_string())
            .env("HELI_DATABASE_URL", self.databases.ensure(&self.database(role)?).await?)
            .env("HELI_OPERATOR_TOKEN", token.as_deref().unwrap_or_default())
            .stdout(Stdio::piped())
            .stderr(File::options().create(true).append(true).open(self.log(role))?);
        let mut process = Process::spawn(&mut command)?;
        let stdout = process.take_stdout().context("the service has no standard output")?;
        self.services.push((role, process));

        let line = tokio::task::spawn_blocking(|| BufReader::new(stdout).lines().next())
            .await?
            .transpose()?;
        match line.as_deref().and_then(|line| line.strip_prefix("listening on ")) {
            Some(address) => Ok(format!("http://{address}")),
            None => bail!("the {role} did not start:\n{}", log_tail(&self.log(role))),
        }
    }

    /// Clusters can share a server, so the name is tied to this one's issuer.
    fn database(&self, role: Role) -> anyhow::Result<String> {
        let cluster =
            heli_crypto::Canonical::new("local cluster").bytes(self.issuer()?.jwks()).digest();
        Ok(format!("heli_{role}_{}", hex::encode(&cluster.0[..6])))
    }

    fn issuer(&self) -> anyhow::Result<&TrialIssuer> {
        let issuer = self.profile.trial_issuer.as_ref();
        issuer.with_context(|| {
            format!(
                "{} was not written by `heli dev`; pick another folder",
                self.profile_path().display()
            )
        })
    }

    fn log(&self, role: Role) -> PathBuf {
        self.folder.join(format!("{role}.log"))
    }
}

fn load_or_create_profile(path: &Path) -> anyhow::Result<Profile> {
    if path.exists() {
        return Profile::load(path).with_context(|| format!("cannot read {}", path.display()));
    }
    let [aggregator, decryptor] =
        ROLES.map(|_| ServerAccess { url: String::new(), token: Some(random_token()) });
    let mut profile = Profile::new(aggregator, decryptor);
    (profile.population, profile.trial_issuer) =
        (Some(POPULATION.parse()?), Some(TrialIssuer::generate()));
    profile.save(path)?;
    Ok(profile)
}

/// The address of the last run if it is still free, so that client configs stay good.
fn free_address(last_url: &str) -> SocketAddr {
    let last = last_url.rsplit(':').next().and_then(|port| port.parse().ok());
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    (Ipv4Addr::LOCALHOST, last.filter(is_free).unwrap_or(0)).into()
}

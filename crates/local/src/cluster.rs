//! The services as processes of their own, each on its own database.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use heli_admin::{Admin, Profile, ServerAccess};
use heli_api::Role;
use heli_crypto::Canonical;

use crate::{Databases, Postgres, Process, Program, Replica, Site, log_tail, populate_for_trial};

/// A cluster whose files are all in one folder. Starting it there again finds everything as it was.
///
/// Dropping it stops its processes, in the order of these fields.
pub struct Cluster {
    replicas: Vec<(Replica, SocketAddr)>,
    postgres: Option<Postgres>,
    databases: Databases,
    /// The folder with the cluster's keys, certificates and logs.
    pub site: Site,
    _lock: File,
}

impl Cluster {
    /// Starts the database server: the one at `DATABASE_URL`, or else a private one.
    pub async fn open(folder: &Path) -> anyhow::Result<Self> {
        Self::open_with(folder, Vec::new()).await
    }

    /// A private server gets these `settings`, each as `NAME=VALUE`.
    pub async fn open_with(folder: &Path, settings: Vec<String>) -> anyhow::Result<Self> {
        let create = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        let lock = create
            .and_then(|()| File::create(folder.join("lock")))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        lock.try_lock()
            .ok()
            .with_context(|| format!("a cluster is already running in {}", folder.display()))?;
        let is_foreign = folder.join("heli.toml").exists() && !folder.join("roots.crt").exists();
        anyhow::ensure!(
            !is_foreign,
            "{} has a heli.toml that `heli dev` did not write; pick another folder",
            folder.display()
        );
        let site = Site::open(folder)?;

        let (postgres, url) = match env::var("DATABASE_URL") {
            Ok(url) if !url.is_empty() => (None, url),
            _ => {
                let postgres = Postgres::start_with(&folder.join("postgres"), settings).await?;
                let url = postgres.url();
                (Some(postgres), url)
            }
        };
        Ok(Self {
            replicas: Vec::new(),
            postgres,
            databases: Databases::at(&url)?,
            site,
            _lock: lock,
        })
    }

    /// Starts the services as `PROGRAM serve ROLE`, with one population that a trial issuer admits.
    pub async fn start(&mut self, program: &Program) -> anyhow::Result<Admin> {
        self.start_with(program, None).await
    }

    /// Starts the cluster.
    ///
    /// By default it has as many decryptors as it had, or one.
    pub async fn start_with(
        &mut self,
        program: &Program,
        decryptors: Option<usize>,
    ) -> anyhow::Result<Admin> {
        let path = self.profile_path();
        let last = path
            .exists()
            .then(|| Profile::load(&path))
            .transpose()
            .with_context(|| format!("cannot read {}", path.display()))?;

        let had = last.as_ref().map(|last| 1 + last.further_decryptors.len());
        let decryptors = decryptors.or(had).unwrap_or(1);
        if let Some(had) = had.filter(|had| *had != decryptors) {
            anyhow::bail!(
                "this cluster's number of decryptors is {had}, for good; pick another folder"
            );
        }
        let mut profile = Profile::new(
            self.serve(program, Role::Aggregator).await?,
            self.serve(program, Role::Decryptor).await?,
        );
        for role in Role::decryptors(decryptors).skip(1) {
            profile.further_decryptors.push(self.serve(program, role).await?);
        }
        if let Some(last) = last {
            profile.trial_issuer = last.trial_issuer;
            profile.aggregator.results_token = last.aggregator.results_token;
        }
        let admin = populate_for_trial(profile).await?;
        admin.profile.save(&path)?;
        Ok(admin)
    }

    /// The path of the CLI's config for this cluster.
    pub fn profile_path(&self) -> PathBuf {
        self.site.0.join("heli.toml")
    }

    /// Each running service, and the address of its metrics.
    pub fn services(&self) -> &[(Replica, SocketAddr)] {
        &self.replicas
    }

    /// A running service, and the address of its metrics.
    pub fn service(&self, role: Role) -> Option<&(Replica, SocketAddr)> {
        self.replicas.iter().find(|(replica, _)| replica.role == role)
    }

    /// The database server's first process, if the server is a private one.
    pub fn postgres(&self) -> Option<&Process> {
        self.postgres.as_ref()?.process()
    }

    /// The URL of one server's database, which it creates if need be.
    pub async fn database_url(&self, role: Role) -> anyhow::Result<String> {
        self.databases.ensure(&self.database(role)?).await
    }

    /// Waits until a service has died, and returns the end of its log.
    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            for (replica, _) in &mut self.replicas {
                if !replica.process.is_running() {
                    return anyhow::anyhow!(
                        "the {} has stopped:\n{}",
                        replica.role,
                        log_tail(&replica.log())
                    );
                }
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// Stops the cluster, and drops what it made on a server that is not its own.
    pub async fn destroy(mut self) -> anyhow::Result<()> {
        self.replicas.clear();
        if self.postgres.is_none() {
            for role in Role::all(heli_task::MAX_DECRYPTORS) {
                self.databases.remove(&self.database(role)?).await?;
            }
        }
        Ok(())
    }

    async fn serve(&mut self, program: &Program, role: Role) -> anyhow::Result<ServerAccess> {
        self.site.ensure_secrets(role)?;
        let last: toml::Table = fs::read_to_string(self.site.file(role, "toml"))
            .ok()
            .and_then(|text| text.parse().ok())
            .unwrap_or_default();
        // The last run's addresses if they are still free, so that client configs stay good.
        let reserve = |key| {
            let again = last.get(key).and_then(|address| TcpListener::bind(address.as_str()?).ok());
            again.map_or_else(|| TcpListener::bind("127.0.0.1:0"), Ok)
        };
        let mut settings = self.site.settings(role, &self.database_url(role).await?);
        let reserved = [reserve("listen")?, reserve("metrics_listen")?];
        let listen = reserved[0].local_addr()?;
        let metrics = reserved[1].local_addr()?;
        settings.extend(
            [("listen", listen), ("metrics_listen", metrics)]
                .map(|(key, address)| (key.into(), address.to_string().into())),
        );
        drop(reserved);
        // A browser does not trust the cluster's own certificate.
        settings.insert("plaintext".into(), vec!["database", "metrics", "web", "console"].into());

        let replica =
            Replica::start(program, role, &settings, &self.site.0.join(role.to_string())).await?;
        self.replicas.push((replica, metrics));
        let web_url = Some(format!("http://{listen}"));
        Ok(ServerAccess { web_url, ..self.site.access(role, listen)? })
    }

    /// Clusters can share a server, so the name is tied to this one's certificate.
    fn database(&self, role: Role) -> anyhow::Result<String> {
        let cluster = Canonical::new("local cluster").bytes(fs::read(self.site.roots())?).digest();
        Ok(format!("heli_{role}_{}", hex::encode(&cluster.0[..6])))
    }
}

//! The two one-shot steps of `deploy/compose`. The host names and ports here are that file's.
//! Either can run again, and then keeps what it made.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use heli_admin::{Profile, ServerAccess, TrialIssuer, sql_role, write_private};
use heli_api::{Role, Trial};
use heli_local::{Authority, TRIAL_NOTICE, populate_for_trial, random_token};

use heli_input::read_task;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write each container's certificates and secrets to its own subfolder
    Secrets { dir: PathBuf },
    /// Create a population and a task, and write the configs for use from outside
    Population {
        /// The operator's subfolder
        dir: PathBuf,
        #[arg(long, value_name = "FILE")]
        task: PathBuf,
        /// Where to write the SQL that makes Grafana's database user
        #[arg(long, value_name = "FILE")]
        reader_sql: PathBuf,
        /// The published ports, for clients and for administration
        #[arg(long, num_args = 2, required = true)]
        aggregator_ports: Vec<u16>,
        #[arg(long, num_args = 2, required = true)]
        decryptor_ports: Vec<u16>,
    },
}

impl Command {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Secrets { dir } => write_secrets(&dir),
            Self::Population { dir, task, reader_sql, aggregator_ports, decryptor_ports } => {
                populate(&dir, &task, &reader_sql, [&aggregator_ports, &decryptor_ports]).await
            }
        }
    }
}

fn write_secrets(dir: &Path) -> anyhow::Result<()> {
    let aggregator = write_service_secrets(dir, Role::Aggregator, "https://proxy", 7400)?;
    let decryptor = write_service_secrets(dir, Role::Decryptor, "https://decryptor", 7500)?;
    let mut profile = Profile::new(aggregator, decryptor);
    profile.trial_issuer = Some(TrialIssuer::generate());
    let inside = dir.join("operator/inside.toml");
    if !inside.exists() {
        profile.save(&inside)?;
    }

    let roots = dir.join("operator/roots.crt");
    if !roots.exists() {
        write_certificates(dir, &roots)?;
    }
    lasting_secret(&dir.join("grafana/password"))?;
    share(&dir.join("grafana/roots.crt"), &fs::read_to_string(roots)?)
}

/// The operator's `roots` are written last, so that a set-up cut short starts again.
fn write_certificates(dir: &Path, roots: &Path) -> anyhow::Result<()> {
    let authority = Authority::generate()?;
    for host in ["aggregator", "aggregator-db", "decryptor", "decryptor-db", "proxy"] {
        for file in authority.issue_for(host, &dir.join(host).join("tls"))? {
            let_group_read(&file)?;
        }
        share(&dir.join(host).join("roots.crt"), &authority.pem())?;
    }
    write_private(roots, &authority.pem())
}

/// Returns the way to that service from inside the cluster.
fn write_service_secrets(
    dir: &Path,
    role: Role,
    origin: &str,
    port: u16,
) -> anyhow::Result<ServerAccess> {
    let own = dir.join(role.service());
    let password = lasting_secret(&dir.join(format!("{role}-db/password")))?;
    share(&own.join("database-url"), &format!("postgres://heli:{password}@{role}-db/heli"))?;
    lasting_secret(&own.join("secret-key"))?;
    Ok(ServerAccess {
        url: format!("{origin}:{port}"),
        admin_url: Some(format!("{origin}:{}", port + 1)),
        tls_roots: Some("roots.crt".into()),
        token: Some(lasting_secret(&own.join("operator-token"))?),
        ..ServerAccess::default()
    })
}

/// A database depends on it, so it is never replaced.
fn lasting_secret(file: &Path) -> anyhow::Result<String> {
    if !file.try_exists()? {
        write_private(file, &random_token())?;
    }
    let_group_read(file)?;
    Ok(fs::read_to_string(file)?)
}

fn share(file: &Path, text: &str) -> anyhow::Result<()> {
    write_private(file, text)?;
    let_group_read(file)
}

/// The containers run as different users, in one group.
fn let_group_read(file: &Path) -> anyhow::Result<()> {
    Ok(fs::set_permissions(file, Permissions::from_mode(0o640))?)
}

async fn populate(
    dir: &Path,
    task: &Path,
    reader_sql: &Path,
    ports: [&[u16]; 2],
) -> anyhow::Result<()> {
    let inside = dir.join("inside.toml");
    let profile = Profile::load(&inside).context("run `bootstrap secrets` first")?;
    let admin = populate_for_trial(profile).await?;
    admin.profile.save(&inside)?;
    share(reader_sql, &sql_role(&admin.descriptor().await?, &"grafana".parse()?)?)?;
    let task = read_task(task)?;
    // It may have been ended since, or its file edited.
    if admin.tasks(None).await?.is_empty() {
        admin.create_task(&task).await?;
    }
    let mut config = admin.client_config(admin.live_tasks().await?).await?;

    let mut outside = admin.profile;
    outside.decryptor.peer_url = Some(outside.decryptor.url.clone());
    for (server, ports) in [&mut outside.aggregator, &mut outside.decryptor].into_iter().zip(ports)
    {
        server.url = format!("https://127.0.0.1:{}", ports[0]);
        server.admin_url = Some(format!("https://127.0.0.1:{}", ports[1]));
        server.tls_roots = Some("roots.crt".into());
    }
    config.aggregator.url.clone_from(&outside.aggregator.url);
    config.decryptors[0].url.clone_from(&outside.decryptor.url);
    config.trial = Some(Trial::Local);
    eprintln!("{TRIAL_NOTICE}");
    write_private(&dir.join("client-config.json"), &config.to_json())?;
    outside.save(&dir.join("heli.toml"))
}

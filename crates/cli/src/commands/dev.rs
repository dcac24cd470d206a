use std::path::PathBuf;

use heli_api::Role;
use heli_local::{Cluster, Program, TRIAL_NOTICE, add_examples, interruption};

use crate::output::{print, spinner};
use crate::settings::decryptor_count;

#[derive(clap::Args)]
pub(crate) struct Dev {
    /// The folder for the cluster's databases, logs and config. It is created if it is new
    #[arg(long)]
    dir: PathBuf,
    /// How many decryptors a new cluster has [default: 1]
    #[arg(long, value_name = "N", value_parser = decryptor_count)]
    decryptors: Option<usize>,
    /// Add two tasks with made-up results for the last month, or for so many days
    #[arg(long, value_name = "DAYS", num_args = 0..=1, default_missing_value = "30", value_parser = clap::value_parser!(u16).range(1..=3650))]
    example: Option<u16>,
}

impl Dev {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let interrupted = interruption()?;
        tokio::select! {
            outcome = self.serve() => outcome,
            () = interrupted => Ok(()),
        }
    }

    async fn serve(&self) -> anyhow::Result<()> {
        let starting = spinner("Starting the cluster");
        let mut cluster = Cluster::open(&self.dir).await?;
        let admin = cluster.start_with(&Program::current()?, self.decryptors).await?;
        if let Some(days) = self.example {
            add_examples(&admin, &cluster.database_url(Role::Aggregator).await?, days).await?;
        }
        drop(starting);

        for (replica, metrics) in cluster.services() {
            let address = replica.address;
            eprintln!(
                "The {} is at https://{address}, with metrics at http://{metrics}/metrics",
                replica.role
            );
            eprintln!("  Its console is at http://{address}");
        }
        eprintln!("Sign in with the tokens in {}.", cluster.profile_path().display());
        eprintln!("{TRIAL_NOTICE}");
        eprintln!("Ctrl-C stops them. To use them from another shell:");
        print(format_args!(
            "export HELI_CONFIG={}",
            shlex::try_quote(&cluster.profile_path().to_string_lossy())?
        ))?;
        Err(cluster.failure().await)
    }
}

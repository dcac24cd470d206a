use std::env;
use std::path::PathBuf;

use heli_local::Cluster;

use super::interruption;
use crate::output::{print, spinner};

#[derive(clap::Args)]
pub(crate) struct Dev {
    /// The folder for the cluster's databases, logs and config. It is created if it is new
    #[arg(long)]
    dir: PathBuf,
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
        let profile = cluster.start(&env::current_exe()?).await?.profile;
        drop(starting);

        eprintln!(
            "The aggregator is at {}, and the decryptor at {}.",
            profile.aggregator.url, profile.decryptor.url
        );
        eprintln!("Ctrl-C stops them. To use them from another shell:");
        print(format_args!(
            "export HELI_CONFIG={}",
            shlex::try_quote(&cluster.profile_path().to_string_lossy())?
        ))?;
        Err(cluster.failure().await)
    }
}

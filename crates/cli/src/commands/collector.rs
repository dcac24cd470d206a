use std::path::PathBuf;

use anyhow::Context;
use heli_admin::Collector;

use crate::output::print;
use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a new secret key, and print the public key for a task's `collector`
    Create {
        /// A new file. Without it, no one can read the task's results
        file: PathBuf,
    },
    /// Print the public key of --collector-key
    Show,
}

impl Command {
    pub(crate) fn run(self, settings: &Settings) -> anyhow::Result<()> {
        match self {
            Self::Create { file } => {
                let collector = Collector::generate();
                collector.save(&file)?;
                print(collector.public())
            }
            Self::Show => print(settings.collector()?.context("pass --collector-key")?.public()),
        }
    }
}

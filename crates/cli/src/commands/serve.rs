#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// The same as `heli-aggregator`
    Aggregator(heli_aggregator::Config),
    /// The same as `heli-decryptor`
    Decryptor(heli_decryptor::Config),
}

impl Command {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Aggregator(config) => heli_aggregator::run(config).await,
            Self::Decryptor(config) => heli_decryptor::run(config).await,
        }
    }
}

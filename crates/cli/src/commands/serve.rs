use std::ffi::OsString;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// `aggregator` or `decryptor`, and then that service's own arguments
    #[command(external_subcommand)]
    Service(Vec<OsString>),
}

impl Command {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self::Service(arguments) = self;
        heli_local::serve(arguments).await
    }
}

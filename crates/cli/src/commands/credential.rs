use crate::output::print;
use crate::settings::{Settings, trial_issuer};

#[derive(clap::Args)]
pub(crate) struct Credential {
    /// The client's identity
    subject: String,
    /// The audience of the server that it is for, as the client config has it
    #[arg(long)]
    audience: String,
}

impl Credential {
    pub(crate) fn run(self, settings: &Settings) -> anyhow::Result<()> {
        print(trial_issuer(&settings.profile()?)?.credential(&self.subject, &self.audience))
    }
}

use crate::output::print;
use crate::settings::{Settings, trial_issuer};

#[derive(clap::Args)]
pub(crate) struct Credential {
    /// The client's identity
    #[arg(required_unless_present = "keys", requires = "audience")]
    subject: Option<String>,
    /// The audience of the server that it is for, as the client config has it
    #[arg(long)]
    audience: Option<String>,
    /// Print the issuer's public keys instead, for `population put --issuer-keys`
    #[arg(long, conflicts_with_all = ["subject", "audience"])]
    keys: bool,
}

impl Credential {
    pub(crate) fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let profile = settings.profile()?;
        let issuer = trial_issuer(&profile)?;
        match self.subject.zip(self.audience) {
            Some((subject, audience)) => print(issuer.credential(&subject, &audience)),
            None => print(issuer.jwks()),
        }
    }
}

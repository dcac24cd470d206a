use heli_crypto::Weight;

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
    /// How many times the client counts in a weighted task
    #[arg(long, value_name = "N", default_value = "1")]
    weight: Weight,
    /// Print the issuer's public keys instead, for `population put --issuer-keys`
    #[arg(long, conflicts_with_all = ["subject", "audience", "weight"])]
    keys: bool,
}

impl Credential {
    pub(crate) fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let profile = settings.profile()?;
        let issuer = trial_issuer(&profile)?;
        match self.subject.zip(self.audience) {
            Some((subject, audience)) => {
                print(issuer.weighted_credential(&subject, &audience, self.weight))
            }
            None => print(issuer.jwks()),
        }
    }
}

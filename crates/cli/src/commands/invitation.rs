//! `heli invitation`: the one message from a decryptor's operator to an app's owner.

use heli_api::Role::Decryptor;
use heli_api::proto::{
    CreateInvitationRequest, ListInvitationsRequest, OpenInvitation, RevokeInvitationRequest,
};
use heli_task::{Span, Time};

use crate::output::{print, table};
use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print an invitation for one population, this once
    Create {
        /// Whom it is for
        invitee: String,
        /// How long it can be used
        #[arg(long, value_name = "SPAN", default_value = "14d")]
        lifetime: Span,
    },
    /// List the invitations that can still be used
    List,
    /// End an invitation at once
    Revoke {
        /// Its id, from `list`
        id: i64,
    },
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let admin = settings.admin()?;
        match self {
            Self::Create { invitee, lifetime } => {
                let made = admin
                    .call(Decryptor, CreateInvitationRequest { invitee, lifetime: lifetime.0 })
                    .await?;
                eprintln!(
                    "This is invitation {}. Send it over a private channel, for `heli init`.",
                    made.id
                );
                print(made.invitation)
            }
            Self::List => {
                let open = admin.call(Decryptor, ListInvitationsRequest {}).await?.invitations;
                let row = |OpenInvitation { id, invitee, expires_at }| {
                    [id.to_string(), invitee, Time(expires_at).to_string()]
                };
                print(table(["id", "for", "expires"], &[0], open.into_iter().map(row)))
            }
            Self::Revoke { id } => {
                admin.call(Decryptor, RevokeInvitationRequest { id }).await?;
                print(format_args!("Invitation {id} no longer works."))
            }
        }
    }
}

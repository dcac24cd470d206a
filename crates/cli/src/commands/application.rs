//! `heli application`: the populations that ask a decryptor for more than its terms.

use heli_admin::Admin;
use heli_api::Role::Decryptor;
use heli_api::proto::{
    ApplicationState, DecideApplicationRequest, ListApplicationsRequest, ReceivedApplication,
};
use heli_api::required;
use heli_task::Time;

use crate::output::print;
use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the applications that wait, with what each would give away, and the newest that are decided
    List,
    /// Serve an application's population, with all that it asks for
    Approve(Verdict),
    /// Refuse an application
    Decline(Verdict),
}

#[derive(clap::Args)]
pub(crate) struct Verdict {
    /// The application's id, from `list`
    id: i64,
    /// Words for the owner
    #[arg(long, value_name = "TEXT")]
    reply: Option<String>,
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let admin = settings.admin()?;
        match self {
            Self::List => {
                let applications =
                    admin.call(Decryptor, ListApplicationsRequest {}).await?.applications;
                if applications.is_empty() {
                    eprintln!("There is no application.");
                }
                applications.into_iter().try_for_each(|received| print(describe(received)?))
            }
            Self::Approve(verdict) => decide(&admin, verdict, true).await,
            Self::Decline(verdict) => decide(&admin, verdict, false).await,
        }
    }
}

async fn decide(
    admin: &Admin,
    Verdict { id, reply }: Verdict,
    approve: bool,
) -> anyhow::Result<()> {
    let request = DecideApplicationRequest { id, approve, reply: reply.unwrap_or_default() };
    let decision = required("decision", admin.call(Decryptor, request).await?.decision)?;
    print(format_args!(
        "Application {id} is {}. Its owner learns so by running `heli init` again.",
        decision.state().name()
    ))
}

fn describe(received: ReceivedApplication) -> anyhow::Result<String> {
    let application = required("application", received.application)?;
    let decision = required("decision", received.decision)?;
    let sender = received
        .invitee
        .map_or("with no invitation".into(), |invitee| format!("invited as {invitee:?}"));
    let mut lines = vec![format!(
        "Application {}, for {}, is {}. It came at {}, {sender}.",
        received.id,
        decision.served_as,
        decision.state().name(),
        Time(received.received_at)
    )];
    if decision.state() == ApplicationState::Waiting {
        if !application.note.is_empty() {
            lines.push(format!("The owner writes: {:?}", application.note));
        }
        lines.extend(application.descriptor()?.describe());
        lines.push(format!("quotas: {}", decision.quotas.unwrap_or_default().describe()));
        lines.extend(decision.concerns.iter().map(|concern| format!("! {concern}")));
    }
    Ok(lines.join("\n  "))
}

use heli_admin::server_of;
use heli_api::proto::{
    CreateTokenRequest, ListTokensRequest, RevokeTokenRequest, RotateTokenRequest, Scope, Token,
};
use heli_task::{Span, Time};

use crate::output::{print, table};
use crate::settings::{ServerChoice, Settings};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a token for the population, and print it this once
    Create {
        scope: ScopeName,
        /// Whom it is for. The record of changes names them
        #[arg(long, value_name = "NAME")]
        holder: Option<String>,
        #[command(flatten)]
        server: ServerChoice,
    },
    /// List the population's tokens at one server
    List {
        #[command(flatten)]
        server: ServerChoice,
    },
    /// Print a new token like an existing one, which then expires
    Rotate {
        /// The token's id, from `list`
        id: i64,
        /// How long the old token goes on working
        #[arg(long, value_name = "SPAN", default_value = "1h")]
        overlap: Span,
        #[command(flatten)]
        server: ServerChoice,
    },
    /// End a token at once
    Revoke {
        /// The token's id, from `list`
        id: i64,
        #[command(flatten)]
        server: ServerChoice,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum ScopeName {
    /// At the aggregator: managing tasks and rounds
    Admin,
    /// At the aggregator: reading results
    Results,
    /// At the decryptor: asking for releases
    Release,
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let admin = settings.admin()?;
        let population = admin.population()?.to_string();
        match self {
            Self::Create { scope, holder, server } => {
                let scope = match scope {
                    ScopeName::Admin => Scope::Admin,
                    ScopeName::Results => Scope::Results,
                    ScopeName::Release => Scope::Release,
                };
                let request = CreateTokenRequest {
                    population,
                    scope: scope.into(),
                    holder: holder.unwrap_or_default(),
                };
                let token = admin.call(server.server.unwrap_or(server_of(scope)), request).await?;
                show(token.id, &token.secret)
            }
            Self::List { server } => {
                let role = server.role(&admin.profile);
                let tokens = admin.call(role, ListTokensRequest { population }).await?.tokens;
                print(table(
                    ["id", "scope", "created", "expires", "holder"],
                    &[0],
                    tokens.iter().map(row),
                ))
            }
            Self::Rotate { id, overlap, server } => {
                let role = server.role(&admin.profile);
                let request =
                    RotateTokenRequest { population, id, overlap_seconds: overlap.0.try_into()? };
                let token = admin.call(role, request).await?;
                show(token.id, &token.secret)
            }
            Self::Revoke { id, server } => {
                let role = server.role(&admin.profile);
                admin.call(role, RevokeTokenRequest { population, id }).await?;
                print(format_args!("Token {id} is revoked at the {role}."))
            }
        }
    }
}

fn show(id: i64, secret: &str) -> anyhow::Result<()> {
    eprintln!("This is token {id}. It cannot be shown again.");
    print(secret)
}

fn row(token: &Token) -> [String; 5] {
    let expires =
        if token.expires_at == 0 { "never".into() } else { Time(token.expires_at).to_string() };
    [
        token.id.to_string(),
        token.scope().name(),
        Time(token.created_at).to_string(),
        expires,
        token.holder.clone(),
    ]
}

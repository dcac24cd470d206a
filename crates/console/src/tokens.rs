//! A population's tokens, for the server's operator.

use axum::extract::{Form, Path};
use axum::response::{IntoResponse, Redirect};
use heli_api::Role;
use heli_api::proto::{
    CreateTokenRequest, ListTokensRequest, RevokeTokenRequest, RotateTokenRequest, Scope, Token,
};
use heli_task::Name;
use maud::{Markup, html};
use serde::Deserialize;

use crate::Answer;
use crate::parts::{confirm, empty, secret, table, text, time};
use crate::visitor::Visitor;

const OVERLAP_SECONDS: u32 = 3600;

#[derive(Deserialize)]
pub(crate) struct NewToken {
    scope: i32,
    holder: String,
}

pub(crate) async fn list(visitor: Visitor, Path(population): Path<Name>) -> Answer {
    page(&visitor, &population, None).await
}

pub(crate) async fn create(
    visitor: Visitor,
    Path(population): Path<Name>,
    Form(new): Form<NewToken>,
) -> Answer {
    let request = CreateTokenRequest {
        population: population.to_string(),
        scope: new.scope,
        holder: new.holder.trim().into(),
    };
    let token = visitor.call(request).await?;
    page(&visitor, &population, Some((token.id, token.secret))).await
}

pub(crate) async fn rotate(visitor: Visitor, Path((population, id)): Path<(Name, i64)>) -> Answer {
    let request = RotateTokenRequest {
        population: population.to_string(),
        id,
        overlap_seconds: OVERLAP_SECONDS,
    };
    let token = visitor.call(request).await?;
    page(&visitor, &population, Some((token.id, token.secret))).await
}

pub(crate) async fn revoke(visitor: Visitor, Path((population, id)): Path<(Name, i64)>) -> Answer {
    visitor.call(RevokeTokenRequest { population: population.to_string(), id }).await?;
    Ok(Redirect::to(&format!("/populations/{population}/tokens")).into_response())
}

/// `new` is the id and the secret of a token that has just been made.
async fn page(visitor: &Visitor, population: &Name, new: Option<(i64, String)>) -> Answer {
    let tokens =
        visitor.call(ListTokensRequest { population: population.to_string() }).await?.tokens;
    let path = format!("/populations/{population}/tokens");
    let scopes: &[_] = match visitor.loopback.node().role {
        Role::Aggregator => &[
            (Scope::Results, "results: reads results"),
            (Scope::Admin, "admin: manages tasks and rounds"),
        ],
        _ => &[(Scope::Release, "release: asks for releases")],
    };
    let header = ["Id", "Scope", "Holder", "Made", "Expires", ""];
    let main = html! {
        @if let Some((id, token)) = new { (secret(&format!("This is token {id}."), &token)) }
        section.card {
            @if tokens.is_empty() {
                (empty("The population has no token."))
            } @else {
                (table(&header, &[], tokens.iter().map(|token| row(token, &path))))
            }
        }
        form.card method="post" action=(path) {
            h2 { "New token" }
            .controls {
                label { "Holder" input name="holder" maxlength="100" required; }
                label { "Scope" select name="scope" {
                    @for (scope, label) in scopes { option value=(i32::from(*scope)) { (label) } }
                } }
                button { "Make the token" }
            }
            p.note { "Give each person a token of their own. The record of changes names its holder." }
        }
    };
    Ok(visitor.page(Some(population), "Tokens", &main))
}

fn row(token: &Token, path: &str) -> Vec<Markup> {
    let id = token.id;
    vec![
        text(id),
        text(token.scope().name()),
        text(&token.holder),
        time(token.created_at),
        if token.expires_at == 0 { text("never") } else { time(token.expires_at) },
        html! { .actions {
            (confirm("Rotate", "You get a new token, and this one ends in an hour.", &format!("{path}/{id}/rotate")))
            (confirm("Revoke", "This token stops working at once.", &format!("{path}/{id}/revoke")))
        } },
    ]
}

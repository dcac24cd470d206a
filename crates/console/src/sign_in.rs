//! Signing in with tokens, and out again.

use axum::extract::{Extension, Form};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use heli_api::{Reason, Role};
use heli_service::{Loopback, SignIn};
use maud::{Markup, html};
use serde::Deserialize;

use crate::problem::Problem;
use crate::visitor::Visitor;
use crate::{Answer, cookies, frame};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Typed {
    token: String,
    results_token: String,
    /// The path to go back to.
    back: String,
}

pub(crate) async fn form(Extension(loopback): Extension<Loopback>) -> Response {
    page(loopback.node().role, None)
}

/// Adds the typed tokens to any that the visitor has. The sign-in is always a new one, so none can be planted.
pub(crate) async fn submit(request: Parts, Form(typed): Form<Typed>) -> Answer {
    let mut visitor = Visitor::of(&request).await?;
    let loopback = visitor.loopback.clone();
    let node = loopback.node();
    let tokens = [&typed.token, &typed.results_token].map(|token| token.trim());
    let mut outcome = Err(Problem::invalid("Token", "type one"));
    for token in tokens.into_iter().filter(|token| !token.is_empty()) {
        outcome = visitor.add(token.into()).await.map_err(Problem::from);
        if outcome.is_err() {
            break;
        }
    }
    if let Err(problem) = outcome {
        let message = match problem.reason {
            Some(Reason::InvalidToken) => {
                "This server has no such token. It may have expired, or been revoked."
            }
            Some(Reason::Forbidden) => "A release token is for an aggregator, and cannot sign in.",
            _ => &problem.message,
        };
        return Ok((problem.status, page(node.role, Some(message))).into_response());
    }

    if let Some(earlier) = cookies::read(node, &request.headers) {
        earlier.end(node).await?;
    }
    let sign_in = SignIn::start(node, &visitor.tokens()).await?;
    let next = if is_own_path(&typed.back) { typed.back } else { visitor.home() };
    Ok((cookies::set(node, &sign_in), Redirect::to(&next)).into_response())
}

/// Whether a text is a path of this console, and so cannot lead to another site.
fn is_own_path(text: &str) -> bool {
    text.starts_with("/populations/") && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub(crate) async fn sign_out(Extension(loopback): Extension<Loopback>, request: Parts) -> Answer {
    let node = loopback.node();
    if let Some(sign_in) = cookies::read(node, &request.headers) {
        sign_in.end(node).await?;
    }
    Ok((cookies::remove(node), Redirect::to("/sign-in")).into_response())
}

fn page(role: Role, problem: Option<&str>) -> Response {
    let main = html! {
        form.card.narrow method="post" action="/sign-in" {
            @if let Some(problem) = problem { p.alert role="alert" { (problem) } }
            @if role == Role::Aggregator {
                (token_field("token", "Operator's or admin token", "It manages tasks and rounds."))
                (token_field("results_token", "Results token", "It reads results. Give either token, or both."))
            } @else {
                (token_field("token", "Operator's token", "It is in the server's operator_token_file."))
            }
            button { "Sign in" }
            p.note { "A sign-in ends after an hour without use, and after 12 hours at most." }
        }
    };
    frame::bare(&format!("Sign in to the {}", role.service()), &main)
}

/// The field of a form that posts to `/sign-in`.
pub fn token_field(name: &str, label: &str, hint: &str) -> Markup {
    html! {
        label { (label) input type="password" name=(name) autocomplete="off"; small { (hint) } }
    }
}

//! The applications that ask for more than the terms, and the newest that are decided.

use axum::extract::{Form, Path};
use axum::response::{IntoResponse, Redirect};
use heli_api::Refusal;
use heli_api::proto::{
    ApplicationState, DecideApplicationRequest, ListApplicationsRequest, ReceivedApplication,
};
use heli_console::parts::{empty, facts, table, text, time};
use heli_console::{Answer, Visitor};
use maud::{Markup, html};
use serde::Deserialize;

use super::{NO_TERMS, published_terms};

#[derive(Deserialize)]
pub(super) struct Verdict {
    approve: bool,
    reply: String,
}

pub(super) async fn list(visitor: Visitor) -> Answer {
    if published_terms(&visitor).await?.is_none() {
        return Ok(visitor.page(
            None,
            "Applications",
            &html! { section.card { (empty(NO_TERMS)) } },
        ));
    }
    let applications = visitor.call(ListApplicationsRequest {}).await?.applications;
    let is_waiting = |received: &ReceivedApplication| {
        received
            .decision
            .as_ref()
            .is_some_and(|decision| decision.state() == ApplicationState::Waiting)
    };
    let (waiting, decided): (Vec<_>, Vec<_>) = applications.into_iter().partition(is_waiting);
    let main = html! {
        @if waiting.is_empty() {
            section.card { (empty("Nothing waits for you. An application that keeps to your terms is accepted at once.")) }
        }
        @for received in waiting { (card(received)?) }
        @if !decided.is_empty() {
            section.card {
                h2 { "Decided" }
                (table(&["Population", "Invited as", "Received", "Outcome"], &[], decided.into_iter().map(row)))
            }
        }
    };
    Ok(visitor.page(None, "Applications", &main))
}

pub(super) async fn decide(
    visitor: Visitor,
    Path(id): Path<i64>,
    Form(verdict): Form<Verdict>,
) -> Answer {
    visitor
        .call(DecideApplicationRequest {
            id,
            approve: verdict.approve,
            reply: verdict.reply.trim().into(),
        })
        .await?;
    Ok(Redirect::to("/applications").into_response())
}

fn card(received: ReceivedApplication) -> Result<Markup, Refusal> {
    let application = received.application.unwrap_or_default();
    let decision = received.decision.unwrap_or_default();
    let mut terms = application.descriptor()?.describe();
    terms.push(format!("quotas: {}", decision.quotas.unwrap_or_default().describe()));
    Ok(html! {
        section.card {
            h2 { (application.name) " " span.badge.warning { "waiting" } }
            p.note {
                "Received " (time(received.received_at)) ", "
                @match received.invitee {
                    Some(invitee) => { "with your invitation for " (text(invitee)) "." }
                    None => "with no invitation. Nothing shows who sent it.",
                }
            }
            @if !application.note.is_empty() { p { "The owner writes: " q { (text(&application.note)) } } }
            @if decision.concerns.is_empty() {
                p { "It keeps to your present terms." }
            } @else {
                p { strong { "What you would give away" } }
                ul { @for concern in &decision.concerns { li { (concern) } } }
            }
            (facts(&terms))
            form.controls method="post" action={ "/applications/" (received.id) } {
                label { "Reply to the owner" input name="reply" maxlength="1000"; }
                // Enter in the field presses a form's first button, and must decide nothing.
                button hidden disabled {}
                button name="approve" value="true" { "Approve" }
                button.danger name="approve" value="false" { "Decline" }
            }
        }
    })
}

fn row(received: ReceivedApplication) -> Vec<Markup> {
    let decision = received.decision.unwrap_or_default();
    let is_accepted = decision.state() == ApplicationState::Accepted;
    let name = html! {
        @if is_accepted { a href={ "/populations/" (decision.served_as) } { (decision.served_as) } }
        @else { (received.application.unwrap_or_default().name) }
    };
    let outcome = html! { span.badge.good[is_accepted] { (decision.state().name()) } " " (text(&decision.reply)) };
    vec![name, text(received.invitee.unwrap_or_default()), time(received.received_at), outcome]
}

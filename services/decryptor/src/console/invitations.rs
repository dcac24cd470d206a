//! The published terms, and the invitations to join under them.

use axum::extract::{Form, Path};
use axum::response::{IntoResponse, Redirect};
use heli_api::proto::{
    CreateInvitationRequest, ListInvitationsRequest, OpenInvitation, RevokeInvitationRequest,
};
use heli_api::{Terms, required};
use heli_console::parts::{confirm, empty, facts, secret, table, text, time};
use heli_console::{Answer, Visitor};
use heli_task::DAY;
use maud::{Markup, html};
use serde::Deserialize;

use super::{NO_TERMS, published_terms};

#[derive(Deserialize)]
pub(super) struct NewInvitation {
    invitee: String,
    days: u16,
}

pub(super) async fn list(visitor: Visitor) -> Answer {
    page(&visitor, None).await
}

pub(super) async fn create(visitor: Visitor, Form(new): Form<NewInvitation>) -> Answer {
    let request = CreateInvitationRequest {
        invitee: new.invitee.trim().into(),
        lifetime: u64::from(new.days) * DAY,
    };
    let invitation = visitor.call(request).await?.invitation;
    page(&visitor, Some(&invitation)).await
}

pub(super) async fn revoke(visitor: Visitor, Path(id): Path<i64>) -> Answer {
    visitor.call(RevokeInvitationRequest { id }).await?;
    Ok(Redirect::to("/invitations").into_response())
}

/// `new` is an invitation that has just been made.
async fn page(visitor: &Visitor, new: Option<&str>) -> Answer {
    let Some(published) = published_terms(visitor).await? else {
        return Ok(visitor.page(
            None,
            "Invitations",
            &html! { section.card { (empty(NO_TERMS)) } },
        ));
    };
    let terms = Terms::try_from(required("terms", published.terms)?)?;
    let invitations = visitor.call(ListInvitationsRequest {}).await?.invitations;
    let main = html! {
        @if let Some(invitation) = new { (secret("Send this invitation to the owner, over a private channel.", invitation)) }
        form.card method="post" action="/invitations" {
            h2 { "New invitation" }
            .controls {
                label { "For whom" input name="invitee" maxlength="100" required; }
                label { "Days to use it" input type="number" name="days" value="14" min="1" max="3650" required; }
                button { "Invite" }
            }
        }
        section.card {
            h2 { "Open invitations" }
            @if invitations.is_empty() {
                (empty("No invitation is open."))
            } @else {
                (table(&["For", "Expires", ""], &[], invitations.iter().map(row)))
            }
        }
        section.card {
            h2 { "Your terms" }
            (facts(&terms.describe()))
            @if !published.open_invitation.is_empty() {
                p { "Any owner may use this invitation, so you can publish it:" }
                pre.secret tabindex="0" { (published.open_invitation) }
            }
            p.note { "To replace the terms, run " code { "heli terms publish" } "." }
        }
    };
    Ok(visitor.page(None, "Invitations", &main))
}

fn row(invitation: &OpenInvitation) -> Vec<Markup> {
    let action = format!("/invitations/{}/revoke", invitation.id);
    vec![
        text(&invitation.invitee),
        time(invitation.expires_at),
        confirm("Withdraw", "It stops working at once.", &action),
    ]
}

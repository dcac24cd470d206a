//! The console of a decryptor's operator.

mod applications;
mod invitations;
mod ledger;
mod population;

use axum::Router;
use axum::routing::{get, post};
use heli_api::proto::{ShowTermsRequest, ShowTermsResponse};
use heli_api::{Reason, Refusal};
use heli_console::Need::Operator;
use heli_console::{Item, Menu, Visitor};

const MENU: Menu = Menu {
    server: &[
        Item { label: "Applications", path: "/applications", need: Operator },
        Item { label: "Invitations", path: "/invitations", need: Operator },
        Item { label: "Populations", path: "/populations", need: Operator },
        Item { label: "Changes", path: "/changes", need: Operator },
    ],
    population: &[
        Item { label: "Terms and quotas", path: "", need: Operator },
        Item { label: "Ledger", path: "/ledger", need: Operator },
        Item { label: "Tokens", path: "/tokens", need: Operator },
        Item { label: "Changes", path: "/changes", need: Operator },
    ],
};

const NO_TERMS: &str =
    "You have published no terms, so no owner can apply. Publish them with heli terms publish.";

pub(crate) fn pages() -> Router {
    let own = Router::new()
        .route("/applications", get(applications::list))
        .route("/applications/{id}", post(applications::decide))
        .route("/invitations", get(invitations::list).post(invitations::create))
        .route("/invitations/{id}/revoke", post(invitations::revoke))
        .route("/populations/{population}", get(population::show).post(population::set_quotas))
        .route("/populations/{population}/ledger", get(ledger::list));
    heli_console::console(&MENU, own)
}

/// The terms, if any are published.
async fn published_terms(visitor: &Visitor) -> Result<Option<ShowTermsResponse>, Refusal> {
    match visitor.call(ShowTermsRequest {}).await {
        Err(refusal) if refusal.reason == Reason::NoTerms => Ok(None),
        answer => answer.map(Some),
    }
}

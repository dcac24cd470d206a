//! The owner's console and the JSON API. Both are clients of this server's own gRPC methods.

mod api;
mod console;
mod selection;

use axum::Router;
use heli_admin::{Admin, ServerAccess};
use heli_service::Loopback;
use heli_task::Name;

/// The most totals that one page or answer is made from, and the most figures in it. It bounds a request's memory and time.
const MOST_TOTALS: usize = 500_000;

pub(crate) fn pages() -> Router {
    heli_console::console(&console::MENU, console::routes().nest("/api", api::routes()))
}

/// What the CLI would use for `population`, with these tokens.
fn client(
    loopback: &Loopback,
    population: &Name,
    token: &str,
    results_token: Option<&str>,
) -> Admin {
    let access = ServerAccess {
        token: Some(token.into()),
        results_token: results_token.map(String::from),
        ..Default::default()
    };
    let mut admin = Admin::over(loopback.transport(), access, population.clone());
    admin.most_totals = MOST_TOTALS;
    admin
}

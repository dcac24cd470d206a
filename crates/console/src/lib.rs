//! What the web consoles of the aggregator and the decryptor share: sign-ins, the frame of a page,
//! the defences of a browser, and the pages of populations, tokens and changes.
//!
//! A page has no power of its own. It calls its server's gRPC methods with its visitor's token.
//!
//! This crate is internal to Heli and has no stable API.

mod changes;
mod cookies;
mod frame;
mod guard;
mod menu;
pub mod parts;
mod populations;
mod problem;
mod sign_in;
mod tokens;
mod visitor;

use axum::extract::Extension;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::Redirect;
use axum::routing::{MethodRouter, get, post};
use axum::{Router, middleware};

pub use menu::{Item, Menu, Need};
pub use problem::Problem;
pub use sign_in::token_field;
pub use visitor::Visitor;

/// A page or a redirection, or else a page that says what went wrong.
pub type Answer = Result<axum::response::Response, Problem>;

/// Adds the shared pages to a server's `own`, and guards them all.
pub fn console(menu: &'static Menu, own: Router) -> Router {
    own.route("/", get(async |visitor: Visitor| Redirect::to(&visitor.home())))
        .route("/sign-in", get(sign_in::form).post(sign_in::submit))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/populations", get(populations::list))
        .route("/populations/{population}/tokens", get(tokens::list).post(tokens::create))
        .route("/populations/{population}/tokens/{id}/rotate", post(tokens::rotate))
        .route("/populations/{population}/tokens/{id}/revoke", post(tokens::revoke))
        .route("/changes", get(changes::of_server))
        .route("/populations/{population}/changes", get(changes::of_population))
        .route("/static/console.css", file("text/css", include_str!("../static/console.css")))
        .route("/static/icon.svg", file("image/svg+xml", include_str!("../static/icon.svg")))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "There is no such page."))
        .layer(Extension(menu))
        .layer(middleware::from_fn(guard::guard))
}

/// Serves a file that is part of the binary.
pub fn file(content_type: &'static str, text: &'static str) -> MethodRouter {
    get(async move || ([(CONTENT_TYPE, content_type)], text))
}

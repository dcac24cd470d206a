//! The console of an app's owner.

mod blocks;
mod chart;
mod compare;
mod connect;
mod definition;
mod editor;
mod metrics;
mod overview;
mod results;
mod rounds;
mod streams;
mod task_page;

use axum::Router;
use axum::routing::{get, post};
use heli_admin::Admin;
use heli_console::{Item, Menu, Need, Visitor, file};
use heli_task::Name;

pub(super) const MENU: Menu = Menu {
    server: &[
        Item { label: "Populations", path: "/populations", need: Need::Operator },
        Item { label: "Changes", path: "/changes", need: Need::Operator },
    ],
    population: &[
        Item { label: "Tasks", path: "", need: Need::AnyToken },
        Item { label: "New task", path: "/editor", need: Need::Admin },
        Item { label: "Connect an app", path: "/connect", need: Need::Admin },
        Item { label: "Tokens", path: "/tokens", need: Need::Operator },
        Item { label: "Changes", path: "/changes", need: Need::Admin },
    ],
};

pub(super) fn routes() -> Router {
    let task = "/populations/{population}/tasks/{task}";
    Router::new()
        .route("/populations/{population}", get(overview::show))
        .route("/populations/{population}/editor", get(editor::show).post(editor::submit))
        .route("/populations/{population}/editor/preview", post(editor::preview_alone))
        .route("/populations/{population}/connect", get(connect::show))
        .route(task, get(results::show))
        .route(&format!("{task}/compare"), get(compare::show))
        .route(&format!("{task}/definition"), get(definition::show))
        .route(&format!("{task}/end"), post(definition::end))
        .route(&format!("{task}/rounds"), get(rounds::list))
        .route(&format!("{task}/rounds/{{round}}/close"), post(rounds::close))
        .route(&format!("{task}/rounds/{{round}}/abandon"), post(rounds::abandon))
        .route("/static/editor.js", file("text/javascript", include_str!("editor.js")))
}

/// What the CLI would use for `population`, with the visitor's tokens.
fn client(visitor: &Visitor, population: &Name) -> Admin {
    super::client(
        &visitor.loopback,
        population,
        visitor.main_token(),
        visitor.results_token(population),
    )
}

//! The record of changes.

use axum::extract::{Path, Query};
use heli_api::proto::{Change, ListChangesRequest};
use heli_task::Name;
use maud::{Markup, html};
use serde::Deserialize;

use crate::Answer;
use crate::parts::{empty, table, text, time};
use crate::visitor::Visitor;

/// As many as `ListChanges` gives.
const PAGE: usize = 100;

#[derive(Deserialize)]
pub(crate) struct Wanted {
    #[serde(default)]
    before: i64,
}

pub(crate) async fn of_server(visitor: Visitor, Query(wanted): Query<Wanted>) -> Answer {
    list(&visitor, None, wanted.before).await
}

pub(crate) async fn of_population(
    visitor: Visitor,
    Path(name): Path<Name>,
    Query(wanted): Query<Wanted>,
) -> Answer {
    list(&visitor, Some(&name), wanted.before).await
}

async fn list(visitor: &Visitor, population: Option<&Name>, before: i64) -> Answer {
    let request = ListChangesRequest {
        population: population.map(Name::to_string).unwrap_or_default(),
        before,
    };
    let changes = visitor.call(request).await?.changes;
    let main = html! {
        section.card {
            @if changes.is_empty() {
                (empty("No change is on record."))
            } @else {
                (table(&["When", "Population", "What", "Who", "From"], &[], changes.iter().map(row)))
            }
        }
        @if let Some(oldest) = changes.get(PAGE - 1) { a href={ "?before=" (oldest.id) } { "Older changes" } }
    };
    Ok(visitor.page(population, "Changes", &main))
}

fn row(change: &Change) -> Vec<Markup> {
    let way = if change.is_from_console { "console" } else { "CLI or API" };
    vec![
        time(change.time),
        text(&change.population),
        html! { (text(&change.what)) @if !change.is_done { " " span.badge.warning { "outcome unknown" } } },
        text(&change.who),
        text(format!("{way}, {}", change.address)),
    ]
}

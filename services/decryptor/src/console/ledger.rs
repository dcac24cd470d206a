//! What the decryptor has released for one population.

use axum::extract::{Path, Query};
use heli_api::proto::{LedgerEntry, ListReleasesRequest};
use heli_console::parts::{empty, table, text, time};
use heli_console::{Answer, Visitor};
use heli_task::{Name, count};
use maud::{Markup, html};
use serde::Deserialize;

/// As many as `ListReleases` gives.
const PAGE: u32 = 100;

#[derive(Deserialize)]
pub(super) struct Wanted {
    #[serde(default)]
    skip: u32,
}

pub(super) async fn list(
    visitor: Visitor,
    Path(name): Path<Name>,
    Query(Wanted { skip }): Query<Wanted>,
) -> Answer {
    let releases =
        visitor.call(ListReleasesRequest { population: name.to_string(), skip }).await?.releases;
    let main = html! {
        p.note { "Each line is one round whose sum this server has opened. It sees no report and no result." }
        section.card {
            @if releases.is_empty() {
                (empty("There is no release here."))
            } @else {
                (table(&["Released", "Task's digest", "Round", "Devices", ""], &[3], releases.iter().map(row)))
            }
        }
        @if releases.len() == PAGE as usize { a href={ "?skip=" (skip.saturating_add(PAGE)) } { "Older releases" } }
    };
    Ok(visitor.page(Some(&name), "Ledger", &main))
}

fn row(release: &LedgerEntry) -> Vec<Markup> {
    let digest = hex::encode(&release.task);
    vec![
        time(release.released_at),
        html! { code title=(digest) { (digest.get(..12).unwrap_or(&digest)) } },
        text(&release.round),
        text(count(release.participants)),
        html! { @if release.is_noisy { span.badge.good { "with noise" } } @else { span.badge.warning { "may be exact" } } },
    ]
}

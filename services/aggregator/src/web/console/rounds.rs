//! A task's rounds, with why each has no result yet.

use axum::extract::{Path, Query};
use axum::response::{IntoResponse, Redirect};
use heli_admin::{diagnose, takes_new_clients, with_missed};
use heli_api::proto::{Round, RoundState, Stage};
use heli_console::parts::{confirm, empty, table, text, time};
use heli_console::{Answer, Need};
use heli_task::{Name, count};
use maud::{Markup, html};
use serde::Deserialize;

use super::task_page::TaskPage;

/// As many as `ListRounds` gives.
const PAGE: usize = 100;

#[derive(Deserialize)]
pub(super) struct Wanted {
    before: Option<Name>,
}

#[derive(Deserialize)]
pub(super) struct Chosen {
    round: Name,
}

pub(super) async fn list(page: TaskPage, Query(Wanted { before }): Query<Wanted>) -> Answer {
    let now = page.visitor.loopback.node().clock.unix_seconds();
    let opened = page.admin.page_of_rounds(page.task.name(), before.as_ref()).await?;
    let oldest = opened.get(PAGE - 1).map(|round| round.name.clone());
    let rounds = with_missed(opened);
    let is_unfinished = |round: &&Round| {
        matches!(round.state(), RoundState::Open | RoundState::Frozen | RoundState::Released)
    };
    let header = ["Round", "Starts", "State", "Participants", "Roster", ""];
    let main = html! {
        @for round in rounds.iter().filter(is_unfinished) { (unfinished(&page, round, now)) }
        section.card {
            @if rounds.is_empty() {
                (empty("There is no round here. A manual task's round opens with its first report."))
            } @else {
                (table(&header, &[3, 4], rounds.iter().map(|round| row(&page, round, now))))
            }
        }
        @if let Some(oldest) = oldest { a href={ "?before=" (oldest) } { "Older rounds" } }
    };
    Ok(page.show("/rounds", &main))
}

pub(super) async fn close(page: TaskPage, Path(Chosen { round }): Path<Chosen>) -> Answer {
    page.admin.close_round(page.task.name(), &round).await?;
    Ok(Redirect::to(&page.path("/rounds")).into_response())
}

pub(super) async fn abandon(page: TaskPage, Path(Chosen { round }): Path<Chosen>) -> Answer {
    page.admin.abandon_round(page.task.name(), &round).await?;
    Ok(Redirect::to(&page.path("/rounds")).into_response())
}

pub(super) fn state_badge(round: &Round, now: u64) -> Markup {
    let is_stuck = diagnose(round, now).is_some_and(|diagnosis| diagnosis.is_stuck);
    let state = round.state();
    let is_lost = matches!(state, RoundState::Abandoned | RoundState::Missed);
    html! {
        span.badge.bad[is_stuck].good[state == RoundState::Published].warning[is_lost] {
            (state.name()) @if is_stuck { " and stuck" }
        }
    }
}

fn unfinished(page: &TaskPage, round: &Round, now: u64) -> Markup {
    let Some(diagnosis) = diagnose(round, now) else { return Markup::default() };
    let path = page.path(&format!("/rounds/{}", round.name));
    let is_manual_and_open = round.state() == RoundState::Open && round.closes_at == 0;
    let can_close = is_manual_and_open && round.needed == 0 && takes_new_clients(round);
    let effect = if round.stage() == Stage::Gather {
        "The round will take no more clients, unless it is waiting for a standing cohort."
    } else {
        "The round will take no more reports."
    };
    html! {
        section.card {
            h2 { "Round " (round.name) " " (state_badge(round, now)) }
            p.alert[diagnosis.is_stuck] { (diagnosis.cause) }
            (super::blocks::blocks(&[diagnosis.remedy.into()]))
            @if page.visitor.has(Need::Admin) {
                .actions {
                    @if can_close { (confirm("Close", effect, &format!("{path}/close"))) }
                    (confirm("Abandon", "The round will never have a result.", &format!("{path}/abandon")))
                }
            }
        }
    }
}

fn row(page: &TaskPage, round: &Round, now: u64) -> Vec<Markup> {
    let window = round.name.parse().ok().and_then(|name| page.task.schedule().window(&name).ok());
    let starts_at =
        window.filter(|window| window.closes_at.is_some()).map(|window| window.starts_at);
    let is_lost = matches!(round.state(), RoundState::Abandoned | RoundState::Missed);
    let excluded = Vec::from_iter(round.excluded_slots.iter().map(u32::to_string));
    vec![
        text(&round.name),
        starts_at.map(time).unwrap_or_default(),
        state_badge(round, now),
        text(count(round.participants)),
        text(count(round.roster)),
        html! {
            @if is_lost { small { (round.last_error) } " " }
            @if !excluded.is_empty() { small { "The proofs or shares of these slots failed: " (excluded.join(", ")) } }
        },
    ]
}

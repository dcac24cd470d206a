//! An experiment's two groups, or two periods, side by side.

use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use heli_console::Answer;
use heli_display::comparison;
use heli_stats::groups_of;
use maud::{Markup, html};

use super::blocks::blocks;
use super::task_page::TaskPage;
use crate::web::selection::Selection;

pub(super) async fn show(page: TaskPage, Query(selection): Query<Selection>) -> Answer {
    if let Some(form) = page.ask_for_results_token("/compare") {
        return Ok(form);
    }
    let mut status = StatusCode::OK;
    let mut outcome = Markup::default();
    if !selection.between.is_empty() {
        outcome = match selection.compare(&page.admin, page.task.name()).await {
            Ok(compared) => {
                html! { section.card #comparison { (blocks(&comparison::describe(&compared))) } }
            }
            Err(problem) => {
                status = problem.status;
                html! { p.alert role="alert" { (problem.message) } }
            }
        };
    }
    let main = html! { (outcome) .columns { (groups_form(&page, &selection)) (periods_form(&page, &selection)) } };
    Ok((status, page.show("/compare", &main)).into_response())
}

fn groups_form(page: &TaskPage, selection: &Selection) -> Markup {
    let groups = groups_of(&page.task);
    let side = |label: &str, name: &str, typed: &String, usual: usize| {
        let chosen = groups.iter().position(|group| group == typed).unwrap_or(usual);
        html! {
            label { (label) select name=(name) {
                @for (place, group) in groups.iter().enumerate() { option value=(group) selected[place == chosen] { (group) } }
            } }
        }
    };
    html! {
        form.card {
            h2 { "Two groups" }
            @if groups.is_empty() {
                p.note { "The task has no breakdown, so it has no groups. An experiment is a breakdown by its arm." }
            } @else {
                .controls { (side("Baseline", "baseline", &selection.baseline, 0)) (side("Variant", "variant", &selection.variant, 1)) }
                @if page.task.schedule().period().is_some() {
                    .controls {
                        label { "From" input type="date" name="from" value=(selection.from); }
                        label { "To" input type="date" name="to" value=(selection.to); }
                    }
                }
                button name="between" value="groups" { "Compare the groups" }
            }
        }
    }
}

fn periods_form(page: &TaskPage, selection: &Selection) -> Markup {
    let side = |label: &str, name: &str, typed: &str| {
        html! { label { (label) input name=(name) value=[(selection.between == "periods").then_some(typed)] required; } }
    };
    html! {
        form.card {
            h2 { "Two periods" }
            .controls { (side("Baseline", "baseline", &selection.baseline)) (side("Variant", "variant", &selection.variant)) }
            p.note {
                @if page.task.schedule().period().is_some() { "Each is a day, or some days such as 2030-01-01..2030-01-07." }
                @else { "Each is a round's name." }
            }
            button name="between" value="periods" { "Compare the periods" }
        }
    }
}

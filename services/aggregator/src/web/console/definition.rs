//! A task's file, and the ways to replace or end the task.

use axum::response::{IntoResponse, Redirect};
use heli_console::parts::confirm;
use heli_console::{Answer, Need};
use maud::html;

use super::task_page::TaskPage;

pub(super) async fn show(page: TaskPage) -> Answer {
    let warning = "It will take no more reports, for good. Its results stay.";
    let main = html! {
        section.card {
            h2 { "Version " (page.task.version()) @if page.has_ended { " " span.badge { "ended" } } }
            pre tabindex="0" { (page.task.to_toml()) }
            @if page.visitor.has(Need::Admin) && !page.has_ended {
                .actions {
                    a href={ "/populations/" (page.population) "/editor?after=" (page.task.name()) } { "Write the next version" }
                    (confirm("End the task", warning, &page.path("/end")))
                }
            }
        }
    };
    Ok(page.show("/definition", &main))
}

pub(super) async fn end(page: TaskPage) -> Answer {
    page.admin.end_task(page.task.name()).await?;
    Ok(Redirect::to(&page.path("/definition")).into_response())
}

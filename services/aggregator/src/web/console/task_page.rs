//! What the pages of one task share.

use axum::RequestPartsExt;
use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use heli_admin::Admin;
use heli_console::parts::links;
use heli_console::{Problem, Visitor, token_field};
use heli_task::{Definition, Name};
use maud::{Markup, html};
use serde::Deserialize;

use super::client;

/// A visitor at a task that its tokens reach.
pub(super) struct TaskPage {
    pub(super) visitor: Visitor,
    pub(super) admin: Admin,
    pub(super) population: Name,
    /// Its newest version.
    pub(super) task: Definition,
    pub(super) has_ended: bool,
}

#[derive(Deserialize)]
struct Names {
    population: Name,
    task: Name,
}

impl<S: Sync> FromRequestParts<S> for TaskPage {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Response> {
        let visitor = request.extract::<Visitor>().await?;
        let Path(names) = request.extract().await.map_err(IntoResponse::into_response)?;
        Self::open(visitor, names).await.map_err(IntoResponse::into_response)
    }
}

impl TaskPage {
    async fn open(visitor: Visitor, Names { population, task }: Names) -> Result<Self, Problem> {
        let admin = client(&visitor, &population);
        let found = admin.tasks(Some(&task)).await?.pop();
        let (task, has_ended) = found.ok_or_else(|| heli_api::Refusal::unknown_task(&task))?;
        Ok(Self { visitor, admin, population, task, has_ended })
    }

    /// The path of one of the task's pages, such as `/rounds`.
    pub(super) fn path(&self, tab: &str) -> String {
        format!("/populations/{}/tasks/{}{tab}", self.population, self.task.name())
    }

    pub(super) fn show(&self, tab: &str, main: &Markup) -> Response {
        let tabs = [
            ("Results", ""),
            ("Compare", "/compare"),
            ("Rounds", "/rounds"),
            ("Definition", "/definition"),
        ];
        let tabs = tabs.map(|(label, tab)| (label, self.path(tab)));
        let main = html! { nav.tabs aria-label="Task" { (links(&tabs, &self.path(tab))) } (main) };
        self.visitor.page(Some(&self.population), self.task.name().as_str(), &main)
    }

    /// A form for the population's results token, unless the visitor has that token.
    pub(super) fn ask_for_results_token(&self, tab: &str) -> Option<Response> {
        if self.visitor.results_token(&self.population).is_some() {
            return None;
        }
        let form = html! {
            form.card.narrow method="post" action="/sign-in" {
                p { "Only this population's results token reads its results. Add one to your sign-in." }
                (token_field("results_token", "Results token", "The server's operator makes one under Tokens."))
                button name="back" value=(self.path(tab)) { "Show the results" }
            }
        };
        Some((StatusCode::FORBIDDEN, self.show(tab, &form)).into_response())
    }
}

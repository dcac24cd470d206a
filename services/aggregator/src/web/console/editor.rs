//! The editor of a new task, with a preview of what it reveals, its noise and its cost.

use axum::extract::{Form, Path, Query};
use axum::response::{Html, IntoResponse, Redirect, Response};
use heli_admin::{Admin, starter_task};
use heli_api::Descriptor;
use heli_console::parts::stat;
use heli_console::{Answer, Problem, Visitor};
use heli_display::preview::{
    self, epsilon_of_scheduled, share_of_budget, upload_bytes, who_answers,
};
use heli_task::{Definition, Name, count};
use maud::{Markup, html};
use serde::Deserialize;

use super::blocks::blocks;
use super::client;
use crate::web::selection::parse;

/// The participants that a preview is for until the owner gives another number, if the task allows so many.
const USUAL_CLIENTS: u64 = 10_000;

#[derive(Deserialize)]
pub(super) struct Start {
    /// The task whose next version to begin with.
    after: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Draft {
    definition: String,
    clients: String,
    /// Whether to create the task, and not only to preview it.
    create: bool,
}

/// An admin of one population, at its editor.
struct Editor {
    visitor: Visitor,
    admin: Admin,
    name: Name,
    population: Descriptor,
}

pub(super) async fn show(
    visitor: Visitor,
    Path(name): Path<Name>,
    Query(start): Query<Start>,
) -> Answer {
    let editor = Editor::open(visitor, name).await?;
    let definition = match start.after {
        Some(task) => next_version(&editor.admin.task(&task).await?),
        None => starter_task(&editor.population, "new-task", "1d"),
    };
    Ok(editor.page(&Draft { definition, ..Draft::default() }, None).await)
}

pub(super) async fn submit(
    visitor: Visitor,
    Path(name): Path<Name>,
    Form(draft): Form<Draft>,
) -> Answer {
    let editor = Editor::open(visitor, name).await?;
    if !draft.create {
        return Ok(editor.page(&draft, None).await);
    }
    Ok(match editor.create(&draft).await {
        Ok(task) => Redirect::to(&format!("/populations/{}/tasks/{task}/rounds", editor.name))
            .into_response(),
        // The draft comes back with the cause, so nothing that was typed is lost.
        Err(problem) => {
            (problem.status, editor.page(&draft, Some(&problem.message)).await).into_response()
        }
    })
}

/// The preview without its page, which `editor.js` fetches as one types.
pub(super) async fn preview_alone(
    visitor: Visitor,
    Path(name): Path<Name>,
    Form(draft): Form<Draft>,
) -> Answer {
    let editor = Editor::open(visitor, name).await?;
    Ok(Html(editor.preview(&draft).await.into_string()).into_response())
}

fn next_version(task: &Definition) -> String {
    let line = |version| format!("version = {version}\n");
    let version = u32::from(task.version());
    line(version + 1) + &task.to_toml().replacen(&line(version), "", 1)
}

impl Editor {
    async fn open(visitor: Visitor, name: Name) -> Result<Self, Problem> {
        let admin = client(&visitor, &name);
        let population = admin.descriptor().await?;
        Ok(Self { visitor, admin, name, population })
    }

    async fn create(&self, draft: &Draft) -> Result<Name, Problem> {
        let task = self.population.new_task(&draft.definition)?;
        self.admin.create_task(task.definition()).await?;
        Ok(task.name().clone())
    }

    async fn page(&self, draft: &Draft, refusal: Option<&str>) -> Response {
        let main = html! {
            @if let Some(refusal) = refusal { p.alert role="alert" { "The task was not created: " (refusal) } }
            .columns {
                form.card #editor method="post" action={ "/populations/" (self.name) "/editor" } {
                    label {
                        "Task file"
                        textarea name="definition" rows="28" spellcheck="false" autocapitalize="off" { (draft.definition) }
                    }
                    .controls {
                        label { "Participants to expect" input type="number" name="clients" min="1" value=(draft.clients); }
                        button.quiet { "Preview" }
                        button name="create" value="true" { "Create the task" }
                    }
                    p.note { "A task can never be changed, but a new version can follow it." }
                }
                section.card #preview aria-label="Preview" { (self.preview(draft).await) }
            }
            script type="module" src="/static/editor.js" {}
        };
        self.visitor.page(Some(&self.name), "New task", &main)
    }

    async fn preview(&self, draft: &Draft) -> Markup {
        let described = self.describe(draft).await;
        described.unwrap_or_else(|problem| html! { pre.alert role="status" { (problem.message) } })
    }

    async fn describe(&self, draft: &Draft) -> Result<Markup, Problem> {
        let task = self.population.new_task(&draft.definition)?;
        let task = task.definition();
        let usual =
            USUAL_CLIENTS.min(task.max_clients()).max(task.policy().min_participants.into());
        let clients = parse("Participants", &draft.clients)?.or((usual as u32).try_into().ok());
        let clients = preview::participants(task, clients)
            .map_err(|error| Problem::invalid("Participants", error))?;
        let mut description =
            preview::describe(task, clients, self.population.decryptor_count() as u32)?;
        let mut budget_taken = None;
        let mut is_over_budget = false;
        if let Some(budget) = &self.population.budget {
            let mut live = self.admin.live_tasks().await?;
            live.retain(|other| other.name() != task.name());
            live.push(task.clone());
            let taken = epsilon_of_scheduled(&live, budget);
            is_over_budget = taken > budget.epsilon.into();
            budget_taken = Some(format!("{taken:.2} of {}", budget.epsilon));
            description.extend([share_of_budget(task, budget).into(), who_answers(task).into()]);
        }
        Ok(html! {
            @if is_over_budget {
                p.alert role="status" { "With the live tasks, it takes more than the budget. Lower its epsilon, or end another task." }
            } @else {
                h2 role="status" { (task.name()) " is valid" }
            }
            .stats {
                @if let Ok(plan) = task.metrics() {
                    (stat("One report", &format!("{} B", count(upload_bytes(plan)?))))
                    (stat("Size, in wires", &count(plan.circuit().size() as u64)))
                }
                @if let Some(taken) = budget_taken { (stat("Budget taken", &taken)) }
            }
            (blocks(&description))
        })
    }
}

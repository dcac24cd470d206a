//! A population's first page: its tasks, its roster and its budget.

use axum::extract::Path;
use heli_admin::diagnose;
use heli_api::proto::{Round, RoundState};
use heli_api::{Descriptor, required};
use heli_console::parts::{empty, facts, stat, table, text};
use heli_console::{Answer, Need, Problem, Visitor};
use heli_display::preview::epsilon_of_scheduled;
use heli_task::{Definition, Name, count};
use maud::{Markup, html};

use super::client;
use super::rounds::state_badge;

pub(super) async fn show(visitor: Visitor, Path(name): Path<Name>) -> Answer {
    let admin = client(&visitor, &name);
    let now = visitor.loopback.node().clock.unix_seconds();
    let tasks = admin.tasks(None).await?;
    let mut rows = Vec::new();
    let mut alerts = Vec::new();
    for (task, has_ended) in &tasks {
        let path = format!("/populations/{name}/tasks/{}", task.name());
        let rounds = admin.page_of_rounds(task.name(), None).await?;
        let is_stuck =
            |round: &&Round| diagnose(round, now).is_some_and(|diagnosis| diagnosis.is_stuck);
        if let Some(round) = rounds.iter().find(is_stuck) {
            alerts.push(html! {
                p.alert { "Round " (round.name) " of " (task.name()) " is stuck. " a href={ (path) "/rounds" } { "See why" } }
            });
        }
        rows.push(row(&path, task, *has_ended, &rounds, now));
    }
    let header =
        ["Task", "Schedule", "Epsilon", "Newest round", "Its participants", "In the last result"];
    let (summary, terms) = if visitor.has(Need::Admin) {
        about(&visitor, &name, &tasks).await?
    } else {
        Default::default()
    };
    let main = html! {
        @for alert in alerts { (alert) }
        (summary)
        section.card {
            @if rows.is_empty() {
                (empty("There is no task yet. A task says what the devices report, and how often."))
            } @else {
                (table(&header, &[2, 4, 5], rows))
            }
        }
        (terms)
    };
    Ok(visitor.page(Some(&name), "Tasks", &main))
}

fn row(path: &str, task: &Definition, has_ended: bool, rounds: &[Round], now: u64) -> Vec<Markup> {
    let mut rounds = rounds.iter().filter(|round| !round.is_late_part);
    let newest = rounds.clone().next();
    let published = rounds.find(|round| round.state() == RoundState::Published);
    let participants = |round: Option<&Round>| {
        text(round.map(|round| count(round.participants)).unwrap_or_default())
    };
    vec![
        html! { a href=(path) { (task.name()) } },
        if has_ended { text("ended") } else { text(task.schedule()) },
        text(task.policy().epsilon.map_or("exact".into(), |epsilon| epsilon.to_string())),
        newest.map(|round| state_badge(round, now)).unwrap_or_default(),
        participants(newest),
        participants(published),
    ]
}

/// The cards above and below the tasks, which a results token may not see.
async fn about(
    visitor: &Visitor,
    name: &Name,
    tasks: &[(Definition, bool)],
) -> Result<(Markup, Markup), Problem> {
    let population = visitor.population(name).await?;
    let descriptor =
        Descriptor::try_from(required("descriptor", population.population_descriptor)?)?;
    let live = Vec::from_iter(
        tasks.iter().filter(|(_, has_ended)| !has_ended).map(|(task, _)| task.clone()),
    );
    let summary = html! {
        section.card.stats {
            (stat("Devices on the roster", &count(population.roster)))
            (stat("Live tasks", &count(live.len() as u64)))
            @match descriptor.budget {
                Some(budget) => div {
                    @let taken = epsilon_of_scheduled(&live, &budget);
                    @let label = format!("Budget taken, as epsilon in {}", budget.period);
                    (stat(&label, &format!("{taken:.2} of {}", budget.epsilon)))
                    meter value=(taken) max=(budget.epsilon) aria-label=(label) {}
                },
                None => (stat("Budget", "none")),
            }
        }
    };
    let terms = html! {
        section.card {
            h2 { "Terms" @if descriptor.is_trial() { " " span.badge.warning { "a trial, with no privacy" } } }
            (facts(&descriptor.describe()))
        }
    };
    Ok((summary, terms))
}

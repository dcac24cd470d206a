//! The list of a server's populations, for its operator.

use axum::extract::Query;
use heli_api::Descriptor;
use heli_api::proto::{Allowance, ListPopulationsRequest, Population};
use heli_task::count;
use maud::{Markup, html};
use serde::Deserialize;

use crate::Answer;
use crate::parts::{empty, table, text};
use crate::visitor::Visitor;

const PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Wanted {
    search: String,
    after: String,
}

pub(crate) async fn list(
    visitor: Visitor,
    Query(Wanted { search, after }): Query<Wanted>,
) -> Answer {
    let search = search.trim();
    // One more than is shown tells whether there is another page.
    let request = ListPopulationsRequest {
        name: String::new(),
        search: search.into(),
        after,
        limit: PAGE as u32 + 1,
    };
    let mut populations = visitor.call(request).await?.populations;
    let has_more = populations.len() > PAGE;
    populations.truncate(PAGE);
    let header = ["Population", "Devices", "Quota", "Admission", "Results"];
    let main = html! {
        form.controls role="search" {
            label { "Name" input type="search" name="search" value=(search) maxlength="64"; }
            button { "Search" }
        }
        section.card {
            @if !populations.is_empty() {
                (table(&header, &[1, 2], populations.iter().map(row)))
            } @else if search.is_empty() {
                (empty("There is no population yet. An app's owner makes one with heli init."))
            } @else {
                (empty("No population has that in its name."))
            }
        }
        @if let Some(last) = populations.last().filter(|_| has_more) {
            form {
                input type="hidden" name="search" value=(search);
                button.quiet name="after" value=(last.name) { "Next page" }
            }
        }
    };
    Ok(visitor.page(None, "Populations", &main))
}

fn row(population: &Population) -> Vec<Markup> {
    let descriptor =
        population.population_descriptor.clone().and_then(|sent| Descriptor::try_from(sent).ok());
    let quotas = population.settings.as_ref().map(Allowance::in_force).unwrap_or_default();
    let results = match &descriptor {
        Some(descriptor) if descriptor.is_trial() => "a trial, with no privacy",
        Some(descriptor) if descriptor.floor.takes_exact_tasks() => "may be exact",
        Some(_) => "always with noise",
        None => "",
    };
    vec![
        html! { a href={ "/populations/" (population.name) } { (population.name) } },
        text(count(population.roster)),
        text(count(quotas.registrations.into())),
        text(descriptor.map_or("", |descriptor| descriptor.admission.as_str())),
        text(results),
    ]
}

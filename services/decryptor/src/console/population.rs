//! One population's terms, which never change, and its quotas, which may.

use std::num::NonZeroU32;

use axum::extract::{Form, Path};
use axum::response::{IntoResponse, Redirect};
use heli_api::proto::{Allowance, ListReleasesRequest, PutPopulationRequest};
use heli_api::{Descriptor, required};
use heli_console::parts::{facts, stat};
use heli_console::{Answer, Visitor};
use heli_task::{Name, count};
use maud::{Markup, html};
use serde::Deserialize;

/// A zero among the first three would mean the server's default, which is far higher.
#[derive(Deserialize)]
pub(super) struct NewQuotas {
    registrations: NonZeroU32,
    releases_per_day: NonZeroU32,
    task_wires: NonZeroU32,
    streams: u32,
}

pub(super) async fn show(visitor: Visitor, Path(name): Path<Name>) -> Answer {
    let population = visitor.population(&name).await?;
    let used_today = visitor
        .call(ListReleasesRequest { population: name.to_string(), skip: 0 })
        .await?
        .used_today;
    let descriptor =
        Descriptor::try_from(required("descriptor", population.population_descriptor)?)?;
    let settings = population.settings.unwrap_or_default();
    let quotas = Allowance::in_force(&settings);
    let mut terms = descriptor.describe();
    if settings.allow_overlap {
        terms.push("overlap: allowed, so two exact results can show a device's values".into());
    }
    terms.push(format!("id: {}", descriptor.id()));
    let main = html! {
        section.card.columns {
            (usage("Devices", population.roster, quotas.registrations))
            (usage("Releases in the last 24 hours", used_today, quotas.releases_per_day))
        }
        .columns {
            section.card { h2 { "Terms" } (facts(&terms)) p.note { "These can never change." } }
            form.card method="post" {
                h2 { "Quotas" }
                (field("registrations", "Devices", quotas.registrations, 1))
                (field("releases_per_day", "Releases a day", quotas.releases_per_day, 1))
                (field("task_wires", "Wires in a task", quotas.task_wires, 1))
                (field("streams", "Streams", quotas.streams, 0))
                button { "Save the quotas" }
            }
        }
    };
    Ok(visitor.page(Some(&name), "Terms and quotas", &main))
}

pub(super) async fn set_quotas(
    visitor: Visitor,
    Path(name): Path<Name>,
    Form(new): Form<NewQuotas>,
) -> Answer {
    let population = visitor.population(&name).await?;
    let mut settings = population.settings.unwrap_or_default();
    let quotas = Allowance {
        registrations: new.registrations.get(),
        releases_per_day: new.releases_per_day.get(),
        task_wires: new.task_wires.get(),
        streams: new.streams,
    };
    quotas.apply_to(&mut settings);
    let request = PutPopulationRequest {
        name: population.name,
        population_descriptor: population.population_descriptor,
        settings: Some(settings),
        release_tokens: Vec::new(),
    };
    visitor.call(request).await?;
    Ok(Redirect::to(&format!("/populations/{name}")).into_response())
}

fn usage(label: &str, used: u64, quota: u32) -> Markup {
    html! {
        div {
            (stat(label, &format!("{} of {}", count(used), count(quota.into()))))
            meter value=(used) max=(quota) aria-label=(label) {}
        }
    }
}

fn field(name: &str, label: &str, value: u32, least: u32) -> Markup {
    html! { label { (label) input type="number" name=(name) value=(value) min=(least) max=(u32::MAX) required; } }
}

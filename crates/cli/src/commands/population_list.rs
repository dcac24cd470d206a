//! `heli population list`: what a server's operator has agreed to.

use anyhow::Context;
use heli_admin::Admin;
use heli_api::Quotas;
use heli_api::proto::{Population, PopulationSettings};
use heli_api::{Descriptor, Role};
use heli_crypto::Canonical;
use heli_task::Name;

use crate::output::{count, print, table};

pub(super) async fn list_populations(
    admin: &Admin,
    role: Role,
    only: Option<&Name>,
) -> anyhow::Result<()> {
    let mut rows = Vec::new();
    let mut terms = String::new();
    for Population { name, id, population_descriptor, settings, roster } in
        admin.populations(role, only).await?
    {
        let descriptor =
            Descriptor::try_from(population_descriptor.context("the server sent no descriptor")?)?;
        let settings = settings.unwrap_or_default();
        let quotas = Quotas::from(&settings);
        terms += &format!("\n\n{name}\n{}", privacy_terms(&descriptor, &settings, role));
        rows.push([
            name,
            hex::encode(id).chars().take(12).collect(),
            count(roster),
            count(quotas.registrations.into()),
            count(quotas.releases_per_day.into()),
            count(quotas.task_wires.into()),
            count(settings.max_streams.into()),
            descriptor.issuer.escape_debug().to_string(),
        ]);
    }
    let header = [
        "population",
        "id",
        "roster",
        "registrations",
        "releases a day",
        "wires",
        "streams",
        "issuer",
    ];
    print(table(header, &[2, 3, 4, 5, 6], rows) + &terms)
}

/// Everything in a descriptor and its settings that bears on privacy, a line each.
fn privacy_terms(descriptor: &Descriptor, settings: &PopulationSettings, role: Role) -> String {
    let mut lines = descriptor.describe();
    if descriptor.checks_credentials(role) {
        lines.push(issuer_keys(settings));
    }
    if !settings.allowed_origins.is_empty() {
        lines.push(format!("web pages: from {}", settings.allowed_origins.join(", ")));
    }
    if settings.allow_overlap && role != Role::Aggregator {
        lines.push("overlap: allowed, so two exact results can show a device's values".into());
    }
    if descriptor.is_trial() {
        lines.push("trial: its operator can invent clients".into());
    }
    format!("  {}", lines.join("\n  "))
}

fn issuer_keys(settings: &PopulationSettings) -> String {
    if settings.issuer_keys.is_empty() {
        return "keys: discovered at the issuer".into();
    }
    let digest = Canonical::new("pinned keys").bytes(&settings.issuer_keys).digest().to_string();
    format!(
        "keys: pinned ({}); whoever holds them admits clients, whatever the issuer's name",
        &digest[..12]
    )
}

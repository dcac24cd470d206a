//! The checks of the client config that an app ships.

use heli_api::ClientConfig;
use heli_task::Definition;

use super::finding::Findings;
use super::server::probe;
use crate::Admin;

const MAKE_AGAIN: &str = "Make it again with `heli population client-config`, and ship that.";

pub(super) async fn check(admin: &Admin, app: &ClientConfig, findings: &mut Findings) {
    if let Err(error) = compare(admin, app, findings).await {
        findings.about("client config").broke(&error);
    }
}

async fn compare(admin: &Admin, app: &ClientConfig, findings: &mut Findings) -> anyhow::Result<()> {
    let check = findings.about("client config");
    if app.population.id() != admin.descriptor().await?.id() {
        check.fail("It is for another population.", MAKE_AGAIN);
        return Ok(());
    }
    if app.aggregator.url == admin.profile.aggregator.url {
        check.pass("It is for this population, at this aggregator.");
    } else {
        check.warn(
            format!("It has the aggregator at another address, {}.", app.aggregator.url),
            MAKE_AGAIN,
        );
    }
    for role in app.population.roles() {
        if let Some(endpoint) = app.endpoint(role)
            && let Err(refusal) = probe(endpoint, role).await
        {
            let text = format!(
                "With it, no device reaches the {role} at {}: {}",
                endpoint.url, refusal.message
            );
            findings.about("client config").fail(
                text,
                format!("If that server is up, the config is out of date. {MAKE_AGAIN}"),
            );
        }
    }
    let live = admin.live_tasks().await?;
    for pinned in &app.tasks {
        let is_same = |task: &Definition| {
            app.population.task(task.clone()).is_ok_and(|task| task.digest() == pinned.digest())
        };
        if !live.iter().any(is_same) {
            let text = format!(
                "It pins a task {} that has ended, has a newer version or was never created.",
                pinned.name()
            );
            findings.about("client config").fail(text, MAKE_AGAIN);
        }
    }
    for task in live.iter().filter(|task| app.task(task.name().as_str()).is_none()) {
        let missing = missing_columns(task, app);
        if task.check_fetchable().is_ok() && !missing.is_empty() {
            let text = format!(
                "Its devices do not answer {}, which also reads: {}.",
                task.name(),
                missing.join(", ")
            );
            findings
                .about("client config")
                .warn(text, "Offer those with `heli population client-config --columns`.");
        }
    }
    Ok(())
}

fn missing_columns(task: &Definition, app: &ClientConfig) -> Vec<String> {
    let columns = task.metrics().into_iter().flat_map(|plan| plan.columns());
    columns.map(|column| column.name.clone()).filter(|name| !app.columns.contains(name)).collect()
}

//! The checks of a population at its aggregator: its links to the decryptors, and its rounds.

use heli_api::Role::{self, Aggregator};
use heli_api::proto::{CheckLinksRequest, Round, RoundState};
use heli_task::Name;

use super::finding::Findings;
use super::server::{check_certificate, check_clock};
use crate::{Admin, diagnose, remedies};

/// Checks the profile's population, and returns whether the aggregator has it.
pub(super) async fn check(admin: &Admin, now: u64, findings: &mut Findings) -> bool {
    let check = findings.about("population");
    let Some(name) = &admin.profile.population else {
        check.warn("None is chosen, so no link and no round is checked.", "Pass --population.");
        return false;
    };
    match admin.find_descriptor(Aggregator, name).await {
        Ok(Some(descriptor)) if descriptor.is_trial() => {
            check.warn(
                format!("{name} is a trial, which gives no privacy."),
                "For real users, make one with `heli init`.",
            );
        }
        Ok(Some(_)) => check.pass(format!("The aggregator serves {name}.")),
        Ok(None) => {
            let remedy = "See its name in `heli population list`, or make it with `heli init`.";
            check.fail(format!("The aggregator has no population {name}."), remedy);
            return false;
        }
        Err(error) => {
            check.broke(&error);
            return false;
        }
    }
    if let Err(error) = check_links(admin, name, now, findings).await {
        findings.about("link to the decryptor").broke(&error);
    }
    if let Err(error) = check_rounds(admin, now, findings).await {
        findings.about("rounds").broke(&error);
    }
    true
}

async fn check_links(
    admin: &Admin,
    name: &Name,
    now: u64,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let response =
        admin.call(Aggregator, CheckLinksRequest { population: name.to_string() }).await?;
    if let Some(certificate) = &response.client_certificate {
        check_certificate(
            certificate,
            "tls_client_cert",
            now,
            findings.about("aggregator's client certificate"),
        );
    }
    for (role, link) in Role::decryptors(response.links.len()).zip(&response.links) {
        let check = findings.about(format!("link to the {role}"));
        if link.problem.is_empty() {
            check.pass(format!(
                "{} takes the release token, and has the population's key.",
                link.url
            ));
            check_clock(
                link.clock_difference,
                "the aggregator's",
                findings.about(format!("{role}'s clock")),
            );
        } else {
            let remedy = remedies::for_link(link.reason(), &link.problem);
            check.fail(format!("{}: {}", link.url, link.problem), remedy);
        }
    }
    Ok(())
}

async fn check_rounds(admin: &Admin, now: u64, findings: &mut Findings) -> anyhow::Result<()> {
    let tasks = admin.tasks(None).await?;
    if tasks.iter().all(|(_, has_ended)| *has_ended) {
        findings.about("tasks").warn("There is no live task.", "Make one with `heli task create`.");
    }
    for (task, _) in &tasks {
        let check = findings.about(format!("task {}", task.name()));
        let rounds = admin.page_of_rounds(task.name(), None).await?;
        let mut diagnoses = rounds.iter().filter_map(|round| Some((round, diagnose(round, now)?)));
        match diagnoses.find(|(_, diagnosis)| diagnosis.is_stuck) {
            Some((round, stuck)) => {
                check.fail(format!("Round {} is stuck. {}", round.name, stuck.cause), stuck.remedy)
            }
            None => match newest_if_abandoned(&rounds) {
                Some(round) => check.warn(
                    format!("Its last round, {}, was abandoned: {}", round.name, round.last_error),
                    format!(
                        "`heli round status {} {}` shows what became of its reports.",
                        task.name(),
                        round.name
                    ),
                ),
                None => check.pass("None of its recent rounds is stuck."),
            },
        }
    }
    Ok(())
}

/// The newest round that is over, if it has no result. A late part is often too small, and that is no fault.
fn newest_if_abandoned(rounds: &[Round]) -> Option<&Round> {
    let is_over = |round: &&Round| {
        !round.is_late_part
            && matches!(round.state(), RoundState::Published | RoundState::Abandoned)
    };
    rounds.iter().find(is_over).filter(|round| round.state() == RoundState::Abandoned)
}

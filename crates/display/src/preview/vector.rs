//! The preview of a task with a `[vector]`.

use heli_api::Header;
use heli_crypto::Digest;
use heli_task::{CohortPlan, CohortScheme, Definition, Encoding, LatticePlan, count, counted};

use crate::figures::rounded;

pub(super) fn lattice(task: &Definition, plan: &LatticePlan) -> anyhow::Result<String> {
    let header = Header { task: Digest([0; 32]), slot: 0, round: "2000-01-01".parse()? };
    let upload = count(header.upload_len(&plan.parameters) as u64);
    Ok(describe(task, &plan.encoding, &format!("Its upload is {upload} B.")))
}

pub(super) fn cohort(task: &Definition, plan: &CohortPlan, clients: usize) -> String {
    describe(task, &plan.encoding, &describe_cohort(plan, clients.min(plan.max_members)))
}

/// What both kinds have in common, around the sentences on the `scheme`.
fn describe(task: &Definition, encoding: &Encoding, scheme: &str) -> String {
    format!(
        "A client gives {}, each {}{}.{}\n{scheme}\n\n\
         A round reveals who took part, and the sum over at least {}, with no noise.\n\
         Nothing proves that an upload is valid, so one dishonest client can spoil a round.",
        counted(encoding.length() as u64, "value"),
        encoding.allowed(),
        encoding
            .step()
            .map_or(String::new(), |step| format!(" and rounded in steps of {}", rounded(step))),
        encoding
            .max_weight()
            .map_or(String::new(), |max| format!("\nIt also gives a weight from 1 to {max}.")),
        counted(task.policy().min_participants.into(), "client"),
    )
}

fn describe_cohort(plan: &CohortPlan, members: usize) -> String {
    let trust = match &plan.scheme {
        CohortScheme::Masks { .. } => {
            "Every server gives each device its keys once, when it joins."
        }
        CohortScheme::JoyeLibert { .. } => {
            "It also needs no one to know the factors of the RSA-2048 challenge number."
        }
    };
    format!(
        "\nA cohort has {} to {} members, who have {} for each stage. Of {members}, {} must stay to the end.\n\
         It is private while at most {} of them side with the aggregator.\n{trust}",
        plan.min_members,
        plan.max_members,
        plan.stage_timeout,
        plan.threshold(members),
        plan.colluders,
    )
}

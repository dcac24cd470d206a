//! The preview of a task with a `[vector]`.

use heli_api::Header;
use heli_crypto::Digest;
use heli_task::{
    CohortPlan, CohortScheme, Definition, Encoding, LatticePlan, LevelEncoding, NormEncoding,
    count, counted,
};

use crate::figures::rounded;

pub(super) fn lattice(
    task: &Definition,
    plan: &LatticePlan,
    clients: u32,
    decryptors: u32,
) -> anyhow::Result<String> {
    let header = Header { task: Digest([0; 32]), slot: 0, round: "2000-01-01".parse()? };
    let upload = format!("Its upload is {} B.", count(header.upload_len(&plan.parameters) as u64));
    Ok(match &plan.encoding {
        Encoding::Levels(encoding) => describe_levels(task, encoding, &upload),
        Encoding::Norm(encoding) => format!(
            "A client gives {}, which it scales down to an L2 norm of at most {}.{}\n{upload}\n\
             It proves that bound, and a client whose proof fails is left out.\n\n{}",
            counted(encoding.length() as u64, "value"),
            encoding.norm(),
            describe_weight(encoding.max_weight()),
            describe_noise(
                task,
                encoding,
                clients,
                f64::from(decryptors) + 1.0,
                "Each server adds"
            )
            .unwrap_or_else(|| exact_sum(task)),
        ),
    })
}

pub(super) fn cohort(task: &Definition, plan: &CohortPlan, clients: usize) -> String {
    let cohort = describe_cohort(plan, clients);
    let encoding = match &plan.encoding {
        Encoding::Levels(encoding) => return describe_levels(task, encoding, &cohort),
        Encoding::Norm(encoding) => encoding,
    };
    let members = clients.min(plan.max_members);
    let samples = plan.member_encoding(members).noise_samples(members as u64);
    let honest = plan.threshold(members, 0) - plan.colluders;
    let source = format!("Any {honest} honest members together add");
    format!(
        "A client gives {}, which it scales down to an L2 norm of at most {}.{}\n{cohort}\n\n{}\n\
         Nothing proves that an upload is valid, so one dishonest client can spoil a round.",
        counted(encoding.length() as u64, "value"),
        encoding.norm(),
        describe_weight(encoding.max_weight()),
        describe_noise(task, encoding, members as u32, samples, &source).unwrap_or_default(),
    )
}

/// A task with `bits`, around the sentences on its `scheme`.
fn describe_levels(task: &Definition, encoding: &LevelEncoding, scheme: &str) -> String {
    format!(
        "A client gives {}, each {}{}.{}\n{scheme}\n\n{}\n\
         Nothing proves that an upload is valid, so one dishonest client can spoil a round.",
        counted(encoding.length() as u64, "value"),
        encoding.allowed(),
        encoding
            .step()
            .map_or(String::new(), |step| format!(" and rounded in steps of {}", rounded(step))),
        describe_weight(encoding.max_weight()),
        exact_sum(task),
    )
}

fn describe_weight(max_weight: Option<u32>) -> String {
    max_weight.map_or(String::new(), |max| format!("\nIt also gives a weight from 1 to {max}."))
}

fn exact_sum(task: &Definition) -> String {
    format!(
        "A round reveals who took part, and the sum over at least {}, with no noise.",
        counted(task.policy().min_participants.into(), "client")
    )
}

/// The noise in the mean of so many clients, beside the size of one client's vector.
///
/// The sum has `samples` times the variance that the task needs. `source` says who adds one of those.
fn describe_noise(
    task: &Definition,
    encoding: &NormEncoding,
    clients: u32,
    samples: f64,
    source: &str,
) -> Option<String> {
    let policy = task.policy();
    let multiplier = encoding.noise_multiplier()?;
    let stddev = multiplier * encoding.norm() * samples.sqrt() / f64::from(clients);
    let typical = encoding.norm() / (encoding.length() as f64).sqrt();
    let weights = encoding.weight_noise().map_or(String::new(), |noise| {
        format!(
            "\nThat is for clients of the highest weight. With half that weight, the noise is twice as large.\n\
             The total weight has noise of {}, and it should be several times that.",
            rounded(noise * samples.sqrt())
        )
    });
    Some(format!(
        "A round reveals who took part, and their mean with noise. \
         The task has {}, which together keep to epsilon = {} and delta = {}.\n\
         {source} noise of {} times the norm to each value of the sum.\n\
         With {}, each value of the mean has a noise_stddev of {}. \
         A value of a vector at the norm is about {}, so the noise is {} times the size of an update.{weights}",
        counted(policy.rounds?.get().into(), "round"),
        policy.epsilon?,
        policy.delta?,
        rounded(multiplier),
        counted(clients.into(), "client"),
        rounded(stddev),
        rounded(typical),
        rounded(stddev / typical),
    ))
}

fn describe_cohort(plan: &CohortPlan, clients: usize) -> String {
    let members = clients.min(plan.max_members);
    let threshold = plan.threshold(members, clients as u64);
    let staying = if threshold > plan.max_members {
        format!(
            "No round can finish, because {clients} clients need a cohort of {threshold}. Raise max_dropout."
        )
    } else {
        format!("Of {members}, {threshold} must stay to the end.")
    };
    let trust = match &plan.scheme {
        CohortScheme::Masks { .. } => {
            "Every server gives each device its keys once, when it joins."
        }
        CohortScheme::JoyeLibert { .. } => {
            "It also needs no one to know the factors of the RSA-2048 challenge number."
        }
    };
    format!(
        "\nA cohort has {} to {} members, who have {} for each stage. {staying}\n\
         It is private while at most {} of them side with the aggregator.\n{trust}",
        plan.min_members, plan.max_members, plan.stage_timeout, plan.colluders,
    )
}

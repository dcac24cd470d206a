use std::collections::HashSet;

use heli_task::{CohortPlan, Definition, Domain, InvalidLabel, Task, check_labels};
use serde::{Deserialize, Serialize};
use thiserror::Error;

use crate::{Descriptor, Endpoint, EndpointError, MemberKey, Refusal, Role};

const VERSION: u32 = 1;

/// Everything that a client trusts. An app ships it, and takes none of it from a server.
#[derive(Clone, Debug)]
pub struct ClientConfig {
    /// The aggregator's endpoint.
    pub aggregator: Endpoint,
    /// Each decryptor's endpoint, in order. Only under independent admission does a device have them.
    pub decryptors: Vec<Endpoint>,
    /// The population that the device joins.
    pub population: Descriptor,
    /// The tasks to which the device may report.
    pub tasks: Vec<Task>,
    /// The columns that the app offers to tasks that it has not pinned.
    pub columns: Vec<String>,
    /// The only devices that may be in a cohort with this one. If it is empty, any certified device may.
    pub members: Vec<MemberKey>,
    /// Where the servers may be, if the population is a trial.
    pub trial: Option<Trial>,
}

/// The mark of a config whose population is a trial, and so gives its clients no privacy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trial {
    /// The config loads only while every server is on this machine, so it cannot reach users by
    /// accident.
    Local,
    /// The config's maker has said that its servers may be elsewhere.
    Anywhere,
}

impl ClientConfig {
    /// Reads and checks a config.
    pub fn from_json(json: &str) -> Result<Self, ConfigError> {
        let json = json.trim_start_matches('\u{feff}');
        let Versioned { version } = serde_json::from_str(json)?;
        if version != VERSION {
            return Err(ConfigError::Version(version));
        }
        let File {
            aggregator,
            decryptor,
            further_decryptors,
            population,
            tasks,
            columns,
            members,
            trial,
            ..
        } = serde_json::from_str(json)?;
        let decryptors = Vec::from_iter(decryptor.into_iter().chain(further_decryptors));
        decryptors.iter().chain([&aggregator]).try_for_each(Endpoint::check)?;
        population.check()?;
        if !population.admission.is_independent() && !decryptors.is_empty() {
            return Err(ConfigError::UnusedDecryptor);
        }
        if population.admission.is_independent() && decryptors.len() != population.decryptor_count()
        {
            return Err(ConfigError::Decryptors(population.decryptor_count()));
        }

        if !columns.is_empty() && population.budget.is_none() {
            return Err(ConfigError::ColumnsWithoutBudget);
        }
        check_labels("column", columns.iter().map(String::as_str))?;

        let mut pinned = Vec::<Task>::new();
        for PinnedTask { digest, definition } in tasks {
            let task = population.task(definition)?;
            if task.digest().0 != digest {
                return Err(ConfigError::Edited(task.name().to_string()));
            }
            if pinned.iter().any(|other| other.name() == task.name()) {
                return Err(ConfigError::Repeated(task.name().to_string()));
            }
            pinned.push(task);
        }
        check_members(&members, &pinned)?;
        let config =
            Self { aggregator, decryptors, population, tasks: pinned, columns, members, trial };
        if trial == Some(Trial::Local) && !config.is_local() {
            return Err(ConfigError::RemoteTrial);
        }
        Ok(config)
    }

    /// Whether every server is on this machine.
    pub fn is_local(&self) -> bool {
        let mut servers = self.decryptors.iter().chain([&self.aggregator]);
        servers.all(|server| server.is_loopback() && server.for_web().is_loopback())
    }

    /// The config as apps ship it.
    pub fn to_json(&self) -> String {
        let Self { aggregator, decryptors, population, tasks, columns, members, trial } =
            self.clone();
        let mut decryptors = decryptors.into_iter();
        let pin = |task: Task| PinnedTask {
            digest: task.digest().0,
            definition: task.definition().clone(),
        };
        let tasks = tasks.into_iter().map(pin).collect();
        let file = File {
            version: VERSION,
            trial,
            aggregator,
            decryptor: decryptors.next(),
            further_decryptors: decryptors.collect(),
            population,
            tasks,
            columns,
            members,
        };
        serde_json::to_string_pretty(&file).expect("JSON can hold every config") + "\n"
    }

    /// Where a device reaches the server in `role`, if it calls that server at all.
    pub fn endpoint(&self, role: Role) -> Option<&Endpoint> {
        match role {
            Role::Aggregator => Some(&self.aggregator),
            Role::Decryptor => self.decryptors.first(),
            Role::ExtraDecryptor(index) => self.decryptors.get(1 + index),
        }
    }

    /// The pinned tasks that a recorder reports to: the scheduled ones that take any values.
    pub fn recorded_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.definition().check_fetchable().is_ok())
    }

    /// Each column that an app can record, once. It has a type if a pinned task reads it.
    pub fn recorded_columns(&self) -> Vec<(&str, Option<&Domain>)> {
        let plans = self.recorded_tasks().filter_map(|task| task.definition().metrics().ok());
        let pinned = plans.flat_map(|plan| plan.columns());
        let pinned = pinned.map(|column| (column.name.as_str(), Some(&column.domain)));
        let mut columns = Vec::new();
        for (name, domain) in pinned.chain(self.columns.iter().map(|name| (name.as_str(), None))) {
            if columns.iter().all(|(known, _)| *known != name) {
                columns.push((name, domain));
            }
        }
        columns
    }

    /// The task with this name.
    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.name().as_str() == name)
    }
}

/// Refuses pinned members that would not protect one of `tasks`, or that could not finish its rounds.
fn check_members(members: &[MemberKey], tasks: &[Task]) -> Result<(), ConfigError> {
    let mut seen = HashSet::new();
    if let Some(repeated) = members.iter().find(|member| !seen.insert(**member)) {
        return Err(ConfigError::RepeatedMember(*repeated));
    }
    for task in tasks.iter().filter(|_| !members.is_empty()) {
        let Ok(plan) = task.definition().plan::<CohortPlan>() else { continue };
        let task = task.name().to_string();
        if !plan.has_signed_keys {
            return Err(ConfigError::MembersInOldTask(task));
        }
        if members.len() < plan.min_members {
            return Err(ConfigError::TooFewMembers { task, least: plan.min_members });
        }
    }
    Ok(())
}

/// Why a client config cannot be used.
#[derive(Debug, Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum ConfigError {
    #[error(transparent)]
    Syntax(#[from] serde_json::Error),
    #[error("it has version {0}, and this release reads version {VERSION}")]
    Version(u32),
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
    #[error("{}", .0.message)]
    Invalid(#[from] Refusal),
    #[error("task {0} or the population was edited, so the task no longer has its digest")]
    Edited(String),
    #[error("task {0} appears twice")]
    Repeated(String),
    #[error("it needs an address for each of the population's {0} decryptors")]
    Decryptors(usize),
    #[error(
        "it has a decryptor's address, which only a population with independent admission uses"
    )]
    UnusedDecryptor,
    #[error(
        "only a population with a budget can offer columns, since nothing else limits what tasks ask of them"
    )]
    ColumnsWithoutBudget,
    #[error("member {0} appears twice")]
    RepeatedMember(MemberKey),
    #[error("it pins too few members: a cohort of task {task} needs {least}")]
    TooFewMembers { task: String, least: usize },
    #[error(
        "it pins members, but task {0} is of edition 1, in which a server could swap their keys; \
         create the task anew under another name"
    )]
    MembersInOldTask(String),
    #[error(transparent)]
    Column(#[from] InvalidLabel),
    #[error(
        "it is a trial's config, which gives no privacy, and its servers are not on this machine; \
         to test with it all the same, make it with --allow-remote-trial, or set its \"trial\" to \"anywhere\""
    )]
    RemoteTrial,
}

/// Read first, because another version may have any other fields.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trial: Option<Trial>,
    aggregator: Endpoint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decryptor: Option<Endpoint>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    further_decryptors: Vec<Endpoint>,
    population: Descriptor,
    tasks: Vec<PinnedTask>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    columns: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    members: Vec<MemberKey>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PinnedTask {
    #[serde(with = "hex")]
    digest: [u8; 32],
    definition: Definition,
}

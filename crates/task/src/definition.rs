use std::sync::Arc;

use heli_crypto::{Canonical, Circuit, CircuitBuilder, Witness};
use serde::{Deserialize, Serialize};

use crate::metric::{Metric, check_labels};
use crate::schedule::Period;
use crate::{Column, Domain, Name, Policy, Schedule, Span, TaskError, Time, ValueError, Values};

/// The largest task file that is read.
pub const MAX_FILE_BYTES: usize = 256 << 10;
/// The largest circuit. Its report is about 400 KB.
pub const MAX_WIRES: usize = 8192;
const MAX_CLIENTS: u64 = 1_000_000_000;

/// A task file that has passed every check, with its circuit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "TaskFile", into = "TaskFile")]
pub struct Definition {
    file: TaskFile,
    schedule: Schedule,
    columns: Vec<Column>,
    circuit: Arc<Circuit>,
}

impl Definition {
    pub fn from_toml(text: &str) -> Result<Self, TaskError> {
        if text.len() > MAX_FILE_BYTES {
            return Err(TaskError::FileTooLarge);
        }
        toml::from_str::<TaskFile>(text).map_err(TaskError::Syntax)?.try_into()
    }

    /// The definition alone, without the comments of the file that it came from.
    pub fn to_toml(&self) -> String {
        toml::to_string(&self.file).expect("TOML can hold every checked definition")
    }

    pub fn name(&self) -> &Name {
        &self.file.name
    }

    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// The same question, as a manual task that can be released at once.
    #[must_use]
    pub fn unscheduled(self) -> Self {
        let file =
            TaskFile { schedule: Period::MANUAL, grace: None, not_before: None, ..self.file };
        Self { file, schedule: Schedule::Manual { not_before: 0 }, ..self }
    }

    /// The most clients that one round admits.
    pub fn max_clients(&self) -> u64 {
        self.file.max_clients
    }

    pub fn policy(&self) -> &Policy {
        &self.file.privacy
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn circuit(&self) -> &Arc<Circuit> {
        &self.circuit
    }

    /// Checks a client's values, and turns them into the circuit's wires.
    pub fn witness(&self, values: &Values) -> Result<Witness, ValueError> {
        let mut inputs = zeroize::Zeroizing::new(Vec::with_capacity(self.columns.len()));
        for column in &self.columns {
            let value = values.0.get(&column.name);
            inputs.push(
                column.input(value.ok_or_else(|| ValueError::Missing(column.name.clone()))?)?,
            );
        }
        if values.0.len() > inputs.len() {
            let is_read = |name: &&String| self.columns.iter().any(|column| column.name == **name);
            let unknown = values.0.keys().find(|name| !is_read(name));
            return Err(ValueError::Unknown(unknown.cloned().unwrap_or_default()));
        }
        Ok(self.circuit.assign(&inputs).expect("each column has checked its own input"))
    }

    pub(crate) fn metrics(&self) -> &[Metric] {
        &self.file.metrics
    }

    pub(crate) fn encode(&self, out: Canonical) -> Canonical {
        let TaskFile { name, max_clients, privacy, metrics, .. } = &self.file;
        let out = self.schedule.encode(out.bytes(name.as_str())).number(*max_clients);
        privacy.encode(out).list(metrics, |out, metric| metric.encode(out))
    }
}

impl TryFrom<TaskFile> for Definition {
    type Error = TaskError;

    fn try_from(file: TaskFile) -> Result<Self, TaskError> {
        file.check()?;
        let columns: Vec<_> = file.metrics.iter().flat_map(Metric::columns).collect();
        check_labels("column", columns.iter().map(|column| column.name.as_str()))
            .map_err(TaskError::Invalid)?;
        let schedule = Schedule::new(file.schedule, file.grace, file.not_before)
            .map_err(|problem| TaskError::Invalid(problem.into()))?;
        let definition = Self { schedule, circuit: Arc::new(compile(&columns)?), columns, file };
        // The servers exchange this form, which can be longer than what its author typed.
        match definition.to_toml().len() > MAX_FILE_BYTES {
            true => Err(TaskError::FileTooLarge),
            false => Ok(definition),
        }
    }
}

impl From<Definition> for TaskFile {
    fn from(definition: Definition) -> Self {
        definition.file
    }
}

fn compile(columns: &[Column]) -> Result<Circuit, TaskError> {
    let mut builder = CircuitBuilder::default();
    for column in columns {
        let outputs = match &column.domain {
            Domain::Flag => vec![builder.integer(1)],
            Domain::Integer { min, max } => vec![builder.integer(max.abs_diff(*min))],
            Domain::Category(categories) => builder.one_hot(categories.len()),
        };
        if builder.wire_count() > MAX_WIRES {
            return Err(TaskError::TooManyWires);
        }
        outputs.into_iter().for_each(|output| builder.output(output));
    }
    Ok(builder.build())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskFile {
    name: Name,
    schedule: Period,
    #[serde(skip_serializing_if = "Option::is_none")]
    grace: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_before: Option<Time>,
    max_clients: u64,
    privacy: Policy,
    metrics: Vec<Metric>,
}

impl TaskFile {
    fn check(&self) -> Result<(), TaskError> {
        self.privacy.check().map_err(|problem| TaskError::Invalid(problem.into()))?;
        if !(self.privacy.min_participants.into()..=MAX_CLIENTS).contains(&self.max_clients) {
            let problem = format!("max_clients must be from min_participants to {MAX_CLIENTS}");
            return Err(TaskError::Invalid(problem));
        }
        if self.metrics.is_empty() {
            return Err(TaskError::Invalid("a task needs at least one [[metrics]] table".into()));
        }
        check_labels("metric name", self.metrics.iter().map(Metric::name))
            .map_err(TaskError::Invalid)?;
        self.metrics.iter().try_for_each(|metric| {
            let fault = |problem| TaskError::Metric { name: metric.name().into(), problem };
            metric.check(self.max_clients).map_err(fault)
        })
    }
}

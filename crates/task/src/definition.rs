use std::sync::Arc;

use heli_crypto::{Canonical, Circuit, MAX_TOTAL, RangeProofs, Weight, Witness};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::label::check_labels;
use crate::metric::Metric;
use crate::plan::{Plan, Settings};
use crate::schedule::Period;
use crate::{
    Change, Column, Laplace, Name, Outcome, Policy, RoundResult, Schedule, Span, TaskError, Time,
    ValueError, Values, WrongTotals,
};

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
    pub(crate) plan: Arc<Plan>,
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

    /// The heaviest client that it admits, if it counts clients by their weight.
    pub fn max_weight(&self) -> Option<Weight> {
        self.file.max_weight
    }

    pub fn proof(&self) -> Proof {
        self.file.proof
    }

    /// The same task with another kind of proof, if that fits the limits.
    pub fn with_proof(&self, proof: Proof) -> Result<Self, TaskError> {
        TaskFile { proof, ..self.file.clone() }.try_into()
    }

    pub fn columns(&self) -> impl ExactSizeIterator<Item = &Column> {
        self.plan.columns.iter()
    }

    pub fn circuit(&self) -> &Arc<Circuit> {
        &self.circuit
    }

    /// What each key holder adds to each of the circuit's outputs. Without `epsilon` it is empty.
    pub fn noise(&self) -> &[Laplace] {
        &self.plan.noise
    }

    /// Checks a client's values, and turns them into the circuit's wires.
    pub fn witness(&self, values: &Values) -> Result<Witness, ValueError> {
        Ok(self
            .circuit
            .assign(&self.inputs(values)?)
            .expect("each source has checked its own inputs"))
    }

    /// Checks a client's values, and names the column of each number that a report would change.
    pub fn changes(&self, values: &Values) -> Result<Vec<(&str, Change)>, ValueError> {
        self.inputs(values)?;
        let changes = self.plan.sources.iter().flat_map(|source| {
            source.changes(values).into_iter().map(|change| (source.columns[0].as_str(), change))
        });
        Ok(changes.collect())
    }

    fn inputs(&self, values: &Values) -> Result<Zeroizing<Vec<u64>>, ValueError> {
        let mut inputs = Zeroizing::new(Vec::with_capacity(self.circuit.input_count()));
        self.plan.sources.iter().try_for_each(|source| source.read(values, &mut inputs))?;
        match values.0.keys().find(|name| !self.plan.columns.contains(name)) {
            Some(unknown) => Err(ValueError::Unknown(unknown.clone())),
            None => Ok(inputs),
        }
    }

    /// Turns the totals of the circuit's outputs into a statistic for each metric.
    pub fn result(&self, outcome: &Outcome) -> Result<RoundResult, WrongTotals> {
        let Outcome { round, participants, dropouts, weight, totals } = outcome;
        let mut sizes = totals.iter().map(|total| total.unsigned_abs()).chain([*weight]);
        if totals.len() != self.circuit.output_count() || sizes.any(|size| size > MAX_TOTAL) {
            return Err(WrongTotals);
        }
        let window = self.schedule.window(round).map_err(|_| WrongTotals)?;
        Ok(RoundResult {
            task: self.name().clone(),
            round: round.clone(),
            starts_at: window.closes_at.map(|_| Time(window.starts_at)),
            participants: *participants,
            dropouts: *dropouts,
            weight: self.max_weight().map(|_| *weight),
            epsilon: self.policy().epsilon,
            metrics: self.plan.statistics(totals, *weight),
        })
    }

    pub(crate) fn encode(&self, out: Canonical) -> Canonical {
        let TaskFile { name, max_clients, max_weight, proof, privacy, metrics, .. } = &self.file;
        let out = (self.schedule.encode(out.bytes(name.as_str())))
            .number(*max_clients)
            .number(max_weight.map_or(0, Weight::get).into())
            .bytes(proof.as_str());
        privacy.encode(out).list(metrics, |out, metric| metric.encode(out))
    }
}

impl TryFrom<TaskFile> for Definition {
    type Error = TaskError;

    fn try_from(file: TaskFile) -> Result<Self, TaskError> {
        file.check().map_err(TaskError::Invalid)?;
        let schedule = Schedule::new(file.schedule, file.grace, file.not_before)
            .map_err(|problem| TaskError::Invalid(problem.into()))?;
        let settings = Settings {
            proof: match file.proof {
                Proof::Bits => RangeProofs::Bits,
                Proof::Bulletproofs => RangeProofs::Bulletproofs,
            },
            max_clients: file.max_clients,
            max_weight: file.max_weight.map(|weight| weight.get().into()),
            epsilon: file.privacy.epsilon,
        };
        let (plan, circuit) = Plan::compile(&file.metrics, &settings)?;
        let definition = Self { schedule, plan: Arc::new(plan), circuit: Arc::new(circuit), file };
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

/// How a report proves that its numbers are in range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Proof {
    #[default]
    Bits,
    Bulletproofs,
}

impl Proof {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Bits => "bits",
            Self::Bulletproofs => "bulletproofs",
        }
    }

    fn is_default(&self) -> bool {
        *self == Self::default()
    }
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
    #[serde(skip_serializing_if = "Option::is_none")]
    max_weight: Option<Weight>,
    #[serde(default, skip_serializing_if = "Proof::is_default")]
    proof: Proof,
    privacy: Policy,
    metrics: Vec<Metric>,
}

impl TaskFile {
    fn check(&self) -> Result<(), String> {
        self.privacy.check()?;
        if !(self.privacy.min_participants.into()..=MAX_CLIENTS).contains(&self.max_clients) {
            return Err(format!("max_clients must be from min_participants to {MAX_CLIENTS}"));
        }
        if self.max_weight.is_some() && self.privacy.epsilon.is_none() {
            return Err(
                "a task with max_weight needs an epsilon: without noise, a weighted total \
                        can show one client's value"
                    .into(),
            );
        }
        if self.metrics.is_empty() {
            return Err("a task needs at least one [[metrics]] table".into());
        }
        check_labels("metric name", self.metrics.iter().map(Metric::name))
    }
}

//! A task file that has been checked.

use std::num::NonZeroU16;

use heli_core::{Budget, Cost, Delta, Edition, Name, Period, Policy, Schedule, Span};
use heli_crypto::{Canonical, CollectorKey, Weight};
use heli_metrics::{Metric, MetricsError, MetricsPlan, Proof, remedies};
use serde::{Deserialize, Serialize};

use crate::error::{MAX_FILE_BYTES, OverBudget, TaskError};
use crate::file::{Collector, TaskFile, VectorTable};
use crate::floor::{BelowFloor, Floor};
use crate::kind::{Kind, WrongKind};
use crate::plan::{Described, KindPlan};

/// A task file that has passed every check, with its kind. Serde reads and writes its stored form.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "TaskFile", into = "TaskFile")]
pub struct Definition {
    file: TaskFile,
    schedule: Schedule,
    kind: Kind,
}

/// A [`Definition`] that serde reads as [`Definition::from_toml`] does: as a new task.
#[derive(Debug, Deserialize)]
#[serde(try_from = "TaskFile")]
pub struct NewDefinition(pub Definition);

impl TryFrom<TaskFile> for NewDefinition {
    type Error = TaskError;

    fn try_from(file: TaskFile) -> Result<Self, TaskError> {
        let mut file = TaskFile { edition: Edition::V2, ..file };
        let mut outcome = Definition::try_from(file.clone());
        if file.proof.is_none() && !file.metrics.is_empty() {
            // If neither form fits, the error and its remedies are those of the compact one.
            file.proof = Some(Proof::Compact);
            outcome = cheaper(outcome, file.clone().try_into());
        }
        match outcome {
            Err(TaskError::Metrics(MetricsError::TooWide { name, widest, .. })) => {
                let remedies = remedies(&file.metrics_spec());
                Err(MetricsError::TooWide { name, widest, remedies }.into())
            }
            outcome => outcome.and_then(Definition::within_size).map(Self),
        }
    }
}

/// Of a task's two forms, the one that fits and has the smaller report. If the sizes are equal, it is
/// the one with fewer generators to multiply, and `bits` if those are equal too.
///
/// An app pins a task by its file, so this choice can never change for a file that is valid today.
fn cheaper(
    bits: Result<Definition, TaskError>,
    compact: Result<Definition, TaskError>,
) -> Result<Definition, TaskError> {
    let cost = |form: &Result<Definition, TaskError>| {
        let circuit = form.as_ref().ok()?.metrics().ok()?.circuit();
        Some((circuit.report_len(), circuit.gate_generator_count()))
    };
    match (cost(&bits), cost(&compact)) {
        (Some(with_bits), Some(when_compact)) if with_bits <= when_compact => bits,
        (Some(_), None) => bits,
        _ => compact,
    }
}

fn parse(text: &str) -> Result<TaskFile, TaskError> {
    if text.len() > MAX_FILE_BYTES {
        return Err(TaskError::FileTooLarge);
    }
    toml::from_str(text).map_err(TaskError::Syntax)
}

impl Definition {
    /// Reads the file of a new task, as its author typed it. The task gets the newest edition.
    pub fn from_toml(text: &str) -> Result<Self, TaskError> {
        let NewDefinition(definition) = parse(text)?.try_into()?;
        Ok(definition)
    }

    /// Reads what [`Self::to_toml`] wrote, in this release or an earlier one.
    pub fn from_stored(text: &str) -> Result<Self, TaskError> {
        Self::try_from(parse(text)?)?.within_size()
    }

    /// Checks the size of the stored form. The servers exchange it, and it can be longer than what its author typed.
    fn within_size(self) -> Result<Self, TaskError> {
        if self.to_toml().len() > MAX_FILE_BYTES {
            return Err(TaskError::FileTooLarge);
        }
        Ok(self)
    }

    /// The form that devices get. They read JSON anyway, and so need no parser for TOML.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.file).expect("JSON can hold every checked definition")
    }

    /// The stored form: the definition alone, without the comments of the file that it came from.
    pub fn to_toml(&self) -> String {
        toml::to_string(&self.file).expect("TOML can hold every checked definition")
    }

    /// The rules under which the task is read.
    pub fn edition(&self) -> Edition {
        self.file.edition
    }

    /// Whether this new task is the file from which `stored` was made, under whichever edition.
    pub fn restates(&self, stored: &Self) -> bool {
        let mut file = self.file.clone();
        if stored.edition().is_v1() {
            // The two editions differ in which of these keys a file has to write.
            file.edition = Edition::V1;
            file.trust_clients = stored.file.trust_clients;
            file.privacy.exact = stored.file.privacy.exact;
            file.clamp.take_if(|clamp| !*clamp);
            // A file with no `proof` may have been given the compact one, which edition 1 lacks.
            file.proof.take_if(|proof| *proof != Proof::Bulletproofs);
            file.metrics.iter_mut().for_each(Metric::forget_refusal);
        }
        toml::to_string(&file).is_ok_and(|restated| restated == stored.to_toml())
    }

    /// The task's name.
    pub fn name(&self) -> &Name {
        &self.file.name
    }

    /// Its number among the tasks of its name, from 1.
    pub fn version(&self) -> u16 {
        self.file.version.map_or(1, NonZeroU16::get)
    }

    /// How its rounds are named, and when they end.
    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// The same question, as a manual task that can be released at once.
    #[must_use]
    pub fn unscheduled(self) -> Self {
        let file = TaskFile {
            schedule: Some(Period::MANUAL),
            grace: None,
            late: None,
            not_before: None,
            ..self.file
        };
        Self { file, schedule: Schedule::Manual { not_before: 0 }, ..self }
    }

    /// The same stream, with numbered ticks that can be queried at once.
    pub fn without_clock(&self) -> Result<Self, TaskError> {
        let mut file = TaskFile { not_before: None, ..self.file.clone() };
        file.stream.iter_mut().for_each(|stream| stream.tick = None);
        file.try_into()
    }

    /// The most clients that one round admits.
    pub fn max_clients(&self) -> u64 {
        self.file.max_clients
    }

    /// The task's `[privacy]`.
    pub fn policy(&self) -> &Policy {
        &self.file.privacy
    }

    /// The fewest participants that `round` needs when `roster` identities are registered.
    ///
    /// Most of the roster is in the round before a late part, so `max_dropout` does not apply to one.
    pub fn required(&self, round: &Name, roster: u64) -> u64 {
        let is_late = self.schedule.owner_of_late_part(round).is_some();
        self.policy().required(if is_late { 0 } else { roster })
    }

    /// Whether each device answers it one time, whatever the round.
    pub fn is_once(&self) -> bool {
        self.file.once
    }

    /// The seconds between two of its rounds, or between two of a stream's windows, if a clock sets that.
    pub fn pace(&self) -> Option<u64> {
        let window =
            self.file.stream.as_ref().and_then(|stream| stream.tick?.0.checked_mul(stream.window));
        self.schedule.period().or(window)
    }

    /// The most rounds that its schedule asks of a device in one period of `budget`.
    ///
    /// The app decides that for a manual task, which so counts as one round. A stream's window is a round here.
    pub fn rounds_in(&self, budget: &Budget) -> u64 {
        let scheduled = match self.pace() {
            Some(period) if !self.is_once() => budget.most_rounds(period),
            _ => 1,
        };
        self.policy().rounds.map_or(scheduled, |rounds| scheduled.min(rounds.get().into()))
    }

    /// What [those rounds](Self::rounds_in) take of `budget`.
    pub fn cost_in(&self, budget: &Budget) -> Cost {
        Cost::of(self.policy()).times(self.rounds_in(budget))
    }

    /// Refuses a task that takes more than the whole of `budget`.
    pub fn check_fits(&self, budget: &Budget) -> Result<(), OverBudget> {
        let cost = self.cost_in(budget);
        if budget.allows(cost) {
            return Ok(());
        }
        Err(OverBudget {
            task: self.name().clone(),
            rounds: self.rounds_in(budget),
            epsilon: budget.epsilon_of(cost),
            is_gaussian: self.policy().delta.is_some(),
            budget: *budget,
        })
    }

    /// The heaviest client that it admits, if it counts clients by their weight.
    pub fn max_weight(&self) -> Option<Weight> {
        self.file.max_weight
    }

    /// How a report proves that its values are allowed.
    pub fn proof(&self) -> Proof {
        self.file.proof.unwrap_or_default()
    }

    /// The same task with another kind of proof, if that fits the limits.
    pub fn with_proof(&self, proof: Proof) -> Result<Self, TaskError> {
        TaskFile { proof: Some(proof), ..self.file.clone() }.try_into()
    }

    /// Whether its rounds are logged, and keep their transcripts.
    pub fn is_audited(&self) -> bool {
        self.file.audit
    }

    /// Who alone can read its results, if the aggregator cannot.
    pub fn collector(&self) -> Option<CollectorKey> {
        self.file.collector.map(|Collector(key)| key)
    }

    /// The same task, with results that only `collector` can read.
    pub fn with_collector(&self, collector: CollectorKey) -> Result<Self, TaskError> {
        TaskFile { collector: Some(Collector(collector)), ..self.file.clone() }.try_into()
    }

    /// The same task, with `audit = true`.
    pub fn audited(&self) -> Result<Self, TaskError> {
        TaskFile { audit: true, ..self.file.clone() }.try_into()
    }

    /// The rounds to whose values clients commit beforehand. If there are any, they are its only
    /// rounds.
    pub fn records(&self) -> &[Name] {
        &self.file.records
    }

    /// The same task, without its `rules`.
    pub fn without_rules(&self) -> Result<Self, TaskError> {
        TaskFile { rules: Vec::new(), ..self.file.clone() }.try_into()
    }

    /// The conditions that every report proves.
    pub fn rules(&self) -> &[String] {
        &self.file.rules
    }

    /// The scheme that protects its data.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Its plan, for code that serves only the kind whose plan is a `P`.
    pub fn plan<P: KindPlan + Described>(&self) -> Result<&P, WrongKind> {
        self.kind.plan()
    }

    /// Short for [`Self::plan`], for the most common kind.
    pub fn metrics(&self) -> Result<&MetricsPlan, WrongKind> {
        self.plan()
    }

    /// The same task, with another `stage_timeout` for its cohorts.
    pub fn with_stage_timeout(&self, timeout: Span) -> Result<Self, TaskError> {
        self.with_vector(|table| table.stage_timeout = Some(timeout))
    }

    fn with_vector(&self, change: impl FnOnce(&mut VectorTable)) -> Result<Self, TaskError> {
        let mut file = self.file.clone();
        file.vector.as_mut().map(change);
        file.try_into()
    }

    pub(crate) fn encode(&self, out: Canonical) -> Canonical {
        let TaskFile { name, max_clients, max_weight, privacy, metrics, .. } = &self.file;
        let out = (self.schedule.encode(out.bytes(name.as_str())))
            .number(*max_clients)
            .number(max_weight.map_or(0, Weight::get).into())
            .bytes(self.proof().as_str())
            .number(self.is_audited().into())
            .list(self.collector().as_slice(), |out, key| out.bytes(key.encode()))
            .list(self.records(), |out, record| out.bytes(record.as_str()))
            .list(self.rules(), |out, rule| out.bytes(rule));
        let clamps = heli_metrics::clamps(self.file.clamp, self.edition());
        let out = privacy.encode(out).list(metrics, |out, metric| metric.encode(out, clamps));
        let out = self.kind.common().encode(out);
        let out = privacy.rounds.iter().fold(out, |out, rounds| out.number(rounds.get().into()));
        match self.edition() {
            Edition::V1 => out,
            Edition::V2 => out
                .bytes("edition")
                .number(2)
                .number(clamps.into())
                .list(metrics, |out, metric| metric.encode_edition_2(out, clamps))
                .number(privacy.delta.map_or(0, Delta::to_bits))
                .number(self.is_once().into())
                .number(self.version().into())
                .number(self.schedule.late()),
        }
    }
}

impl Floor {
    /// Refuses a task that gives less privacy than this floor.
    pub fn admit(&self, task: &Definition) -> Result<(), BelowFloor> {
        // Otherwise an owner could escape the newer rules by writing a task in the older form.
        if task.edition().is_v1() && !self.edition.is_v1() {
            return Err(BelowFloor::OldEdition);
        }
        let policy = task.policy();
        match (policy.epsilon, self.max_epsilon) {
            (None, _) if !self.takes_exact_tasks() => return Err(BelowFloor::Exact),
            (Some(own), Some(most)) if own > most => return Err(BelowFloor::Epsilon(most)),
            _ => {}
        }
        if self.max_epsilon.is_some() && policy.delta > Some(Delta::LARGEST_UNDER_A_FLOOR) {
            return Err(BelowFloor::Delta);
        }
        if policy.min_participants < self.min_participants {
            return Err(BelowFloor::MinParticipants(self.min_participants));
        }
        if policy.max_dropout > self.max_dropout {
            return Err(BelowFloor::MaxDropout(self.max_dropout));
        }
        task.kind().common().check_floor(self, task.edition())
    }
}

impl TryFrom<TaskFile> for Definition {
    type Error = TaskError;

    fn try_from(file: TaskFile) -> Result<Self, TaskError> {
        file.check()?;
        let schedule = file.resolve_schedule()?;
        Ok(Self { schedule, kind: Kind::of_file(&file)?, file })
    }
}

impl From<Definition> for TaskFile {
    fn from(definition: Definition) -> Self {
        definition.file
    }
}

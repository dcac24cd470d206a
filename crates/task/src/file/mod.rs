//! A task file as its author wrote it.

mod keys;
mod modulus;
mod stream;
mod vector;

use std::num::NonZeroU16;
use std::ops::Not;

use heli_core::{DAY, Edition, Name, Period, Policy, Schedule, Span, Time, check_labels};
use heli_crypto::{CollectorKey, Weight};
use heli_metrics::{MAX_RECORDS, Metric, MetricsSpec, Proof};
use hex::FromHex;
use serde::{Deserialize, Serialize};

pub(crate) use self::keys::OptionalKey;
pub use self::modulus::Modulus;
pub use self::stream::Consent;
pub(crate) use self::stream::StreamTable;
pub(crate) use self::vector::{Scheme, VectorTable};
use crate::error::{OptOut, TaskError};

const MAX_CLIENTS: u64 = 1_000_000_000;
const MAX_RULES: usize = 256;
const MAX_RULE_BYTES: usize = 1024;
/// By default, late reports are taken for this many periods, and for at most [`USUAL_LATE`] seconds.
const LATE_ROUNDS: u64 = 3;
const USUAL_LATE: u64 = 3 * DAY;
const MAX_LATE: Span = Span(30 * DAY);

/// The keys of a task file. `docs/tasks.md` describes each.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskFile {
    #[serde(default, skip_serializing_if = "Edition::is_v1")]
    pub(crate) edition: Edition,
    pub(crate) name: Name,
    /// Its author's number for it. A task follows the one of its name that has the number before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<NonZeroU16>,
    /// The author's word that no client will send junk, which a task without proofs cannot detect.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) trust_clients: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) schedule: Option<Period>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) grace: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) late: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) not_before: Option<Time>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) once: bool,
    pub(crate) max_clients: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_weight: Option<Weight>,
    /// Without it, a stored task has `Bits`, and a new one gets the cheapest proof that fits it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) proof: Option<Proof>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) audit: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) collector: Option<Collector>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) records: Vec<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rules: Vec<String>,
    /// The `clamp` of the rules, and of each metric that does not have its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) clamp: Option<bool>,
    pub(crate) privacy: Policy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) vector: Option<VectorTable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stream: Option<StreamTable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) metrics: Vec<Metric>,
}

/// The table that decides a task's kind.
pub(crate) enum MainTable<'a> {
    Metrics,
    Vector(&'a VectorTable),
    Stream(&'a StreamTable),
}

impl TaskFile {
    /// The table that decides its kind. It refuses a file with none, or with several.
    pub(crate) fn main_table(&self) -> Result<MainTable<'_>, TaskError> {
        let tables = [
            ("a [stream]", self.stream.as_ref().map(MainTable::Stream)),
            ("a [vector]", self.vector.as_ref().map(MainTable::Vector)),
            ("[[metrics]]", (!self.metrics.is_empty()).then_some(MainTable::Metrics)),
        ];
        let mut given = tables.into_iter().filter_map(|(name, table)| Some((name, table?)));
        let (first, table) = given.next().ok_or(TaskError::NoMainTable)?;
        match given.next() {
            Some((second, _)) => Err(TaskError::TwoMainTables { first, second }),
            None => Ok(table),
        }
    }

    pub(crate) fn metrics_spec(&self) -> MetricsSpec {
        MetricsSpec {
            edition: self.edition,
            max_clients: self.max_clients,
            max_weight: self.max_weight,
            proof: self.proof.unwrap_or_default(),
            collector: self.collector.map(|Collector(key)| key),
            records: self.records.clone(),
            rules: self.rules.clone(),
            clamp: self.clamp,
            privacy: self.privacy,
            metrics: self.metrics.clone(),
        }
    }

    /// When its rounds begin and end.
    pub(crate) fn resolve_schedule(&self) -> Result<Schedule, TaskError> {
        let period = self.schedule.unwrap_or(Period::MANUAL);
        let mut schedule = Schedule::new(period, self.grace, self.not_before)?;
        // Without noise, a round's few late reports would be a small exact total. A transcript and a
        // collector's ciphertext are each of one release, and so is each of a vector's `rounds`.
        let can_be_late = self.privacy.epsilon.is_some()
            && self.vector.is_none()
            && !self.audit
            && self.collector.is_none()
            && !self.edition.is_v1();
        match &mut schedule {
            Schedule::Every { period, late, .. } if can_be_late => {
                *late = self.late.map_or((LATE_ROUNDS * *period).min(USUAL_LATE), |span| span.0);
            }
            _ if self.late.is_some() => return Err(TaskError::CannotBeLate),
            _ => {}
        }
        if schedule.late() > MAX_LATE.0 {
            return Err(TaskError::TooLate { most: MAX_LATE });
        }
        Ok(schedule)
    }

    /// Checks the keys outside the main table.
    pub(crate) fn check(&self) -> Result<(), TaskError> {
        self.privacy.check()?;
        if !(self.privacy.min_participants.into()..=MAX_CLIENTS).contains(&self.max_clients) {
            return Err(TaskError::MaxClients { most: MAX_CLIENTS });
        }
        if self.schedule.is_none() && self.stream.is_none() {
            return Err(TaskError::NoSchedule);
        }
        let takes_metrics = matches!(self.main_table()?, MainTable::Metrics);
        if self.clamp.is_some() && !takes_metrics {
            return Err(TaskError::ClampWithoutMetrics);
        }
        if self.privacy.rounds.is_some() && self.vector.is_none() {
            return Err(TaskError::RoundsWithoutVector);
        }
        let needs_edition_2 = self.clamp.is_some()
            || self.proof == Some(Proof::Compact)
            || self.once
            || self.version.is_some()
            || self.privacy.delta.is_some()
            || self.stream.as_ref().is_some_and(|stream| stream.max_weight.is_some())
            || self.stream.is_some() && self.privacy.epsilon.is_some()
            || self.vector.as_ref().is_some_and(VectorTable::has_norm)
            || self.metrics.iter().any(Metric::needs_edition_2);
        if needs_edition_2 && self.edition.is_v1() {
            return Err(TaskError::NewKeyInOldTask);
        }
        if self.max_weight.is_some() && takes_metrics && self.privacy.epsilon.is_none() {
            return Err(TaskError::WeightsWithoutNoise);
        }
        if self.rules.len() > MAX_RULES || self.rules.iter().any(|rule| rule.len() > MAX_RULE_BYTES)
        {
            return Err(TaskError::RulesTooLong { rules: MAX_RULES, bytes: MAX_RULE_BYTES });
        }
        if !self.records.is_empty() && (!self.audit || self.schedule != Some(Period::MANUAL)) {
            return Err(TaskError::RecordsWithoutAudit);
        }
        if self.once && !self.records.is_empty() {
            return Err(TaskError::OnceWithRecords);
        }
        if self.records.len() > MAX_RECORDS {
            return Err(TaskError::TooManyRecords);
        }
        check_labels("record", self.records.iter().map(Name::as_str))?;
        check_labels("metric name", self.metrics.iter().map(Metric::name))?;
        Ok(())
    }

    /// Refuses a new task that gives up noise or proofs without saying so.
    pub(crate) fn check_opt_outs(&self, has_proofs: bool) -> Result<(), TaskError> {
        if self.edition.is_v1() {
            return Ok(());
        }
        let mut missing = Vec::new();
        if self.privacy.epsilon.is_none() && !self.privacy.exact {
            let can_have_noise = self.vector.as_ref().is_none_or(VectorTable::has_norm);
            missing.push(if can_have_noise {
                OptOut::NeedsNoiseOrExact
            } else {
                OptOut::NeedsExact
            });
        }
        if !has_proofs && !self.trust_clients {
            missing.push(OptOut::NeedsTrust);
        }
        if has_proofs && self.trust_clients {
            missing.push(OptOut::NeedsNoTrust);
        }
        if missing.is_empty() { Ok(()) } else { Err(TaskError::OptOuts(missing)) }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Collector(pub(crate) CollectorKey);

impl TryFrom<String> for Collector {
    type Error = TaskError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key =
            FromHex::from_hex(text.trim()).ok().and_then(|bytes| CollectorKey::decode(&bytes).ok());
        key.map(Self).ok_or(TaskError::Collector)
    }
}

impl From<Collector> for String {
    fn from(Collector(key): Collector) -> Self {
        key.to_string()
    }
}

//! A task's `[stream]`, which it has in place of metrics.

mod filter;
mod naming;
mod noise;
mod profile;
mod windows;

use heli_core::{Column, Edition, Fraction, Span, check_labels, folded};
use heli_crypto::Canonical;
use heli_stream::{Cell, Function, Purposes, Release, Shape, TagModulus};
use heli_vector::Encoding;

pub use self::filter::{Group, MAX_GROUPS};
pub use self::noise::GroupNoise;
use self::windows::MAX_IN_QUERY;
pub use self::windows::Windows;
use crate::error::{StreamProblem, TaskError};
use crate::file::{Consent, OptionalKey, StreamTable, TaskFile};
use crate::floor::{BelowFloor, Floor};
use crate::plan::{Described, KindFacts, KindPlan};

/// The most streams that one identity has in a task at a time. Otherwise a few could fill it.
pub const MAX_STREAMS_PER_IDENTITY: usize = 10;
/// Each server hashes every cell when a stream starts.
const MAX_CELLS: usize = 1 << 16;
/// Each set of purposes is a cell.
const MAX_SET: usize = 16;
/// Each reading rewrites its window's runs of ticks.
const MAX_WINDOW: u64 = 10_000;
/// A query sends the decryptor about 60 bytes for each, in one message.
const MAX_STREAMS: u64 = 250_000;
/// A query reads every key.
const MAX_KEY_BYTES: u64 = 1 << 30;
/// The `queries` of a noisy task that does not say, and the most that it can say.
const USUAL_QUERIES: u32 = 2;
const MAX_QUERIES: u32 = 100;
/// Both servers' noise and the largest total must together fit in an `i64`.
const MAX_NOISE: u64 = 1 << 60;
/// The columns of a file of readings.
const RESERVED: [&str; 3] = ["client", "tick", "value"];
/// The column that a task with `max_weight` has too.
const WEIGHT: &str = "weight";
/// The policy that allows no purpose.
const NOTHING: &str = "none";

/// The parameters of a task with a `[stream]`.
#[derive(Clone, Debug)]
pub struct StreamPlan {
    /// The family of functions that hides each device's attributes or policy.
    pub function: Function,
    /// The largest reading.
    pub max: u64,
    /// The highest weight, if each device multiplies its readings by a hidden one.
    pub max_weight: Option<u16>,
    /// The length of a window, in ticks.
    pub window: u64,
    /// The length of a tick. Without one, the app numbers the ticks.
    pub tick: Option<Span>,
    /// How a device says which purposes it allows, if the task has purposes.
    pub consent: Option<Consent>,
    /// The attributes with their values, or `purpose` with the purposes. The last is a cell's lowest digit.
    pub dimensions: Vec<(String, Vec<String>)>,
    /// The most streams that the task can have.
    pub max_streams: u64,
    /// The least part of a window that an exact total covers. In version 1 it is the part of the
    /// longest stream's readings that a stream needs, to count towards the minimum.
    pub min_coverage: Fraction,
    /// How many groups a cell of a window can be in. With exact totals it is 1.
    pub queries: u32,
    not_before: u64,
}

impl StreamPlan {
    pub(crate) fn new(table: &StreamTable, file: &TaskFile) -> Result<Self, TaskError> {
        if let Some(what) = file.optional_keys().find_map(|key| objection(key, table)) {
            return Err(TaskError::CannotHave { table: "stream", what });
        }
        Self::of_table(table, file).map_err(TaskError::Stream)
    }

    fn of_table(table: &StreamTable, file: &TaskFile) -> Result<Self, StreamProblem> {
        let max = u64::from(table.max);
        let window = table.window;
        let dimensions = table.dimensions()?;
        if max == 0 || !(1..=MAX_WINDOW).contains(&window) || table.tick == Some(Span(0)) {
            return Err(StreamProblem::Ranges { max_window: MAX_WINDOW });
        }
        let cells =
            dimensions.iter().fold(1usize, |cells, (_, values)| cells.saturating_mul(values.len()));
        if cells > MAX_CELLS {
            return Err(StreamProblem::TooManyCells { most: MAX_CELLS });
        }
        if table.policy == Some(Consent::Set) && cells > MAX_SET {
            return Err(StreamProblem::TooManyPurposes { most: MAX_SET });
        }
        let in_range = |most: u32| u16::try_from(most).ok().filter(|most| *most > 0);
        let max_weight =
            table.max_weight.map(|most| in_range(most).ok_or(StreamProblem::MaxWeight));
        let max_weight = max_weight.transpose()?;
        let heaviest = max_weight.unwrap_or(1);
        let function = function_of(table.policy, cells as Cell, file.edition).weighted(heaviest);
        let is_noisy = file.privacy.epsilon.is_some();
        let queries = match table.queries {
            None if is_noisy => USUAL_QUERIES,
            None => 1,
            Some(queries @ 1..=MAX_QUERIES) if is_noisy => queries,
            Some(_) => return Err(StreamProblem::Queries { most: MAX_QUERIES }),
        };
        let function = if is_noisy { function.released_by(Release::Noise) } else { function };
        let function = function.with_proofs(!file.trust_clients && !file.edition.is_v1());
        let max_streams = (file.max_clients.min(MAX_STREAMS))
            .min(MAX_KEY_BYTES / function.key_len() as u64)
            .min(function.most_streams().unwrap_or(u64::MAX));
        if max_streams < file.privacy.min_participants.into() {
            return Err(StreamProblem::TooFewStreams { most: max_streams });
        }
        let most_of_one = max * window * u64::from(heaviest);
        if u128::from(most_of_one) * u128::from(max_streams) > function.max_total().into() {
            return Err(StreamProblem::TotalTooLarge { most: function.max_total() });
        }
        let tick = table.tick;
        let consent = table.policy;
        let not_before = file.not_before.map_or(0, |time| time.0);
        let min_coverage = table.min_coverage.unwrap_or(Fraction::QUARTER);
        let plan = Self {
            function,
            max,
            max_weight,
            window,
            tick,
            consent,
            dimensions,
            max_streams,
            min_coverage,
            queries,
            not_before,
        };
        let noise = plan.noise(&file.privacy, MAX_IN_QUERY);
        if noise.is_some_and(|noise| noise.sum.bound() > MAX_NOISE) {
            return Err(StreamProblem::NoiseTooLarge);
        }
        Ok(plan)
    }

    /// The most that one honest reading adds to a total.
    pub fn max_weighted(&self) -> u64 {
        self.max * u64::from(self.max_weight.unwrap_or(1))
    }

    /// The fewest ticks that an exact total covers.
    pub fn least_ticks(&self) -> u64 {
        self.min_coverage.of(self.window)
    }

    /// Whether the servers check each key, so that a device can be in no group that an honest one could not.
    pub fn has_checked_keys(&self) -> bool {
        self.function.shape() == Shape::Point
    }

    /// How many cells or purposes a query can name.
    pub fn cell_count(&self) -> usize {
        self.dimensions.iter().map(|(_, values)| values.len()).product()
    }
}

impl Described for StreamPlan {
    const FACTS: &KindFacts = &KindFacts {
        label: "stream",
        takes: "a stream of readings",
        allows_further_decryptors: false,
    };
}

impl KindPlan for StreamPlan {
    fn facts(&self) -> &'static KindFacts {
        Self::FACTS
    }

    fn has_proofs(&self) -> bool {
        self.function.has_proofs()
    }

    fn named_columns(&self) -> Vec<Column> {
        self.columns()
    }

    fn vector_encoding(&self) -> Option<Encoding> {
        None
    }

    fn wires(&self) -> Option<usize> {
        None
    }

    fn check_floor(&self, floor: &Floor, _: Edition) -> Result<(), BelowFloor> {
        if self.min_coverage < floor.min_coverage {
            return Err(BelowFloor::MinCoverage(floor.min_coverage));
        }
        Ok(())
    }

    fn encode(&self, out: Canonical) -> Canonical {
        let hidden = match self.consent {
            None => "attributes",
            Some(Consent::Equality) => "equality",
            Some(Consent::Set) => "set",
            Some(Consent::Threshold) => "threshold",
        };
        let out = out.bytes("stream").bytes(hidden).number(self.max).number(self.window);
        let out = out
            .number(self.tick.map_or(0, |tick| tick.0))
            .number(self.min_coverage.of(1_000_000))
            .list(&self.dimensions, |out, (name, values)| {
                out.bytes(name).list(values, |out, value| out.bytes(value))
            });
        let out = if self.has_proofs() { out.bytes("checked") } else { out };
        let out =
            if self.queries > 1 { out.bytes("queries").number(self.queries.into()) } else { out };
        self.max_weight.iter().fold(out, |out, most| out.bytes("max_weight").number((*most).into()))
    }
}

/// The function that hides a device's attributes or policy, among so many combinations or purposes.
fn function_of(consent: Option<Consent>, count: Cell, edition: Edition) -> Function {
    let function = match (consent, edition) {
        (None, _) => Function::new(Shape::Point, count - 1),
        // Those who allow nothing have a cell past the last, which no query can name.
        (Some(Consent::Equality), _) => Function::new(Shape::Point, count),
        (Some(Consent::Set), Edition::V2) => Function::of_policies(Purposes::Set(count)),
        (Some(Consent::Threshold), Edition::V2) => {
            Function::of_policies(Purposes::Threshold(count))
        }
        // The stored keys of these tasks cannot be checked.
        (Some(Consent::Set), Edition::V1) => Function::new(Shape::Set(count as usize), count - 1),
        (Some(Consent::Threshold), Edition::V1) => Function::new(Shape::Below, count - 1),
    };
    match edition {
        Edition::V1 => {
            function.released_by(Release::OneWayGate).with_tag_modulus(TagModulus::PowerOfTwo)
        }
        Edition::V2 => function,
    }
}

/// Why a task with a `[stream]` cannot have `key`, to complete "cannot have".
fn objection(key: OptionalKey, table: &StreamTable) -> Option<&'static str> {
    match key {
        OptionalKey::NotBefore if table.tick.is_none() => None,
        OptionalKey::NotBefore => Some("both a `tick` and `not_before`"),
        OptionalKey::Period => Some("a period as its `schedule`; give it a `tick`"),
        OptionalKey::Epsilon => None,
        OptionalKey::Once => Some("`once`"),
        OptionalKey::Version => Some("a `version`; give the new task another name"),
        OptionalKey::MaxWeight => Some("weights from credentials; put max_weight under [stream]"),
        OptionalKey::Audit | OptionalKey::Collector => Some("`audit` or a `collector`"),
        OptionalKey::Rules | OptionalKey::Proof => Some("`rules` or a `proof`"),
    }
}

impl StreamTable {
    fn dimensions(&self) -> Result<Vec<(String, Vec<String>)>, StreamProblem> {
        let dimensions = match (self.attributes.is_empty(), self.policy, self.purposes.is_empty()) {
            (false, None, true) => Vec::from_iter(self.attributes.clone()),
            (true, Some(_), false) => vec![("purpose".to_owned(), self.purposes.clone())],
            _ => return Err(StreamProblem::AttributesOrPolicy),
        };
        check_labels("name", dimensions.iter().map(|(name, _)| name.as_str()))?;
        for (name, values) in &dimensions {
            if name.contains(['=', '!', ',']) || values.is_empty() {
                return Err(StreamProblem::Attribute(name.clone()));
            }
            check_labels("value", values.iter().map(String::as_str))?;
        }
        if self.purposes.iter().any(|purpose| folded(purpose) == NOTHING) {
            return Err(StreamProblem::PurposeNone);
        }
        let set = self.purposes.iter().filter(|_| self.policy == Some(Consent::Set));
        let is_reserved = |name: &&String| {
            let name = folded(name);
            RESERVED.contains(&name.as_str()) || self.max_weight.is_some() && name == WEIGHT
        };
        match self.attributes.keys().chain(set).find(is_reserved) {
            Some(name) => Err(StreamProblem::ReservedName(name.clone())),
            None => Ok(dimensions),
        }
    }
}

//! Why a task file, or a query of a stream, cannot be used.
#![allow(missing_docs, reason = "each message says what its variant means")]

use heli_core::{Budget, InvalidLabel, InvalidSetting, Name, Span};
use heli_metrics::{MAX_RECORDS, MetricsError};
use heli_vector::InvalidEncoding;
use heli_vector::lattice::Overflow;
use thiserror::Error;

/// The largest task file that is read.
pub const MAX_FILE_BYTES: usize = 256 << 10;

/// A task file cannot be used. The fault is its author's.
#[derive(Debug, Error)]
pub enum TaskError {
    /// The file, or its stored form, is past [`MAX_FILE_BYTES`].
    #[error("the task file is larger than the limit of {MAX_FILE_BYTES} bytes")]
    FileTooLarge,
    /// The file is not TOML, or a key is unknown, missing or of the wrong type.
    #[error("{}", .0.to_string().trim_end())]
    Syntax(toml::de::Error),
    #[error(transparent)]
    Setting(#[from] InvalidSetting),
    #[error(transparent)]
    Label(#[from] InvalidLabel),
    #[error("max_clients must be from min_participants to {most}")]
    MaxClients { most: u64 },
    #[error("a task needs a `schedule`: a period such as \"1d\", or \"manual\"")]
    NoSchedule,
    #[error(
        "`late` is for [[metrics]] with a period and an `epsilon`, and with no `audit` or `collector`"
    )]
    CannotBeLate,
    #[error("`late` is at most \"{most}\"")]
    TooLate { most: Span },
    #[error("a task needs at least one [[metrics]] table, a [vector] or a [stream]")]
    NoMainTable,
    #[error("a task with {first} cannot have {second} as well; make that another task")]
    TwoMainTables { first: &'static str, second: &'static str },
    #[error("`clamp` is only for a task with [[metrics]]")]
    ClampWithoutMetrics,
    #[error(
        "`rounds` is only for a task with a [vector]; for metrics, `epsilon` is for each round"
    )]
    RoundsWithoutVector,
    #[error("a stored task of edition 1 has only the keys of the first release")]
    NewKeyInOldTask,
    #[error(
        "a task with max_weight needs an epsilon: without noise, a weighted total \
         can show one client's value"
    )]
    WeightsWithoutNoise,
    #[error("a task has at most {rules} rules, of {bytes} bytes each")]
    RulesTooLong { rules: usize, bytes: usize },
    #[error("a task with `records` needs audit = true, and schedule = \"manual\"")]
    RecordsWithoutAudit,
    #[error("a task with `records` has a round for each, so it cannot have `once`")]
    OnceWithRecords,
    #[error("a task has at most {MAX_RECORDS} records")]
    TooManyRecords,
    #[error("expected a public key, as `heli collector create` prints it")]
    Collector,
    #[error("{}", Vec::from_iter(.0.iter().map(OptOut::to_string)).join("; and "))]
    OptOuts(Vec<OptOut>),
    #[error("a task with a [{table}] cannot have {what}")]
    CannotHave { table: &'static str, what: &'static str },
    #[error(transparent)]
    Metrics(#[from] MetricsError),
    #[error("[vector]: {0}")]
    Vector(VectorProblem),
    #[error(transparent)]
    VectorOverflow(#[from] Overflow),
    #[error("a task with a [vector] has a max_clients of at most {most}")]
    TooManyVectors { most: u64 },
    #[error("[stream]: {0}")]
    Stream(StreamProblem),
}

/// A task's schedule takes more than a device's whole budget.
#[derive(Clone, Debug, Error)]
#[error(
    "task {task} takes epsilon = {epsilon:.2} in {rounds} of its rounds, and a device's budget is {budget}; {}",
    if *.is_gaussian { "lower its `epsilon`, or lengthen its `schedule`" } else { "add `delta = 1e-6` to [privacy], or lower its `epsilon`" }
)]
pub struct OverBudget {
    pub(crate) task: Name,
    pub(crate) rounds: u64,
    pub(crate) epsilon: f64,
    pub(crate) is_gaussian: bool,
    pub(crate) budget: Budget,
}

/// A way in which a file does not say truly whether it gives up noise or proofs.
#[derive(Clone, Copy, Debug, Error)]
pub enum OptOut {
    #[error(
        "[privacy] needs either `epsilon`, such as `epsilon = 1`, for noise that hides each \
         device, or `exact = true`, for exact totals that can show a device's values"
    )]
    NeedsNoiseOrExact,
    #[error(
        "a [vector] without a `norm` cannot have an `epsilon`, so [privacy] needs \
         `exact = true`, for exact totals that can show a device's values"
    )]
    NeedsExact,
    #[error(
        "one dishonest client can spoil the totals of a cohort, or of a [vector] without a `norm`, \
         so the task needs `trust_clients = true` at the top of its file, above every table"
    )]
    NeedsTrust,
    #[error(
        "`trust_clients` is only for a [stream], a cohort, or a [vector] without a `norm`: \
         every report of this task is proved"
    )]
    NeedsNoTrust,
}

/// What is wrong with a `[vector]`.
#[derive(Clone, Copy, Debug, Error)]
pub enum VectorProblem {
    #[error(transparent)]
    Encoding(#[from] InvalidEncoding),
    #[error("it needs a `norm`, such as `norm = 4.0`, or else `bits`")]
    NoRange,
    #[error("a `norm` takes the place of `clip` and `bits`, so delete those")]
    NormWithBits,
    #[error("an `epsilon` needs a `norm` in place of `clip` and `bits`")]
    NoiseWithoutNorm,
    #[error(
        "no member of a cohort proves its `norm`, which serves only to size the noise; \
         so the task needs both an `epsilon` and `trust_clients = true`"
    )]
    CohortNorm,
    #[error(
        "its `epsilon` covers a whole run, so [privacy] also needs `delta` and `rounds`, \
         such as `delta = 1e-6` and `rounds = 20`"
    )]
    NoiseWithoutRounds,
    #[error("`{key}` is only for {schemes}")]
    OnlyFor { key: &'static str, schemes: &'static str },
    #[error("this scheme's cohorts have at most {most} members; lower min_participants")]
    TooManyMembers { most: u64 },
    #[error("colluders must be at most min_participants - 2, to leave two honest clients in a sum")]
    Colluders,
    #[error("lifetime_colluders must be from {least} to {most}")]
    LifetimeColluders { least: u32, most: u32 },
    #[error("stage_timeout must be at least 1s")]
    StageTimeout,
    #[error("joye-libert takes a length of at most {most}")]
    TooLong { most: usize },
    #[error(
        "a task cannot choose its `modulus`, since its author could know the factors; \
         delete the line, and the task uses the RSA-2048 challenge number"
    )]
    ChosenModulus,
    #[error("a stored joye-libert task of edition 1 has a `modulus`")]
    NoModulus,
}

/// What is wrong with a `modulus`.
#[derive(Clone, Copy, Debug, Error)]
pub enum InvalidModulus {
    #[error("expected a modulus in hex")]
    NotHex,
    #[error("a modulus has 2048, 3072 or 4096 bits")]
    Size,
    #[error("the modulus has a small factor")]
    SmallFactor,
}

/// What is wrong with a `[stream]`.
#[derive(Clone, Debug, Error)]
pub enum StreamProblem {
    #[error(transparent)]
    Label(#[from] InvalidLabel),
    #[error(
        "`max` is at least 1, `window` is 1 to {max_window} ticks, and `tick` is at least \"1s\""
    )]
    Ranges { max_window: u64 },
    #[error("`max_weight` must be from 1 to {}", u16::MAX)]
    MaxWeight,
    #[error("give either `attributes`, or a `policy` with its `purposes`")]
    AttributesOrPolicy,
    #[error("attribute {0:?} needs a value, and a name without '=', '!' or ','")]
    Attribute(String),
    #[error("\"none\" cannot be a purpose: it is the policy that allows none")]
    PurposeNone,
    #[error("{0:?} is the name of a column that a file of readings needs for itself")]
    ReservedName(String),
    #[error("the attributes have more than {most} combinations")]
    TooManyCells { most: usize },
    #[error("a set has at most {most} purposes")]
    TooManyPurposes { most: usize },
    #[error("it can have {most} streams, which is below min_participants")]
    TooFewStreams { most: u64 },
    #[error("a window's total could pass {most}; lower max, max_weight, window or max_clients")]
    TotalTooLarge { most: u64 },
    #[error("`queries` is from 1 to {most}, and needs an `epsilon`: exact totals must not overlap")]
    Queries { most: u32 },
    #[error(
        "the noise could overflow a total; raise epsilon, or lower max, max_weight, window or queries"
    )]
    NoiseTooLarge,
}

/// A query does not fit its stream. The fault is the analyst's.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum QueryError {
    #[error("the last window is before the first")]
    WindowsReversed,
    #[error("a query has at most {most} windows")]
    TooManyWindows { most: u64 },
    #[error("the task's windows end at {last}")]
    PastLastWindow { last: u64 },
    #[error("a filter has at most {most} bytes")]
    FilterTooLong { most: usize },
    #[error("the filter has a quote that is never closed")]
    OpenQuote,
    #[error("expected name=value or name!=value, and not {0:?}")]
    Clause(String),
    #[error("the task has no {name:?}; it has {}", .known.join(", "))]
    UnknownName { name: String, known: Vec<String> },
    #[error("{name} has no value {value:?}")]
    UnknownValue { name: String, value: String },
    #[error("it groups by {0:?} twice")]
    GroupedTwice(String),
    #[error("no combination of values passes the filter")]
    NoGroup,
    #[error("it has {count} groups, and the limit is {most}")]
    TooManyGroups { count: usize, most: usize },
}

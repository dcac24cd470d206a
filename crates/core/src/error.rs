//! The errors for a setting that is not allowed, and for values that do not fit their task.

use thiserror::Error;

/// A setting of a task or of a floor is not allowed. The fault is its author's.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum InvalidSetting {
    #[error("[privacy] has either `epsilon` or `exact = true`, and not both")]
    ExactWithEpsilon,
    #[error("min_participants must be at least 2: the sum of one value is that value")]
    MinParticipants,
    #[error("expected a fraction from 0 to 1 with at most 6 decimals, such as 0.5")]
    Fraction,
    #[error("expected an epsilon above 0 and up to 100 with at most 6 decimals, such as 1.0")]
    Epsilon,
    #[error("expected a delta from 1e-15 to 1e-3, such as 1e-6")]
    Delta,
    #[error("`delta` goes with an `epsilon`")]
    DeltaWithoutEpsilon,
    #[error("`rounds` must be from 1 to {most}")]
    Rounds { most: u32 },
    #[error("`rounds` goes with an `epsilon` and a `delta`, such as `delta = 1e-6`")]
    RoundsWithoutDelta,
    #[error("with `rounds`, `epsilon` is at most 30")]
    EpsilonWithRounds,
    #[error("`delta` must be at least 4e-12 times `rounds`")]
    DeltaWithRounds,
    #[error("a task without an `epsilon` needs a `max_dropout`, such as 0.5")]
    NoMaxDropout,
    #[error("`grace` is for a task with a period")]
    GraceWithoutPeriod,
    #[error("`not_before` is for a manual task")]
    NotBeforeWithPeriod,
    #[error("a period is at least \"1s\"")]
    EmptyPeriod,
    #[error("{EXPECTED_SPAN}, or \"manual\"")]
    Period,
    #[error("{EXPECTED_SPAN}")]
    Span,
    #[error("this release reads `edition = 2`, and no other number")]
    Edition,
    #[error("a floor of edition 1 has neither `allow_exact` nor `min_coverage`")]
    NewKeyInOldFloor,
}

const EXPECTED_SPAN: &str =
    "expected a span of up to ten years, such as \"30s\", \"15m\", \"6h\" or \"7d\"";

/// A client's values do not fit the task. No variant holds a value, because values are secret.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueError {
    /// The task reads this column, and no value was set for it.
    #[error("no value is set for {0:?}")]
    Missing(String),
    /// A value was set for this column, which the task does not read.
    #[error("the task has no column {0:?}")]
    Unknown(String),
    /// A value was recorded for this column, which no task may read.
    #[error("the client config has no column {0:?}")]
    NotOffered(String),
    /// A value has the wrong type, or is out of range.
    #[error("{column:?} must be {allowed}")]
    NotAllowed {
        /// The column's name.
        column: String,
        /// What it accepts, in words.
        allowed: String,
    },
    /// More flags of one metric are true than its `max_set`.
    #[error("at most {max_set} of {first:?} and the other flags of its metric can be true")]
    TooManyFlags {
        /// The metric's first flag.
        first: String,
        /// How many can be true.
        max_set: usize,
    },
    /// The values break this rule of the task.
    #[error("the values break the rule {0:?}")]
    Rule(String),
    /// A vector or its weight does not fit the task, or the task takes the other kind of values.
    #[error("{0}")]
    Vector(String),
    /// A reading or its tick does not fit the task or the stream, or the task takes another kind of values.
    #[error("{0}")]
    Stream(String),
}

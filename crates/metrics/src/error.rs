//! The limits of metrics, and why some cannot be compiled.

use heli_core::InvalidLabel;
use thiserror::Error;

/// The most wires in a report. With the most elements too, it has about 800 KB.
pub const MAX_WIRES: usize = 8192;
/// The most elements in a ciphertext. A compact proof's elements need no wires, so this is a limit of its own.
pub(crate) const MAX_ELEMENTS: usize = 16_384;
/// The most figures in a result. Metrics can share all their wires, so this is a limit of its own.
pub(crate) const MAX_FIGURES: usize = 32_768;
/// How many breakdowns can be stacked on one metric.
pub(crate) const MAX_DEPTH: usize = 3;
/// The most features in a regression.
pub(crate) const MAX_FEATURES: usize = 32;
/// The most decimal places of a number.
pub(crate) const MAX_DECIMALS: u8 = 9;
/// The most factors in a rule's product. Each further factor doubles its terms.
pub(crate) const MAX_FACTORS: usize = 4;

/// A task's metrics or rules cannot be used. The fault is its author's.
#[derive(Debug, Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum MetricsError {
    #[error(
        "the task needs more than the limit of {MAX_WIRES} wires; split it, or try another `proof`"
    )]
    TooManyWires,
    #[error("a report would pass the limit of {MAX_ELEMENTS} elements; use fewer groups")]
    TooManyElements,
    #[error("the task's result would pass the limit of {MAX_FIGURES} figures; use fewer groups")]
    TooManyFigures,
    #[error(
        "a device that breaks a rule adjusts its values, and no values were found that keep all \
         the task's rules; check them, or write `clamp = false` at the top of the file, so that \
         such a device does not report"
    )]
    UnsatisfiableRules,
    #[error("metric {name:?}: {problem}")]
    Metric { name: String, problem: MetricProblem },
    /// A total of the metric `name` could pass what a round can open.
    #[error("metric {name:?}: one of its totals could span more than 2^56; {}", advice(.remedies))]
    TooWide {
        name: String,
        /// The number with the most steps in that total.
        widest: Option<String>,
        /// Changes to the task file, each of which is enough.
        remedies: Vec<String>,
    },
    #[error("rule {rule:?}: {problem}")]
    Rule { rule: String, problem: RuleProblem },
}

fn advice(remedies: &[String]) -> String {
    if remedies.is_empty() {
        return "narrow the range of its numbers, lower max_clients or max_weight, or raise epsilon".into();
    }
    format!("it fits with {}", remedies.join(", or with "))
}

/// What is wrong with one `[[metrics]]` table.
#[derive(Clone, Debug, Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum MetricProblem {
    #[error(transparent)]
    Label(#[from] InvalidLabel),
    #[error("column {name:?} is also spelt {other:?}")]
    TwoSpellings { name: String, other: String },
    #[error("another metric reads column {0:?} with another `length`, and no value can suit both")]
    TwoLengths(String),
    #[error("`length` must be from 1 to {MAX_WIRES}")]
    Length,
    #[error("`flags` is empty")]
    NoFlags,
    #[error("`max_set` must be from 1 to the number of flags ({flags})")]
    MaxSet { flags: usize },
    #[error("a histogram needs at least 2 `categories`")]
    TooFewCategories,
    #[error("`edges` must be one or more numbers, each above the one before")]
    Edges,
    #[error("a histogram has either `categories` or `edges`")]
    CategoriesOrEdges,
    #[error("expected a number from -1e15 to 1e15")]
    NumberTooLarge,
    #[error("`decimals` can be at most {MAX_DECIMALS}")]
    Decimals,
    #[error("`min` ({min}) must be below `max` ({max})")]
    EmptyRange { min: f64, max: f64 },
    #[error("`step` must be above 0")]
    Step,
    #[error("`max` must be a whole number of steps above `min`, as {next} is")]
    MaxBetweenSteps { next: f64 },
    #[error("`{key}` has more than 15 digits with its `decimals`")]
    TooManyDigits { key: &'static str },
    #[error("`{key}` ({value}) has more decimals than `decimals` ({decimals})")]
    TooManyDecimals { key: &'static str, value: f64, decimals: u8 },
    #[error("the task has no metric {0:?}")]
    UnknownMetric(String),
    #[error("it is a breakdown of itself, or of more than {} others", MAX_DEPTH - 1)]
    TooDeep,
    #[error("`cases` must be a count, unlike {0:?}")]
    CasesNotACount(String),
    #[error("`of` and `by` name the same metric")]
    BreakdownByItself,
    #[error("`by` must be a histogram or a count, unlike {0:?}")]
    NoGroups(String),
    #[error("a regression has 1 to {MAX_FEATURES} `features`")]
    FeatureCount,
    #[error("{0:?} is a vector, and a regression takes single numbers")]
    ListInRegression(String),
    #[error("{0:?} is not a number metric")]
    NotANumber(String),
}

/// What is wrong with one of a task's `rules`.
#[derive(Clone, Debug, Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum RuleProblem {
    #[error("a backtick is never closed")]
    OpenBacktick,
    #[error("it has {0:?}, and can have only +, -, * and one of <=, >=, ==, <, >")]
    Character(char),
    #[error("expected +, -, * or one of <=, >=, ==, <, >")]
    ExpectedOperator,
    #[error("expected a name or a number")]
    ExpectedOperand,
    #[error("expected one comparison, with a sum of products on each side")]
    ExpectedEnd,
    #[error("{0:?} is not a number such as 12.5; put a name like it in backticks")]
    Number(String),
    #[error("{0:?} is not a count, a flag or a single number of the task")]
    UnknownName(String),
    #[error("it names no value")]
    NoValue,
    #[error("a product has at most {MAX_FACTORS} factors")]
    TooManyFactors,
    #[error("its sides could differ by more than 2^56 steps; narrow its numbers")]
    TooWide,
    #[error("no values within the metrics' ranges meet it")]
    Unsatisfiable,
}

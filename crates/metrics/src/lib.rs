//! The scheme for tasks with `[[metrics]]`, with no I/O: metrics become a circuit, and a client's
//! values become that circuit's inputs. `heli-crypto` encrypts and proves them.
//!
//! This crate is internal to Heli and has no stable API.

mod categories;
mod column;
mod error;
mod inputs;
mod layout;
mod mending;
mod metric;
mod metrics_plan;
mod noise;
mod partitions;
mod plan;
mod preview;
mod question;
mod reading;
mod records;
mod remedies;
mod rule;
mod scale;
mod source;
mod spec;
mod term;
mod translation;

pub use error::{MAX_WIRES, MetricProblem, MetricsError, RuleProblem};
pub use metric::Metric;
pub use metrics_plan::MetricsPlan;
pub use noise::{Distribution, OutputNoise, Sensitivity};
pub use records::{MAX_RECORDS, RecordTree};
pub use remedies::remedies;
pub use scale::{Change, Number};
pub use spec::{MetricsSpec, Proof, clamps};

/// What a circuit's outputs mean, for the crate that turns totals into statistics.
pub mod model {
    pub use crate::categories::Categories;
    pub use crate::noise::{CLEARLY, MARGIN_IN_STDDEVS, OutputNoise};
    pub use crate::partitions::{Partition, partitions};
    pub use crate::plan::Plan;
    pub use crate::question::{Question, TRUE, Variable, complete_cases, regression_sources};
    pub use crate::scale::Scale;
    pub use crate::source::{Shape, Source};
    pub use crate::term::{Factor, Part, Term};
    pub use crate::translation::{Summand, Translation};
}

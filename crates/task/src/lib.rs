//! Heli's tasks, with no I/O: a task file becomes a [`Definition`] of one [`Kind`], and within a
//! population that becomes a [`Task`].
//!
//! It also exports what a caller needs of the crates under it.
//!
//! This crate is internal to Heli and has no stable API.

mod cohort;
mod definition;
mod error;
mod fetching;
mod file;
mod floor;
mod kind;
mod lattice;
mod metrics;
mod outcome;
mod plan;
mod private_vector;
mod stream;
mod task;

pub use cohort::{CohortPlan, CohortScheme};
pub use definition::{Definition, NewDefinition};
pub use error::{
    InvalidModulus, MAX_FILE_BYTES, OptOut, OverBudget, QueryError, StreamProblem, TaskError,
    VectorProblem,
};
pub use fetching::NotFetchable;
pub use file::{Consent, Modulus};
pub use floor::{BelowFloor, Floor};
pub use heli_core::{
    Budget, Column, Content, Cost, DAY, Delta, Domain, Edition, Epsilon, Fraction, InvalidLabel,
    InvalidName, InvalidSetting, MAX_DECRYPTORS, Name, NotAPeriod, Policy, Schedule, Span, Time,
    Value, ValueError, Values, Window, check_labels, columns_set, content_of, count, counted,
    flag_of_word, folded,
};
pub use heli_metrics::{
    Change, Distribution, MAX_WIRES, MetricsError, MetricsPlan, OutputNoise, Proof, RecordTree,
};
pub use heli_vector::{Encoding, LevelEncoding, NormEncoding};
pub use kind::{Kind, WrongKind};
pub use lattice::LatticePlan;
pub use outcome::Outcome;
pub use plan::{Described, KindFacts, KindPlan};
pub use private_vector::{Vector, vector_parts};
pub use stream::{Group, GroupNoise, MAX_GROUPS, MAX_STREAMS_PER_IDENTITY, StreamPlan, Windows};
pub use task::{Task, TaskOf};

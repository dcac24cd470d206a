//! Heli's tasks, with no I/O: a task file becomes a circuit, a client's values become its inputs,
//! and a round's totals become statistics.
//!
//! This crate is internal to Heli and has no stable API.

mod column;
mod definition;
mod error;
mod metric;
mod name;
mod policy;
mod schedule;
mod statistics;
mod task;
mod values;

pub use column::{Column, Domain};
pub use definition::{Definition, MAX_FILE_BYTES, MAX_WIRES};
pub use error::{TaskError, ValueError};
pub use name::{InvalidName, Name};
pub use policy::{Fraction, Policy};
pub use schedule::{NotAPeriod, Schedule, Span, Time, Window};
pub use statistics::{RoundResult, Statistic, WrongTotals};
pub use task::Task;
pub use values::{Value, Values};

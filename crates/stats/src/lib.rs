//! Turns a round's totals into statistics, with their noise and their intervals. It has no I/O.
//!
//! Only those who read results link it. Clients and the decryptor do not.
//!
//! This crate is internal to Heli and has no stable API.

mod comparison;
mod fit;
mod forecast;
mod result;
mod roll_up;
mod round;
mod rows;
mod statistics;

pub use comparison::{Comparison, NotComparable, compare_groups, compare_periods, groups_of};
pub use forecast::{Detectable, detectable, forecast};
pub use result::{
    Amount, Entry, Field, Figure, Gap, Raw, RolledUp, RoundResult, Statistic, Uncertainty,
    VectorResult,
};
pub use roll_up::{Published, roll_up};
pub use round::{WrongTotals, round_result, unseal};
pub use rows::ResultRow;
pub use statistics::Difference;

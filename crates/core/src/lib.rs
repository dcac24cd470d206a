//! What every kind of task is made of: names, schedules, privacy policies and a client's values.
//!
//! This crate is internal to Heli and has no stable API.

mod budget;
mod categories;
mod column;
mod edition;
mod error;
mod folding;
mod label;
mod name;
mod policy;
mod schedule;
mod values;
mod words;
mod zcdp;

pub use budget::{Budget, Cost};
pub use categories::{one_of, position};
pub use column::{Column, Domain};
pub use edition::Edition;
pub use error::{InvalidSetting, ValueError};
#[cfg(target_family = "wasm")]
pub use folding::fold_with;
pub use folding::folded;
pub use label::{InvalidLabel, check_labels};
pub use name::{InvalidName, Name};
pub use policy::{Delta, Epsilon, Fraction, Policy, check_min_participants};
pub use schedule::{DAY, MAX_TIME, NotAPeriod, Period, Schedule, Span, Time, Window};
pub use values::{Content, Value, Values, columns_set, content_of, flag_of_word};
pub use words::{count, counted};

/// The most decryptors that a population can have.
pub const MAX_DECRYPTORS: usize = 8;

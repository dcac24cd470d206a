//! Why one row of a file cannot be used.

use heli_task::{Column, ValueError};
use thiserror::Error;

/// What is wrong with a row. No variant holds a cell, because cells are private.
#[derive(Debug, Error)]
pub(crate) enum RowProblem {
    #[error("it has {found} cells, and the header has {expected}")]
    CellCount { found: usize, expected: usize },
    #[error("it is not one JSON object, from character {from} on")]
    NotJson { from: usize },
    #[error("it has the key {0:?} more than once")]
    KeyTwice(String),
    #[error(
        "it could be a blank row, or a client whose values are all missing; delete it, or write NA"
    )]
    BlankOrMissing,
    #[error(
        "it looks like a total or an average of other rows; \
         delete it, or pass --no-summary-rows if it is a client's"
    )]
    MayBeASummary,
    #[error("column {:?} has no value, and must be {}", .0.name, .0.allowed)]
    Missing(Column),
    #[error("column {:?} must be {}", .0.name, .0.allowed)]
    NotAllowed(Column),
    #[error(
        "column {0:?} has a number whose point or comma could mark decimals or thousands; \
         pass --decimal-mark"
    )]
    Ambiguous(String),
    /// The cells can be read, and the task refuses their values.
    #[error("{prefix}{0}", prefix = if matches!(.0, ValueError::NotAllowed { .. }) { "column " } else { "" })]
    Values(#[from] ValueError),
    #[error(
        "its client has had {} other sets of attributes or policies, which is the most",
        heli_task::MAX_STREAMS_PER_IDENTITY
    )]
    TooManyProfiles,
    #[error("an earlier row has the same client and tick")]
    TickTwice,
}

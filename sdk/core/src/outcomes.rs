//! What a client's calls return. The SDKs export these types.

use std::time::Duration;

use crate::Error;

/// Whose values are in the round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Submission {
    /// The values of this call were sent.
    First,
    /// The values of an earlier call for the same round were sent. This call's values were not
    /// used.
    Repeat,
}

/// What one call of `answer` has done. A task that the device had answered already is in no list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answers {
    /// The names of the tasks for which it has made a report that is accepted, or is still to be sent.
    pub answered: Vec<String>,
    /// The names of the tasks that it has left out, because they do not fit in its budget just now.
    pub over_budget: Vec<String>,
    /// The names of the tasks whose new report was refused for good, each with the reason, such as `ROUND_FULL`.
    pub refused: Vec<(String, String)>,
    /// How many of the device's reports have no verdict yet. The next call sends them.
    pub unsent: usize,
}

/// What one task would get from a recorder, if its period ended now.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Preview {
    /// The task's name.
    pub task: String,
    /// Each column that it reads, with its value as text.
    pub values: Vec<(String, String)>,
    /// What is wrong with the first value that does not fit the task. The report would adjust that value.
    pub problem: Option<String>,
}

/// One turn of a recorder's work.
#[derive(Debug)]
pub struct RecorderTurn {
    /// What it has reported. After a failure, the values are still saved.
    pub outcome: Result<Answers, Error>,
    /// How long to wait before the next turn.
    pub wait: Duration,
}

/// How much of its privacy budget a device has spent, for an app to show to its user.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Spent {
    /// The epsilon of all its reports of the last period together.
    pub epsilon: f64,
    /// The most that `epsilon` can be.
    pub budget_epsilon: f64,
    /// The delta that goes with both.
    pub delta: f64,
    /// How long a report counts against the budget.
    pub period: Duration,
}

/// What became of a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VectorSubmission {
    /// Whose values are in the round.
    pub submission: Submission,
    /// How many of this call's values are past the task's `clip`.
    pub clipped: usize,
}

/// Where a device is in a cohort's round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// The device has done all that it can until the stage ends.
    Waiting,
    /// The round is ready for its vector.
    NeedsVector,
    /// Its vector is in the round, and nothing more is asked of it.
    Done,
}

/// What one call of `advance` has led to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Where the device now is in the round.
    pub progress: Progress,
    /// How many of this call's values are past the task's `clip`.
    pub clipped: usize,
}

/// What became of the readings that do not count. All others are committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamSubmission {
    /// How many of this call's readings were not encrypted, because their ticks were not after the
    /// device's last. For `send_ticks`, how many ticks were too old, or did not fit in the budget.
    pub skipped: usize,
    /// How many readings came after their windows had closed, of this call's and of saved ones.
    /// The zeros of idle ticks count too.
    pub late: usize,
}

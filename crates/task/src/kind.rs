//! The kinds of task, and which of them a file describes.

use std::any::Any;
use std::sync::Arc;

use heli_core::ValueError;
use heli_metrics::MetricsPlan;
use thiserror::Error;

use crate::cohort::CohortPlan;
use crate::error::TaskError;
use crate::file::{MainTable, Scheme, TaskFile};
use crate::lattice::LatticePlan;
use crate::plan::{Described, KindFacts, KindPlan};
use crate::stream::StreamPlan;

/// The scheme that protects a task's data, with the parameters that its file gives.
///
/// Code that treats the kinds differently matches on all of them, with no `_` arm, so that the
/// compiler finds it when a kind is added. Code for one kind asks for its [`plan`](Self::plan).
#[derive(Clone, Debug)]
pub enum Kind {
    /// Named values, encrypted and proved, and opened with each decryptor's release.
    Metrics(Arc<MetricsPlan>),
    /// A long vector under lattice encryption, opened with each decryptor's release.
    Lattice(LatticePlan),
    /// A long vector that a cohort's members hide for one another. It needs no release.
    Cohort(CohortPlan),
    /// Readings over time, summed by queries. It has no rounds.
    Stream(Arc<StreamPlan>),
}

impl Kind {
    /// Checks a file's main table, and gives the kind of task that it describes.
    pub(crate) fn of_file(file: &TaskFile) -> Result<Self, TaskError> {
        let kind = match file.main_table()? {
            MainTable::Metrics => {
                // A missing `epsilon` is named before anything that the compiler finds.
                file.check_opt_outs(true)?;
                Self::Metrics(Arc::new(MetricsPlan::new(file.metrics_spec())?))
            }
            MainTable::Vector(table) => match table.scheme {
                Scheme::Lattice => Self::Lattice(LatticePlan::new(table, file)?),
                Scheme::Masks | Scheme::JoyeLibert => Self::Cohort(CohortPlan::new(table, file)?),
            },
            MainTable::Stream(table) => Self::Stream(Arc::new(StreamPlan::new(table, file)?)),
        };
        file.check_opt_outs(kind.common().has_proofs())?;
        Ok(kind)
    }

    /// Its plan, as far as all kinds are alike.
    pub fn common(&self) -> &dyn KindPlan {
        match self {
            Self::Metrics(plan) => &**plan,
            Self::Lattice(plan) => plan,
            Self::Cohort(plan) => plan,
            Self::Stream(plan) => &**plan,
        }
    }

    /// What is the same for every task of this kind.
    pub fn facts(&self) -> &'static KindFacts {
        self.common().facts()
    }

    /// Its plan, for code that serves only the kind whose plan is a `P`.
    pub fn plan<P: KindPlan + Described>(&self) -> Result<&P, WrongKind> {
        let common = self.common();
        let any: &dyn Any = common;
        any.downcast_ref().ok_or_else(|| WrongKind { actual: common.facts(), expected: P::FACTS })
    }
}

/// The error for a task of one kind, where another kind is needed.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[error("the task takes {}, and not {}", .actual.takes, .expected.takes)]
pub struct WrongKind {
    actual: &'static KindFacts,
    expected: &'static KindFacts,
}

impl From<WrongKind> for ValueError {
    fn from(wrong: WrongKind) -> Self {
        if [wrong.actual, wrong.expected].contains(&StreamPlan::FACTS) {
            Self::Stream(wrong.to_string())
        } else {
            Self::Vector(wrong.to_string())
        }
    }
}

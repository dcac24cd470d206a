//! A task's `[vector]`, which it has in place of metrics.

use heli_crypto::Canonical;
use heli_vector::lattice::Parameters;
use heli_vector::{Encoding, Totals};
use serde::{Deserialize, Serialize};

use crate::file::TaskFile;
use crate::{CohortPlan, Modulus, Outcome, Proof, Span, WrongTotals};

/// A key holder derives 32 kB of shares for each participant, within one call.
const MAX_CLIENTS: u64 = 1_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct VectorTable {
    length: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    clip: Option<f64>,
    bits: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_weight: Option<u32>,
    #[serde(default)]
    pub(crate) scheme: Scheme,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) colluders: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lifetime_colluders: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stage_timeout: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) modulus: Option<Modulus>,
}

impl VectorTable {
    fn check_keys(&self) -> Result<(), String> {
        let (is_cohort, both) = (self.scheme != Scheme::Lattice, "masks and joye-libert");
        let misplaced = [
            (self.colluders.is_some() && !is_cohort, "colluders", both),
            (self.stage_timeout.is_some() && !is_cohort, "stage_timeout", both),
            (
                self.lifetime_colluders.is_some() && self.scheme != Scheme::Masks,
                "lifetime_colluders",
                "masks",
            ),
            (self.modulus.is_some() && self.scheme != Scheme::JoyeLibert, "modulus", "joye-libert"),
        ];
        let misplaced = misplaced.iter().find(|(is_misplaced, ..)| *is_misplaced);
        misplaced.map_or(Ok(()), |(_, key, schemes)| Err(format!("`{key}` is only for {schemes}")))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Scheme {
    #[default]
    Lattice,
    Masks,
    JoyeLibert,
}

#[derive(Clone, Debug)]
pub struct VectorPlan {
    pub encoding: Encoding,
    pub protection: Protection,
}

/// What hides a client's vector.
#[derive(Clone, Debug)]
pub enum Protection {
    Lattice(Parameters),
    Cohort(CohortPlan),
}

/// A round's result for a vector task.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VectorResult {
    pub mean: Vec<f64>,
    /// If the values are whole numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sum: Option<Vec<u64>>,
}

impl VectorPlan {
    pub(crate) fn new(table: &VectorTable, file: &TaskFile) -> Result<Self, String> {
        let for_metrics = [
            (!file.metrics.is_empty(), "[[metrics]] as well; make those another task"),
            (file.max_weight.is_some(), "weights from credentials; put max_weight under [vector]"),
            (file.privacy.epsilon.is_some(), "an epsilon, because the servers add no noise to it"),
            (file.audit, "`audit`, because nothing of it is proved"),
            (file.collector.is_some(), "a `collector`"),
            (!file.rules.is_empty() || file.proof != Proof::default(), "`rules` or a `proof`"),
        ];
        if let Some((_, what)) = for_metrics.iter().find(|(is_given, _)| *is_given) {
            return Err(format!("a task with a [vector] cannot have {what}"));
        }
        let in_table = |problem| format!("[vector]: {problem}");
        table.check_keys().map_err(in_table)?;
        let encoding = Encoding::new(table.length, table.bits, table.clip, table.max_weight)
            .map_err(in_table)?;
        let protection = match table.scheme {
            Scheme::Lattice => Protection::Lattice(
                Parameters::new(&encoding, file.max_clients)
                    .map_err(|overflow| overflow.to_string())?,
            ),
            Scheme::Masks | Scheme::JoyeLibert => {
                Protection::Cohort(CohortPlan::new(encoding, table, file).map_err(in_table)?)
            }
        };
        match file.max_clients > MAX_CLIENTS {
            true => {
                Err(format!("a task with a [vector] has a max_clients of at most {MAX_CLIENTS}"))
            }
            false => Ok(Self { encoding, protection }),
        }
    }

    /// Also returns the total weight, if the task has weights.
    pub(crate) fn result(
        &self,
        outcome: &Outcome,
    ) -> Result<(VectorResult, Option<u64>), WrongTotals> {
        let totals = Vec::from_iter(outcome.totals.iter().map(|total| total.cast_unsigned()));
        let Totals { weight, mean, sum } =
            self.encoding.decode(&totals, outcome.participants).map_err(|_| WrongTotals)?;
        Ok((VectorResult { mean, sum }, self.encoding.max_weight().map(|_| weight)))
    }

    pub(crate) fn encode(&self, out: Canonical) -> Canonical {
        self.encoding.describe(match &self.protection {
            Protection::Lattice(_) => out.bytes("lattice"),
            Protection::Cohort(cohort) => cohort.encode(out),
        })
    }
}

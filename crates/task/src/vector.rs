//! A task's `[vector]`, which it has in place of metrics.

use heli_crypto::Canonical;
use heli_vector::lattice::Parameters;
use heli_vector::{Encoding, Totals};
use serde::{Deserialize, Serialize};

use crate::file::TaskFile;
use crate::{Outcome, Proof, WrongTotals};

/// A key holder derives 32 kB of shares for each participant, within one call.
const MAX_CLIENTS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct VectorTable {
    length: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    clip: Option<f64>,
    bits: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_weight: Option<u32>,
    #[serde(default)]
    scheme: Scheme,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Scheme {
    #[default]
    Lattice,
}

#[derive(Clone, Copy, Debug)]
pub struct VectorPlan {
    pub encoding: Encoding,
    pub lattice: Parameters,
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
    pub(crate) fn new(table: VectorTable, file: &TaskFile) -> Result<Self, String> {
        let VectorTable { length, clip, bits, max_weight, scheme: Scheme::Lattice } = table;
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
        let encoding = Encoding::new(length, bits, clip, max_weight)
            .map_err(|problem| format!("[vector]: {problem}"))?;
        let lattice = Parameters::new(&encoding, file.max_clients)
            .map_err(|overflow| overflow.to_string())?;
        match file.max_clients > MAX_CLIENTS {
            true => {
                Err(format!("a task with a [vector] has a max_clients of at most {MAX_CLIENTS}"))
            }
            false => Ok(Self { encoding, lattice }),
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
        self.encoding.describe(out.bytes("lattice"))
    }
}

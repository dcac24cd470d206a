//! The kind of task that has `[[metrics]]`. `heli-metrics` compiles them.

use heli_core::{Column, Edition};
use heli_crypto::Canonical;
use heli_metrics::MetricsPlan;
use heli_vector::Encoding;

use crate::floor::{BelowFloor, Floor};
use crate::plan::{Described, KindFacts, KindPlan};

impl Described for MetricsPlan {
    const FACTS: &KindFacts =
        &KindFacts { label: "metrics", takes: "named values", allows_further_decryptors: true };
}

impl KindPlan for MetricsPlan {
    fn facts(&self) -> &'static KindFacts {
        Self::FACTS
    }

    fn has_proofs(&self) -> bool {
        true
    }

    fn named_columns(&self) -> Vec<Column> {
        self.columns().cloned().collect()
    }

    fn vector_encoding(&self) -> Option<Encoding> {
        None
    }

    fn wires(&self) -> Option<usize> {
        Some(self.circuit().size())
    }

    fn check_floor(&self, _: &Floor, _: Edition) -> Result<(), BelowFloor> {
        Ok(())
    }

    fn encode(&self, out: Canonical) -> Canonical {
        // Every kind's digest already has the keys that metrics are compiled from.
        out
    }
}

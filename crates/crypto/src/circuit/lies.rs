//! What tests need to play a party that lies.

use super::{Bounded, Circuit, Gate, Wire};
use crate::form::Form;

impl Circuit {
    /// The same statement, without the prover's shortcuts for wires and outputs that should be bits.
    pub(crate) fn for_any_wires(&self) -> Self {
        let gate = |gate: &Gate| match gate {
            Gate::Bit(wire) => {
                let [left, right, out] = [*wire; 3].map(Form::wire);
                Gate::Product { left, right, out }
            }
            Gate::Product { left, right, out } => {
                Gate::Product { left: left.clone(), right: right.clone(), out: out.clone() }
            }
        };
        Self {
            wires: vec![Wire::Integer; self.wires.len()],
            gates: self.gates.iter().map(gate).collect(),
            folded_gates: self.folded_gates.clone(),
            ranges: self.ranges.clone(),
            outputs: self
                .outputs
                .iter()
                .map(|output| Bounded { max: u64::MAX, ..output.clone() })
                .collect(),
            products: self.products.clone(),
            highest_degree: self.highest_degree,
            elements: self.elements.clone(),
            extension: self.extension,
            ..Self::default()
        }
    }
}

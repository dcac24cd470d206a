//! What tests need to play a party that lies.

use rand_core::CryptoRngCore;

use super::{Bounded, Circuit, Gate, Wire, Witness};
use crate::form::Form;
use crate::proof::{self, Statement, Subject};
use crate::{Key, Round, Slot, SlotSet};

impl Witness {
    pub fn wires(&self) -> &[u64] {
        &self.0
    }
}

impl Circuit {
    /// What a client adds to each total.
    pub fn outputs_of(&self, wires: &[u64]) -> Vec<u64> {
        self.outputs.iter().map(|output| output.form.value(wires)).collect()
    }

    /// The same statement, without the prover's shortcuts for wires and outputs that should be bits.
    fn for_any_wires(&self) -> Self {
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
            ranges: self.ranges.clone(),
            outputs: self
                .outputs
                .iter()
                .map(|output| Bounded { max: u64::MAX, ..output.clone() })
                .collect(),
            elements: self.elements.clone(),
            addendum: self.addendum,
            ..Self::default()
        }
    }
}

impl Round {
    /// A report that is right in every way, except that `wires` may break the circuit's rules.
    pub fn encrypt_any(
        &self,
        key: &Key,
        slot: Slot,
        wires: &[u64],
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        let circuit = &self.circuit.for_any_wires();
        proof::prove(
            &Statement { round: self, circuit, subject: Subject::Report(slot) },
            key,
            wires,
            rng,
        )
    }

    /// The same for a release, whose wires are the bits of each noise bound less its sample.
    pub fn release_any(
        &self,
        key_sum: &Key,
        set: &SlotSet,
        wires: &[u64],
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        let circuit = &self.circuit.for_release().for_any_wires();
        proof::prove(
            &Statement { round: self, circuit, subject: Subject::Release(set.digest()) },
            key_sum,
            wires,
            rng,
        )
    }
}

//! Lets the gates of flags share one generator, which spares a prover two multiplications for each.
//!
//! Gates can be added up under random weights only if their wires were fixed before the weights were
//! drawn. A ciphertext comes first in a proof, and it fixes each wire that is an output by itself.

use std::collections::HashSet;
use std::iter;

use heli_group::{AnyScalar, inner_product};

use super::{Circuit, Gate};

impl Circuit {
    /// Folds the gate of each bit that the ciphertext fixes.
    ///
    /// This rule can never change: shipped apps prove by it, and it decides a new task's default proof.
    pub(super) fn fold_flags(&mut self) {
        let carried = self.element_outputs().flat_map(|(u, v)| iter::once(u).chain(v));
        let affine = carried.filter(|output| output.products.wires().next().is_none());
        let fixed =
            HashSet::<usize>::from_iter(affine.filter_map(|output| output.form.sole_wire()));
        let is_foldable =
            |gate: &usize| matches!(self.gates[*gate], Gate::Bit(wire) if fixed.contains(&wire));
        self.folded_gates = (0..self.gates.len()).filter(is_foldable).collect();
    }

    /// How many generators `V_g` its gates take.
    pub fn gate_generator_count(&self) -> usize {
        self.gates.len() - self.folded_gates.len().saturating_sub(1)
    }

    /// The scalar of each `V_g`: the `value` of each gate that has its own, and last `sum y_g * value`.
    pub(crate) fn fold_gates<S: AnyScalar>(
        &self,
        y: &[S],
        value: impl Fn(&Gate) -> S,
    ) -> impl Iterator<Item = S> {
        assert_eq!(y.len(), self.folded_gates.len(), "each folded gate has a weight");
        let folded = self.folded_gates.iter().map(|gate| value(&self.gates[*gate]));
        let sum = (!y.is_empty()).then(|| inner_product(iter::zip(y, folded)));
        let own = (0..self.gates.len()).filter(|gate| !self.folded_gates.contains(gate));
        own.map(move |gate| value(&self.gates[gate])).chain(sum)
    }
}

#[cfg(test)]
mod tests {
    use crate::CircuitBuilder;

    #[test]
    fn only_bits_that_an_element_carries_alone_are_folded() {
        let mut builder = CircuitBuilder::default();
        let [flag, negated, factor, left_out, _unsent] = [(); 5].map(|()| builder.integer(1));
        let number = builder.integer(3);
        let buckets = builder.one_of(4);
        builder.make_compact();
        let cell = builder.product(&factor, &flag).unwrap();
        for output in
            [left_out, flag, negated.complement(), number, cell].into_iter().chain(buckets)
        {
            builder.output(output);
        }
        builder.leave_out(0, vec![1]);
        let circuit = builder.build();
        assert_eq!(circuit.folded_gates, [0, 1].into());
        assert_eq!(circuit.gate_generator_count(), circuit.gates.len() - 1);
    }
}

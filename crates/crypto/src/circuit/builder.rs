use std::collections::HashSet;

use super::witness::{Bits, Step};
use super::{Bounded, Circuit, Element, Gate, ProofExtension, Wire};
use crate::form::Form;
use crate::{CollectorKey, MAX_TOTAL};

/// Up to here, an integer's bits take no more room than its wire and commitment would.
const LARGEST_ALWAYS_IN_BITS: u64 = 3;
/// The search for a pair of totals is linear in their span, which noise widens.
const LARGEST_PAIRED_NOISE: u64 = 1 << 16;

/// How a circuit proves that an integer is in range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RangeProofs {
    /// A wire and a gate for each bit: fast to verify.
    #[default]
    Bits,
    /// One wire, and a part in one Bulletproof: small to send.
    Bulletproofs,
}

/// Builds a [`Circuit`] whose proof enforces the range of every output.
///
/// A method that adds a gate panics if it is given a value that has no wires.
#[derive(Debug, Default)]
pub struct CircuitBuilder {
    pub(super) circuit: Circuit,
    range_proofs: RangeProofs,
    pub(super) is_compact: bool,
}

impl CircuitBuilder {
    /// Starts a circuit that proves its ranges in the given way.
    pub fn new(range_proofs: RangeProofs) -> Self {
        Self { range_proofs, ..Self::default() }
    }

    /// An input in exactly `0..=max`.
    ///
    /// # Panics
    /// Unless `max` is from 1 to twice [`MAX_TOTAL`].
    pub fn integer(&mut self, max: u64) -> Bounded {
        assert!((1..=2 * MAX_TOTAL).contains(&max));
        if self.range_proofs == RangeProofs::Bits || max <= LARGEST_ALWAYS_IN_BITS {
            self.circuit.steps.push(Step::Bits { max });
            return Bounded::of(self.bits(max), max);
        }
        let wire = self.wire(Wire::Integer);
        self.circuit.steps.push(Step::Whole { max });
        self.circuit.ranges.push(wire, max);
        Bounded::of(Form::wire(wire), max)
    }

    /// An input in `0..buckets`, as one flag per bucket of which exactly one is set.
    pub fn one_hot(&mut self, buckets: usize) -> Vec<Bounded> {
        self.circuit.steps.push(Step::OneHot { buckets: buckets as u64 });
        let flags: Vec<_> = (0..buckets).map(|_| Bounded::of(Form::wire(self.bit()), 1)).collect();
        self.gate(sum(&flags), Form::constant(1), Form::constant(1));
        flags
    }

    /// The product of two values, or `None` if it could pass [`MAX_TOTAL`].
    pub fn product(&mut self, left: &Bounded, right: &Bounded) -> Option<Bounded> {
        self.product_up_to(left, right, left.max.checked_mul(right.max)?)
    }

    /// `value * (max - value)`, or `None` if it could pass [`MAX_TOTAL`].
    ///
    /// With `value` it gives the square, and it has only a quarter of the square's range.
    pub fn times_complement(&mut self, value: &Bounded) -> Option<Bounded> {
        let at_the_middle = (value.max / 2).checked_mul(value.max.div_ceil(2))?;
        // A bound of 0, for a flag, would leave the total with no unit to measure its noise in.
        self.product_up_to(value, &value.complement(), at_the_middle.max(1))
    }

    fn product_up_to(&mut self, left: &Bounded, right: &Bounded, max: u64) -> Option<Bounded> {
        if max > MAX_TOTAL {
            return None;
        }
        if self.is_compact {
            return Some(self.unwired_product(left, right, max));
        }
        let left = left.wired().clone();
        let right = right.wired().clone();
        let out = Form::wire(self.wire(Wire::Integer));
        self.circuit.steps.push(Step::Product(left.clone(), right.clone()));
        self.gate(left, right, out.clone());
        Some(Bounded::of(out, max))
    }

    /// Demands that `values` add up to at most `limit`, which must not be zero.
    pub fn at_most(&mut self, values: &[Bounded], limit: u64) {
        self.circuit.steps.push(Step::BitsOf { form: sum(values), max: limit });
        let within_limit = self.bits(limit);
        self.gate(sum(values), Form::constant(1), within_limit);
    }

    /// Demands that two values are equal.
    pub fn equal(&mut self, left: &Bounded, right: &Bounded) {
        self.gate(left.wired().clone(), Form::constant(1), right.wired().clone());
    }

    /// Demands that all `values` are zero where `flag` is set. None is negative, so one gate does.
    pub fn zero_if(&mut self, values: &[Bounded], flag: &Bounded) {
        self.gate(sum(values), flag.wired().clone(), Form::default());
    }

    /// Demands that `constant` plus each value times its coefficient is zero, or at least zero.
    /// It returns `None` if that sum could pass [`MAX_TOTAL`] either way.
    pub fn rule(
        &mut self,
        constant: i64,
        terms: &[(i64, Bounded)],
        is_equality: bool,
    ) -> Option<()> {
        let reach = |(coefficient, value): &(i64, Bounded)| {
            i128::from(*coefficient) * i128::from(value.max)
        };
        let reaches = terms.iter().map(reach).chain([constant.into()]);
        let size = reaches.map(i128::abs).fold(0, i128::saturating_add);
        if size > MAX_TOTAL.into() {
            return None;
        }
        let highest =
            terms.iter().map(reach).filter(|reach| *reach > 0).sum::<i128>() + i128::from(constant);
        let parts = terms.iter().map(|(coefficient, value)| value.wired().times(*coefficient));
        let form: Form = Vec::from_iter(parts.chain([Form::constant(constant)])).iter().sum();
        let slack = match u64::try_from(highest) {
            Ok(max @ 1..) if !is_equality => {
                self.circuit.steps.push(Step::BitsOf { form: form.clone(), max });
                self.bits(max)
            }
            _ => Form::default(),
        };
        self.circuit.rules.push(self.circuit.gates.len());
        self.gate(form, Form::constant(1), slack);
        Some(())
    }

    /// Makes each report prove that its wires are those of a [record](crate::Round::record).
    pub fn tie_to_record(&mut self) {
        self.circuit.extension = Some(ProofExtension::Record);
    }

    /// Makes each release re-encrypted, so that only `collector` can read the totals.
    pub fn release_to(&mut self, collector: CollectorKey) {
        self.circuit.collector = Some(collector);
    }

    /// Adds an output, which is summed over the clients.
    pub fn output(&mut self, value: Bounded) {
        self.circuit.outputs.push(value);
    }

    /// See [`Circuit::report_wires`].
    pub fn report_wires(&self) -> usize {
        self.circuit.report_wires()
    }

    /// Finishes a circuit for exact totals, in which each client counts once.
    pub fn build(self) -> Circuit {
        let no_noise = vec![0; self.circuit.outputs.len()];
        self.build_noisy(no_noise, false)
    }

    /// Two flags share one ciphertext element, unless noise or weights make their totals large.
    ///
    /// # Panics
    /// Unless there is one bound for each output.
    pub fn build_noisy(self, noise_bounds: Vec<u64>, is_weighted: bool) -> Circuit {
        assert_eq!(noise_bounds.len(), self.circuit.outputs.len());
        let left_out =
            HashSet::<usize>::from_iter(self.circuit.sums.iter().map(|(whole, _)| *whole));
        let mut elements = Vec::<Element>::new();
        let mut half_full = None::<usize>;
        for (output, (value, bound)) in self.circuit.outputs.iter().zip(&noise_bounds).enumerate() {
            if left_out.contains(&output) {
                assert_eq!(*bound, 0, "a sum of noisy totals has other noise");
                continue;
            }
            let can_share = value.is_flag() && *bound <= LARGEST_PAIRED_NOISE && !is_weighted;
            if let Some(element) = half_full.take_if(|_| can_share) {
                elements[element].v = Some(output);
                continue;
            }
            if can_share {
                half_full = Some(elements.len());
            }
            elements.push(Element { u: output, v: None });
        }
        let mut circuit = Circuit { elements, noise_bounds, ..self.circuit };
        if self.is_compact {
            circuit.fold_flags();
        }
        circuit
    }

    fn bits(&mut self, max: u64) -> Form {
        Form::weighted(Bits::up_to(max).weights().map(|weight| (self.bit(), weight)))
    }

    pub(super) fn bit(&mut self) -> usize {
        let wire = self.wire(Wire::Bit);
        self.circuit.gates.push(Gate::Bit(wire));
        wire
    }

    fn wire(&mut self, wire: Wire) -> usize {
        self.circuit.wires.push(wire);
        self.circuit.wires.len() - 1
    }

    fn gate(&mut self, left: Form, right: Form, out: Form) {
        self.circuit.gates.push(Gate::Product { left, right, out });
    }
}

fn sum(values: &[Bounded]) -> Form {
    values.iter().map(Bounded::wired).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(noise_bounds: [u64; 4], is_weighted: bool) -> Vec<(usize, Option<usize>)> {
        let mut builder = CircuitBuilder::default();
        for max in [1, 9, 1, 1] {
            let value = builder.integer(max);
            builder.output(value);
        }
        let circuit = builder.build_noisy(noise_bounds.into(), is_weighted);
        circuit.elements.iter().map(|element| (element.u, element.v)).collect()
    }

    #[test]
    fn flags_pair_up_around_wider_outputs() {
        assert_eq!(layout([0; 4], false), [(0, Some(2)), (1, None), (3, None)]);
        assert_eq!(layout([9, 9, 1 << 17, 9], false), [(0, Some(3)), (1, None), (2, None)]);
        assert_eq!(layout([9; 4], true), [0, 1, 2, 3].map(|output| (output, None)));
    }
}

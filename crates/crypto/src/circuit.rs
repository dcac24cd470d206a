//! What a report proves about its values, and how those values lie in a ciphertext.

use std::fmt;
use std::sync::OnceLock;

use subtle::{Choice, ConstantTimeEq, ConstantTimeGreater};
use zeroize::Zeroizing;

use crate::InvalidInput;
use crate::form::Form;
use crate::group::{CircuitGenerators, WORD};

/// Wires, the gates that constrain them, and the outputs that are summed.
#[derive(Default)]
pub struct Circuit {
    pub(crate) wires: Vec<Wire>,
    pub(crate) gates: Vec<Gate>,
    pub(crate) outputs: Vec<Bounded>,
    pub(crate) elements: Vec<Element>,
    steps: Vec<Step>,
    generators: OnceLock<CircuitGenerators>,
}

impl Circuit {
    /// Computes every wire from one input for each `integer` and `one_hot`, in the builder's order.
    ///
    /// Its time shows only whether all the inputs were in range.
    pub fn assign(&self, inputs: &[u64]) -> Result<Witness, InvalidInput> {
        let mut inputs = inputs.iter().copied();
        let mut wires = Zeroizing::new(Vec::with_capacity(self.wires.len()));
        let mut too_large = Choice::from(0);
        for step in &self.steps {
            match step {
                Step::Integer { max } => {
                    let value = inputs.next().ok_or(InvalidInput)?;
                    too_large |= value.ct_gt(max);
                    wires.extend(Bits::up_to(*max).of(value));
                }
                Step::OneHot { buckets } => {
                    let value = inputs.next().ok_or(InvalidInput)?;
                    too_large |= !buckets.ct_gt(&value);
                    wires.extend((0..*buckets).map(|bucket| as_integer(bucket.ct_eq(&value))));
                }
                Step::Product(left, right) => {
                    let product = left.value(&wires).wrapping_mul(right.value(&wires));
                    wires.push(product);
                }
            }
        }
        match inputs.next().is_some() || bool::from(too_large) {
            true => Err(InvalidInput),
            false => Ok(Witness(wires)),
        }
    }

    pub fn wire_count(&self) -> usize {
        self.wires.len()
    }

    pub fn element_count(&self) -> usize {
        self.elements.len()
    }

    /// The largest value of each output, in the order of the totals.
    pub fn output_maxima(&self) -> impl Iterator<Item = u64> {
        self.outputs.iter().map(|output| output.max)
    }

    /// The exact size of a ciphertext with its proof.
    pub fn report_len(&self) -> usize {
        (self.elements.len() + 3 + self.wires.len() + 2) * WORD
    }

    /// The circuit of a release: the same elements, no wires, and every output zero.
    pub(crate) fn for_release(&self) -> Self {
        let zero = |output: &Bounded| Bounded { form: Form::default(), max: output.max };
        Self {
            outputs: self.outputs.iter().map(zero).collect(),
            elements: self.elements.clone(),
            ..Self::default()
        }
    }

    /// Hashed on first use, because a decryptor never needs them.
    pub(crate) fn generators(&self) -> &CircuitGenerators {
        self.generators.get_or_init(|| CircuitGenerators::new(self.wires.len(), self.gates.len()))
    }

    /// The forms `u_j` and `v_j` of each element.
    pub(crate) fn element_forms(&self) -> impl Iterator<Item = (&Form, Option<&Form>)> {
        let form = |output: usize| &self.outputs[output].form;
        self.elements.iter().map(move |element| (form(element.u), element.v.map(form)))
    }
}

impl fmt::Debug for Circuit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Circuit")
            .field("wires", &self.wires.len())
            .field("elements", &self.elements.len())
            .finish_non_exhaustive()
    }
}

/// Builds a [`Circuit`] in which gates enforce the range of every output.
#[derive(Debug, Default)]
pub struct CircuitBuilder {
    circuit: Circuit,
    /// The element that holds one flag and has room for a second.
    half_full: Option<usize>,
}

impl CircuitBuilder {
    /// An input in exactly `0..=max`.
    ///
    /// # Panics
    /// If `max` is zero.
    pub fn integer(&mut self, max: u64) -> Bounded {
        self.circuit.steps.push(Step::Integer { max });
        let terms = Bits::up_to(max).weights().map(|weight| (self.bit(), weight));
        Bounded { form: Form::weighted(terms), max }
    }

    /// An input in `0..buckets`, as one flag per bucket of which exactly one is set.
    pub fn one_hot(&mut self, buckets: usize) -> Vec<Bounded> {
        self.circuit.steps.push(Step::OneHot { buckets: buckets as u64 });
        let bits: Vec<_> = (0..buckets).map(|_| self.bit()).collect();
        self.circuit.gates.push(Gate::Product {
            left: Form::weighted(bits.iter().map(|bit| (*bit, 1))),
            right: Form::constant(1),
            out: Form::constant(1),
        });
        bits.into_iter().map(|bit| Bounded { form: Form::wire(bit), max: 1 }).collect()
    }

    /// The product of two values, or `None` if it could pass 64 bits.
    pub fn product(&mut self, left: &Bounded, right: &Bounded) -> Option<Bounded> {
        let max = left.max.checked_mul(right.max)?;
        let (left, right) = (left.form.clone(), right.form.clone());
        let out = Form::wire(self.wire(Wire::Integer));
        self.circuit.steps.push(Step::Product(left.clone(), right.clone()));
        self.circuit.gates.push(Gate::Product { left, right, out: out.clone() });
        Some(Bounded { form: out, max })
    }

    /// Has `value` summed over the clients. Two flags share one ciphertext element.
    pub fn output(&mut self, value: Bounded) {
        let Circuit { outputs, elements, .. } = &mut self.circuit;
        let (output, is_flag) = (outputs.len(), value.is_flag());
        outputs.push(value);
        if let Some(element) = self.half_full.take_if(|_| is_flag) {
            elements[element].v = Some(output);
            return;
        }
        if is_flag {
            self.half_full = Some(elements.len());
        }
        elements.push(Element { u: output, v: None });
    }

    pub fn wire_count(&self) -> usize {
        self.circuit.wire_count()
    }

    pub fn build(self) -> Circuit {
        self.circuit
    }

    fn bit(&mut self) -> usize {
        let wire = self.wire(Wire::Bit);
        self.circuit.gates.push(Gate::Bit(wire));
        wire
    }

    fn wire(&mut self, wire: Wire) -> usize {
        self.circuit.wires.push(wire);
        self.circuit.wires.len() - 1
    }
}

/// A form whose value the gates keep within `0..=max`.
#[derive(Clone, Debug)]
pub struct Bounded {
    pub(crate) form: Form,
    pub(crate) max: u64,
}

impl Bounded {
    pub(crate) fn is_flag(&self) -> bool {
        self.max == 1
    }
}

/// A client's secret wires, which satisfy the circuit that assigned them.
pub struct Witness(pub(crate) Zeroizing<Vec<u64>>);

impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Witness(..)")
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Wire {
    Bit,
    Integer,
}

pub(crate) enum Gate {
    /// `w*w = w`. Nearly every gate is one, so both sides evaluate it directly.
    Bit(usize),
    Product {
        left: Form,
        right: Form,
        out: Form,
    },
}

/// The outputs that one ciphertext element carries on `G` and on `G2`.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    pub(crate) u: usize,
    pub(crate) v: Option<usize>,
}

/// How [`Circuit::assign`] computes the next wires.
enum Step {
    Integer { max: u64 },
    OneHot { buckets: u64 },
    Product(Form, Form),
}

/// Binary digits whose top weight is cut, so that they reach `max` and nothing above it.
#[derive(Clone, Copy)]
struct Bits {
    low_bits: u32,
    top_weight: u64,
}

impl Bits {
    fn up_to(max: u64) -> Self {
        let low_bits = max.ilog2();
        Self { low_bits, top_weight: max - ((1 << low_bits) - 1) }
    }

    fn weights(self) -> impl Iterator<Item = u64> {
        (0..self.low_bits).map(|bit| 1 << bit).chain([self.top_weight])
    }

    fn of(self, value: u64) -> impl Iterator<Item = u64> {
        let top = as_integer(value.ct_gt(&((1 << self.low_bits) - 1)));
        let rest = value.wrapping_sub(top.wrapping_mul(self.top_weight));
        (0..self.low_bits).map(move |bit| (rest >> bit) & 1).chain([top])
    }
}

fn as_integer(choice: Choice) -> u64 {
    choice.unwrap_u8().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_reaches_exactly_its_range() {
        for max in 1..=130 {
            let mut builder = CircuitBuilder::default();
            let integer = builder.integer(max);
            let circuit = builder.build();
            for value in 0..=max {
                let wires = circuit.assign(&[value]).unwrap().0;
                assert!(wires.iter().all(|wire| *wire <= 1));
                assert_eq!(integer.form.value(&wires), value);
            }
            assert_eq!(integer.form.value(&vec![1; circuit.wire_count()]), max);
            assert!(circuit.assign(&[max + 1]).is_err());
        }
    }

    #[test]
    fn inputs_must_match_the_circuit() {
        let mut builder = CircuitBuilder::default();
        builder.one_hot(3);
        let circuit = builder.build();
        assert_eq!(*circuit.assign(&[2]).unwrap().0, [0, 0, 1]);
        for inputs in [&[3][..], &[], &[1, 1]] {
            assert!(circuit.assign(inputs).is_err());
        }
    }

    #[test]
    fn flags_pair_up_around_wider_outputs() {
        let mut builder = CircuitBuilder::default();
        for max in [1, 9, 1, 1] {
            let value = builder.integer(max);
            builder.output(value);
        }
        let layout: Vec<_> = builder.build().elements.iter().map(|e| (e.u, e.v)).collect();
        assert_eq!(layout, [(0, Some(2)), (1, None), (3, None)]);
    }
}

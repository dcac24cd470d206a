//! From a client's inputs to its wires, in constant time.

use std::fmt;

use subtle::{Choice, ConstantTimeEq, ConstantTimeGreater};
use zeroize::Zeroizing;

use super::{Circuit, Gate};
use crate::InvalidInput;
use crate::form::Form;

/// A client's secret wires, which satisfy the circuit that assigned them.
pub struct Witness(pub(crate) Zeroizing<Vec<u64>>);

impl Witness {
    /// The value of each wire. They are a client's secrets.
    pub fn wires(&self) -> &[u64] {
        &self.0
    }
}

impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Witness(..)")
    }
}

impl Circuit {
    /// How many inputs it takes: one for each `integer`, `one_hot` and `one_of` of the builder.
    pub fn input_count(&self) -> usize {
        let is_input = |step: &&Step| !matches!(step, Step::Product(..) | Step::BitsOf { .. });
        self.steps.iter().filter(is_input).count()
    }

    /// Computes every wire from the inputs, which are in the builder's order.
    ///
    /// Its time shows only whether the inputs satisfied the circuit.
    pub fn assign(&self, inputs: &[u64]) -> Result<Witness, InvalidInput> {
        let (wires, is_out_of_range) = self.compute(inputs)?;
        let is_wrong =
            self.gates.iter().fold(is_out_of_range, |is_wrong, gate| is_wrong | gate.fails(&wires));
        if is_wrong.into() { Err(InvalidInput) } else { Ok(Witness(wires)) }
    }

    /// The first of the builder's rules that `inputs` break, for when they could not be assigned.
    pub fn broken_rule(&self, inputs: &[u64]) -> Option<usize> {
        let (wires, _) = self.compute(inputs).ok()?;
        self.rules.iter().position(|gate| self.gates[*gate].fails(&wires).into())
    }

    /// Also returns whether a value is out of its range.
    fn compute(&self, inputs: &[u64]) -> Result<(Zeroizing<Vec<u64>>, Choice), InvalidInput> {
        let mut inputs = inputs.iter().copied();
        let mut wires = Zeroizing::new(Vec::with_capacity(self.wires.len()));
        let mut is_wrong = Choice::from(0);
        for step in &self.steps {
            let value = match step {
                Step::Product(left, right) => left.value(&wires).wrapping_mul(right.value(&wires)),
                Step::BitsOf { form, .. } => form.value(&wires),
                _ => inputs.next().ok_or(InvalidInput)?,
            };
            match step {
                Step::Bits { max } | Step::BitsOf { max, .. } => {
                    is_wrong |= value.ct_gt(max);
                    wires.extend(Bits::up_to(*max).of(value));
                }
                Step::Whole { max } => {
                    is_wrong |= value.ct_gt(max);
                    wires.push(value);
                }
                Step::OneHot { buckets } => {
                    wires.extend((0..*buckets).map(|bucket| as_integer(bucket.ct_eq(&value))));
                }
                Step::Index { last } => {
                    is_wrong |= value.ct_gt(last);
                    wires.extend((0..=last.ilog2()).map(|bit| value >> bit & 1));
                }
                Step::Product(..) => wires.push(value),
            }
        }
        inputs.next().map_or(Ok((wires, is_wrong)), |_| Err(InvalidInput))
    }
}

impl Gate {
    /// A bit's gate holds by the way that its wire is computed.
    fn fails(&self, wires: &[u64]) -> Choice {
        match self {
            Self::Bit(_) => Choice::from(0),
            Self::Product { left, right, out } => {
                left.value(wires).wrapping_mul(right.value(wires)).ct_ne(&out.value(wires))
            }
        }
    }
}

/// How [`Circuit::assign`] computes the next wires.
pub(super) enum Step {
    /// An input's bits.
    Bits {
        max: u64,
    },
    /// An input as it is.
    Whole {
        max: u64,
    },
    OneHot {
        buckets: u64,
    },
    /// The plain binary digits of an input.
    Index {
        last: u64,
    },
    BitsOf {
        form: Form,
        max: u64,
    },
    Product(Form, Form),
}

/// Binary digits whose top weight is cut, so that they reach `max` and nothing above it.
#[derive(Clone, Copy)]
pub(super) struct Bits {
    low_bits: u32,
    top_weight: u64,
}

impl Bits {
    pub(super) fn up_to(max: u64) -> Self {
        let low_bits = max.ilog2();
        Self { low_bits, top_weight: max - ((1 << low_bits) - 1) }
    }

    pub(super) fn weights(self) -> impl Iterator<Item = u64> {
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
    use crate::CircuitBuilder;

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
                assert_eq!(integer.complement().form.value(&wires), max - value);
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
    fn inputs_must_keep_its_rules() {
        let mut builder = CircuitBuilder::default();
        let [a, b, missing] = [(); 3].map(|()| builder.integer(1));
        let flags = [a, b];
        builder.at_most(&flags, 1);
        builder.zero_if(&flags, &missing);
        let circuit = builder.build();
        let fits = |inputs: [u64; 3]| circuit.assign(&inputs).is_ok();
        assert!(fits([0, 1, 0]) && fits([0, 0, 1]) && !fits([1, 1, 0]) && !fits([0, 1, 1]));
    }
}

use curve25519_dalek::Scalar;

/// An affine form over a circuit's wires, with non-negative coefficients.
///
/// Evaluation branches on the coefficients, which are public, and never on the wires.
#[derive(Clone, Debug, Default)]
pub(crate) struct Form {
    pub(crate) constant: u64,
    pub(crate) terms: Vec<Term>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Term {
    pub(crate) wire: usize,
    pub(crate) coefficient: u64,
}

impl Form {
    pub(crate) fn constant(constant: u64) -> Self {
        Self { constant, terms: Vec::new() }
    }

    pub(crate) fn wire(wire: usize) -> Self {
        Self::weighted([(wire, 1)])
    }

    pub(crate) fn weighted(terms: impl IntoIterator<Item = (usize, u64)>) -> Self {
        let terms = terms.into_iter().map(|(wire, coefficient)| Term { wire, coefficient });
        Self { constant: 0, terms: terms.collect() }
    }

    /// `F(w)`, for wires that satisfy the circuit.
    pub(crate) fn value(&self, wires: &[u64]) -> u64 {
        self.terms.iter().fold(self.constant, |sum, term| {
            sum.wrapping_add(term.coefficient.wrapping_mul(wires[term.wire]))
        })
    }

    /// `F'(a)`: the form without its constant.
    pub(crate) fn linear(&self, a: &[Scalar]) -> Scalar {
        let terms = self.terms.iter().map(|term| match term.coefficient {
            1 => a[term.wire],
            coefficient => Scalar::from(coefficient) * a[term.wire],
        });
        terms.reduce(|sum, term| sum + term).unwrap_or(Scalar::ZERO)
    }

    /// `F^(f) = x*F(0) + F'(f)`, which is `x*F(w) + F'(a)` when `f = x*w + a`.
    pub(crate) fn blinded(&self, x: &Scalar, f: &[Scalar]) -> Scalar {
        match self.constant {
            0 => self.linear(f),
            constant => Scalar::from(constant) * x + self.linear(f),
        }
    }
}

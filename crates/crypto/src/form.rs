use std::iter::Sum;

use heli_group::AnyScalar;

/// An affine form over a circuit's wires.
///
/// Evaluation branches on the coefficients, which are public, and never on the wires.
#[derive(Clone, Debug, Default)]
pub(crate) struct Form {
    constant: i64,
    terms: Vec<Term>,
}

#[derive(Clone, Copy, Debug)]
struct Term {
    wire: usize,
    coefficient: i64,
}

impl Form {
    pub(crate) fn constant(constant: i64) -> Self {
        Self { constant, terms: Vec::new() }
    }

    pub(crate) fn wire(wire: usize) -> Self {
        Self::weighted([(wire, 1)])
    }

    pub(crate) fn weighted(terms: impl IntoIterator<Item = (usize, u64)>) -> Self {
        let term = |(wire, weight): (usize, u64)| Term { wire, coefficient: weight.cast_signed() };
        Self { constant: 0, terms: terms.into_iter().map(term).collect() }
    }

    pub(crate) fn subtracted_from(&self, constant: u64) -> Self {
        let negated = |term: &Term| Term { coefficient: -term.coefficient, ..*term };
        Self {
            constant: constant.cast_signed() - self.constant,
            terms: self.terms.iter().map(negated).collect(),
        }
    }

    pub(crate) fn times(&self, factor: i64) -> Self {
        let scaled = |term: &Term| Term { coefficient: factor * term.coefficient, ..*term };
        Self { constant: factor * self.constant, terms: self.terms.iter().map(scaled).collect() }
    }

    /// `F(w)`, for wires that satisfy the circuit.
    pub(crate) fn value(&self, wires: &[u64]) -> u64 {
        self.terms.iter().fold(self.constant.cast_unsigned(), |sum, term| {
            sum.wrapping_add(term.coefficient.cast_unsigned().wrapping_mul(wires[term.wire]))
        })
    }

    /// `F'(a)`: the form without its constant.
    pub(crate) fn linear<S: AnyScalar>(&self, a: &[S]) -> S {
        let Some((first, rest)) = self.terms.split_first() else { return S::default() };
        let product = |term: &Term| match term.coefficient {
            1 => a[term.wire],
            -1 => -a[term.wire],
            coefficient => scalar::<S>(coefficient) * a[term.wire],
        };
        rest.iter().fold(product(first), |sum, term| match term.coefficient {
            -1 => sum - a[term.wire],
            _ => sum + product(term),
        })
    }

    /// `F(w)`, for wires that may be any scalars.
    pub(crate) fn at<S: AnyScalar>(&self, wires: &[S]) -> S {
        match self.constant {
            0 => self.linear(wires),
            constant => scalar::<S>(constant) + self.linear(wires),
        }
    }

    /// The wires that it reads.
    pub(crate) fn wires(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().map(|term| term.wire)
    }

    /// The one wire that it reads, if its value tells what that wire is.
    pub(crate) fn sole_wire(&self) -> Option<usize> {
        match self.terms[..] {
            [Term { wire, coefficient }] if coefficient != 0 => Some(wire),
            _ => None,
        }
    }

    /// `F^(f) = x*F(0) + F'(f)`, which is `x*F(w) + F'(a)` when `f = x*w + a`.
    pub(crate) fn blinded<S: AnyScalar>(&self, x: &S, f: &[S]) -> S {
        match self.constant {
            0 => self.linear(f),
            1 => *x + self.linear(f),
            constant => scalar::<S>(constant) * *x + self.linear(f),
        }
    }
}

impl<'a> Sum<&'a Self> for Form {
    fn sum<I: Iterator<Item = &'a Self>>(forms: I) -> Self {
        forms.fold(Self::default(), |mut sum, form| {
            sum.constant += form.constant;
            sum.terms.extend(&form.terms);
            sum
        })
    }
}

pub(crate) fn scalar<S: AnyScalar>(integer: i64) -> S {
    let size = S::from(u128::from(integer.unsigned_abs()));
    if integer < 0 { -size } else { size }
}

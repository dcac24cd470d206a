//! Outputs that are polynomials in the wires, which is what makes a proof compact.
//!
//! Such an output reads products that have no wire and no gate. Each side works them out for itself,
//! in the order in which they were made. A branch here depends only on the circuit.

use heli_group::{AnyScalar, Scalar};
use zeroize::Zeroizing;

use super::{Bounded, Circuit};

/// A product of two values that has no wire. They read only wires and earlier products.
#[derive(Clone)]
pub(crate) struct Product {
    pub(super) left: Bounded,
    pub(super) right: Bounded,
    /// Its degree in the wires, at most.
    pub(super) degree: usize,
}

impl Circuit {
    /// `d`: the highest degree of a product in the wires, and at least 1.
    pub fn degree(&self) -> usize {
        self.highest_degree.max(1)
    }

    pub(super) fn degree_of(&self, value: &Bounded) -> usize {
        value.products.wires().map(|product| self.products[product].degree).fold(1, usize::max)
    }

    /// What a client adds to each total, for wires that satisfy the circuit.
    pub fn outputs_of(&self, wires: &[u64]) -> Zeroizing<Vec<u64>> {
        let value = |value: &Bounded, products: &[u64]| {
            value.form.value(wires).wrapping_add(value.products.value(products))
        };
        let mut products = Zeroizing::new(Vec::with_capacity(self.products.len()));
        for Product { left, right, .. } in &self.products {
            let product = value(left, &products).wrapping_mul(value(right, &products));
            products.push(product);
        }
        Zeroizing::new(self.outputs.iter().map(|output| value(output, &products)).collect())
    }

    /// Gives the value of any output at `point`, which has a public scalar for each wire.
    pub(crate) fn evaluate<S: AnyScalar>(&self, point: Vec<S>) -> impl Fn(&Bounded) -> S {
        let value = move |value: &Bounded, products: &[S]| {
            value.form.at(&point) + value.products.linear(products)
        };
        let mut products = Vec::with_capacity(self.products.len());
        for Product { left, right, .. } in &self.products {
            products.push(value(left, &products) * value(right, &products));
        }
        move |output| value(output, &products)
    }

    /// Expands every product at `w + t*a`, as a polynomial in `t`.
    pub(crate) fn expand<'a>(&self, w: &'a [Scalar], a: &'a [Scalar]) -> Expansion<'a> {
        let by_power = vec![vec![Scalar::ZERO; self.products.len()]; self.degree() + 1];
        let mut expansion = Expansion { w, a, by_power: Zeroizing::new(by_power) };
        for (index, product) in self.products.iter().enumerate() {
            let left = expansion.coefficients(&product.left, self.degree_of(&product.left));
            let right = expansion.coefficients(&product.right, self.degree_of(&product.right));
            for (i, left) in left.iter().enumerate() {
                for (j, right) in right.iter().enumerate() {
                    expansion.by_power[i + j][index] += left * right;
                }
            }
        }
        expansion
    }
}

/// The outputs at `w + t*a`, for the secret wires `w` and their nonces `a`.
pub(crate) struct Expansion<'a> {
    w: &'a [Scalar],
    a: &'a [Scalar],
    /// For each power of `t`, its coefficient in each product.
    by_power: Zeroizing<Vec<Vec<Scalar>>>,
}

impl Expansion<'_> {
    /// The coefficient of `t^power` in `value`.
    pub(crate) fn coefficient(&self, value: &Bounded, power: usize) -> Scalar {
        let of_products = value.products.linear(&self.by_power[power]);
        match power {
            0 => of_products + value.form.at(self.w),
            1 => of_products + value.form.linear(self.a),
            _ => of_products,
        }
    }

    fn coefficients(&self, value: &Bounded, degree: usize) -> Zeroizing<Vec<Scalar>> {
        Zeroizing::new((0..=degree).map(|power| self.coefficient(value, power)).collect())
    }
}

//! `Z_q[X] / (X^4096 + 1)`

use std::mem;
use std::sync::LazyLock;

use tfhe_ntt::prime64::Plan;
use zeroize::Zeroizing;

use crate::keystream::Keystream;
use crate::vectorized;

pub(super) const DEGREE: usize = 4096;
pub(super) const BITS: usize = 55;
pub(super) const MASK: u64 = (1 << BITS) - 1;
/// The largest prime below 2^55 that is 1 modulo twice the degree.
pub(super) const Q: u64 = (1 << BITS) - 311_295;

static NTT: LazyLock<Plan> =
    LazyLock::new(|| Plan::try_new(DEGREE, Q).expect("q has the roots of unity"));

pub(super) type Coefficients = [u64; DEGREE];

/// A draw with any word past `q` is thrown away whole. That is one in 2^25, and says nothing of the next.
pub(super) fn uniform(key: &[u8; 32], out: &mut Coefficients) {
    let mut stream = Keystream::new(key);
    loop {
        stream.fill(out);
        let below_q = |all: u64, word: &mut u64| {
            *word &= MASK;
            all & word.wrapping_sub(Q)
        };
        if vectorized(
            #[inline(always)]
            || out.iter_mut().fold(u64::MAX, below_q),
        ) >> 63
            == 1
        {
            return;
        }
    }
}

/// A polynomial that is ready to multiply others.
pub(super) struct Factor(Zeroizing<Vec<u64>>);

impl Factor {
    pub(super) fn new(coefficients: &[u64]) -> Self {
        let mut transformed = Zeroizing::new(coefficients.to_vec());
        NTT.fwd(&mut transformed);
        // Once here, in place of once for each product.
        NTT.normalize(&mut transformed);
        Self(transformed)
    }

    /// Takes a polynomial by its values at the roots, and leaves the product's coefficients.
    pub(super) fn multiply(&self, other: &mut Coefficients) {
        let values = mem::replace(other, [0; DEGREE]);
        NTT.mul_accumulate(other, &values, &self.0);
        NTT.inv(other);
    }
}

/// A sum of products `conj(a) * w`, where `conj(a)(X)` is `a(1/X)`.
///
/// Multiplying by `conj(a)` is the transpose of multiplying by `a`: `<w, a*s> = <conj(a)*w, s>`.
pub(super) struct TransposedSum(Box<Coefficients>);

impl TransposedSum {
    pub(super) fn zero() -> Self {
        Self(Box::new([0; DEGREE]))
    }

    /// Takes `a` by its values at the roots, and uses `w` up.
    pub(super) fn add_product(&mut self, a: &Coefficients, w: &mut Coefficients) {
        // The roots are in an order in which each one's inverse is as far from the other end.
        let mut conjugate = *a;
        conjugate.reverse();
        NTT.fwd(w);
        NTT.mul_accumulate(&mut *self.0, &conjugate, w);
    }

    pub(super) fn into_coefficients(mut self) -> Box<Coefficients> {
        NTT.normalize(&mut *self.0);
        NTT.inv(&mut *self.0);
        self.0
    }
}

/// `<a, b>` modulo `q`, in a time that depends on neither. Both have [`DEGREE`] words below `q`.
pub(super) fn inner_product(a: &[u64], b: &[u64]) -> u64 {
    let mut products = Zeroizing::new([0; DEGREE]);
    NTT.mul_accumulate(&mut *products, a, b);
    products.iter().copied().fold(0, add)
}

/// `a - b` modulo `q`, from `-q/2` to `q/2`.
pub(super) fn difference(a: u64, b: u64) -> i64 {
    add(lift(a as i64 - b as i64), Q / 2) as i64 - (Q / 2) as i64
}

/// Brings a value from `-q..q` into `0..q`, with no branch.
pub(super) fn lift(value: i64) -> u64 {
    value.wrapping_add(value >> 63 & Q as i64) as u64
}

pub(super) fn add(a: u64, b: u64) -> u64 {
    lift(a.wrapping_add(b).wrapping_sub(Q) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ciphertexts depend on the library's choice of root and order.
    #[test]
    fn the_roots_are_those_of_the_docs() {
        let mut roots = [0; DEGREE];
        let psi = 27243385737187434;
        roots[1] = 1;
        NTT.fwd(&mut roots);
        let times = |a: u64, b: u64| (u128::from(a) * u128::from(b) % u128::from(Q)) as u64;
        let mut power = psi;
        for k in 0..DEGREE as u16 {
            assert_eq!(roots[usize::from(k.reverse_bits() >> 4)], power);
            power = times(power, times(psi, psi));
        }
    }

    #[test]
    fn a_product_wraps_round_with_a_minus_sign() {
        let mut a = [0; DEGREE];
        let mut b = [0; DEGREE];
        uniform(&[1; 32], &mut a);
        uniform(&[2; 32], &mut b);
        let mut product = b;
        NTT.fwd(&mut product);
        Factor::new(&a).multiply(&mut product);
        for k in [0, 1, 2000, DEGREE - 1] {
            let term = |i: usize| {
                let term = i128::from(a[i]) * i128::from(b[(DEGREE + k - i) % DEGREE]);
                if i > k { -term } else { term }
            };
            assert_eq!((0..DEGREE).map(term).sum::<i128>().rem_euclid(Q.into()), product[k].into());
        }
    }
}

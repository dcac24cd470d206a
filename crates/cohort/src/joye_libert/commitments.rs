//! Commitments `g^x` modulo `N` to whole numbers, such as the shares of a long-term key.
//!
//! No one knows the order of `g`, so a commitment binds `x` itself, and not just a remainder of it.
//! It shows at most `x` modulo that order. What hides an upload is the key modulo `N`.

use std::iter;
use std::sync::OnceLock;

use crypto_bigint::modular::BoxedMontyParams;
use crypto_bigint::{BoxedUint, CtAssign, CtEq, Odd};
use heli_crypto::Canonical;
use heli_vector::Keystream;
use zeroize::Zeroizing;

use super::group::{Element, SLACK_BITS, draw};

/// An exponent is read in digits of four bits.
const DIGITS: usize = 16;

pub(super) struct Commitments {
    pub(super) generator: Element,
    /// The most bytes of a number that [`Self::commit`] takes.
    number_len: usize,
    /// Entry `d` of row `i` is `g^(d * 16^i)`, in Montgomery's form.
    table: OnceLock<Vec<Vec<BoxedUint>>>,
}

/// A quotient of two elements, which spares an inversion.
#[derive(Clone)]
pub(super) struct Quotient {
    pub(super) above: Element,
    pub(super) below: Element,
}

impl Commitments {
    pub(super) fn new(n: &Odd<BoxedUint>, number_len: usize) -> Self {
        let mut stream = Keystream::new(&Canonical::new("joye-libert generator").digest().0);
        let root = draw(&mut stream, n.bits_precision() + SLACK_BITS).rem(n.as_nz_ref());
        let generator = Element::new(root, &BoxedMontyParams::new_vartime(n.clone())).square();
        Self { generator, number_len, table: OnceLock::new() }
    }

    /// The size of an encoded commitment.
    pub(super) fn len(&self) -> usize {
        self.generator.bits_precision() as usize / 8
    }

    pub(super) fn decode(&self, bytes: &[u8]) -> Element {
        let number = BoxedUint::from_le_slice_truncated(bytes, self.generator.bits_precision());
        Element::new(number, self.generator.params())
    }

    pub(super) fn one(&self) -> Element {
        Element::one(self.generator.params())
    }

    /// `g^number`, for a little-endian number. Its time does not depend on the number's value.
    ///
    /// A member makes four of these for each position, so they share a table and need no squaring.
    pub(super) fn commit(&self, number: &[u8]) -> Element {
        assert!(number.len() <= self.number_len, "the table has a row for each digit");
        let digits = number.iter().flat_map(|byte| [byte & 15, byte >> 4]);
        let mut product = self.one();
        let mut factor = Zeroizing::new(self.one());
        for (digit, row) in iter::zip(digits, self.table.get_or_init(|| self.make_table())) {
            for (candidate, entry) in iter::zip(0u8.., row) {
                factor.as_montgomery_mut().ct_assign(entry, candidate.ct_eq(&digit));
            }
            product *= &*factor;
        }
        product
    }

    fn make_table(&self) -> Vec<Vec<BoxedUint>> {
        let mut base = self.generator.clone();
        let next_row = || {
            let mut power = self.one();
            let mut row = Vec::new();
            for _ in 0..DIGITS {
                row.push(power.to_montgomery());
                power *= &base;
            }
            base = power;
            row
        };
        iter::repeat_with(next_row).take(2 * self.number_len).collect()
    }
}

/// Whether `values`, which commit to `f(0)`, `f(1)` and so on, have an `f` of degree below `threshold`.
///
/// That is so if taking the differences of neighbours `threshold` times leaves only zeros.
pub(super) fn lie_on_polynomial_vartime(mut values: Vec<Quotient>, threshold: usize) -> bool {
    // A factor of zero would make both sides of every equation below the same.
    let factors = values.iter().map(|value| &value.above * &value.below);
    let product = factors.reduce(|product, factor| product * factor);
    if product.is_none_or(|product| product.invert_vartime().into_option().is_none()) {
        return false;
    }
    for _ in 0..threshold {
        let difference = |pair: &[Quotient]| Quotient {
            above: &pair[1].above * &pair[0].below,
            below: &pair[1].below * &pair[0].above,
        };
        values = values.windows(2).map(difference).collect();
    }
    values.iter().all(|value| value.above == value.below)
}

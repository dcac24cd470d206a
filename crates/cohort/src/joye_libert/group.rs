//! The numbers modulo `N^2`, in which `1 + xN` carries a plaintext `x`.

use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use crypto_bigint::{BoxedUint, ConcatenatingMul, Odd};
use heli_task::Modulus;
use heli_vector::Keystream;
use zeroize::Zeroizing;

pub(super) type Element = BoxedMontyForm;

/// Reducing a number that is this much longer than its modulus leaves no bias to speak of.
pub(super) const SLACK_BITS: u32 = 128;

pub(super) struct Group {
    pub(super) n: Odd<BoxedUint>,
    square: BoxedMontyParams,
}

impl Group {
    pub(super) fn new(modulus: &Modulus) -> Self {
        let odd = |number: BoxedUint| number.into_odd().expect("a modulus has no small factor");
        let n = odd(BoxedUint::from_be_slice_truncated(
            modulus.as_bytes(),
            modulus.as_bytes().len() as u32 * 8,
        ));
        Self {
            square: BoxedMontyParams::new_vartime(odd(n.as_ref().concatenating_mul(n.as_ref()))),
            n,
        }
    }

    /// Of `N`.
    pub(super) fn bits(&self) -> u32 {
        self.n.bits_precision()
    }

    pub(super) fn element_len(&self) -> usize {
        self.bits() as usize / 4
    }

    pub(super) fn decode(&self, bytes: &[u8]) -> Element {
        Element::new(BoxedUint::from_le_slice_truncated(bytes, 2 * self.bits()), &self.square)
    }

    pub(super) fn random_element(&self, stream: &mut Keystream) -> Element {
        Element::new(
            draw(stream, 2 * self.bits() + SLACK_BITS).rem(self.square.modulus().as_nz_ref()),
            &self.square,
        )
    }

    pub(super) fn random_plaintext(&self, stream: &mut Keystream) -> Zeroizing<BoxedUint> {
        Zeroizing::new(draw(stream, self.bits() + SLACK_BITS).rem(self.n.as_nz_ref()))
    }

    pub(super) fn embed(&self, plaintext: &BoxedUint) -> Element {
        Element::new(
            plaintext.concatenating_mul(self.n.as_ref()).wrapping_add(BoxedUint::one()),
            &self.square,
        )
    }

    /// The `x` of `1 + xN`, if it has that form.
    pub(super) fn extract_vartime(&self, element: &Element) -> Option<BoxedUint> {
        let (plaintext, rest) = element.retrieve().div_rem_vartime(self.n.as_nz_ref());
        bool::from(rest.is_one()).then(|| plaintext.rem_vartime(self.n.as_nz_ref()))
    }
}

pub(super) fn encode(element: &Element) -> Box<[u8]> {
    element.retrieve().to_le_bytes()
}

/// Uniform below `2^bits`.
pub(super) fn draw(stream: &mut Keystream, bits: u32) -> Zeroizing<BoxedUint> {
    let mut bytes = Zeroizing::new(vec![0; bits.div_ceil(8) as usize]);
    stream.fill_bytes(&mut bytes);
    *bytes.last_mut().expect("some bits") >>= bits.next_multiple_of(8) - bits;
    Zeroizing::new(BoxedUint::from_le_slice_truncated(&bytes, bits.next_multiple_of(64)))
}

/// The terms share their squarings.
pub(super) fn product_of_powers_vartime(terms: &[(Element, &BoxedUint)]) -> Element {
    let bits = terms.iter().map(|(_, exponent)| exponent.bit_width_vartime()).max().unwrap_or(0);
    (0..bits).rev().fold(Element::one(terms[0].0.params()), |product, bit| {
        let factors = terms.iter().filter(|(_, exponent)| exponent.bit_vartime(bit));
        factors.fold(product.square(), |product, (base, _)| product * base)
    })
}

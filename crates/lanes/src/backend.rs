//! Which vector instructions do the work.

#[cfg(target_arch = "x86_64")]
use crate::avx2::{self, Avx2, Avx2Bits};
#[cfg(target_arch = "x86_64")]
use crate::avx512::{self, Avx512};
use crate::edwards::{self, Point};
use crate::emulated::Emulated;
use crate::keccak::{self, KeccakState};
use crate::limbs::{LANES, Row};
use crate::radix51::Radix51;
use crate::walk::Walk;
use crate::{ed25519, multiply, ristretto};

/// A set of instructions. Holding one proves that this processor has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Ifma,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Emulated,
}

/// Evaluates an expression in which `F` is the back end's field.
macro_rules! with_field {
    ($backend:expr, $expression:expr) => {
        match $backend.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Ifma => {
                type F = Radix51<Avx512>;
                $expression
            }
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => {
                type F = Avx2;
                $expression
            }
            Instructions::Emulated => {
                type F = Radix51<Emulated>;
                $expression
            }
        }
    };
}

impl Backend {
    /// The IFMA back end in plain Rust. It runs anywhere, and is too slow for anything but tests.
    pub const EMULATED: Self = Self(Instructions::Emulated);

    /// The back ends that this processor has instructions for, the fastest first.
    pub fn available() -> Vec<Self> {
        let all: &[(Instructions, bool)] = &[
            #[cfg(target_arch = "x86_64")]
            (Instructions::Ifma, avx512::is_available()),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx2, avx2::is_available()),
        ];
        all.iter()
            .filter(|(_, is_there)| *is_there)
            .map(|(instructions, _)| Self(*instructions))
            .collect()
    }

    /// `ifma`, `avx2` or `emulated`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Ifma => "ifma",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => "avx2",
            Instructions::Emulated => "emulated",
        }
    }

    /// Reads points, or gives `None` unless each encoding is the canonical one of a point.
    pub fn decode(self, encodings: &[[u8; 32]]) -> Option<Vec<Point>> {
        with_field!(self, ristretto::decode::<F>(encodings))
    }

    /// Gives each point's canonical encoding.
    pub fn encode(self, points: &[Point]) -> Vec<[u8; 32]> {
        with_field!(self, ristretto::encode::<F>(points))
    }

    /// Adds to each of `sums` the point at the same place in `points`.
    ///
    /// # Panics
    /// If their lengths differ.
    pub fn add_each(self, sums: &mut [Point], points: &[Point]) {
        with_field!(self, edwards::add_each::<F>(sums, points));
    }

    /// Computes `sum scalars[i] * points[i]`, where `lists` hold the points one after another.
    ///
    /// # Panics
    /// Unless there is one scalar for each point, little-endian and below 2^253.
    pub fn sum_of_products(self, scalars: &[[u8; 32]], lists: &[&[Point]]) -> Point {
        with_field!(self, multiply::sum_of_products::<F>(scalars, lists))
    }

    /// Begins a walk over the points `start + i * step`.
    pub fn walk(self, start: &Point, step: &Point) -> Walk {
        with_field!(self, Walk::new::<F>(start, step))
    }

    /// Takes a few hundred steps, and returns two numbers of 51 bits for each point.
    ///
    /// Equal points have equal numbers, and so have opposite ones. Any others seldom do.
    pub fn fingerprints(self, walk: &mut Walk) -> Vec<[u64; 2]> {
        with_field!(self, walk.advance::<F>())
    }

    /// Reads points of Ed25519, or gives `None` if any is not on the curve or has `x = 0`.
    ///
    /// They may be outside ristretto255, so they must not be given to [`Self::encode`].
    pub fn decode_ed25519(self, encodings: &[[u8; 32]]) -> Option<Vec<Point>> {
        with_field!(self, ed25519::decode::<F>(encodings))
    }

    /// Whether eight times `point` is the identity.
    pub fn has_small_order(self, point: &Point) -> bool {
        with_field!(self, ed25519::has_small_order::<F>(point))
    }

    /// Applies Keccak's permutation to each state.
    pub fn permute(self, states: &mut [KeccakState; LANES]) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Ifma => keccak::permute::<Avx512>(states),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => keccak::permute::<Avx2Bits>(states),
            Instructions::Emulated => keccak::permute::<Row>(states),
        }
    }

    /// Runs the tests' formulas on eight pairs of field elements.
    #[cfg(test)]
    pub(crate) fn formulas(
        self,
        left: crate::tests::Rows,
        right: crate::tests::Rows,
    ) -> Vec<crate::tests::Rows> {
        with_field!(self, crate::tests::formulas::<F>(left, right))
    }
}

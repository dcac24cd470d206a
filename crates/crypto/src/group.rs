//! ristretto255: the fixed generators, and checked decoding.

use std::sync::LazyLock;

use curve25519_dalek::ristretto::CompressedRistretto;
use curve25519_dalek::{RistrettoPoint, Scalar};

use crate::{Canonical, DecodeError};

/// The encoded size of a point, and of a scalar.
pub(crate) const WORD: usize = 32;

/// Carries an element's first output.
pub(crate) static G: LazyLock<RistrettoPoint> = LazyLock::new(|| generator("G", 0));
/// Carries an element's second output.
pub(crate) static G2: LazyLock<RistrettoPoint> = LazyLock::new(|| generator("G2", 0));
/// Commits to keys.
pub(crate) static P: LazyLock<RistrettoPoint> = LazyLock::new(|| generator("P", 0));
/// Blinds a proof's commitments.
pub(crate) static Q: LazyLock<RistrettoPoint> = LazyLock::new(|| generator("Q", 0));

/// One generator `U_i` for each wire of a circuit, and one `V_g` for each gate.
pub(crate) struct CircuitGenerators {
    pub(crate) wires: Vec<RistrettoPoint>,
    pub(crate) gates: Vec<RistrettoPoint>,
}

impl CircuitGenerators {
    pub(crate) fn new(wires: usize, gates: usize) -> Self {
        Self {
            wires: (0..wires).map(|i| generator("U", i)).collect(),
            gates: (0..gates).map(|g| generator("V", g)).collect(),
        }
    }
}

fn generator(name: &str, index: usize) -> RistrettoPoint {
    Canonical::new("generator").bytes(name).number(index as u64).to_point()
}

pub(crate) fn decode_point(bytes: &[u8; WORD]) -> Result<RistrettoPoint, DecodeError> {
    CompressedRistretto(*bytes).decompress().ok_or(DecodeError::Point)
}

/// Its time shows only whether the bytes were canonical, which is cheaper than hiding that too.
pub(crate) fn decode_scalar(bytes: &[u8; WORD]) -> Result<Scalar, DecodeError> {
    let scalar = Scalar::from_bytes_mod_order(*bytes);
    (scalar.as_bytes() == bytes).then_some(scalar).ok_or(DecodeError::Scalar)
}

pub(crate) fn encode_points<'a>(points: impl IntoIterator<Item = &'a RistrettoPoint>) -> Vec<u8> {
    points.into_iter().flat_map(|point| point.compress().0).collect()
}
